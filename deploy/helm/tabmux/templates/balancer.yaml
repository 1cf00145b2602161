{{- $labels := include "tabmux.labels" (list .Release.Name "balancer") }}
{{- $config := tpl (.Files.Get "files/haproxy.cfg") . }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-balancer
data:
  haproxy.cfg: {{ $config | toJson }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
spec:
  selector: {{- $labels | nindent 4 }}
  ports:
    - { name: http, port: 9334 }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}-balancer
spec:
  replicas: {{ .Values.haproxy.replicas }}
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
      annotations:
        checksum/config: {{ $config | sha256sum }}
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: {{ add .Values.drainSeconds 30 }}
      securityContext:
        runAsUser: 99
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: haproxy
          image: {{ .Values.haproxy.image | quote }}
          ports:
            - { name: http, containerPort: 9334 }
          readinessProbe:
            httpGet: { path: /balancerz, port: http }
          securityContext: {{- include "tabmux.confined" . | nindent 12 }}
          volumeMounts:
            - { name: config, mountPath: /usr/local/etc/haproxy, readOnly: true }
      volumes:
        - { name: config, configMap: { name: {{ .Release.Name }}-balancer } }
