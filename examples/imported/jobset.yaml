apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: ddp
spec:
  failurePolicy: {maxRestarts: 1}
  replicatedJobs:
    - name: node
      template:
        spec:
          parallelism: 2
          completions: 2
          backoffLimit: 0
          template:
            spec:
              containers:
                - name: pytorch
                  image: pytorch/pytorch
                  command:
                    - torchrun
                    - --nnodes=2
                    - --node-rank=$(JOB_COMPLETION_INDEX)
                    - --master-addr=ddp-node-0-0.ddp
                    - --master-port=29500
                    - ../pytorch/train.py
