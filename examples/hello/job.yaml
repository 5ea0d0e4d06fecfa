name: hello
framework: none
command: python3 train.py
roles:
  worker:
    replicas: 2
