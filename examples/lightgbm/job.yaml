name: lightgbm
framework: xgboost  # also sets LightGBM's variables
command: python train.py
roles:
  worker:
    replicas: 3
