"""Jobs that change their size, and machines that a job avoids."""

import json
import os
import signal
from typing import Any

from harness import Covey, parent_of, wait_until
from kube import Kube
from queueing import Bench
from serving import await_state
from sites import Site
from slurm import Slurm

REPORT = (
    "trap 'exit 143' TERM; echo at=$COVEY_ATTEMPT:$RANK/$WORLD_SIZE gpus=$CUDA_VISIBLE_DEVICES;"
    " sleep 600 & wait"
)


def elastic(least: int, most: int, **role: Any) -> dict[str, Any]:
    roles = {"worker": {"elastic": {"min": least, "max": most}, **role}}
    return {"name": "stretchy", "framework": "pytorch", "command": REPORT, "roles": roles}


def await_size(covey: Covey, size: int) -> int:
    """Wait for an attempt in which all of that many dense ranks run, and return its number."""

    def attempt() -> int:
        status = covey("status", "stretchy", "--json", code=None)
        if status.code != 0:
            return 0
        assert status.json["state"] != "Failed", status.json["reason"]
        number = status.json["attempt"]
        wanted = {f"{number}:{rank}/{size}" for rank in range(size)}
        return number if wanted <= set(covey("logs", "stretchy").values("at")) else 0

    return wait_until(attempt, f"{size} ranks", 2 * covey.patience)


def test_scale_makes_a_new_attempt_and_costs_no_retry(site: Site) -> None:
    covey = site.covey
    running = site.start(**elastic(1, 3))
    assert await_size(covey, 3) == 1
    covey("scale", "stretchy", "worker=1")
    assert await_size(covey, 1) == 2
    covey("scale", "stretchy", "2")
    assert await_size(covey, 2) == 3
    assert "from 1 to 3 replicas, not 4" in covey("scale", "stretchy", "worker=4", code=2).err
    assert "is worker, not 'ps'" in covey("scale", "stretchy", "ps=2", code=2).err
    status = covey.status("stretchy")
    history = [(attempt["replicas"], attempt["cause"]) for attempt in status["attempts"]]
    assert history == [(3, "resized"), (1, "resized"), (2, None)]
    assert (len(status["replicas"]), status["failures"]) == (2, [])
    covey("cancel", "stretchy")
    assert "worker goes from 3 to 1 replica" in running.finish(1).err


def test_only_a_running_elastic_job_can_be_scaled(covey: Covey) -> None:
    covey.run("command: 'true'")
    assert "has no elastic role" in covey("scale", "last", "worker=2", code=2).err
    covey.run(json.dumps(elastic(1, 2) | {"command": "true"}))
    assert "is not running" in covey("scale", "last", "worker=1", code=2).err
    assert "a size like worker=6" in covey("scale", "last", "worker=many", code=2).err


def test_a_lost_replica_costs_no_retry_but_a_crash_does(covey: Covey) -> None:
    running = covey.start("run", covey.job(json.dumps(elastic(1, 2))))
    await_size(covey, 2)
    os.kill(parent_of(covey.status()["replicas"][1]["pids"][0]), signal.SIGKILL)
    running.await_output("at=2:", 2)
    os.kill(await_state(covey, "last", "Running")["replicas"][1]["pids"][0], signal.SIGKILL)
    running.finish(1)
    assert [one["cause"] for one in covey.status()["attempts"]] == ["node-lost", "signal"]


def test_a_local_run_starts_with_the_gpus_that_there_are(covey: Covey) -> None:
    covey.env["CUDA_VISIBLE_DEVICES"] = "0,1,2"
    covey.keep_gpus_apart()
    running = covey.start("run", covey.job(json.dumps(elastic(2, 8, resources="gpu=1"))))
    assert await_size(covey, 3) == 1
    assert "worker has 3 of the 8 wanted" in covey("status", "last").out
    running.press_ctrl_c()
    assert running.finish(130).values("gpus") == ["0", "1", "2"]


