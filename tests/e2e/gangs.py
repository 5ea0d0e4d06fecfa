"""Puts a gang scheduler in front of a test's namespace."""

import contextlib
import json
import subprocess
import sys
from collections.abc import Iterator

from harness import FIXTURES, wait_until
from kube import IMAGE, Kube
from manifests import Document
from operating import is_served

KUEUE = "kueue.x-k8s.io/v1beta2"
# What each pod of a job under `kueue` has to ask for.
SEAT = {"cpu": "10m"}


def try_pod(kube: Kube, **metadata: Document) -> str:
    """Return the pod as admission would leave it, or the refusal."""
    words = ("run", "trial", "--image", IMAGE, "--dry-run=server", "-o", "json", "--overrides")
    return kube(*words, json.dumps({"metadata": metadata}), check=False)


@contextlib.contextmanager
def stand_in(kube: Kube, system: str, *words: str) -> Iterator[None]:
    script = (FIXTURES / "gang_schedulers.py", system, kube.namespace, f"{kube.directory}/run/pki")
    with subprocess.Popen([*kube.enter, sys.executable, *script, *words]) as process:
        try:
            yield
        finally:
            kube("delete", "mutatingwebhookconfiguration", kube.namespace, check=False)
            process.kill()


@contextlib.contextmanager
def volcano_webhook(kube: Kube) -> Iterator[None]:
    with stand_in(kube, "volcano"):
        closed = {"scheduling.volcano.sh/queue-name": "closed"}
        wait_until(lambda: "not open" in try_pod(kube, annotations=closed), "the webhook")
        yield


@contextlib.contextmanager
def real_queue(kube: Kube, seats: int) -> Iterator[None]:
    def named(kind: str, **fields: object) -> Document:
        return {"apiVersion": KUEUE, "kind": kind, "metadata": {"name": kube.namespace}, **fields}

    quota = [{"name": "cpu", "nominalQuota": f"{10 * seats}m"}]
    flavors = [{"name": kube.namespace, "resources": quota}]
    queue = {
        "namespaceSelector": {},
        "preemption": {"withinClusterQueue": "LowerPriority"},
        "resourceGroups": [{"coveredResources": ["cpu"], "flavors": flavors}],
    }
    kube.apply(
        named("ResourceFlavor"),
        named("WorkloadPriorityClass", value=100),
        named("ClusterQueue", spec=queue),
        named("LocalQueue", spec={"clusterQueue": kube.namespace}),
    )
    try:
        yield
    finally:
        kinds = "clusterqueue,resourceflavor,workloadpriorityclass"
        kube("delete", kinds, kube.namespace, "--wait=false")


@contextlib.contextmanager
def kueue(kube: Kube, seats: int) -> Iterator[Document]:
    """Yield the options of a target whose queue has room for `seats` pods.

    The queue and a priority class have the namespace's name. A cluster's own Kueue is used if it
    has one.
    """
    is_real = is_served(kube, KUEUE, "clusterqueues")
    with real_queue(kube, seats) if is_real else stand_in(kube, "kueue", str(seats)):
        queued = {"kueue.x-k8s.io/queue-name": kube.namespace}
        wait_until(lambda: "schedulingGates" in try_pod(kube, labels=queued), "the webhook")
        yield {"gang": "kueue", "queue": kube.namespace}
