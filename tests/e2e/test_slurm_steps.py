"""One srun starts the keepers of all nodes, and each of them lives and dies by itself."""

import os
import signal

import pytest
from harness import read_proc, wait_until
from serving import await_state
from slurm import Slurm

NODES = ("node1", "node2", "node3")

WAITS = """
retries: {max: 1, backoff: 0s}
command: >
  echo ready node=$SLURMD_NODENAME step=$SLURM_STEP_ID gpus=$CUDA_VISIBLE_DEVICES;
  until test -e go; do sleep 0.1; done
roles: {worker: {replicas: 3, resources: {gpu: 2}}}
"""


def await_ranks(slurm: Slurm, count: int) -> None:
    wait_until(lambda: slurm.covey("logs", "last").out.count("ready") == count, "the ranks")


def keepers(slurm: Slurm) -> list[int]:
    return [slurm.find("__node", node)[0] for node in NODES]


def steps(slurm: Slurm) -> list[str]:
    """Return the nodes of each step but the batch script's."""
    lines = slurm("squeue", "--steps", "-h", "-o", "%i %N").splitlines()
    return sorted(line.split()[1] for line in lines if ".batch" not in line)


def parent_of(pid: int) -> int:
    return int(read_proc(pid, "stat").rpartition(b")")[2].split()[1])


@pytest.mark.parametrize("trouble", ["none", "takeover", "slurmstepd"])
def test_one_step_has_all_keepers_and_outlives_one_of_them(slurm: Slurm, trouble: str) -> None:
    covey = slurm.covey
    slurm.rebuild(nodes=3, settings="KillOnBadExit=1\nWaitTime=1")
    job = slurm.detach(WAITS)
    await_ranks(slurm, 3)
    assert steps(slurm) == ["node[1-3]"]
    sruns = [pid for pid, name in slurm.processes_on_nodes().items() if name == "srun"]
    # Each srun forks a helper.
    assert len([pid for pid in sruns if parent_of(pid) not in sruns]) == 1
    before = keepers(slurm)

    if trouble == "takeover":
        supervising = slurm.find("__allocation", "node1")
        [supervisor] = [pid for pid in supervising if parent_of(pid) in supervising]
        os.kill(supervisor, signal.SIGKILL)
        covey.start("attach", job).await_output("taken the job over")
    if trouble == "slurmstepd":
        os.kill(parent_of(before[1]), signal.SIGKILL)
    os.kill(before[1], signal.SIGKILL)
    await_ranks(slurm, 6)
    after = keepers(slurm)
    assert [old == new for old, new in zip(before, after, strict=True)] == [True, False, True]
    assert steps(slurm) == ["node2", "node[1-3]"]

    (covey.cwd / "go").touch()
    [failure] = await_state(covey, job, "Succeeded")["failures"]
    assert (failure["cause"], failure["host"]) == ("node-lost", "node2")
    logs = covey("logs", job)
    assert logs.values("step") == ["0"] * 5 + ["1"]
    assert logs.values("gpus") == ["0,1"] * 6
    slurm.await_nothing_left()


@pytest.mark.parametrize(
    ("nodes", "replicas", "expected"),
    [(3, 5, ["node3", "node[1-2]"]), (4, 6, ["node1", "node2", "node[3-4]"])],
)
def test_nodes_with_unequal_gpus_share_what_steps_they_can(
    slurm: Slurm, nodes: int, replicas: int, expected: list[str]
) -> None:
    slurm.rebuild(nodes=nodes)
    slurm.detach(WAITS.replace("replicas: 3", f"replicas: {replicas}"))
    await_ranks(slurm, replicas)
    assert steps(slurm) == expected
    gpus = sorted(slurm.covey("logs", "last").values("gpus"))
    assert gpus == ["0,1"] * nodes + ["2,3"] * (replicas - nodes)


def test_long_reports_find_their_nodes_under_other_host_names(slurm: Slurm) -> None:
    """Slurm mixes the tasks' lines of over 1 KiB, which a node with many CPUs or GPUs prints."""
    covey = slurm.covey
    covey.install(
        "keeper",
        f"""
        #!/bin/sh
        test "$1" = __node || exec {covey.binary} "$@"
        export CUDA_VISIBLE_DEVICES=$(seq -s, -f "GPU-$SLURMD_NODENAME-%040.0f" 100)
        address=$(getent hosts $SLURMD_NODENAME | cut -d' ' -f1)
        exec unshare --uts sh -c 'hostname $0 && exec "$@"' $address {covey.binary} "$@"
        """,
    )
    slurm.set_target(executable=str(covey.bin / "keeper"))
    spec = """
        command: echo $SLURMD_NODENAME $CUDA_VISIBLE_DEVICES
        roles: {worker: {replicas: 2, resources: {gpu: 1}}}
        """
    assert sorted(slurm.run(spec).lines) == [
        f"[worker:{index}] {node} GPU-{node}-{1:040}" for index, node in enumerate(NODES[:2])
    ]


def test_a_keeper_that_cannot_start_is_named_though_the_others_run(slurm: Slurm) -> None:
    covey = slurm.covey
    covey.install(
        "keeper",
        f"""
        #!/bin/sh
        test "$1 $SLURMD_NODENAME" = "__node node2" || exec {covey.binary} "$@"
        echo this node is broken >&2
        exit 9
        """,
    )
    slurm.set_target(executable=str(covey.bin / "keeper"))
    result = slurm.run("command: 'true'\nroles: {worker: {replicas: 2}}", code=1)
    assert "no Slurm step could be started on node2: " in result.err
    assert "this node is broken" in result.err
    slurm.await_nothing_left()
