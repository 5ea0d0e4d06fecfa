apiVersion: kubeflow.org/v1alpha1
kind: TFJob
metadata: {name: t}
spec:
  terminationPolicy: {chief: {replicaName: WORKER, replicaIndex: 1}}
  replicaSpecs:
  - {tfReplicaType: PS, tfPort: 3333}
  - tfReplicaType: WORKER
    replicas: 2
    template: {spec: {restartPolicy: OnFailure, containers: [{name: tensorflow, image: i}]}}
---
apiVersion: kubeflow.org/v1alpha1
kind: MPIJob
metadata: {name: m}
spec:
  gpus: 16
  template: {spec: {containers: [{name: m, image: i, command: [mpirun, app], workingDir: /w}]}}
