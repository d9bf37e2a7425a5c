{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "loadsel.metadata" . | nindent 2 }}
    {{- range $name, $value := .Values.serviceMonitor.labels }}
    {{ $name }}: {{ $value | quote }}
    {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "loadsel.selector" . | nindent 6 }}
  endpoints:
    - port: http
      interval: {{ .Values.serviceMonitor.interval | quote }}
      authorization:
        credentials: {name: {{ include "loadsel.secret" . | quote }}, key: token}
      # A new pod continues the same series, so that charts and pending alerts do not start over.
      relabelings:
        - {action: replace, targetLabel: instance, replacement: {{ include "loadsel.name" . }}.{{ .Release.Namespace }}}
        - {action: labeldrop, regex: pod}
{{- end }}
