name: cartpole
framework: actors
params: {actors: 4}
command: python train.py --actors ${{ actors }}
roles:
  driver: {}
  worker:
    replicas: 2
    processes: 2
