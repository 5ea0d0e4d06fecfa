name: accelerate
framework: pytorch
command: python train.py
roles:
  worker:
    replicas: 2
    processes: 2
