"""However its pods end, a job gives Kueue its quota back, and never waits behind itself."""

import json
import signal
from collections.abc import Iterator
from typing import Any

import pytest
from gangs import SEAT, kueue
from harness import Running, wait_until
from kube import SUPERVISOR_PODS, Kube

# SIGUSR1 makes it succeed.
WAIT = "trap 'exit 0' USR1; echo up=$COVEY_ATTEMPT; sleep 600 & wait"
QUEUED = "waits to be admitted by its queue"


@pytest.fixture
def queue(kube: Kube) -> Iterator[Kube]:
    """It has room for one of these tests' jobs."""
    with kueue(kube, seats=2) as options:
        kube.set_target(**options)
        yield kube


def start(kube: Kube, name: str, command: str = WAIT, **fields: Any) -> Running:
    roles = {"worker": {"replicas": 2, "resources": SEAT}}
    spec = {"name": name, "command": command, "roles": roles, **fields}
    file = kube.covey.write(f"{name}.yaml", json.dumps(spec))
    return kube.covey.start("run", file, "--on", "kubernetes")


def fail_pod(kube: Kube, replica: int) -> None:
    """A pod whose processes fail has succeeded for Kubernetes, since its agent ends in order."""
    running = ("--field-selector", "status.phase=Running")
    [name] = kube.names("pods", "-l", f"covey.dev/replica={replica}", *running)
    kube("patch", "pod", name, "-p", '{"spec": {"activeDeadlineSeconds": 1}}')


def finish(kube: Kube, job: Running) -> None:
    job.send(signal.SIGUSR1)
    job.finish()
    assert kube.leftovers() == []


def test_neither_a_failed_group_nor_a_cancelled_one_holds_up_a_retry(queue: Kube) -> None:
    job = start(queue, "first", retries={"max": 1, "backoff": 0})
    job.await_output("] up=1", 2)
    cancelled = start(queue, "second")
    cancelled.await_output(QUEUED)
    cancelled.press_ctrl_c()
    cancelled.finish(130)
    assert len(queue.replica_pods()) == 2

    fail_pod(queue, 1)
    job.await_output("] up=2", 2)
    finish(queue, job)


def test_a_replica_restarts_alone_in_a_full_queue(queue: Kube) -> None:
    command = f"[ $COVEY_ATTEMPT != 2 ] || exit 1; {WAIT}"
    job = start(queue, "job", command, retries={"max": 2, "backoff": 0, "scope": "replica"})
    job.await_output("] up=1", 2)
    fail_pod(queue, 1)
    job.await_output("] up=3")
    finish(queue, job)
    assert queue.covey("logs", "last").values("up") == ["1", "1", "3"]


def test_a_preempted_job_queues_again_and_outlives_its_supervisor_there(queue: Kube) -> None:
    covey = queue.covey
    command = f"echo found=$(cat saved); trap 'echo it >saved; exit' TERM; {WAIT}"
    job = start(queue, "low", command, retries={"max": 0, "infrastructure": 1, "backoff": 0})
    job.await_output("] up=1", 2)
    [low] = covey.jobs()
    [supervisor] = queue.names("pods", *SUPERVISOR_PODS)
    urgent = start(queue, "urgent", labels={"kueue.x-k8s.io/priority-class": queue.namespace})
    urgent.await_output("] up=1", 2)
    job.await_output("Kueue stopped its pod: Preempted")

    wait_until(lambda: len(queue.names("pods", "-l", "covey.dev/attempt=2")) == 2, "its next pods")
    queue("delete", "pod", supervisor, "--force", "--grace-period=0")
    job.await_output("its supervisor's pod was lost")
    urgent.send(signal.SIGUSR1)
    urgent.finish()
    job.await_output("] up=2", 2)
    finish(queue, job)
    assert covey("logs", low["id"]).values("found") == ["", "", "it", "it"]
