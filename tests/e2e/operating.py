"""Runs `covey operator` on a test's namespace, and reads what it writes."""

import gzip
import json
from typing import Any

import yaml
from harness import REPOSITORY, Running, wait_until
from kube import IMAGE, Kube
from manifests import SHARED, Document

DEPLOY = REPOSITORY / "deploy"

# By the name for --kinds: the API version, the plural, the replica map and the main container.
KINDS = {
    "TFJob": ("kubeflow.org/v1", "tfjobs", "tfReplicaSpecs", "tensorflow"),
    "PyTorchJob": ("kubeflow.org/v1", "pytorchjobs", "pytorchReplicaSpecs", "pytorch"),
    "XGBoostJob": ("kubeflow.org/v1", "xgboostjobs", "xgbReplicaSpecs", "xgboost"),
    "PaddleJob": ("kubeflow.org/v1", "paddlejobs", "paddleReplicaSpecs", "paddle"),
    "JAXJob": ("kubeflow.org/v1", "jaxjobs", "jaxReplicaSpecs", "jax"),
    "MXJob": ("kubeflow.org/v1", "mxjobs", "mxReplicaSpecs", "mxnet"),
    "MPIJob": ("kubeflow.org/v2beta1", "mpijobs", "mpiReplicaSpecs", "mpi"),
    "TrainJob": ("trainer.kubeflow.org/v1alpha1", "trainjobs", "", ""),
    "VolcanoJob": ("batch.volcano.sh/v1alpha1", "jobs", "", ""),
    "VolcanoCronJob": ("batch.volcano.sh/v1alpha1", "cronjobs", "", ""),
    "JobFlow": ("flow.volcano.sh/v1alpha1", "jobflows", "", ""),
    "CoveyJob": ("covey.dev/v1alpha1", "coveyjobs", "", ""),
}

# The first process of a container ignores signals for which it has no handler.
FOREVER = "trap 'exit 143' TERM; sleep 600 & wait"
# Such a pod is created, and never runs.
NOWHERE = {"nodeSelector": {"covey.dev/test": "nowhere"}}


def is_served(kube: Kube, api_version: str, plural: str) -> bool:
    """Clients go by discovery, which lists a CRD some time after it is established."""
    return f'"name":"{plural}"' in kube.api.request("GET", f"/apis/{api_version}")[1]


def await_served(kube: Kube, api_version: str, plural: str) -> None:
    wait_until(lambda: is_served(kube, api_version, plural), f"{plural} in {api_version}")


def install_crd(kube: Kube, api_version: str, plural: str) -> None:
    """Create upstream's CRD where it is at hand, or else ours. One that exists stays."""
    group, _, version = api_version.partition("/")
    name = f"{plural}.{group}"
    if is_served(kube, api_version, plural):
        return
    upstream = SHARED / f"reference/crds/{group}_{version}_{plural}.yaml.gz"
    if upstream.exists():
        text = gzip.decompress(upstream.read_bytes()).decode()
    else:
        files = (DEPLOY / "crds").iterdir()
        ours = [crd for file in files for crd in yaml.safe_load_all(file.read_text())]
        text = json.dumps(next(crd for crd in ours if crd["metadata"]["name"] == name))
    said = kube("create", "--validate=false", "-f", "-", text=text, check=False)
    assert "created" in said or "AlreadyExists" in said, said
    await_served(kube, api_version, plural)


def start_operator(kube: Kube, kinds: list[str], *flags: str, leads: bool = True) -> Running:
    for kind in kinds:
        install_crd(kube, *KINDS[kind][:2])
    confined = ("--namespaces", kube.namespace, "--kinds", ",".join(kinds))
    if "--lease-duration" not in flags:
        flags = ("--lease-duration", "2m", *flags)  # Or a busy machine could cost it the lease.
    operator = kube.covey.start("operator", *confined, *flags)
    operator.await_output("leading" if leads else "standing by")
    return operator


def template(script: str, container: str = "main", **spec: Any) -> Document:
    main = {"name": container, "image": IMAGE, "command": ["sh", "-c", script]}
    return {"spec": {"containers": [main], **spec}}


