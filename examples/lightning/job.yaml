name: lightning
framework: pytorch
params: {nodes: 2, devices: 2}
command: python train.py
roles:
  worker:
    replicas: ${{ nodes }}
    processes: ${{ devices }}
