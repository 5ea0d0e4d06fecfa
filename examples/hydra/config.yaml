defaults:
  - _self_
  - override hydra/launcher: covey

lr: 0.1
steps: 40
ranks: 2

hydra:
  launcher:
    framework: pytorch
    replicas: ${ranks}
    parallel: 2
