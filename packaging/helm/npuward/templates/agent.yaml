{{- $name := include "npuward.name" . }}
{{- $values := .Values.agent }}
{{- $driver := $values.driverDirectory }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ $name }}-agent
  labels: {{- include "npuward.labels" . | nindent 4 }}
spec:
  updateStrategy:
    rollingUpdate: {maxUnavailable: 10%}
  selector:
    matchLabels:
      {{- include "npuward.selector" . | nindent 6 }}
      app.kubernetes.io/component: agent
  template:
    metadata:
      labels:
        {{- include "npuward.labels" . | nindent 8 }}
        app.kubernetes.io/component: agent
      annotations:
        npuward.io/settings: {{ include "npuward.agentSettings" . | sha256sum | quote }}
    spec:
      automountServiceAccountToken: false
      priorityClassName: {{ $values.priorityClassName | quote }}
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      # To find and signal the ranks in other pods.
      hostPID: true
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      nodeSelector: {{ toJson $values.nodeSelector }}
      tolerations: {{ toJson $values.tolerations }}
      containers:
        - name: agent
          image: {{ include "npuward.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [/opt/npuward/bin/npuward, agent, --config, /etc/npuward/settings/agent.yaml]
          env:
            - name: PATH
              value: /opt/npuward/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/bin:{{ $driver }}/tools
            - name: LD_LIBRARY_PATH
              value: {{ $driver }}/lib64:{{ $driver }}/lib64/common:{{ $driver }}/lib64/driver
            - {name: NPUWARD_NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: NPUWARD_NODE_ADDRESS, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}
          resources: {{ toJson $values.resources }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            # The driver answers no other container about chips that are in use.
            privileged: true
            runAsUser: 0
            runAsGroup: 0
          volumeMounts:
            - {name: settings, mountPath: /etc/npuward/settings, readOnly: true}
            - {name: keys, mountPath: /etc/npuward/keys, readOnly: true}
            - {name: state, mountPath: /var/lib/npuward/agent}
            - {name: etc, mountPath: /host/etc, readOnly: true}
            {{- range $index, $each := $values.hostPaths }}
            - {name: host-{{ $index }}, mountPath: {{ quote $each.path }}, readOnly: true}
            {{- end }}
      volumes:
        - {name: settings, configMap: {name: {{ $name }}}}
        - name: keys
          secret:
            secretName: {{ include "npuward.secret" . }}
            items: [{key: token, path: token}]
            defaultMode: 256  # 0400
        # The systemd service has the same one, whose lock keeps two agents off one node.
        - {name: state, hostPath: {path: /var/lib/npuward/agent, type: DirectoryOrCreate}}
        - {name: etc, hostPath: {path: /etc, type: Directory}}
        {{- range $index, $each := $values.hostPaths }}
        - {name: host-{{ $index }}, hostPath: {{ toJson $each }}}
        {{- end }}
