# Sizes the Deployment `lobby` from loadsel's pool of that name, and removes only empty pods.
# The Deployment's namespace needs a Secret `loadsel-token` that holds the token. In that namespace:
#   envsubst < deploy/controller/controller.yaml | kubectl apply -f -
apiVersion: v1
kind: ServiceAccount
metadata:
  name: lobby-controller
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: lobby-controller
rules:
  - {apiGroups: [apps], resources: [deployments], resourceNames: [lobby], verbs: [get]}
  - {apiGroups: [apps], resources: [deployments/scale], resourceNames: [lobby], verbs: [get, patch]}
  - {apiGroups: [""], resources: [pods], verbs: [list, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: lobby-controller
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: lobby-controller}
subjects:
  - {kind: ServiceAccount, name: lobby-controller}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: lobby-controller
spec:
  replicas: 1
  strategy: {type: Recreate} # two would undo each other's marks
  selector:
    matchLabels: {app.kubernetes.io/name: lobby-controller}
  template:
    metadata:
      labels: {app.kubernetes.io/name: lobby-controller}
    spec:
      serviceAccountName: lobby-controller
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: controller
          image: ${CONTROLLER_IMAGE}
          args:
            - --url=http://loadsel.loadsel.svc:9480
            - --namespace=$(NAMESPACE)
            - --deployment=lobby
          env:
            - name: NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
            - name: LOADSEL_TOKEN
              valueFrom:
                secretKeyRef: {name: loadsel-token, key: token}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          resources:
            requests: {cpu: 50m, memory: 256Mi}
