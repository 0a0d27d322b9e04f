apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "npuward.name" . }}
  labels: {{- include "npuward.labels" . | nindent 4 }}
data:
  controller.yaml: | {{- include "npuward.controllerSettings" . | nindent 4 }}
  agent.yaml: | {{- include "npuward.agentSettings" . | nindent 4 }}
  cli.yaml: |
    controller:
      endpoint: {{ include "npuward.endpoint" . | quote }}
      keyFile: /etc/npuward/keys/controller.key
{{- if not .Values.existingSecret }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "npuward.secret" . }}
  labels: {{- include "npuward.labels" . | nindent 4 }}
  annotations:
    # Nodes remember the controller's key, and would not trust another after a new installation.
    helm.sh/resource-policy: keep
{{- $existing := lookup "v1" "Secret" .Release.Namespace (include "npuward.secret" .) }}
{{- $fresh := dict "controller.key" (printf "seed:%s" (randAlphaNum 43) | b64enc) "token" (randAlphaNum 43 | b64enc) }}
data: {{- $existing.data | default $fresh | toYaml | nindent 2 }}
{{- end }}
