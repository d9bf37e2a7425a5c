{{/* Always holds "loadsel": it becomes the Prometheus job, which the alerts match on. */}}
{{- define "loadsel.name" -}}
{{- ternary .Release.Name (printf "loadsel-%s" .Release.Name) (contains "loadsel" .Release.Name) -}}
{{- end }}

{{- define "loadsel.selector" -}}
app.kubernetes.io/name: loadsel
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* It ends with the labels, so that a template can add its own. */}}
{{- define "loadsel.metadata" -}}
name: {{ include "loadsel.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "loadsel.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "loadsel.secret" -}}
{{- .Values.token.existingSecret | default (include "loadsel.name" .) -}}
{{- end }}
