name: mpi-launcher
framework: mpi
roles:
  launcher:
    command: mpirun python app.py
  worker:
    replicas: 2
    processes: 2  # slots per host
