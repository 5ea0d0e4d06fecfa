name: pytorch-ddp
framework: pytorch
params: {lr: 0.1, steps: 100}
command: python train.py --lr ${{ lr }} --steps ${{ steps }}
metrics: 'step=(?P<step>\d+) loss=(?P<loss>\S+)'
roles:
  worker:
    replicas: 2
    processes: 2
