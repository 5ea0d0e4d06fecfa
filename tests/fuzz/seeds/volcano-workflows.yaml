apiVersion: flow.volcano.sh/v1alpha1
kind: JobFlow
metadata: {name: flow, namespace: team}
spec:
  jobRetainPolicy: delete
  flows:
    - name: a
    - name: b
      dependsOn: {targets: [a], probe: {tcpSocketList: [{port: 80}]}}
      patch:
        jobSpec:
          tasks:
            - template: {spec: {containers: [{name: c, env: [{name: A, value: "2"}]}]}}
---
apiVersion: flow.volcano.sh/v1alpha1
kind: JobTemplate
metadata: {name: a}
spec:
  tasks: [{name: t, replicas: 1, template: {spec: {containers: [{name: c, command: [date]}]}}}]
---
apiVersion: flow.volcano.sh/v1alpha1
kind: JobTemplate
metadata: {name: b}
spec:
  tasks:
    - replicas: 1
      template: {spec: {containers: [{name: c, command: [date], env: [{name: A, value: "1"}]}]}}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: CronJob
metadata: {name: night}
spec:
  schedule: "*/5 0-6 * jan mon-fri"
  timeZone: Europe/Berlin
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 60
  jobTemplate:
    metadata: {labels: {a: b}}
    spec:
      tasks: [{name: t, replicas: 1, template: {spec: {containers: [{name: c, command: [date]}]}}}]
