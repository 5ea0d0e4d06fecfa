name: s
librarySpec: {name: TensorFlow, version: "2.1", image: i, cmd: python t.py, envVars: {A: b}}
submitterSpec: {type: k8s, namespace: ns, kind: TFJob}
taskSpecs:
  Ps: {resources: "cpu=1,memory=512M"}
  Worker: {replicas: 2, resources: "cpu=1,nvidia.com/gpu=1", envVars: {C: d}}
---
name: template
parameters: [{name: lr, value: 0.1, required: true}, {name: spec.Worker.replicas, value: 2}]
experimentSpec:
  meta: {name: e, framework: PyTorch, cmd: "python t.py --lr={{lr}}", tags: [a]}
  environment: {image: i}
  code: {syncMode: git, git: {url: "https://git.example/r.git", branch: main}}
  spec: {Master: {resources: cpu=1}, Worker: {replicas: 1, resourceMap: {memory: 1G}}}
