{{- if .Values.ascendJobs.run }}
{{- $name := include "npuward.name" . }}
{{- if .Values.ascendJobs.installDefinition }}
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: ascendjobs.mindxdl.gitee.com
  labels: {{- include "npuward.labels" . | nindent 4 }}
  annotations:
    # Deleting it would delete every job.
    helm.sh/resource-policy: keep
spec:
  group: mindxdl.gitee.com
  scope: Namespaced
  names: {kind: AscendJob, plural: ascendjobs, singular: ascendjob, shortNames: [acjob]}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: State, type: string, jsonPath: ".status.conditions[-1:].type"}
        - {name: Incidents, type: integer, jsonPath: .status.incidents}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: Message, type: string, jsonPath: ".status.conditions[-1:].message"}
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            # The controller checks the rest, and says in the status what is wrong.
            spec: {type: object, x-kubernetes-preserve-unknown-fields: true}
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
---
{{- end }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-ascend-jobs
  labels: {{- include "npuward.labels" . | nindent 4 }}
rules:
  - {apiGroups: [mindxdl.gitee.com], resources: [ascendjobs], verbs: [list, watch]}
  - {apiGroups: [mindxdl.gitee.com], resources: [ascendjobs/status], verbs: [patch]}
  - {apiGroups: [""], resources: [pods], verbs: [create]}
  - {apiGroups: [scheduling.volcano.sh], resources: [podgroups], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}-ascend-jobs
  labels: {{- include "npuward.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}-ascend-jobs}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}
{{- end }}
