name: tensorflow-mirrored
framework: tensorflow
command: python mirrored.py
roles:
  worker:
    replicas: 2
