apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: ddp
spec:
  nprocPerNode: "2"
  runPolicy: {backoffLimit: 1}
  pytorchReplicaSpecs:
    Master: &replica
      replicas: 1
      template:
        spec:
          containers:
            - name: pytorch
              image: pytorch/pytorch
              command: [torchrun, ../pytorch/train.py]
    Worker: *replica
