name: mirrored
librarySpec:
  name: TensorFlow
  image: tensorflow/tensorflow
  cmd: python ../tensorflow/mirrored.py
submitterSpec: {type: k8s}  # Run it here with --on local.
taskSpecs:
  Worker: {replicas: 2, resources: "cpu=1,memory=1G"}
