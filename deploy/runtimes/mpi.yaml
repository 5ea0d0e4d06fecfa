# The built-in runtimes that start with mpirun; see frameworks.yaml. Kubeflow's images for them run
# as the user mpiuser, whose home has the settings for sshd.
apiVersion: trainer.kubeflow.org/v1alpha1
kind: ClusterTrainingRuntime
metadata:
  name: mpi-distributed
  labels: {trainer.kubeflow.org/framework: mpi}
spec:
  mlPolicy:
    numNodes: 1
    mpi: {runLauncherAsNode: true, sshAuthMountPath: /home/mpiuser/.ssh}
  template:
    spec:
      successPolicy: {operator: All, targetReplicatedJobs: [launcher]}
      replicatedJobs:
        - name: launcher
          template:
            metadata: {labels: {trainer.kubeflow.org/trainjob-ancestor-step: trainer}}
            spec:
              template:
                spec:
                  securityContext: &user {runAsUser: 1000, fsGroup: 1000}
                  containers:
                    - name: node
                      image: &image mpioperator/mpi-pi:openmpi
        - name: node
          template:
            spec:
              template:
                spec:
                  securityContext: *user
                  containers:
                    - name: node
                      image: *image
                      command: [/usr/sbin/sshd, -De]
                      args: [-f, /home/mpiuser/.sshd_config]
---
apiVersion: trainer.kubeflow.org/v1alpha1
kind: ClusterTrainingRuntime
metadata:
  name: deepspeed-distributed
  labels: {trainer.kubeflow.org/framework: deepspeed}
spec:
  mlPolicy:
    numNodes: 1
    mpi: {runLauncherAsNode: true, sshAuthMountPath: /home/mpiuser/.ssh}
  template:
    spec:
      successPolicy: {operator: All, targetReplicatedJobs: [launcher]}
      replicatedJobs:
        - name: launcher
          template:
            metadata: {labels: {trainer.kubeflow.org/trainjob-ancestor-step: trainer}}
            spec:
              template:
                spec:
                  securityContext: &user {runAsUser: 1000, fsGroup: 1000}
                  containers:
                    - name: node
                      image: &image ghcr.io/kubeflow/trainer/deepspeed-runtime:v2.3.0
        - name: node
          template:
            spec:
              template:
                spec:
                  securityContext: *user
                  containers:
                    - name: node
                      image: *image
                      command: [/usr/sbin/sshd, -De]
                      args: [-f, /home/mpiuser/.sshd_config]
---
apiVersion: trainer.kubeflow.org/v1alpha1
kind: ClusterTrainingRuntime
metadata:
  name: mlx-distributed
  labels: {trainer.kubeflow.org/framework: mlx}
spec:
  mlPolicy:
    numNodes: 1
    mpi: {runLauncherAsNode: true, sshAuthMountPath: /home/mpiuser/.ssh}
  template:
    spec:
      successPolicy: {operator: All, targetReplicatedJobs: [launcher]}
      replicatedJobs:
        - name: launcher
          template:
            metadata: {labels: {trainer.kubeflow.org/trainjob-ancestor-step: trainer}}
            spec:
              template:
                spec:
                  securityContext: &user {runAsUser: 1000, fsGroup: 1000}
                  containers:
                    - name: node
                      image: &image ghcr.io/kubeflow/trainer/mlx-runtime:v2.3.0
        - name: node
          template:
            spec:
              template:
                spec:
                  securityContext: *user
                  containers:
                    - name: node
                      image: *image
                      command: [/usr/sbin/sshd, -De]
                      args: [-f, /home/mpiuser/.sshd_config]
