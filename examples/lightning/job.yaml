name: lightning
framework: pytorch
# Lightning requires num_nodes x devices to equal the number of processes.
params: {nodes: 2, devices: 2}
command: python train.py --nodes ${{ nodes }} --devices ${{ devices }}
roles:
  worker:
    replicas: ${{ nodes }}
    processes: ${{ devices }}
