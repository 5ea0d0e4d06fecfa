"""Objects for the admission policies, each with the words that refuse it, or None if valid."""

from typing import Any

from manifests import (
    Document,
    container,
    kubeflow,
    replicas,
    replicated_job,
    runtime,
    train_job,
    volcano,
)
from operating import KINDS, cron_job, job_flow, job_object, one_task_spec

Case = tuple[Document, str | None]
STEP = "trainer.kubeflow.org/trainjob-ancestor-step"
POD = replicas(container("true"))


def timed(schedule: str, **spec: Any) -> Document:
    return cron_job("demo", schedule, one_task_spec("true"), **spec)


def named(name: str, document: Document) -> Document:
    return document | {"metadata": document["metadata"] | {"name": name}}


def training(kind: str, roles: dict[str, int], **spec: Any) -> Document:
    _, _, replica_map, main = KINDS[kind]
    specs = {role: replicas(container("true", main), count=count) for role, count in roles.items()}
    return job_object(kind, "demo", {replica_map: specs, **spec})


def torch(**spec: Any) -> Document:
    return training("PyTorchJob", {"Master": 1}, **spec)


def task(count: int = 1, **fields: Any) -> Document:
    return POD | {"replicas": count, **fields}


def after(*names: str) -> Document:
    return task(dependsOn={"name": list(names)})


def one_task(**spec: Any) -> Document:
    return volcano({"a": task()}, **spec)


def policies(*each: Document) -> Document:
    return one_task(policies=[{"action": "AbortJob", **policy} for policy in each])


def asking(**requests: Any) -> Document:
    return volcano({"a": replicas(container("true", resources={"requests": requests}))})


def queue(name: str = "demo", **spec: Any) -> Document:
    head = {"apiVersion": "scheduling.volcano.sh/v1beta1", "kind": "Queue"}
    return head | {"metadata": {"name": name}, "spec": spec}


def weighted(path: str, weights: str) -> Document:
    annotations = {"volcano.sh/hierarchy": path, "volcano.sh/hierarchy-weights": weights}
    return queue() | {"metadata": {"name": "demo", "annotations": annotations}}


def trainer_runtime(policy: Document, main: str = "node", **fields: Any) -> Document:
    job = replicated_job("node", replicas(container("true", main))) | fields
    job["template"]["metadata"] = {"labels": {STEP: "trainer"}}
    return runtime("demo", [job], policy)


def with_variable(name: str, variable: str, kind: str = "ClusterTrainingRuntime") -> Document:
    job = train_job(name, trainer={"env": [{"name": variable, "value": "1"}]})
    job["spec"]["runtimeRef"]["kind"] = kind
    return job


def patching(name: str) -> Document:
    change = {"template": {"spec": {"replicatedJobs": [{"name": name}]}}}
    patches = [{"manager": "example.com/a", "trainingRuntimeSpec": change}]
    return train_job("torch-distributed", runtimePatches=patches)


def native(**spec: Any) -> Document:
    return job_object("CoveyJob", "demo", {"image": "localhost/trainer", **spec})


# What the cases below are judged against. The test closes the queue `shut`.
SURROUNDINGS = [
    named("own", trainer_runtime({"torch": {}})) | {"kind": "TrainingRuntime"},
    queue("default"),
    queue("shut"),
    queue("team", capability={"cpu": 8}),
    queue("squad", parent="team", capability={"cpu": 4}),
]

