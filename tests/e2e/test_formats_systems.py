"""An imported job has its own system's variables, success rule and restarts."""

import json
from typing import Any

import pytest
from harness import Covey
from manifests import (
    Document,
    complaints,
    container,
    convert,
    kubeflow,
    plan,
    process_of,
    replicas,
    replicated_job,
    runtime,
    train_job,
    volcano,
    write,
)

HOST = "127.0.0.1"
FAIL = [{"when": "failed", "then": "fail"}, {"when": "lost", "then": "fail"}]


def pods(count: int = 1, restart: str | None = None, **fields: Any) -> Document:
    spec = replicas(container(["train"], **fields), count=count, restart=restart or "")
    if not restart:
        del spec["template"]["spec"]["restartPolicy"]
    return spec


def roles(**counts: int) -> Document:
    return {name: pods(count) for name, count in counts.items()}


def trainer(name: str, **fields: Any) -> Document:
    return train_job(name, trainer={"numNodes": 2, "command": ["train"], **fields})


def with_runtime(*jobs: Document, policy: Document | None = None, **job_set: Any) -> list[Document]:
    return [runtime("own", list(jobs), policy or {"torch": {}}, **job_set), train_job("own")]


# The variables of the last replica of the last role. None: it must not be set.
VARIABLES: dict[str, tuple[Document, dict[str, object]]] = {
    "PyTorchJob": (
        kubeflow("PyTorchJob", roles(Master=1, Worker=2), nprocPerNode="4"),
        {"PYTHONUNBUFFERED": 1, "MASTER_ADDR": HOST, "MASTER_PORT": 23456, "WORLD_SIZE": 12}
        | {"RANK": 2, "PET_NODE_RANK": 2, "PET_NPROC_PER_NODE": 4, "PET_NNODES": 3}
        | {"PET_MASTER_PORT": 23456, "LOCAL_RANK": None, "VC_TASK_INDEX": None},
    ),
    "PyTorchJob-elastic": (
        kubeflow(
            "PyTorchJob",
            roles(Worker=2),
            elasticPolicy={"minReplicas": 1, "maxReplicas": 3, "maxRestarts": 9, "rdzvConf": []},
        ),
        {"PET_NNODES": "1:3", "PET_RDZV_ENDPOINT": f"{HOST}:23456", "PET_RDZV_BACKEND": "c10d"}
        | {"PET_NPROC_PER_NODE": "auto", "PET_MAX_RESTARTS": 9, "PET_RDZV_CONF": None}
        | {"RANK": None, "MASTER_ADDR": None},
    ),
    "PyTorchJob-over-env": (
        kubeflow(
            "PyTorchJob",
            {
                "Master": pods(ports=[{"name": "pytorchjob-port", "containerPort": 7000}]),
                "Worker": pods(env=[{"name": "RANK", "value": "7"}]),
            },
        ),
        {"RANK": 1, "MASTER_PORT": 7000},
    ),
    "TFJob-alone": (kubeflow("TFJob", roles(Worker=1)), {"TF_CONFIG": None}),
    "XGBoostJob": (
        kubeflow("XGBoostJob", roles(Master=1, Worker=2)),
        {"MASTER_PORT": 9999, "WORLD_SIZE": 3, "RANK": 2, "DMLC_TRACKER_URI": None},
    ),
    "PaddleJob": (
        kubeflow("PaddleJob", roles(Master=1, Worker=2)),
        {"PADDLE_JOB_ID": "demo", "PADDLE_NNODES": 3, "PADDLE_MASTER": f"{HOST}:36543"}
        | {"PADDLE_TRAINER_NUM": 1, "PADDLE_SERVER_NUM": None, "PADDLE_TRAINER_ID": None},
    ),
    "PaddleJob-alone": (kubeflow("PaddleJob", roles(Master=1)), {"PADDLE_SERVER_NUM": 1}),
    "JAXJob": (
        kubeflow("JAXJob", roles(Worker=2)),
        {"COORDINATOR_ADDRESS": HOST, "COORDINATOR_PORT": 6666, "NUM_PROCESSES": 2}
        | {"PROCESS_ID": 1, "JAX_PROCESS_ID": None},
    ),
    "MXJob": (
        kubeflow("MXJob", roles(Scheduler=1, Server=1, Worker=2)),
        {"DMLC_PS_ROOT_PORT": 9091, "DMLC_NUM_SERVER": 1, "DMLC_NUM_WORKER": 2}
        | {"DMLC_ROLE": "worker", "DMLC_USE_KUBERNETES": 1, "DMLC_WORKER_ID": 1},
    ),
    "MPIJob": (
        kubeflow("MPIJob", roles(Worker=2, Launcher=1), "v2beta1", slotsPerWorker=2),
        {"K_MPI_JOB_ROLE": "launcher", "OMPI_MCA_orte_set_default_slots": 2},
    ),
    "TrainJob-torch": (
        trainer("torch-distributed", resourcesPerNode={"requests": {"cpu": "2500m"}}),
        {"PET_NNODES": 2, "PET_NPROC_PER_NODE": 3, "PET_NODE_RANK": 1, "PET_MASTER_PORT": 29500}
        | {"RANK": None, "WORLD_SIZE": None},
    ),
    "TrainJob-jax": (
        trainer("jax-distributed"),
        {"JAX_NUM_PROCESSES": 2, "JAX_PROCESS_ID": 1, "JAX_COORDINATOR_ADDRESS": f"{HOST}:29500"},
    ),
    "TrainJob-xgboost": (
        trainer("xgboost-distributed", resourcesPerNode={"limits": {"nvidia.com/gpu": 2}}),
        {"DMLC_TRACKER_PORT": 29500, "DMLC_TASK_ID": 1, "DMLC_NUM_WORKER": 4},
    ),
    "Volcano-bare": (volcano(roles(a=2)), {"VC_TASK_INDEX": None, "VC_A_NUM": None}),
    "Volcano-env-svc": (
        volcano({"my-ps": pods(2)}, plugins={"env": [], "svc": []}),
        {"VC_TASK_INDEX": 1, "VK_TASK_INDEX": 1, "VC_MY_PS_NUM": 2},
    ),
    "Volcano-pytorch": (
        volcano(roles(lead=1, worker=2), plugins={"pytorch": ["--master=lead", "--port", "5000"]}),
        {"MASTER_PORT": 5000, "WORLD_SIZE": 3, "RANK": 2, "VC_LEAD_NUM": 1}
        | {"PET_NNODES": None, "VC_TASK_INDEX": None},
    ),
    "Volcano-pytorch-no-master": (
        volcano(roles(worker=2), plugins={"pytorch": []}),
        {"RANK": None},
    ),
    "Volcano-framework": (
        volcano(roles(master=1, worker=1), framework="PyTorch"),
        {"RANK": 1, "VC_TASK_INDEX": 0},
    ),
    "Submarine": (
        {
            "meta": {"name": "Demo", "framework": "PyTorch", "cmd": "t", "envVars": {"A": "1"}},
            "environment": {"image": "trainer"},
            "spec": {"Master": {}, "Worker": {"envVars": {"B": "2"}}},
        },
        {"RANK": 1, "A": None, "B": 2},
    ),
}


