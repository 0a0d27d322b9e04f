{{- $name := include "npuward.name" . }}
# Only the controller has any rights. The agents get no token.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  labels: {{- include "npuward.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels: {{- include "npuward.labels" . | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch, patch]}
  - {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch, delete]}
  - {apiGroups: [""], resources: [pods/eviction, events], verbs: [create]}
  # The labels of a faulty pod's owners.
  - {apiGroups: [apps], resources: [replicasets, deployments, statefulsets], verbs: [get]}
  - {apiGroups: [batch, batch.volcano.sh], resources: [jobs], verbs: [get]}
  - {apiGroups: [mindxdl.gitee.com], resources: [ascendjobs], verbs: [get]}
  # Whether MindCluster's rescheduler is there.
  - {apiGroups: [""], resources: [configmaps], resourceNames: [vcjob-fault-npu-cm], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  labels: {{- include "npuward.labels" . | nindent 4 }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [{{ $name }}], verbs: [get, patch]}
  # Its records.
  - {apiGroups: [""], resources: [secrets], verbs: [list, get, create, update, delete]}
{{- range $kind := list "ClusterRole" "Role" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ $name }}
  labels: {{- include "npuward.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ $.Release.Namespace | quote }}}
{{- end }}
