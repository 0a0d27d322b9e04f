apiVersion: v2
name: npuward
description: Keeps distributed training alive on Ascend NPU nodes
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.22.0-0"