KUBEFLOW: list[Case] = [
    (torch(), None),
    (training("PyTorchJob", {"master": 1, "WORKER": 0}), None),
    (training("TFJob", {"Chief": 1, "Reader": 2}), None),
    (
        training("MPIJob", {"Launcher": 1}, runPolicy={"managedBy": "kubeflow.org/mpi-operator"}),
        None,
    ),
    (training("JAXJob", {"Worker": 1}, runPolicy={"managedBy": "example.com/any"}), None),
    (torch(runPolicy={"managedBy": "kubeflow.org/training-operator"}), None),
    (torch(runPolicy={"managedBy": "covey.dev/second"}), None),
    (torch(runPolicy={"managedBy": "example.com/any"}), "spec.runPolicy.managedBy: must be"),
    (training("PyTorchJob", {"Master": 2}), "spec.pytorchReplicaSpecs.Master.replicas: must be 1"),
    (
        training("PaddleJob", {"Chief": 1}),
        "Chief: a PaddleJob has no such replica type (use Master",
    ),
    (training("JAXJob", {"Master": 1}), "spec.jaxReplicaSpecs.Master: a JAXJob has no such"),
    (training("XGBoostJob", {"Worker": 1}), "spec.xgbReplicaSpecs.Master: is required"),
    (training("TFJob", {"Chief": 1, "Master": 1}), "has both Chief and Master"),
    (training("MXJob", {}, jobMode="MXTrain"), "spec.mxReplicaSpecs: is required"),
    (
        kubeflow("TFJob", {"Worker": POD}),
        'containers: the one that trains must be named "tensorflow"',
    ),
    (kubeflow("TFJob", {"Worker": replicas()}), "Worker.template.spec.containers: is required"),
    (kubeflow("TFJob", {"Worker": replicas({"name": "tensorflow"})}), "each needs an image"),
    (kubeflow("TFJob", {"Worker": POD | {"replicas": "two"}}), "must be of type integer"),
    (named("1st", torch()), "metadata.name: names a Service"),
    (torch(elasticPolicy={}), "spec.elasticPolicy: needs a Worker"),
    (torch(nprocPerNode="2", elasticPolicy={"nProcPerNode": 2}), "does not go with spec.nproc"),
    (training("MPIJob", {"Worker": 1}), "spec.mpiReplicaSpecs.Launcher: is required"),
    (training("MPIJob", {"Launcher": 2}), "Launcher.replicas: must be 1"),
    (training("MPIJob", {"Launcher": 1}, slotsPerWorker=-1), "spec.slotsPerWorker: must be 0"),
    (training("MPIJob", {"Launcher": 1}, mpiImplementation="LAM"), "spec.mpiImplementation: "),
    (training("MPIJob", {"Launcher": 1}, runPolicy={"backoffLimit": -1}), "backoffLimit: must be"),
    (training("MPIJob", {"Launcher": 1}, runPolicy={"cleanPodPolicy": "Some"}), "None, Running or"),
]

TRAINER: list[Case] = [
    (train_job("torch-distributed"), None),
    (patching("node"), None),
    (with_variable("jax-distributed", "PET_NNODES"), None),
    (with_variable("own", "PET_NNODES"), None),
    (with_variable("own", "PET_NNODES", "TrainingRuntime"), "the runtime sets PET_NNODES"),
    (with_variable("torch-distributed", "PET_NODE_RANK"), "the runtime sets PET_NODE_RANK"),
    (with_variable("mpi-distributed", "OMPI_MCA_plm_rsh_args"), "the runtime sets OMPI_"),
    (with_variable("xgboost-distributed", "DMLC_TASK_ID"), "the runtime sets DMLC_TASK_ID"),
    (with_variable("own", "A", "Runtime"), "spec.runtimeRef.kind: must be"),
    (patching("other"), "a replicated job that the runtime lacks (it has node)"),
    (train_job(""), "spec.runtimeRef.name: "),
    (train_job("a", runtimeRef={"name": "a", "apiGroup": "b"}), "spec.runtimeRef.apiGroup: "),
    (train_job("a", managedBy="example.com/any"), "spec.managedBy: "),
    (train_job("a", activeDeadlineSeconds=0), "spec.activeDeadlineSeconds: "),
    (train_job("a", initializer={"model": {"storageUri": "bert"}}), "model.storageUri: "),
    (train_job("torch-distributed", initializer={"model": {}}), "job named model-initializer"),
    (named("a.b", train_job("a")), "metadata.name"),
    (trainer_runtime({"torch": {}}), None),
    (trainer_runtime({"torch": {}, "jax": {}}), "spec.mlPolicy: "),
    (trainer_runtime({"mpi": {"mpiImplementation": "Intel"}}), "mpi.mpiImplementation: "),
    (trainer_runtime({}, replicas=2), "replicatedJobs[node].replicas: must be 1"),
    (trainer_runtime({}, "main"), 'needs a container named "node"'),
]

