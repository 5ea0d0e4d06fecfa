"""Nothing survives a foreground job, however it ends and wherever its processes hide."""

import os
import signal

import pytest
from harness import Covey, Running, parent_of, wait_until
from serving import await_state

# Each rank leaves a plain child, one in a session of its own, and a double-forked daemon that
# ignores SIGTERM. The rank itself exits with the code that appears in the file `end`.
JOB = """
    name: hydra
    gracePeriod: 1s
    command: |
      sh -c 'echo hidden; exec sleep 600' &
      setsid sh -c 'echo hidden; exec sleep 600' &
      (setsid sh -c 'trap "" TERM HUP; echo hidden; exec sleep 600 >/dev/null 2>&1' &)
      until [ -s end ]; do sleep 0.05; done
      exit $(cat end)
    roles: {worker: {replicas: 2}}
    """


def start_hydra(covey: Covey) -> tuple[Running, dict[str, int]]:
    """Return the run, and Covey's own processes from the outermost in."""
    run = covey.start("run", covey.job(JOB))
    run.await_output("hidden", 6)
    await_state(covey, "last", "Running")
    agents = [parent_of(replica["pids"][0]) for replica in covey.status()["replicas"]]
    own = {"run": run.process.pid, "supervisor": parent_of(agents[0])}
    own |= {"agent": agents[0], "other agent": agents[1]}
    assert set(own.values()) < covey.processes().keys()
    return run, own


@pytest.mark.parametrize("code", [0, 1], ids=["success", "failure"])
def test_nothing_is_left_when_run_returns(covey: Covey, code: int) -> None:
    run, _ = start_hydra(covey)
    covey.write("end", str(code))
    run.finish(code)
    assert covey.processes() == {}


def test_nothing_is_left_after_ctrl_c(covey: Covey) -> None:
    run, _ = start_hydra(covey)
    run.press_ctrl_c()
    assert "was cancelled" in run.finish(130).err
    assert covey.processes() == {}
    assert covey.status()["state"] == "Cancelled"


def test_killing_covey_run_ends_the_job_and_ls_says_so(covey: Covey) -> None:
    run, _ = start_hydra(covey)
    run.send(signal.SIGKILL)
    covey.await_no_processes()
    [job] = covey.jobs()
    assert job["state"] == "Cancelled"
    assert "was killed" in job["reason"]


def test_killing_an_agent_fails_the_job_and_leaves_nothing(covey: Covey) -> None:
    run, own = start_hydra(covey)
    os.kill(own["agent"], signal.SIGKILL)
    assert "its agent died" in run.finish(1).err
    assert covey.processes() == {}
    assert covey.jobs()[0]["state"] == "Failed"


def test_killing_run_and_supervisor_together_leaves_nothing(covey: Covey) -> None:
    _, own = start_hydra(covey)
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for name in ("supervisor", "run"):
            os.kill(own[name], number)
    covey.await_no_processes()
    assert covey.jobs()[0]["state"] == "Failed"


def test_after_all_of_covey_is_killed_ranks_die_and_ls_clears_up_the_rest(covey: Covey) -> None:
    _, own = start_hydra(covey)
    ranks = {pid for replica in covey.status()["replicas"] for pid in replica["pids"]}
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for pid in reversed(own.values()):
            os.kill(pid, number)
    wait_until(lambda: not ranks & covey.processes().keys(), "the ranks to die")
    wait_until(lambda: covey.jobs()[0]["state"] == "Failed", "ls to notice")
    covey.await_no_processes()


def test_nothing_of_one_attempt_lives_into_the_next(covey: Covey) -> None:
    covey.run(
        """
        name: a
        retries: 1
        gracePeriod: 1s
        command: |
          if [ $COVEY_ATTEMPT = 2 ]; then ! kill -0 $(cat stray); exit; fi
          setsid sh -c 'trap "" TERM; echo $$ > stray; exec sleep 600' &
          until [ -s stray ]; do sleep 0.02; done
          exit 1
        """
    )
