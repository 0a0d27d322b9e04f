{{- define "npuward.name" -}}
{{ contains "npuward" .Release.Name | ternary .Release.Name (printf "%s-npuward" .Release.Name) | trunc 50 | trimSuffix "-" }}
{{- end }}

{{- define "npuward.secret" -}}
{{ .Values.existingSecret | default (printf "%s-keys" (include "npuward.name" .)) }}
{{- end }}

{{- define "npuward.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{- define "npuward.selector" -}}
app.kubernetes.io/name: npuward
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "npuward.labels" -}}
{{ include "npuward.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* Only the leader listens, so a peer tries until it meets that one. */}}
{{- define "npuward.endpoint" -}}
{{- $service := printf "%s.%s.svc" (include "npuward.name" .) .Release.Namespace }}
{{- range $index, $host := .Values.controller.addresses | default (list $service) }}
{{- if $index }},{{ end }}tcp://{{ $host }}:{{ $.Values.controller.port }}
{{- end }}
{{- end }}

{{- define "npuward.controllerSettings" -}}
{{- $kubernetes := dict "namespace" .Release.Namespace "name" (include "npuward.name" .) "graceOverTime" .Values.graceOverTime "besideMindCluster" .Values.besideMindCluster }}
{{- if .Values.ascendJobs.run }}
{{- $volcano := .Capabilities.APIVersions.Has "scheduling.volcano.sh/v1beta1" }}
{{- $_ := set $kubernetes "ascendJobs" (dict "image" (include "npuward.image" .) "volcano" $volcano) }}
{{- end }}
{{- $own := dict "listen" (printf "tcp://*:%v" .Values.controller.port) "keyFile" "/etc/npuward/keys/controller.key" "enrolment" (dict "tokenFile" "/etc/npuward/keys/token") "observe" .Values.observe "kubernetes" $kubernetes }}
{{- mergeOverwrite $own .Values.controller.settings | toYaml }}
{{- end }}

{{- define "npuward.agentSettings" -}}
{{- $own := dict "kubernetes" true "tokenFile" "/etc/npuward/keys/token" "controller" (dict "endpoint" (include "npuward.endpoint" .)) }}
{{- mergeOverwrite $own .Values.agent.settings | toYaml }}
{{- end }}
