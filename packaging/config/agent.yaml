# The agent's settings. `npuward join TOKEN` adds how to reach the controller; the rest is optional, and shown
# with its defaults. Check an edit with `npuward config check /etc/npuward/agent.yaml`.
# Every key is described in /usr/share/doc/npuward/docs/configuration.md.

# Where other nodes' ranks reach this one. By default, its name.
#address: 192.0.2.11

#stateDirectory: /var/lib/npuward/agent

#probe:
#  npuSmi: npu-smi
#  interval: 5s
#  timeout: 20s

# Run each job in its image. By default, commands run on the host.
#containers:
#  runtime: docker

# Record what this node's health calls for, and do none of it.
#observe: false

# How long the logs of replicas that have ended are kept.
#logs:
#  megabytes: 10240
