image:
  # Build it from packaging/Containerfile, and push it where the nodes can pull it.
  repository: localhost/npuward
  tag: ""  # The chart's appVersion.
  pullPolicy: IfNotPresent
  pullSecrets: []

# Publish conditions and Events, and taint and evict nothing.
observe: false
# Beside a MindCluster that restarts jobs itself: observe, or act.
besideMindCluster: observe
# Pods that are still there this long after a fault are deleted by force.
graceOverTime: 900s

ascendJobs:
  # Make the pods of AscendJobs. Only for a cluster with no Ascend Operator.
  run: false
  installDefinition: true

# A Secret with `controller.key` ("seed:" and 32 or more random characters) and `token` (32 or more others).
# Without one the chart makes it, which needs `helm install` and not `helm template`.
existingSecret: ""

controller:
  replicas: 2
  port: 7420  # The next one is used too.
  # For a cluster whose Services do not work: set hostNetwork, and list the nodes that the replicas can run on.
  hostNetwork: false
  addresses: []
  nodeSelector: {}
  tolerations: []
  priorityClassName: system-cluster-critical
  resources:
    requests: {cpu: 100m, memory: 256Mi}
  # More of controller.yaml.
  settings:
    history:
      jobs: 500  # Each is a Secret.

agent:
  nodeSelector:
    accelerator: huawei-Ascend910
  tolerations:
    - operator: Exists
  priorityClassName: system-node-critical
  resources:
    requests: {cpu: 20m, memory: 64Mi}
  # Mounted read-only, in the same place. The image holds only npuward, so the driver's tools run with the node's
  # own libraries and shell.
  hostPaths:
    - {path: /usr, type: Directory}
    - {path: /bin, type: Directory}
    - {path: /lib, type: Directory}
    - {path: /lib64, type: DirectoryOrCreate}
    - {path: /etc/ld.so.cache, type: File}
    - {path: /etc/ascend_install.info, type: File}
  driverDirectory: /usr/local/Ascend/driver
  # More of agent.yaml. The node's /etc is at /host/etc.
  settings:
    network:
      conf: /host/etc/hccn.conf
