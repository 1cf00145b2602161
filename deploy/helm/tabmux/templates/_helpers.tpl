{{- define "tabmux.labels" -}}
app.kubernetes.io/name: tabmux
app.kubernetes.io/instance: {{ index . 0 | quote }}
app.kubernetes.io/component: {{ index . 1 }}
{{- end }}

{{- define "tabmux.confined" -}}
allowPrivilegeEscalation: false
runAsNonRoot: true
capabilities: { drop: [ALL] }
{{- end }}

{{- define "tabmux.config" -}}
admin_token_file = "/token/token"
drain_seconds = {{ .Values.drainSeconds }}
{{ .Values.config }}
{{- end }}