@pytest.mark.parametrize("case", VARIABLES)
def test_variables_are_the_systems_own(covey: Covey, case: str) -> None:
    job, expected = VARIABLES[case]
    env = plan(covey, job)["processes"][-1]["env"]
    assert {name: env.get(name) for name in expected} == {
        name: None if value is None else str(value) for name, value in expected.items()
    }


def test_tf_config_is_each_systems_own(covey: Covey) -> None:
    def config(job: Document) -> Document:
        return dict(json.loads(process_of(plan(covey, job), "worker", 1)["env"]["TF_CONFIG"]))

    full = config(kubeflow("TFJob", roles(Master=1, PS=1, Worker=2, Evaluator=1)))
    assert list(full["cluster"]) == ["evaluator", "master", "ps", "worker"]
    assert (full["task"], full["environment"]) == ({"type": "worker", "index": 1}, "cloud")
    sparse = config(kubeflow("TFJob", roles(PS=1, Worker=2), enableDynamicWorker=True))
    assert (list(sparse), list(sparse["cluster"]["worker"])) == (["cluster", "task"], ["1"])
    plain = config(volcano(roles(chief=1, worker=2, ps=1), plugins={"tensorflow": []}))
    assert (list(plain), list(plain["cluster"])) == (["cluster", "task"], ["ps", "worker", "chief"])


