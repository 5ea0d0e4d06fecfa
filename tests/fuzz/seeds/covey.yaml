name: c
framework: mpi
image: i
params: {n: 2, text: "it's"}
command: python app.py "${{ text }}"
env: {A: 007, T: {fromEnv: TOKEN}, S: {secret: a/b}}
plugins: {env: {threads: 2}, ssh: false}
retries: {max: 2, onExitCodes: [1, 128-255], backoff: 2s}
rules: [{when: lost, then: restartJob, max: 3}]
timeout: 1h
metrics: ['step (?P<step>\d+): (?P<loss>\S+)']
volumes: [{mountPath: /d, claim: data}]
hostname: "{job}-{role}-{replica}"
cluster: {namespace: ns, volcano: {plugins: {ssh: [--ssh-port=2]}, tasks: {worker: {}}}}
roles:
  prepare: {command: [echo, 1]}
  worker:
    replicas: ${{ n }}
    processes: gpu
    resources: cpu=1,gpu=2
    dependsOn: {prepare: succeeded}
    pod: {spec: {containers: [{name: w, ports: [], env: [{name: E, value: $(A)}]}]}}
