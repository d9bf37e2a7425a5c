# Sizes the Deployment `lobby` from loadsel's pool of that name.
# The Deployment's namespace needs a Secret `loadsel` that holds the scaler token.
# It needs KEDA 2.18, and Kubernetes 1.33 with the feature gate HPAConfigurableTolerance on.
# Kubernetes picks the pods to remove, players or not. deploy/controller removes only empty ones.
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata:
  name: loadsel
spec:
  secretTargetRef:
    - {parameter: token, name: loadsel, key: scaler-token}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: lobby
spec:
  scaleTargetRef:
    name: lobby
  minReplicaCount: 1
  maxReplicaCount: 100
  # While loadsel does not answer, keep what is running.
  fallback:
    failureThreshold: 3
    replicas: 1
    behavior: currentReplicasIfHigher
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        # By default a change of under 10% is ignored, so 40 replicas would stay 40 when 43 are needed.
        scaleUp:
          tolerance: 0
        scaleDown:
          tolerance: 0
          stabilizationWindowSeconds: 0 # loadsel has already waited for shrink_after
  # The higher one counts. `desired` is null while loadsel has no ground to shrink on, so its fallback holds.
  triggers:
    - type: metrics-api
      metricType: AverageValue
      metadata:
        url: http://loadsel.loadsel.svc:9480/v1/size?pool=lobby
        valueLocation: desired
        targetValue: "1"
        authMode: bearer
      authenticationRef:
        name: loadsel
    - type: metrics-api
      metricType: AverageValue
      metadata:
        url: http://loadsel.loadsel.svc:9480/v1/size?pool=lobby
        valueLocation: at_least
        targetValue: "1"
        authMode: bearer
      authenticationRef:
        name: loadsel
