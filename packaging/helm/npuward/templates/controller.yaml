{{- $name := include "npuward.name" . }}
{{- $values := .Values.controller }}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- include "npuward.labels" . | nindent 4 }}
spec:
  selector:
    {{- include "npuward.selector" . | nindent 4 }}
    app.kubernetes.io/component: controller
  ports:
    - {name: control, port: {{ $values.port }}}
    - {name: enrolment, port: {{ add1 $values.port }}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}-controller
  labels: {{- include "npuward.labels" . | nindent 4 }}
spec:
  replicas: {{ $values.replicas }}
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  selector:
    matchLabels:
      {{- include "npuward.selector" . | nindent 6 }}
      app.kubernetes.io/component: controller
  template:
    metadata:
      labels:
        {{- include "npuward.labels" . | nindent 8 }}
        app.kubernetes.io/component: controller
      annotations:
        npuward.io/settings: {{ include "npuward.controllerSettings" . | sha256sum | quote }}
    spec:
      serviceAccountName: {{ $name }}
      priorityClassName: {{ $values.priorityClassName | quote }}
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      {{- if $values.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      nodeSelector: {{ toJson $values.nodeSelector }}
      # Or nothing could lift its own taints.
      tolerations: {{ append $values.tolerations (dict "key" "npuward.io/health" "operator" "Exists") | toJson }}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    {{- include "npuward.selector" . | nindent 20 }}
                    app.kubernetes.io/component: controller
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        # No readiness probe: a replica that stands by does not listen, and would hold up every rollout.
        - name: controller
          image: {{ include "npuward.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [/opt/npuward/bin/npuward, controller, --config, /etc/npuward/settings/controller.yaml]
          env:
            - {name: PATH, value: /opt/npuward/bin}
            - {name: NPUWARD_CONFIG, value: /etc/npuward/settings/cli.yaml}
            - {name: NPUWARD_POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
          ports:
            - {name: control, containerPort: {{ $values.port }}}
            - {name: enrolment, containerPort: {{ add1 $values.port }}}
          resources: {{ toJson $values.resources }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: settings, mountPath: /etc/npuward/settings, readOnly: true}
            - {name: keys, mountPath: /etc/npuward/keys, readOnly: true}
            - {name: history, mountPath: /var/lib/npuward}
      volumes:
        - {name: settings, configMap: {name: {{ $name }}}}
        - {name: keys, secret: {secretName: {{ include "npuward.secret" . }}, defaultMode: 288}}  # 0440
        - {name: history, emptyDir: {}}
