"""Builds Kubernetes manifests, so that a test shows only the fields that it is about."""

from pathlib import Path
from typing import Any

import yaml
from harness import Covey, Result, Word

Document = dict[str, Any]

_REPLICA_FIELDS = {
    "TFJob": "tfReplicaSpecs",
    "PyTorchJob": "pytorchReplicaSpecs",
    "MPIJob": "mpiReplicaSpecs",
}


def container(command: str | list[Word] | None, name: str = "main", **fields: Any) -> Document:
    """A string is a shell script, which stops at its first error."""
    words = ["sh", "-ec", command] if isinstance(command, str) else command
    if words is not None:
        fields["command"] = [str(word) for word in words]
    return {"name": name, "image": "localhost/trainer", **fields}


def replicas(
    *containers: Document, count: int = 1, restart: str = "Never", **pod: Any
) -> Document:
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
    return covey.job(yaml.safe_dump_all(every, sort_keys=False))


def run(covey: Covey, documents: Document | list[Document], *words: Word, code: int = 0) -> Result:
    return covey("run", write(covey, documents), *words, code=code)


def await_file(path: str) -> str:
    """Return shell words that wait for a file."""
    return f"until [ -e {path} ]; do sleep 0.02; done"
