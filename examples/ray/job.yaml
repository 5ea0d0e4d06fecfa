name: ray
framework: ray
command: python driver.py  # runs on the head, once every node has joined
roles:
  head:
    replicas: 1
    resources: {cpu: 1}
  worker:
    replicas: 2
    resources: {cpu: 1}
