apiVersion: v1
kind: Service
metadata:
  {{- include "loadsel.metadata" . | nindent 2 }}
spec:
  # There is no other pod to turn to, and one whose cycle failed still stores samples.
  publishNotReadyAddresses: true
  selector:
    {{- include "loadsel.selector" . | nindent 4 }}
  ports:
    - {name: http, port: 9480, targetPort: http}
