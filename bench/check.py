"""The time that `covey check` takes: for a typical manifest, and as a file grows."""

from collections.abc import Iterator
from fractions import Fraction

from bench.harness import Bench, Command
from bench.table import Row

REPLICA = """\
    {role}:
      replicas: {replicas}
      restartPolicy: OnFailure
      template:
        metadata:
          annotations:
            sidecar.istio.io/inject: "false"
        spec:
          containers:
            - name: pytorch
              image: example/train:1.4
              command: [python, /opt/train.py]
              args: [--backend, nccl, --epochs, "10"]
              resources:
                limits: {{cpu: 4, memory: 16Gi, nvidia.com/gpu: 1}}
              volumeMounts:
                - {{name: data, mountPath: /data}}
              env:
{env}          volumes:
            - name: data
              persistentVolumeClaim: {{claimName: data}}
"""


def manifest(name: str, variables: int) -> str:
    env = "".join(
        f"                - name: SETTING_{index:06}\n                  value: some text\n"
        for index in range(variables)
    )
    return (
        f"apiVersion: kubeflow.org/v1\nkind: PyTorchJob\nmetadata:\n  name: {name}\n"
        "spec:\n  pytorchReplicaSpecs:\n"
        + REPLICA.format(role="Master", replicas=1, env=env)
        + REPLICA.format(role="Worker", replicas=3, env=env)
    )


def measure(bench: Bench) -> Iterator[Row]:
    def check(name: str, text: str) -> Command:
        path = bench.scratch / f"{name}.yaml"
        path.write_text(text)
        return [str(bench.binary), "check", str(path)]

    version = [str(bench.binary), "--version"]
    typical = check("typical", manifest("typical", 3))
    ours, floor = bench.take_turns(bench.milliseconds, [typical, version], 501)
    yield Row("`check` of a PyTorchJob", "ms", ours, "`--version`", floor, Fraction(2))

    def jobs(count: int) -> str:
        return "---\n".join(manifest(f"job-{index}", 3) for index in range(count))

    for what, small, large, label in (
        ("16,000 variables", manifest("small", 800), manifest("large", 8000), "1,600"),
        ("500 jobs in one file", jobs(50), jobs(500), "50"),
    ):
        commands = [check("large", large), check("small", small)]
        ours, tenth = bench.take_turns(bench.milliseconds, commands, 21)
        yield Row(f"`check` of {what}", "ms", ours, label, tenth, Fraction(12))
