apiVersion: v1
kind: List
items:
- {apiVersion: v1, kind: ConfigMap, metadata: {name: conf}, data: {a: "1"}}
- {apiVersion: v1, kind: Secret, metadata: {name: key}, data: {token: c2VjcmV0}}
- apiVersion: kubeflow.org/v1
  kind: PyTorchJob
  metadata: {generateName: t-, namespace: ns, labels: {team: a}, annotations: {note: b}}
  spec:
    nprocPerNode: "2"
    runPolicy: {backoffLimit: 2, activeDeadlineSeconds: 60, schedulingPolicy: {queue: q}}
    elasticPolicy: {minReplicas: 1, maxReplicas: 3, rdzvConf: [{key: k, value: v}]}
    pytorchReplicaSpecs:
      Worker:
        replicas: $COUNT
        restartPolicy: ExitCode
        template:
          metadata: {labels: {l: v}}
          spec:
            terminationGracePeriodSeconds: 5
            hostAliases: [{ip: 127.0.0.9, hostnames: [db]}]
            initContainers: [{name: fetch, image: i, command: [echo, 1]}]
            containers:
            - {name: side, image: s, args: [x]}
            - name: pytorch
              image: i
              command: [torchrun]
              args: [train.py, $(A)]
              workingDir: /w
              ports: [{name: pytorchjob-port, containerPort: 1234}]
              resources: {requests: {cpu: 500m}, limits: {nvidia.com/gpu: 1, a.io/b: 2}}
              envFrom: [{configMapRef: {name: conf}, prefix: P_}]
              env:
              - {name: A, value: "1.10"}
              - {name: B, valueFrom: {secretKeyRef: {name: key, key: token}}}
              - {name: C, valueFrom: {fieldRef: {fieldPath: "metadata.labels['l']"}}}
              - {name: D, valueFrom: {resourceFieldRef: {resource: requests.cpu, divisor: 1m}}}
              volumeMounts: [{name: c, mountPath: /c, subPath: a}, {name: d, mountPath: /d}]
            volumes:
            - {name: c, configMap: {name: conf, defaultMode: 0400, items: [{key: a, path: a}]}}
            - {name: d, persistentVolumeClaim: {claimName: data}}
