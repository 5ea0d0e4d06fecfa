"""What Kubeflow's clients and users count on under the operator."""

import pytest
from harness import wait_until
from operating import (
    FOREVER,
    await_state,
    conditions,
    create,
    kubeflow_job,
    pods_of,
    start_operator,
    template,
)

CRASH = """
import os, torch, torch.distributed as d
d.init_process_group("gloo")
d.barrier()
if d.get_rank() == int(os.environ["WORLD_SIZE"]) - 1:
    raise ValueError("the password is swordfish")
d.all_reduce(torch.ones(1))
"""


def pod_spec(job, role):
    return job["spec"]["pytorchReplicaSpecs"][role]["template"]["spec"]


def test_a_job_ends_only_after_its_pod_says_so(kube):
    start_operator(kube, ["PyTorchJob"])
    own_name = {"managedBy": "kubeflow.org/training-operator"}
    create(kube, kubeflow_job("PyTorchJob", "quick", {"Master": (1, "true")}, runPolicy=own_name))
    job = await_state(kube, "pytorchjob", "quick", "Succeeded")
    # All of the cluster's writes are numbered in one sequence.
    path = f"/api/v1/namespaces/{kube.namespace}/pods?resourceVersionMatch=Exact&resourceVersion="
    then = kube("get", "--raw", path + job["metadata"]["resourceVersion"])
    assert '"phase":"Succeeded"' in then


def test_workers_wait_for_the_masters_name(kube):
    start_operator(kube, ["PyTorchJob"])
    roles = {"Master": (1, FOREVER), "Worker": (1, "ping -c1 $MASTER_ADDR")}
    job = kubeflow_job("PyTorchJob", "late", roles)
    master = pod_spec(job, "Master")
    master["schedulingGates"] = [{"name": "covey.dev/test"}]
    master["initContainers"] = template("sleep 2", "slow")["spec"]["containers"]
    create(kube, job)

    def is_held():
        events = kube.items("events", "--field-selector", "involvedObject.name=late-worker-0")
        return any("late-master-is-up" in event["message"] for event in events)

    wait_until(is_held, "the worker to wait")
    kube("patch", "pod", "late-master-0", "--type=merge", "-p", '{"spec":{"schedulingGates":null}}')

    def worker_phase():
        phase = pods_of(kube)["late-worker-0"]["status"]["phase"]
        return phase if phase in ("Succeeded", "Failed") else None

    assert wait_until(worker_phase, "the worker's end") == "Succeeded"


@pytest.mark.frameworks
@pytest.mark.parametrize(
    ("launcher", "said"),
    [
        ("python", "rank 1 (worker-0) raised ValueError"),
        ("torchrun --no-python python", "rank 1 (under worker-0) raised ValueError"),
    ],
)
def test_a_failed_jobs_condition_names_the_rank_and_the_cause(kube, launcher, said):
    conda = kube.conda_pod("torch")["spec"]
    start_operator(kube, ["PyTorchJob"])
    script = f"{launcher} -c '{CRASH}'"
    roles = {"Master": (1, script), "Worker": (1, script)}
    job = kubeflow_job("PyTorchJob", "crash", roles, pod={"volumes": conda["volumes"]})
    job["spec"]["nprocPerNode"] = "1"
    for role in roles:
        pod_spec(job, role)["containers"][0].update(conda["containers"][0])
    create(kube, job)
    failed = await_state(kube, "pytorchjob", "crash", "Failed")
    assert f"has failed: {said}" in conditions(failed)["Failed"]["message"]
    assert "swordfish" not in str(failed["status"]) + str(failed["metadata"]["annotations"])
