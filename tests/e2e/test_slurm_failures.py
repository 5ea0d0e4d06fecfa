"""What becomes of a job on Slurm when a rank, a node, the controller or the login node fails."""

import os
import signal
from pathlib import Path

import pytest
from harness import Covey, wait_until
from serving import await_state
from slurm import PROGRAMS, Slurm

# Each rank needs two seconds to save after its warning, and then exits as if it had finished.
SAVES = """
import os, signal, sys, time
from pathlib import Path
saved = Path(os.environ["COVEY_OUTPUT"], os.environ["COVEY_RANK"])
if saved.exists():
    sys.exit(print(f"resumed={saved.read_text()} attempt={os.environ['COVEY_ATTEMPT']}"))
warnings = {signal.SIGTERM, signal.SIGUSR1}
signal.pthread_sigmask(signal.SIG_BLOCK, warnings)
print("ready")
name = signal.sigwait(warnings).name
time.sleep(2)
saved.write_text(name)
"""
SAVING = "command: python saves.py\nroles: {worker: {replicas: 2, processes: 2}}\n"

WAITS = """
command: >
  echo ready attempt=$COVEY_ATTEMPT job=$SLURM_JOB_ID;
  test $COVEY_ATTEMPT = 2 || until test -e go; do sleep 0.1; done
roles: {worker: {replicas: 2}}
"""


def await_ready(covey: Covey, job: str, count: int) -> None:
    wait_until(lambda: covey("logs", job).out.count("ready") >= count, "the ranks")


def test_a_gang_restarts_within_its_allocation_and_the_failure_is_named(slurm: Slurm) -> None:
    covey = slurm.covey
    spec = """
        retries: {max: 2, backoff: 0s}
        command: >
          echo job=$SLURM_JOB_ID step=$SLURM_STEP_ID; touch $COVEY_ATTEMPT-$COVEY_RANK;
          test $COVEY_RANK = 1 || exec sleep 600;
          until test -e $COVEY_ATTEMPT-0; do sleep 0.02; done; echo bad shard; exit 7
        roles: {worker: {replicas: 2}}
        """
    result = slurm.run(spec, code=1)
    assert result.values("job") == [slurm.number(1)] * 6
    assert result.values("step") == ["0"] * 6
    why = covey("why", "last", "--json").json
    assert (why["cause"], why["rank"], why["exitCode"], why["host"]) == ("exit", 1, 7, "node2")
    assert (why["attempt"], why["lines"][-1]) == (3, "bad shard")

    slurm.set_target(setup=["true", "echo no such module; (exit 4)", "touch reached"])
    result = slurm.run(spec, code=1)
    assert "no such module" in result.err
    assert "set-up line 2, 'echo no such module; (exit 4)', ended the batch" in result.err
    assert covey.status()["cause"] == "start-failed"
    assert not (covey.cwd / "reached").exists()

    slurm.set_target(executable="/nowhere/covey")
    result = slurm.run(spec, code=1)
    assert "/nowhere/covey: No such file" in result.err
    assert "ended before Covey ran in it" in result.err

    slurm.set_target()
    slurm.run("command: sleep 600\ntimeout: 1s", code=1)
    assert covey.status()["cause"] == "timeout"
    slurm.await_jobs(*["FAILED"] * 4)
    slurm.await_nothing_left()


def test_a_cancel_gives_the_grace_period_and_leaves_no_process(slurm: Slurm) -> None:
    covey = slurm.covey
    covey.write("saves.py", SAVES)
    covey.write("strays.sh", "(trap '' TERM; setsid sleep 600 &)\nexec python saves.py\n")
    spec = SAVING.replace("python saves.py", "sh strays.sh")
    for cancel in ("ctrl-c", "scancel"):
        running = slurm.start(spec)
        running.await_output("ready", 4)
        assert list(slurm.processes_on_nodes().values()).count("sleep") == 4
        if cancel == "scancel":
            slurm("scancel", slurm.number(2))
            assert "was cancelled with scancel" in running.finish(1).err
        else:
            running.press_ctrl_c()
            running.finish(128 + signal.SIGINT)
        assert not {"sleep", "python", "covey-agent"} & set(slurm.processes_on_nodes().values())
        status = covey.status()
        assert (status["state"], status["failures"]) == ("Cancelled", [])
        assert [path.read_text() for path in Path(status["output"]).iterdir()] == ["SIGTERM"] * 4

    job = slurm.detach("command: trap '' TERM; echo ready; sleep 600\ngracePeriod: 10m")
    await_ready(covey, job, 1)
    covey("cancel", "--force", job)
    slurm.await_jobs(*["CANCELLED"] * 3)
    slurm.await_nothing_left()


