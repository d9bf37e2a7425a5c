apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "loadsel.metadata" . | nindent 2 }}
spec:
  # One daemon owns a state folder. To grow, install a release for each region.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels:
      {{- include "loadsel.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "loadsel.selector" . | nindent 8 }}
      annotations:
        checksum/settings: {{ .Values.settings | sha256sum | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # their variables would begin with LOADSEL_, as settings do
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: loadsel
          {{- $repository := required "image.repository: build deploy/Containerfile, push it, and give its name" .Values.image.repository }}
          image: "{{ $repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          env:
            - {name: LOADSEL_CONFIG, value: /etc/loadsel/loadsel.toml}
            - name: LOADSEL_TOKEN
              valueFrom:
                secretKeyRef: {name: {{ include "loadsel.secret" . | quote }}, key: token}
            - name: LOADSEL_SCALER_TOKEN
              valueFrom:
                secretKeyRef: {name: {{ include "loadsel.secret" . | quote }}, key: scaler-token, optional: true}
            {{- with .Values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: http, containerPort: 9480}
          # The port opens once stored state has loaded.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 300
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          resources: {{ toJson .Values.resources }}
          volumeMounts:
            - {name: settings, mountPath: /etc/loadsel, readOnly: true}
            - {name: state, mountPath: /var/lib/loadsel}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: settings
          configMap: {name: {{ include "loadsel.name" . }}}
        - name: state
          persistentVolumeClaim:
            claimName: {{ .Values.persistence.existingClaim | default (include "loadsel.name" .) | quote }}
        - name: tmp
          emptyDir: {}
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      affinity: {{ toJson .Values.affinity }}