VOLCANO: list[Case] = [
    (one_task(queue="squad", plugins={"ssh": [], "svc": None}), None),
    (volcano({"a": task(0)}), None),
    (volcano({}) | {"spec": {"tasks": [task(), task(), after("default0")]}}, None),
    (
        volcano({"a": task(), **{b: after(a) for a, b in zip("abcdefg", "bcdefgh", strict=True)}}),
        None,
    ),
    (policies({"event": "PodFailed", "events": ["PodFailed", "Unknown"]}, {"exitCode": 3}), None),
    (policies({"event": "*"}, {"exitCode": 3}), None),
    (asking(cpu="500m", memory=1024), None),
    (volcano({}) | {"spec": {}}, "spec.tasks: No task"),
    (volcano({"a": task(-1)}), "spec.tasks[0].replicas"),
    (volcano({"A": task()}), "spec.tasks[0].name"),
    (volcano({"a": task(), "b": task(name="a")}), "duplicated task name a"),
    (volcano({"a": task(minAvailable=2)}), "spec.tasks[a]: 'minAvailable' is greater"),
    (volcano({"a": task(2), "b": task()}, minAvailable=4), "total replicas (lower it to 3)"),
    (volcano({"a": task(partitionPolicy={"totalPartitions": 2, "partitionSize": 2})}), "times"),
    (volcano({"a" * 60: task()}), "has over 63 characters"),
    (volcano({"a": after("b")}), "spec.tasks[a].dependsOn: names a task that the job lacks"),
    (volcano({"a": task(), "b": after("a", "c"), "c": after("b")}), "never start: b, c"),
    (volcano({"a": replicas()}), "spec.tasks[a].template.spec.containers: is required"),
    (volcano({"a": replicas({"name": "c"})}), "needs a name and an image"),
    (volcano({"a": replicas(container("true"), restart="ExitCode")}), "restartPolicy: must be"),
    (asking(cpu="-1"), "quantities of 0 or more"),
    (asking(memory="2 gigs"), "resources"),
    (policies({"event": "PodFailed"}, {"events": ["PodFailed"]}), "duplicate event PodFailed"),
    (volcano({"a": task(policies=[{"exitCode": 3}] * 2)}), "[a].policies: duplicate exitCode"),
    (policies({"event": "PodFailed", "exitCode": 3}), "write two policies"),
    (policies({}), "give each policy one"),
    (policies({"event": "OutOfSync"}), "invalid policy event (use *, PodFailed"),
    (policies({"event": "PodFailed", "action": "SyncJob"}), "invalid policy action"),
    (policies({"exitCode": 0}), "0 is not a valid"),
    (policies({"event": "*"}, {"event": "PodFailed"}), "list the events"),
    (one_task(plugins={"horovod": []}), "spec.plugins.horovod: there is no such plugin"),
    (one_task(volumes=[{"mountPath": "/a", "volumeClaimName": "a"}] * 2), "duplicated mountPath"),
    (one_task(volumes=[{"mountPath": "/a"}]), "spec.volumes[/a]: either"),
    (one_task(maxRetry=-1), "spec.maxRetry"),
    (one_task(queue="root"), "spec.queue: root only holds other queues"),
    (one_task(queue="team"), "team only holds other queues (name one of those, like squad)"),
    (one_task(queue="shut"), "spec.queue: shut is Closed"),
    (queue(parent="team", capability={"cpu": "8000m"}, deserved={"cpu": 8, "memory": "1Gi"}), None),
    (weighted("root/a", "1/0.5"), None),
    (queue(weight=-1), "spec.weight"),
    (queue(capability={"cpu": "-1"}), "spec.capability: must have quantities of 0 or more"),
    (queue(guarantee={"resource": {"cpu": 1}}), "spec.deserved.cpu: must be >= guarantee"),
    (queue(capability={"cpu": "500m"}, deserved={"cpu": 1}), "capability (lower it to 500m)"),
    (queue(parent="team", capability={"cpu": 9}), "cannot have more than its parent team"),
    (queue("selfish", parent="selfish"), "spec.parent: must be another queue"),
    (weighted("root/a", "1"), "must have the same length"),
    (weighted("root/a", "1/0"), "must be numbers above 0"),
    (job_flow("demo", {"a": [], "b": ["a"], "c": ["a", "b"]}), None),
    (job_flow("demo", {"a": ["b"]}), "jobflow Flow is not DAG: vertex is not defined (add b)"),
    (job_flow("demo", {"a": [], "b": ["a", "c"], "c": ["b"]}), "these never start: b, c"),
    (timed("*/5 0-6,22 ? JAN-jun mon-fri", timeZone="America/Port-au-Prince"), None),
    (timed("@every 1h30m"), None),
    (timed("@daily"), None),
    (timed("0 24 * * *"), "spec.schedule: is not a valid cron expression"),
    (timed("0 0 0 * * *"), "spec.schedule: is not a valid cron expression"),
    (timed("TZ=UTC 0 0 * * *"), "should not contain TZ"),
    (timed("@daily", timeZone="Local"), "spec.timeZone: unknown timeZone"),
    (named("a" * 53, timed("@daily")), "no more than 52 characters"),
    (cron_job("demo", "@daily", {}), "spec.jobTemplate.spec.tasks: No task specified"),
]

