# Sizes the Fleet `arena` from loadsel's pool of that name, whose kind must be "session".
# It needs Agones 1.51, for the Chain policy.
# Agones can send no header, so a token goes in the URL. Many can read that, so it is the scaler token:
#   envsubst < deploy/scalers/agones.yaml | kubectl apply -f -
apiVersion: autoscaling.agones.dev/v1
kind: FleetAutoscaler
metadata:
  name: arena
spec:
  fleetName: arena
  policy:
    type: Chain
    chain:
      - id: loadsel
        type: Webhook
        webhook:
          url: http://loadsel.loadsel.svc:9480/v1/agones?pool=arena&token=${LOADSEL_SCALER_TOKEN}
      # Takes over whenever loadsel does not answer with 200.
      - id: fallback
        type: Buffer
        buffer:
          bufferSize: 20%
          minReplicas: 5
          maxReplicas: 400
  sync:
    type: FixedInterval
    fixedInterval:
      seconds: 15
