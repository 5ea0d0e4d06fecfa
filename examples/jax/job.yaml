name: jax
framework: jax
command: python train.py
roles:
  worker:
    replicas: 2
