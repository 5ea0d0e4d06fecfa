apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: pi
spec:
  plugins:
    mpi: []
  tasks:
    - name: master
      replicas: 1
      policies:
        - {event: TaskCompleted, action: CompleteJob}
        - {event: PodFailed, action: RestartJob}
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: master
              image: example.com/mpi4py
              command: [sh, -c, 'mpirun --host "$MPI_HOST" -n 2 python ../mpi/app.py']
    - name: worker
      replicas: 2
      template:
        spec:
          containers:
            - name: worker
              image: example.com/mpi4py
              command: [/usr/sbin/sshd, -D]
