"""A converted job does the same work in the other system, or Covey says what it cannot."""

import json

import pytest
from harness import Covey
from manifests import (
    Document,
    container,
    convert,
    kubeflow,
    plan,
    process_of,
    replicas,
    train_job,
    volcano,
    write,
)

SHIPPING = "covey: the workdir is not shipped: the code has to be in the image"


def native(framework: str, worker: Document, **fields: object) -> Document:
    basics = {"name": "demo", "image": "trainer", "command": ["python", "train.py"]}
    return basics | {"framework": framework, "roles": {"worker": worker}, **fields}


def notes(covey: Covey, job: Document, target: str) -> list[str]:
    lines = covey("convert", write(covey, job), "--to", target).err.splitlines()
    return [line.removeprefix("covey: ") for line in lines if line != SHIPPING]


@pytest.mark.parametrize("framework", ["tensorflow", "jax", "pytorch"])
def test_a_plain_job_loses_nothing_to_kubeflow(covey: Covey, framework: str) -> None:
    job = native(
        framework,
        {},
        env={"PRICE": "$(5)", "TOKEN": {"secret": "login/token"}},
        volumes=[{"mountPath": "/data", "claim": "data"}],
        timeout="1h",
    )
    assert [note for note in notes(covey, job, "kubeflow") if "cannot say" in note] == []


@pytest.mark.parametrize(
    ("fields", "target", "note"),
    [
        ({"startTimeout": 60}, "kubeflow", "kubeflow cannot say startTimeout"),
        ({"timeout": 60}, "volcano", "volcano cannot say timeout"),
        ({"retries": 3}, "kubeflow", "'restartJob (max 3), then fail' becomes 'restartReplica"),
        ({}, "submarine", "'fail' becomes 'restartReplica (max 3), then fail'"),
        ({"env": {"KEY": {"fromEnv": "HOME"}}}, "volcano", "cannot say roles.worker.env"),
        (
            {"command": "train $COVEY_OUTPUT"},
            "volcano",
            "uses COVEY_OUTPUT, which volcano does not",
        ),
        ({"command": "a && b"}, "submarine", "cannot say roles.worker.command"),
        ({"framework": "ray"}, "volcano", "cannot say a Ray job's command"),
    ],
)
def test_what_a_format_cannot_say_is_listed(
    covey: Covey, fields: Document, target: str, note: str
) -> None:
    assert note in "\n".join(notes(covey, native("tensorflow", {}) | fields, target))


@pytest.mark.parametrize(
    "job",
    [
        native("pytorch", {"replicas": 2, "processes": 4}),
        native("pytorch", {"replicas": 2, "processes": 4}, command="torchrun train.py"),
        train_job(
            "torch-distributed",
            trainer={"numNodes": 2, "numProcPerNode": 4, "command": ["torchrun", "train.py"]},
        ),
        kubeflow(
            "PyTorchJob",
            {role: replicas(container(["torchrun", "train.py"])) for role in ("Master", "Worker")},
            nprocPerNode="4",
        ),
    ],
    ids=["script", "torchrun", "TrainJob", "PyTorchJob"],
)
def test_pytorch_keeps_its_world_size_under_volcano(covey: Covey, job: Document) -> None:
    manifest = convert(covey, job, "volcano")
    tasks = manifest["spec"]["tasks"]
    assert [task["replicas"] for task in tasks] == [1, 1]
    converted = plan(covey, manifest)
    for rank, task in enumerate(tasks):
        command = process_of(converted, task["name"])["command"]
        assert {"PET_NPROC_PER_NODE=4", "PET_NNODES=2", f"PET_NODE_RANK={rank}"} < set(command)
        assert "torchrun" in " ".join(command)


def test_a_simple_script_becomes_submarines_words(covey: Covey) -> None:
    job = native("pytorch", {"processes": 2}, command="python train.py --lr=1")
    cmd = convert(covey, job, "submarine")["meta"]["cmd"]
    assert cmd == "env PET_NPROC_PER_NODE=2 torchrun --no-python python train.py --lr=1"
    assert [note for note in notes(covey, job, "submarine") if ".command" in note] == []


@pytest.mark.parametrize("target", ["kubeflow", "volcano", "submarine"])
def test_tensorflows_processes_become_replicas(covey: Covey, target: str) -> None:
    job = native("tensorflow", {"replicas": 2, "processes": 2, "resources": {"cpu": 3, "gpu": 2}})
    converted = convert(covey, job, target)
    worker = convert(covey, converted)["roles"]["worker"]
    assert (worker["replicas"], worker["resources"]) == (4, {"cpu": "1500m", "gpu": 1})
    config = json.loads(process_of(plan(covey, converted), "worker")["env"]["TF_CONFIG"])
    assert len(config["cluster"]["worker"]) == 4


@pytest.mark.parametrize(
    ("job", "policy", "limit"),
    [
        (train_job("torch-distributed", trainer={"command": ["train"]}), "OnFailure", 6),
        (native("jax", {}), "Never", None),
        (native("jax", {}, retries=2), "OnFailure", 2),
        (native("jax", {}, retries={"max": 2, "onExitCodes": "128-255"}), "ExitCode", 2),
        (native("mpi", {}), "Never", 0),
        (
            volcano(
                {"master": replicas(container("train"), restart="OnFailure")}, framework="pytorch"
            ),
            "OnFailure",
            None,
        ),
    ],
)
def test_restarts_become_a_policy_and_a_backoff_limit(
    covey: Covey, job: Document, policy: str, limit: int | None
) -> None:
    spec = convert(covey, job, "kubeflow")["spec"]
    [types] = [value for key, value in spec.items() if key.endswith("ReplicaSpecs")]
    assert {each["restartPolicy"] for each in types.values()} == {policy}
    assert spec["runPolicy"].get("backoffLimit") == limit


def test_an_mpijobs_workers_get_their_sshd_under_volcano(covey: Covey) -> None:
    roles = {
        "Launcher": replicas(container(["mpirun", "app"])),
        "Worker": replicas(container(None)),
    }
    job = kubeflow("MPIJob", roles, "v2beta1")
    worker = convert(covey, job, "volcano")["spec"]["tasks"][1]
    assert worker["template"]["spec"]["containers"][0]["command"] == ["/usr/sbin/sshd", "-De"]
    assert "no hostfile" in "\n".join(notes(covey, job, "volcano"))