def job_object(kind: str, name: str, spec: Document) -> Document:
    return {
        "apiVersion": KINDS[kind][0],
        "kind": kind.removeprefix("Volcano"),
        "metadata": {"name": name},
        "spec": spec,
    }


def one_task_spec(script: str, pod: Document | None = None, **spec: Any) -> Document:
    made = template(script, restartPolicy="Never", **(pod or {}))
    return {"tasks": [{"name": "main", "replicas": 1, "template": made}], **spec}


def job_template(name: str, script: str, **spec: Any) -> Document:
    return job_object("JobFlow", name, one_task_spec(script, **spec)) | {"kind": "JobTemplate"}


def job_flow(name: str, targets: dict[str, list[str]], **spec: Any) -> Document:
    flows = [{"name": step, "dependsOn": {"targets": after}} for step, after in targets.items()]
    return job_object("JobFlow", name, {"flows": flows, **spec})


def cron_job(name: str, schedule: str, job_spec: Document, **spec: Any) -> Document:
    own = {"schedule": schedule, "jobTemplate": {"spec": job_spec}}
    return job_object("VolcanoCronJob", name, own | spec)


def kubeflow_job(
    kind: str,
    name: str,
    roles: dict[str, tuple[int, str]],
    restart: str = "Never",
    pod: Document | None = None,
    **spec: Any,
) -> Document:
    """`roles` has each type's replicas and script."""
    _, _, replica_map, container = KINDS[kind]
    spec[replica_map] = {
        role: {
            "replicas": replicas,
            "restartPolicy": restart,
            "template": template(script, container, **(pod or {})),
        }
        for role, (replicas, script) in roles.items()
    }
    return job_object(kind, name, spec)


def create(kube: Kube, *objects: Document) -> None:
    """Without kubectl's own validation, which first fetches the schemas of every CRD."""
    kube("create", "--validate=false", "-f", "-", text="\n".join(map(json.dumps, objects)))


def patch(kube: Kube, kind: str, name: str, spec: Document) -> None:
    kube("patch", kind, name, "--type=merge", "-p", json.dumps({"spec": spec}))


def conditions(job: Document) -> dict[str, Document]:
    return {entry["type"]: entry for entry in job.get("status", {}).get("conditions", [])}


def await_state(kube: Kube, kind: str, name: str, state: str) -> Document:
    """Return the job once it has this condition or, for Volcano, this phase."""

    def reached() -> Document | None:
        job = kube.get(kind, name)
        if phase := job.get("status", {}).get("state", {}).get("phase"):
            states = {phase}
        else:
            states = {key for key, entry in conditions(job).items() if entry["status"] == "True"}
        assert state in states or "Failed" not in states, job["status"]
        return job if state in states else None

    job = wait_until(reached, f"{kind} {name} to be {state}", kube.covey.patience)
    assert job
    return job


def pods_of(kube: Kube, job: str = "") -> dict[str, Document]:
    pods = {pod["metadata"]["name"]: pod for pod in kube.items("pods")}
    return {name: pod for name, pod in pods.items() if not job or name.startswith(f"{job}-")}


def await_pods(kube: Kube, job: str, *suffixes: str) -> dict[str, Document]:
    """Return the job's pods once they are exactly these."""
    wanted = {f"{job}-{suffix}" for suffix in suffixes}
    wait_until(lambda: set(pods_of(kube, job)) == wanted, f"the pods {sorted(wanted)}")
    return pods_of(kube, job)


def uids(pods: dict[str, Document]) -> dict[str, str]:
    return {name: pod["metadata"]["uid"] for name, pod in pods.items()}


def variables(pod: Document) -> dict[str, str]:
    return {entry["name"]: entry.get("value", "") for entry in pod["spec"]["containers"][0]["env"]}


def events_of(kube: Kube, job: str) -> dict[str, str]:
    """Return the messages of a job's events, by reason."""
    events = kube.items("events", "--field-selector", f"involvedObject.name={job}")
    return {event["reason"]: event["message"] for event in events}