@pytest.mark.parametrize(
    ("version", "gpus", "spec", "slots"),
    [
        ("v1", 0, {}, 2),
        ("v1", 1, {}, 3),
        ("v2beta1", 1, {}, 2),
        ("v2beta1", 0, {"runLauncherAsWorker": True}, 3),
    ],
)
def test_a_launcher_is_in_the_hostfile_if_it_works(
    covey: Covey, version: str, gpus: int, spec: Document, slots: int
) -> None:
    launcher = pods(resources={"limits": {"nvidia.com/gpu": gpus}})
    job = kubeflow("MPIJob", {"Launcher": launcher, "Worker": pods(2)}, version, **spec)
    assert plan(covey, job)["files"]["mpi/etc/hostfile"].endswith(f" slots={slots}\n")


@pytest.mark.parametrize(
    ("job", "deciding"),
    [
        (kubeflow("TFJob", roles(Chief=1, PS=1, Worker=2)), ["chief"]),
        (kubeflow("TFJob", roles(PS=1, Worker=2)), ["worker 0"]),
        (kubeflow("TFJob", roles(PS=1, Worker=2), successPolicy="AllWorkers"), ["worker"]),
        (kubeflow("PyTorchJob", roles(Master=1, Worker=2)), ["master"]),
        (kubeflow("PyTorchJob", roles(Worker=2)), ["worker"]),
        (kubeflow("PyTorchJob", roles(Worker=2), elasticPolicy={"maxReplicas": 3}), ["worker any"]),
        (kubeflow("XGBoostJob", roles(Master=1, Worker=2)), ["master"]),
        (kubeflow("PaddleJob", roles(Master=2, Worker=2)), ["master"]),
        (kubeflow("MXJob", roles(Scheduler=1, Server=1, Worker=2)), ["scheduler"]),
        (kubeflow("MPIJob", roles(Launcher=1, Worker=2)), ["launcher"]),
        (trainer("mpi-distributed"), ["launcher"]),
        (volcano(roles(ps=1, worker=2), plugins={"tensorflow": []}), ["ps", "worker"]),
    ],
)
def test_the_systems_own_replicas_decide_success(
    covey: Covey, job: Document, deciding: list[str]
) -> None:
    found = []
    for name, role in convert(covey, job)["roles"].items():
        if role.get("completion", "required") == "required":
            found.append(name)
        rules = [rule for rule in role.get("rules", []) if rule["then"] == "succeed"]
        found += [f"{name} {rule.get('replica', 'any')}" for rule in rules]
    assert found == deciding


def restart(limit: int | str, when: str = "failed", **fields: object) -> Document:
    return {"when": when, **fields, "then": "restartReplica", "max": limit}


def per_replica(limit: int | str) -> Document:
    return {"max": limit, "scope": "replica"}


POD_FAILURES = {
    "rules": [
        {"action": "Count", "onExitCodes": {"operator": "In", "values": [1]}},
        {"action": "Ignore", "onExitCodes": {"operator": "In", "values": [137, 138]}},
        {"action": "FailJob", "onExitCodes": {"operator": "NotIn", "values": [2]}},
        {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]},
    ]
}

