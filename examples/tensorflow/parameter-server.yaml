name: tensorflow-ps
framework: tensorflow
command: python parameter_server.py
roles:
  chief:
    replicas: 1
  ps:
    replicas: 1
  worker:
    replicas: 2
    completion: service  # These workers serve the chief and never exit on their own.
