{{- $labels := include "tabmux.labels" (list .Release.Name "host") }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-config
data:
  config.toml: {{ include "tabmux.config" . | quote }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-hosts
spec:
  clusterIP: None
  # A host that is draining still has clients.
  publishNotReadyAddresses: true
  selector: {{- $labels | nindent 4 }}
  ports:
    - { name: http, port: 9334 }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ .Release.Name }}
spec:
  serviceName: {{ .Release.Name }}-hosts
  replicas: {{ .Values.hosts }}
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
      annotations:
        checksum/config: {{ include "tabmux.config" . | sha256sum }}
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: {{ add .Values.drainSeconds 30 }}
      securityContext:
        runAsUser: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        {{- with .Values.seccompProfile }}
        seccompProfile: {{- toYaml . | nindent 10 }}
        {{- end }}
      containers:
        - name: tabmux
          image: {{ required "Set image to the one that you built from deploy/Dockerfile" .Values.image | quote }}
          args: [serve, --listen, ":9334", --node, $(POD_NAME), --shutdown-kills-browsers]
          env:
            - name: POD_NAME
              valueFrom: { fieldRef: { fieldPath: metadata.name } }
            - { name: TABMUX_CONFIG, value: /config/config.toml }
          ports:
            - { name: http, containerPort: 9334 }
          readinessProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
          livenessProbe:
            httpGet: { path: /api/openapi.json, port: http }
            timeoutSeconds: 10
            failureThreshold: 6
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext: {{- include "tabmux.confined" . | nindent 12 }}
          volumeMounts:
            - { name: data, mountPath: /data }
            - { name: config, mountPath: /config, readOnly: true }
            - { name: token, mountPath: /token, readOnly: true }
            - { name: shm, mountPath: /dev/shm }
      volumes:
        - { name: config, configMap: { name: {{ .Release.Name }}-config } }
        - { name: token, secret: { secretName: {{ required "Set tokenSecret to a Secret with the key token" .Values.tokenSecret | quote }} } }
        - { name: shm, emptyDir: { medium: Memory } }
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.storageClass }}
        storageClassName: {{ . | quote }}
        {{- end }}
        resources: { requests: { storage: {{ .Values.storage }} } }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ .Release.Name }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- $labels | nindent 6 }}
{{- if .Values.podMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ .Release.Name }}
spec:
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  podMetricsEndpoints:
    - port: http
      authorization:
        credentials: { name: {{ .Values.tokenSecret | quote }}, key: token }
{{- end }}
