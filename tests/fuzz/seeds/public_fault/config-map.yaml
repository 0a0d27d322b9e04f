kind: ConfigMap
data:
  PublicFault: |
    {"faults": [{"faultId": "f", "faultCode": "220001001", "assertion": "once", "influence": [{"nodeName": "n"}]}]}