# The job's `retries`, and the rules of its last role.
RESTARTS: dict[str, tuple[Document | list[Document], object, list[Document]]] = {
    "TFJob": (kubeflow("TFJob", roles(Worker=1)), None, []),
    "PyTorchJob": (kubeflow("PyTorchJob", roles(Master=1)), per_replica("unlimited"), []),
    "flat-limit": (kubeflow("PyTorchJob", roles(Master=1), backoffLimit=2), per_replica(2), []),
    "per-type": (
        kubeflow("TFJob", {"PS": pods(restart="OnFailure"), "Worker": pods()}),
        per_replica("unlimited"),
        FAIL,
    ),
    "type-over-template": (
        kubeflow("TFJob", {"Worker": pods(restart="OnFailure") | {"restartPolicy": "Never"}}),
        None,
        [],
    ),
    "MPIJob-v1": (kubeflow("MPIJob", roles(Launcher=1, Worker=1)), None, []),
    "MPIJob-v2beta1": (
        kubeflow("MPIJob", roles(Launcher=1, Worker=1), "v2beta1"),
        per_replica(6),
        [{"when": "failed", "then": "ignore"}, FAIL[1]],
    ),
    "MPIJob-v2beta1-new-pods": (
        kubeflow("MPIJob", {"Launcher": pods(restart="Never")}, "v2beta1", backoffLimit=2),
        per_replica(2),
        [],
    ),
    "TrainJob": (trainer("torch-distributed"), None, [restart(6), restart(6, "lost")]),
    "TrainJob-policies": (
        with_runtime(
            replicated_job("node", pods(), backoffLimit=2, podFailurePolicy=POD_FAILURES),
            failurePolicy={"maxRestarts": 1},
        ),
        1,
        [
            {"when": "failed", "exitCodes": ["3-136", "139-255"], "then": "restartJob"},
            restart("unlimited", exitCodes=["137-138"]),
            restart(2),
            restart("unlimited", "lost"),
        ],
    ),
    "Volcano": (
        volcano(
            {"a": pods(restart="Never") | {"policies": [{"exitCode": 3, "action": "RestartTask"}]}},
            policies=[{"event": "PodEvicted", "action": "RestartJob", "timeout": "1m"}],
        ),
        2,
        [
            {"when": "failed", "exitCodes": [3], "then": "restartRole"},
            {"when": "lost", "then": "restartJob", "after": "1m"},
            {"when": "failed", "then": "ignore"},
        ],
    ),
    "Volcano-TaskFailed": (
        volcano(
            {"a": pods(restart="OnFailure") | {"maxRetry": 5}},
            policies=[{"event": "TaskFailed", "action": "TerminateJob"}],
            maxRetry=1,
        ),
        None,
        [restart(5), {"when": "failed", "then": "cancel"}, restart("unlimited", "lost")],
    ),
}


@pytest.mark.parametrize("case", RESTARTS)
def test_restarts_are_the_systems_own(covey: Covey, case: str) -> None:
    documents, retries, rules = RESTARTS[case]
    job = convert(covey, documents)
    assert job.get("retries") == retries
    assert list(job["roles"].values())[-1].get("rules", []) == rules


def test_a_job_sets_deadline_order_and_subdomain_count(covey: Covey) -> None:
    alone = with_runtime(replicated_job("node", pods(), activeDeadlineSeconds=60))
    assert convert(covey, alone)["timeout"] == "1m"
    job = convert(
        covey,
        with_runtime(
            replicated_job("cache", pods()),
            replicated_job("node", pods()),
            startupPolicy={"startupPolicyOrder": "InOrder"},
            network={"subdomain": "team"},
        ),
    )
    assert job["roles"]["node"]["dependsOn"] == {"cache": "started"}
    assert job["hostname"].endswith(".team")