COVEY: list[Case] = [
    (native(workdir="${{ place }}", params={"place": "/a"}, env={"A": {"secret": "a/b"}}), None),
    (native(roles={"worker": None, "b": {"replicas": "2"}}, **{"x-shared": 1}), None),
    (job_object("CoveyJob", "demo", {"roles": {"a": {"image": "localhost/trainer"}}}), None),
    (job_object("CoveyJob", "demo", {"command": "true"}), "spec.image: is required"),
    (native(replicas=2), "spec.replicas: unknown field (this goes in a role)"),
    (native(roles={"worker": {"replica": 2}}), "spec.roles.worker.replica: unknown field"),
    (native(runPolicy={"backoffLimit": 1}), "spec.runPolicy.backoffLimit: unknown field"),
    (native(code={"git": "https://example.com/a"}), "spec.code: a CoveyJob cannot have this"),
    (native(roles={"a": {"env": {"A": {"fromEnv": "A"}}}}), "spec.roles.a.env: a CoveyJob cannot"),
    (native(steps={"a": {}}), "spec.steps: a CoveyJob cannot have this (use Volcano's JobFlow"),
    (native(schedule="@daily"), "spec.schedule: a CoveyJob cannot have this"),
    (native(workdir="src"), "spec.workdir: must be an absolute path"),
    (native(roles={"a": {"replicas": -1}}), "spec.roles.a.replicas: must be 0 or more"),
    (named("a.b", native()), "metadata.name: names a Service"),
]

# An object that exists, a merge patch for its spec, and the words that refuse that.
EDITS: list[tuple[Document, Document, str | None]] = [
    (named("scaled", one_task()), {"tasks": [task(0, name="a")], "priorityClassName": "a"}, None),
    (named("raised", one_task()), {"minAvailable": 2}, "not be greater than total replicas"),
    (named("moved", one_task()), {"queue": "squad"}, "spec.queue: job updates may not change"),
    (named("ruled", one_task()), policies({"exitCode": 3})["spec"], None),
    (named("kept", one_task()), {"ttlSecondsAfterFinished": 600}, None),
    (named("grown", one_task()), {"tasks": [task(), task()]}, "may not add or remove tasks"),
    (named("paused", torch()), {"runPolicy": {"suspend": True}}, None),
    (named("doubled", torch()), training("PyTorchJob", {"Master": 2})["spec"], "must be 1"),
    (
        training("TFJob", {"Worker": 1}),
        {"runPolicy": {"managedBy": "covey.dev/a"}},
        "cannot change",
    ),
    (train_job("torch-distributed"), {"runtimeRef": {"name": "own"}}, "spec.runtimeRef: "),
    (queue("shrunk"), {"capability": {"cpu": 1}}, None),
]