def test_the_server_shrinks_a_job_for_another_and_grows_it_again(
    covey: Covey, bench: Bench
) -> None:
    bench.serve("cpu=8,gpu=4")
    bench.run("first", "gpu=1")
    covey("submit", covey.job(json.dumps(elastic(2, 8, resources="gpu=1"))))
    assert await_size(covey, 3) == 1
    bench.finish("first")
    await_size(covey, 4)

    bench.kill_server()
    bench.serve("cpu=8,gpu=4")
    bench.run("urgent", "gpu=2", priority=5)
    attempt = await_size(covey, 2)
    held = covey("logs", "stretchy", "--attempt", attempt).values("gpus")
    assert sorted(held + bench.gpus_of("urgent")) == ["0", "1", "2", "3"]
    assert covey.status("stretchy")["preemptions"] == 0
    bench.finish("urgent")
    await_size(covey, 4)

    covey("scale", "stretchy", "worker=3")
    await_size(covey, 3)
    wait_until(lambda: bench.server()["used"]["gpu"] == 3, "the GPU to be given back")
    bench.run("whole", "gpu=4", priority=9)
    assert covey.status("stretchy")["preemptions"] == 1
    bench.finish("whole")
    await_size(covey, 3)


def test_on_kubernetes_it_starts_with_the_room_there_is_and_grows(own_cluster: Kube) -> None:
    kube, covey = own_cluster, own_cluster.covey
    kube("run", "holder", "--image=localhost/pause:1", "--override-type=strategic", "--overrides",
         '{"spec": {"containers": [{"name": "holder", "resources": '
         '{"limits": {"nvidia.com/gpu": 4}}}]}}')  # fmt: skip
    kube("wait", "--for=condition=PodScheduled", "pod/holder")
    running = kube.start(json.dumps(elastic(1, 3, resources="gpu=2")))
    await_size(covey, 2)
    kube("delete", "pod", "holder", "--force", "--grace-period=0")
    grown = await_size(covey, 3)
    kube("delete", "pods", "-l", "covey.dev/replica=1", "--wait=false")
    running.await_output(f"at={grown + 1}:", 3)
    running.press_ctrl_c()
    running.finish(130)
    assert [failure["cause"] for failure in covey.status()["failures"]] == ["node-lost"]
    assert kube.leftovers() == []


def test_on_slurm_it_takes_the_nodes_that_are_free_and_outlives_one(slurm: Slurm) -> None:
    covey = slurm.covey
    spec = json.dumps(elastic(1, 8, resources="cpu=2,gpu=2"))
    job = slurm.detach(spec)
    await_size(covey, 4)
    slurm("scontrol", "update", "nodename=node2", "state=down", "reason=test")
    await_size(covey, 2)
    status = covey.status()
    assert [(one["cause"], one["host"]) for one in status["failures"]] == [("node-lost", "node2")]
    assert slurm.jobs() == ["RUNNING"]
    covey("cancel", job)

    job = slurm.detach(spec)
    await_size(covey, 2)
    covey("cancel", job)


def test_on_slurm_a_node_that_keeps_failing_is_left_out(slurm: Slurm) -> None:
    result = slurm.run(
        """
        retries: {max: 2, backoff: 0}
        command: |
          [ $SLURMD_NODENAME = node2 ] && kill -SEGV $$
          [ $COVEY_ATTEMPT -ge 3 ] || exec sleep 600
          echo node=$SLURMD_NODENAME
        roles: {worker: {replicas: 2, resources: {cpu: 1}, elastic: {min: 1, max: 2}}}
        """
    )
    assert result.values("node") == ["node1"]


def test_on_kubernetes_new_pods_prefer_another_node_than_one_that_keeps_failing(kube: Kube) -> None:
    running = kube.start(
        """
        retries: {max: 2, backoff: 0}
        command: "[ $COVEY_ATTEMPT = 3 ] || kill -SEGV $$; echo ready; exec sleep 600"
        """
    )
    running.await_output("] ready")
    [pod] = kube.replica_pods()
    [wish] = pod["spec"]["affinity"]["nodeAffinity"][
        "preferredDuringSchedulingIgnoredDuringExecution"
    ]
    [field] = wish["preference"]["matchFields"]
    assert (field["operator"], field["values"]) == ("NotIn", [pod["spec"]["nodeName"]])
    running.press_ctrl_c()
    running.finish(130)
