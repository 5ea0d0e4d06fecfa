"""Slurm's signals reach the ranks, and nothing of Covey's dies of them while the ranks save."""

import os
import shlex
import signal
from pathlib import Path

import pytest
from harness import read_proc, wait_until
from serving import await_state
from slurm import Slurm

# Saving takes it a second after the test's word, in which a step that Slurm kills would be gone.
SAVES = """
import os, signal, time
from pathlib import Path
warnings = {signal.SIGTERM, signal.SIGUSR1}
signal.pthread_sigmask(signal.SIG_BLOCK, warnings)
if is_mpi := "PMIX_RANK" in os.environ:
    from mpi4py import MPI
print(f"ready preload={os.environ.get('LD_PRELOAD')}")
name = signal.sigwait(warnings).name
print("warned")
while not os.path.exists("go"):
    time.sleep(0.05)
time.sleep(1)
ranks = MPI.COMM_WORLD.allreduce(1) if is_mpi else 2
Path(os.environ["COVEY_OUTPUT"], os.environ["COVEY_RANK"]).write_text(f"{name} {ranks}")
"""
SAVING = "command: python saves.py\ngracePeriod: 5m\nroles: {worker: {replicas: 2}}\n"
PATIENT = "KillWait=300\nPartitionName=spot Nodes=ALL PriorityTier=1 GraceTime=300"


def track(slurm: Slurm, tracking: str, settings: str = "") -> None:
    if tracking != "tree" and not Path("/sys/fs/cgroup/freezer/tasks").exists():
        pytest.skip("the testbed tracks processes only with cgroup v1")
    if tracking == "children" and slurm.release() < (23, 11):
        pytest.skip("this Slurm has no SignalChildrenProcesses")
    slurm.rebuild(tracking=tracking, settings=f"{PATIENT}\n{settings}")
    slurm.covey.write("saves.py", SAVES)


def preempt(slurm: Slurm) -> None:
    slurm("sbatch", "--nodes=2", "--exclusive", "--wrap", "true")


def saved(slurm: Slurm) -> list[str]:
    return [path.read_text() for path in Path(slurm.covey.status()["output"]).iterdir()]


@pytest.mark.parametrize(
    ("tracking", "event"),
    [("tree", "preemption"), ("tasks", "scancel"), ("children", "preemption")],
)
def test_mpi_works_until_its_ranks_have_saved(slurm: Slurm, tracking: str, event: str) -> None:
    track(slurm, tracking)
    slurm.covey.use_conda_env("torch")
    slurm.set_target(partition="spot")
    running = slurm.start(SAVING + "framework: mpi")
    running.await_output("ready", 2)
    if event == "preemption":
        preempt(slurm)
    else:
        slurm("scancel", slurm.number(1))
    running.await_output("warned", 2)
    slurm.covey.write("go", "")
    running.finish(1)
    assert saved(slurm) == ["SIGTERM 2"] * 2
    status = slurm.covey.status()
    assert status["cause"] == ("preempted" if event == "preemption" else "cancelled")
    slurm.await_nothing_left()


@pytest.mark.parametrize(
    ("tracking", "framework"), [("tree", "mpi"), ("tasks", ""), ("children", "")]
)
def test_a_signal_from_scancel_reaches_the_ranks(
    slurm: Slurm, tracking: str, framework: str
) -> None:
    track(slurm, tracking)
    slurm.covey.use_conda_env("torch")
    running = slurm.start(SAVING + (f"framework: {framework}" if framework else ""))
    running.await_output("ready", 2)
    slurm("scancel", "--signal=USR1", slurm.number(1))
    running.await_output("warned", 2)
    slurm.covey.write("go", "")
    assert running.finish().values("preload") == ["None"] * 2
    assert saved(slurm) == ["SIGUSR1 2"] * 2


def test_a_failed_mpi_job_leaves_no_step_behind(slurm: Slurm) -> None:
    """The stand-in of a replica that is gone waits for it, and does not hear SIGTERM."""
    spec = """
        framework: mpi
        retries: {max: 1, backoff: 0s}
        command: test $COVEY_ATTEMPT = 2 || exit 3; echo again; until test -e go; do sleep 0.1; done
        roles: {worker: {replicas: 2}}
        """
    running = slurm.start(spec)
    running.await_output("] again", 2)
    wait_until(lambda: len(slurm.find("__mpi-rank", "node2")) == 1, "one stand-in on the node")
    slurm.covey.write("go", "")
    running.finish()
    slurm.await_nothing_left()


@pytest.mark.parametrize("tracking", ["tasks", "children"])
def test_a_run_within_a_step_saves_when_that_is_preempted(slurm: Slurm, tracking: str) -> None:
    """With `children` Slurm signals Covey's srun commands. Elsewhere the test does."""
    track(slurm, tracking)
    covey = slurm.covey
    covey.env["LD_PRELOAD"] = "libm.so.6"
    run = shlex.join(map(str, (covey.binary, "run", covey.job(SAVING))))
    step = f"srun --nodes=1 --ntasks=1 --overlap {run}"
    slurm("sbatch", "--nodes=2", "--partition=spot", "-o", "out", "--wrap", step)
    out = covey.cwd / "out"
    wait_until(lambda: out.exists() and out.read_text().count("ready") == 2, "the ranks")
    preempt(slurm)
    wait_until(lambda: out.read_text().count("warned") == 2, "the warning")
    if tracking == "tasks":
        commands = {pid: read_proc(pid, "cmdline") for pid in slurm.processes_on_nodes()}
        ours = [pid for pid, line in commands.items() if b"--whole" in line]
        assert ours
        for pid in ours:
            os.kill(pid, signal.SIGTERM)
    slurm.covey.write("go", "")
    assert await_state(covey, "last", "Failed")["cause"] == "preempted"
    assert saved(slurm) == ["SIGTERM 2"] * 2
    assert covey("logs", "last").values("preload") == ["libm.so.6"] * 2


def test_a_preemption_that_comes_as_the_warning_is_no_time_limit(slurm: Slurm) -> None:
    track(slurm, "tree", "SlurmctldParameters=preempt_send_user_signal")
    slurm.set_target(partition="spot", warningSignal="SIGUSR1")
    running = slurm.start(SAVING)
    running.await_output("ready", 2)
    preempt(slurm)
    slurm.covey.write("go", "")
    running.finish(1)
    assert slurm.covey.status()["cause"] == "preempted"
    assert saved(slurm) == ["SIGUSR1 2"] * 2
