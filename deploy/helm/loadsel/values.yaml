image:
  # Required. Build deploy/Containerfile, and push it to a registry of your own.
  repository: ""
  tag: "" # the chart's appVersion if empty
  pullPolicy: IfNotPresent
  pullSecrets: [] # as in [{name: my-registry}]

# The text of a settings file: --set-file settings=deploy/loadsel.toml
# It goes in a ConfigMap, so give passwords through `env`.
settings: ""

# More variables, such as LOADSEL_PROMETHEUS from a Secret.
env: []

token:
  # A Secret with the key `token`, and `scaler-token` for Agones and KEDA.
  # If empty, the chart makes both at random, and keeps them across upgrades.
  # Tools that only render the chart, such as Argo CD, would make new ones each time, so set this there.
  existingSecret: ""

persistence:
  size: 20Gi
  storageClass: "" # the cluster's default if empty
  existingClaim: ""

# Needs the Prometheus Operator.
serviceMonitor:
  enabled: false
  interval: 15s
  labels: {} # whatever your Prometheus selects ServiceMonitors by

# The limit allows for memory_mb of history, as much again in open steps, and a refit.
resources:
  requests: {cpu: 250m, memory: 1Gi}
  limits: {memory: 4Gi}

podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
