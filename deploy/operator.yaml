apiVersion: v1
kind: Namespace
metadata: {name: covey-system}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: covey-operator, namespace: covey-system}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: covey-operator, namespace: covey-system}
spec:
  # One leads, and the other stands by.
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: covey-operator}
  template:
    metadata:
      labels: {app.kubernetes.io/name: covey-operator}
    spec:
      serviceAccountName: covey-operator
      securityContext:
        runAsNonRoot: true
        runAsUser: 65534
        runAsGroup: 65534
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: operator
          # Built from deploy/Dockerfile. Name your copy in both places.
          image: covey:0.1.0
          command: [covey, operator, "--agent-image=covey:0.1.0"]
          resources:
            requests: {cpu: 50m, memory: 128Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
