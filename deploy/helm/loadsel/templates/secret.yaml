{{- if not .Values.token.existingSecret }}
{{- $earlier := lookup "v1" "Secret" .Release.Namespace (include "loadsel.name" .) }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "loadsel.metadata" . | nindent 2 }}
data:
  token: {{ dig "data" "token" (randAlphaNum 32 | b64enc) $earlier | quote }}
  scaler-token: {{ dig "data" "scaler-token" (randAlphaNum 32 | b64enc) $earlier | quote }}
{{- end }}