def test_a_message_about_a_trainer_points_into_the_users_file(covey: Covey) -> None:
    job = trainer("torch-distributed", resourcesPerNode={"limits": {"cpu": 5000}})
    warnings = covey("plan", write(covey, job)).err
    assert "resourcesPerNode" in warnings
    assert "<runtime" not in warnings


def test_a_runtime_may_be_in_another_file_or_unknown(covey: Covey) -> None:
    own, job = with_runtime(replicated_job("node", pods()), policy={"jax": {}, "numNodes": 3})
    covey.write("runtimes.json", json.dumps(own))
    known = plan(covey, job, "--runtime", "runtimes.json")
    assert (known["framework"], known["roles"]["node"]["replicas"]) == ("jax", 3)
    unknown = plan(covey, trainer("own"))
    assert (unknown["framework"], unknown["roles"]["node"]["replicas"]) == ("none", 2)
    [(line, message)] = complaints(covey, "job.yaml")
    assert (line, "--runtime FILE" in message) == ("name: own", True)


def test_ray_runs_in_the_container_that_the_plugin_names(covey: Covey) -> None:
    head = replicas(container(["tail"], "logs"), container(None, "node"))
    job = volcano({"head": head}, plugins={"ray": ["--headContainer=node"]})
    commands = [(x["process"], x["command"][0]) for x in plan(covey, job)["processes"]]
    assert commands == [("logs", "tail"), ("0", "ray")]


def test_only_tensorflow_has_a_default_parameter_server(covey: Covey) -> None:
    def listed(kind: str, key: str) -> Document:
        specs = [{key: "MASTER", **pods()}, {key: "PS"}]
        return kubeflow(kind, {}, "v1alpha1") | {"spec": {"replicaSpecs": specs}}

    server = process_of(plan(covey, listed("TFJob", "tfReplicaType")), "ps")
    assert "ClusterSpec" in server["command"][-1]
    refused = covey("check", write(covey, listed("PyTorchJob", "replicaType")), code=2)
    assert "a container is required" in refused.err


def policy(event: str) -> Document:
    return volcano(roles(a=1), policies=[{"action": "RestartJob", "event": event}])


NODE = replicated_job("node", pods())
INJECTION = {"envInjection": {"targets": [{"jobName": "node"}, {"jobName": "cache"}]}}

# By the line that is to be warned of.
WITHOUT_EFFECT: dict[str, Document | list[Document]] = {
    "completions: 4": with_runtime(replicated_job("node", pods(), completions=4)),
    "maxFailedIndexes: 1": with_runtime(replicated_job("node", pods(), maxFailedIndexes=1)),
    "restartPolicy: Never": with_runtime(replicated_job("node", pods(restart="Never"))),
    "activeDeadlineSeconds: 9": with_runtime(
        replicated_job("cache", pods(), activeDeadlineSeconds=9), NODE
    ),
    "elasticPolicy:": with_runtime(NODE, policy={"torch": {"elasticPolicy": {"minNodes": 1}}}),
    "- jobName: cache": with_runtime(NODE, policy={"torch": INJECTION}),
    "numProcPerNode: 2": trainer("jax-distributed", numProcPerNode=2),
    "numProcPerNode: 3": trainer("unknown", numProcPerNode=3),
    "event: Unknown": policy("Unknown"),
    "event: PodPending": policy("PodPending"),
    "framework: mpi": volcano(roles(master=1), framework="mpi", plugins={"pytorch": []}),
    "pytorch: []": volcano(roles(worker=2), plugins={"pytorch": []}),
    "containers:": volcano(roles(head=1), plugins={"ray": ["--headContainer=node"]}),
}


@pytest.mark.parametrize("line", WITHOUT_EFFECT)
def test_a_field_that_has_no_effect_is_warned_of_with_its_line(covey: Covey, line: str) -> None:
    found = complaints(covey, write(covey, WITHOUT_EFFECT[line]))
    assert {text for text, _ in found} - {"name: unknown"} == {line}
