"""Builds Kubernetes manifests, so that a test shows only the fields that it is about."""

import json
import os
from pathlib import Path
from typing import Any

import pytest
import yaml
from harness import REPOSITORY, Covey, Result, Word

Document = dict[str, Any]

SHARED = Path(os.environ.get("COVEY_SHARED") or REPOSITORY.parent / "shared")

_REPLICA_FIELDS = {
    "TFJob": "tfReplicaSpecs",
    "PyTorchJob": "pytorchReplicaSpecs",
    "MPIJob": "mpiReplicaSpecs",
    "XGBoostJob": "xgbReplicaSpecs",
    "PaddleJob": "paddleReplicaSpecs",
    "JAXJob": "jaxReplicaSpecs",
    "MXJob": "mxReplicaSpecs",
}


def container(command: str | list[Word] | None, name: str = "main", **fields: Any) -> Document:
    """A string is a shell script, which stops at its first error."""
    words = ["sh", "-ec", command] if isinstance(command, str) else command
    if words is not None:
        fields["command"] = [str(word) for word in words]
    return {"name": name, "image": "localhost/trainer", **fields}


def replicas(*containers: Document, count: int = 1, restart: str = "Never", **pod: Any) -> Document:
    spec = {"restartPolicy": restart, "containers": list(containers), **pod}
    return {"replicas": count, "template": {"spec": spec}}


def kubeflow(kind: str, roles: Document, version: str = "v1", **spec: Any) -> Document:
    return {
        "apiVersion": f"kubeflow.org/{version}",
        "kind": kind,
        "metadata": {"name": "demo"},
        "spec": {_REPLICA_FIELDS[kind]: roles, **spec},
    }


def volcano(tasks: Document, **spec: Any) -> Document:
    return {
        "apiVersion": "batch.volcano.sh/v1alpha1",
        "kind": "Job",
        "metadata": {"name": "demo"},
        "spec": {"tasks": [{"name": name, **task} for name, task in tasks.items()], **spec},
    }


def train_job(runtime: str, **spec: Any) -> Document:
    return {
        "apiVersion": "trainer.kubeflow.org/v1alpha1",
        "kind": "TrainJob",
        "metadata": {"name": "demo"},
        "spec": {"runtimeRef": {"name": runtime}, **spec},
    }


def replicated_job(name: str, pods: Document, **batch: Any) -> Document:
    return {"name": name, "template": {"spec": {"template": pods["template"], **batch}}}


def batch_job(pods: Document, **spec: Any) -> Document:
    """An Indexed Job, in which nothing is restarted unless `spec` says so."""
    count = {"completions": pods["replicas"], "parallelism": pods["replicas"]}
    usual = {"completionMode": "Indexed", **count, "backoffLimit": 0, "template": pods["template"]}
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": "demo"},
        "spec": {key: value for key, value in (usual | spec).items() if value is not None},
    }


def job_set(*jobs: Document, **spec: Any) -> Document:
    return {
        "apiVersion": "jobset.x-k8s.io/v1alpha2",
        "kind": "JobSet",
        "metadata": {"name": "demo"},
        "spec": {"replicatedJobs": list(jobs), **spec},
    }


def runtime(name: str, jobs: list[Document], policy: Document, **job_set: Any) -> Document:
    return {
        "apiVersion": "trainer.kubeflow.org/v1alpha1",
        "kind": "ClusterTrainingRuntime",
        "metadata": {"name": name},
        "spec": {"mlPolicy": policy, "template": {"spec": {"replicatedJobs": jobs, **job_set}}},
    }


def one_pod(*containers: Document, **pod: Any) -> Document:
    return kubeflow("TFJob", {"Worker": replicas(*containers, **pod)})


def core_object(kind: str, name: str, **fields: Any) -> Document:
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, **fields}


def mounts(**paths: str) -> list[Document]:
    return [{"name": name, "mountPath": path} for name, path in paths.items()]


def claim(name: str, claim_name: str) -> Document:
    return {"name": name, "persistentVolumeClaim": {"claimName": claim_name}}


def write(covey: Covey, documents: Document | list[Document]) -> Path:
    every = documents if isinstance(documents, list) else [documents]
    # Without aliases, a message has a line of its own for each use of a value.
    return covey.job(yaml.safe_dump_all(json.loads(json.dumps(every)), sort_keys=False))


def run(covey: Covey, documents: Document | list[Document], *words: Word, code: int = 0) -> Result:
    return covey("run", write(covey, documents), *words, code=code)


def plan(covey: Covey, documents: Document | list[Document], *words: Word) -> Document:
    return dict(covey("plan", "--json", write(covey, documents), *words).json)


def process_of(whole_plan: Document, role: str, replica: int = 0) -> Document:
    [found] = [
        process
        for process in whole_plan["processes"]
        if (process["role"], process["replica"], process["process"]) == (role, replica, "0")
    ]
    return dict(found)


def convert(covey: Covey, documents: Document | list[Document], target: str = "covey") -> Document:
    """Return the last document of the result."""
    result = covey("convert", write(covey, documents), "--to", target, "--json")
    return dict(json.loads(result.lines[-1]))


def complaints(covey: Covey, file: Word, *words: Word, code: int = 0) -> list[tuple[str, str]]:
    """Return the text of each line that `check` warns of or refuses, and what it says of it."""
    [report] = covey("check", "--json", file, *words, code=code).json
    lines = (covey.cwd / str(file)).read_text().splitlines()
    return [
        (
            lines[each["line"] - 1].strip() if each["line"] else "",
            f"{each['severity']}: {each['message']}; {each['hint']}",
        )
        for each in report["diagnostics"]
        if each["severity"] != "note"
    ]


def shared_path(name: str) -> Path:
    """Return a path among the published manifests and schemas, or skip the test."""
    if not (SHARED / name).exists():
        pytest.skip(f"there is no {SHARED / name}; set COVEY_SHARED")
    return SHARED / name


def await_file(path: str) -> str:
    """Return shell words that wait for a file."""
    return f"until [ -e {path} ]; do sleep 0.02; done"
