name: mpi
framework: mpi
command: python app.py
roles:
  worker:
    replicas: 4
