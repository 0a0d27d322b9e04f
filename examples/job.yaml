# Two nodes with two NPUs each. From this folder: npuward submit job.yaml
apiVersion: mindxdl.gitee.com/v1
kind: AscendJob
metadata:
  name: example
  labels:
    framework: pytorch
    fault-scheduling: grace
    fault-retry-times: "3"
    subHealthyStrategy: graceExit
spec:
  successPolicy: AllWorkers
  replicaSpecs:
    Master: &replica
      replicas: 1
      template:
        spec:
          terminationGracePeriodSeconds: 60
          containers:
            - name: ascend
              command: [npuward, run, train.py, --steps, "300"]
              resources:
                limits:
                  huawei.com/Ascend910: 2
    Worker: *replica