def test_before_its_time_limit_a_job_is_warned_and_requeued(slurm: Slurm) -> None:
    """Slurm looks at time limits twice a minute, so all the cases share one wait."""
    covey = slurm.covey
    covey.write("saves.py", SAVES)
    spec = SAVING + "gracePeriod: 40s"
    slurm.set_target(timeLimit="1m", warningSignal="SIGUSR1")
    requeued = slurm.detach(spec + "\nresumable: true")
    slurm.set_target(timeLimit="1m")
    ended = slurm.detach(spec)
    slurm.set_target(timeLimit="1m", setup=["for i in $(seq 600); do sleep 1; done"])
    slow = slurm.detach("command: 'true'\ngracePeriod: 40s")
    as_guest = f"{covey.binary} run {covey.write('guest.yaml', spec)} --name guest"
    slurm.number(3)
    slurm("sbatch", "--nodes=2", "--time=1", "--wrap", as_guest)
    slurm.await_reason(slow, "its set-up lines are running")

    status = await_state(covey, ended, "Failed")
    assert (status["cause"], status["attempt"]) == ("timeout", 1)
    assert "only a `resumable` job is requeued" in status["reason"]
    assert len(list(Path(status["output"]).iterdir())) == 4
    assert "still running near the time limit" in await_state(covey, slow, "Failed")["reason"]
    status = await_state(covey, requeued, "Succeeded")
    assert (status["attempt"], status["failures"]) == (2, [])
    assert covey("logs", requeued).values("resumed") == ["SIGUSR1"] * 4
    status = await_state(covey, "guest", "Failed")
    assert (status["cause"], len(list(Path(status["output"]).iterdir()))) == ("timeout", 4)
    wait_until(lambda: sorted(slurm.jobs()) == ["COMPLETED", *["FAILED"] * 3], "the jobs to end")


def test_a_preempted_job_saves_and_carries_on_at_no_cost_in_retries(slurm: Slurm) -> None:
    covey = slurm.covey
    covey.write("saves.py", SAVES)
    slurm.set_target(partition="scavenge")
    running = slurm.start(SAVING + "resumable: true")
    running.await_output("ready", 4)
    slurm("sbatch", "--nodes=2", "--exclusive", "--wrap", "sleep 600")
    job = f"Slurm job {slurm.number(1)}"
    slurm.await_reason("last", f"is Queued: {job} was preempted; {job} is pending")
    slurm.await_jobs("PENDING", "RUNNING")
    slurm("scancel", slurm.number(2))
    result = running.finish()
    assert result.values("resumed") == ["SIGTERM"] * 4
    status = covey.status()
    assert (status["attempt"], status["preemptions"], status["failures"]) == (2, 1, [])


def test_a_job_that_is_not_resumable_never_runs_twice(slurm: Slurm) -> None:
    covey = slurm.covey
    spec = WAITS + "resumable: false\nretries: {infrastructure: 1}"

    def start(**target: str) -> str:
        slurm.set_target(**target)
        job = slurm.detach(spec)
        await_ready(covey, job, 2)
        return job

    def cause_of(job: str) -> str:
        status = await_state(covey, job, "Failed")
        assert covey("logs", job).values("attempt") == ["1", "1"]
        return str(status["cause"])

    preempted = start(partition="scavenge")
    slurm("scontrol", "requeue", slurm.number(1), code=1)
    slurm("sbatch", "--nodes=2", "--exclusive", "--wrap", "true")
    assert cause_of(preempted) == "preempted"

    # Slurm is made to run the script again, and its first supervisor has had no say.
    forced = start()
    slurm("scontrol", "update", f"jobid={slurm.number(3)}", "requeue=1")
    slurm.kill_login_node()
    os.kill(slurm.find("__allocation", "node1")[0], signal.SIGKILL)
    wait_until(lambda: slurm.jobs()[2] == "FAILED", "Slurm to see the end")
    slurm("scontrol", "requeue", slurm.number(3))
    wait_until(lambda: slurm.jobs()[2] == "FAILED", "the second run to end")
    assert cause_of(forced) == "node-lost"

    lost = start()
    slurm("scontrol", "update", "nodename=node2", "state=down", "reason=test")
    assert cause_of(lost) == "node-lost"
    wait_until(lambda: slurm.jobs()[3] == "NODE_FAIL", "Slurm to give the job up")
    slurm.await_nothing_left()


def test_a_failed_node_is_not_the_programs_failure(slurm: Slurm) -> None:
    covey = slurm.covey
    doomed = slurm.detach(WAITS)
    spared = slurm.detach(WAITS + "retries: {infrastructure: 1}")
    for job in (doomed, spared):
        await_ready(covey, job, 2)
    slurm("scontrol", "update", "nodename=node2", "state=down", "reason=test")
    await_state(covey, doomed, "Failed")
    why = covey("why", doomed, "--json").json
    assert (why["cause"], why["replica"], why["host"]) == ("node-lost", 1, "node2")
    assert "node node2 has failed" in why["reason"]
    slurm.await_reason(spared, f"is Queued: Slurm job {slurm.number(2)} lost node node2")
    slurm("scontrol", "update", "nodename=node2", "state=resume")
    status = await_state(covey, spared, "Succeeded")
    assert [failure["cause"] for failure in status["failures"]] == ["node-lost"]
    slurm.await_jobs("NODE_FAIL", "COMPLETED")
    slurm.await_nothing_left()


