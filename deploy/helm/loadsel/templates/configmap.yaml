apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "loadsel.metadata" . | nindent 2 }}
data:
  loadsel.toml: {{ .Values.settings | quote }}
