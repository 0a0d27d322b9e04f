# The controller's settings. `npuward init` adds its key; the rest is optional, and shown with its defaults.
# Check an edit with `npuward config check /etc/npuward/controller.yaml`.
# Every key is described in /usr/share/doc/npuward/docs/configuration.md.

#cluster: npuward
#listen: tcp://*:7420

# The unit may write nowhere else.
#stateDirectory: /var/lib/npuward/controller

# The silence after which a node is Unknown.
#nodeTimeout: 10s

# Evictions for health stop once more nodes than the larger limit would go within one window.
#breaker:
#  nodes: 3
#  percent: 5
#  window: 10m

# Record what health calls for, on every node, and do none of it.
#observe: false