@pytest.mark.parametrize("victim", ["keeper", "supervisor"])
def test_a_process_of_coveys_is_killed_on_a_node(slurm: Slurm, victim: str) -> None:
    covey = slurm.covey
    job = slurm.detach(WAITS + "retries: 1")
    await_ready(covey, job, 2)
    if victim == "keeper":
        os.kill(slurm.find("__node", "node2")[0], signal.SIGKILL)
    else:
        # As when its node fails: it says nothing, and Slurm runs the script again.
        slurm.kill_login_node()
        os.kill(slurm.find("__allocation", "node1")[0], signal.SIGKILL)
        slurm.await_jobs("FAILED")
        slurm("scontrol", "requeue", slurm.number(1))
        slurm.await_jobs("COMPLETED")
    status = await_state(covey, job, "Succeeded")
    assert [failure["cause"] for failure in status["failures"]] == ["node-lost"]
    assert covey("logs", job).values("attempt") == ["1", "1", "2", "2"]
    slurm.await_nothing_left()


def test_a_job_outlives_the_login_node_and_slurms_memory_of_it(slurm: Slurm) -> None:
    covey = slurm.covey
    running = slurm.start(WAITS)
    running.await_output("ready", 2)
    slurm.kill_login_node()
    # A later command has the job's own settings, and starts another deputy.
    assert covey.status()["state"] == "Running"
    slurm.set_target(partition="closed")
    waiting = slurm.detach(WAITS, "--name", "waiting")
    slurm.await_reason(waiting, "its partition is down")
    slurm.kill_login_node()

    (covey.cwd / "go").touch()
    slurm.await_jobs("COMPLETED", "PENDING")
    slurm("scancel", slurm.number(2))
    # Each job's record goes with the controller's state.
    slurm.testbed("controller", "stop")
    for path in (slurm.directory / "run/state").glob("job_state*"):
        path.unlink()
    slurm.testbed("controller", "start")
    assert slurm.jobs() == []
    assert "ended before Covey ran in it" in await_state(covey, waiting, "Failed")["reason"]
    assert covey.status("work")["state"] == "Succeeded"
    assert covey("logs", "work").values("attempt") == ["1", "1"]
    slurm.await_nothing_left()


def test_a_controller_that_is_away_fails_no_job(slurm: Slurm) -> None:
    covey = slurm.covey
    spec = """
        retries: 1
        command: >
          echo ready; until test -e go-$COVEY_ATTEMPT; do sleep 0.1; done; test $COVEY_ATTEMPT = 2
        roles: {worker: {replicas: 2}}
        """
    running = slurm.start(spec)
    running.await_output("ready", 2)
    slurm.testbed("controller", "stop")
    refused = covey.start("run", "--on", "slurm", "--", "true")
    (covey.cwd / "go-1").touch()
    running.await_output("ready", 4)
    running.await_output("Slurm cannot be asked")
    assert "Unable to contact slurm controller" in refused.finish(3).err
    slurm.testbed("controller", "start")
    (covey.cwd / "go-2").touch()
    running.finish()
    assert [job["state"] for job in covey.jobs()] == ["Succeeded"]


@pytest.mark.parametrize("fate", ["accepted", "dropped", "late"])
def test_a_submission_whose_answer_is_lost_runs_once(slurm: Slurm, fate: str) -> None:
    first_time = {
        "accepted": f'{PROGRAMS}/sbatch "$@" >/dev/null',
        "dropped": "true",
        # Slurm gets it only after Covey has looked for it and tried again.
        "late": 'cat >"$HOME/script"',
    }[fate]
    slurm.covey.install(
        "sbatch",
        f"""
        #!/bin/sh
        if test "$1" != --test-only && mkdir "$HOME/tried" 2>/dev/null; then
          {first_time}
          echo 'sbatch: error: Socket timed out on send/recv operation' >&2
          exit 1
        fi
        test -e "$HOME/script" && {PROGRAMS}/sbatch "$@" "$HOME/script" >/dev/null
        exec {PROGRAMS}/sbatch "$@"
        """,
    )
    slurm.run("command: echo $SLURM_JOB_ID >>ran")
    slurm.await_nothing_left()
    assert len((slurm.covey.cwd / "ran").read_text().split()) == 1
    assert len(slurm.jobs()) == (2 if fate == "late" else 1)
