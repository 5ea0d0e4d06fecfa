apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainingRuntime
metadata: {name: r}
spec:
  mlPolicy: {numNodes: 1, torch: {numProcPerNode: auto}}
  template:
    spec:
      failurePolicy: {maxRestarts: 1}
      successPolicy: {operator: Any, targetReplicatedJobs: [node]}
      volumeClaimPolicies: [{templates: [{metadata: {name: v}, spec: {}}]}]
      replicatedJobs:
      - name: dataset-initializer
        template: {spec: {template: {spec: {containers: [{name: dataset-initializer, image: d}]}}}}
      - name: node
        dependsOn: [{name: dataset-initializer, status: Complete}]
        template: {spec: {template: {spec: {containers: [{name: node, image: i}]}}}}
---
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainJob
metadata: {name: t}
spec:
  runtimeRef: {name: r, kind: TrainingRuntime}
  initializer: {dataset: {storageUri: "hf://a/b", secretRef: {name: s}}}
  trainer: {numNodes: 2, command: [torchrun, t.py], env: [{name: A, value: b}]}
  podSpecOverrides: [{targetJobs: [{name: node}], nodeSelector: {a: b}}]
