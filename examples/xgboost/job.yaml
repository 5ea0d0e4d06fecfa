name: xgboost
framework: xgboost
command: python train.py
roles:
  worker:
    replicas: 3
