apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: v, annotations: {volcano.sh/framework: pytorch}}
spec:
  minAvailable: 2
  minSuccess: 2
  maxRetry: 2
  plugins: {env: [], svc: [--disable-network-policy], tensorflow: [--port=5000, --worker, w]}
  policies: [{events: [PodEvicted, PodPending], action: RestartJob, timeout: 5m}]
  volumes: [{mountPath: /v, volumeClaim: {accessModes: [ReadWriteOnce]}}]
  tasks:
  - name: ps
    replicas: 1
    template: {spec: {hostname: h, restartPolicy: Always, containers: [{image: i, command: [serve]}]}}
  - name: w
    replicas: 2
    minAvailable: 1
    dependsOn: {name: [ps]}
    policies: [{exitCode: 3, action: RestartTask}, {event: TaskCompleted, action: CompleteJob}]
    template: {spec: {restartPolicy: Never, containers: [{image: i, command: [sh, -c, "a; b"]}]}}
