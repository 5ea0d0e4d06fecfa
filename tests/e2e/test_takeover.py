"""A job outlives its supervisor: no rank restarts, and no line is lost or doubled."""

import json
import os
import signal
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

import pytest
from harness import Covey, all_pids, open_files_of, read_proc, wait_until
from kube import IMAGE
from serving import await_state

# Each rank counts until the file `go` is in its output.
COUNT = """
echo kept >model-$COVEY_RANK; n=0
until [ -e $COVEY_OUTPUT/go ]; do n=$((n + 1)); echo $COVEY_RANK:$n; sleep 0.01; done
echo $COVEY_RANK:$n >$COVEY_OUTPUT/count-$COVEY_RANK
"""
SPEC = {"command": COUNT, "roles": {"worker": {"replicas": 2}}}
SUPERVISOR_PODS = ("-l", "covey.dev/job,!covey.dev/role")
TAKEN_OVER = "a new one has taken the job over"


def await_progress(covey: Covey) -> None:
    """Wait until both ranks have stored more lines than they have now."""

    def counts():
        texts = covey("logs", "last").texts
        return [sum(text.startswith(f"{rank}:") for text in texts) for rank in (0, 1)]

    before = counts()
    wait_until(lambda: all(n > m + 5 for n, m in zip(counts(), before, strict=True)), "more lines")


def assert_nothing_was_noticed(covey: Covey, *takeovers: int) -> None:
    covey("wait", "last")
    logs = covey("logs", "last")
    assert covey.status()["attempt"] == 1
    assert (logs.out + logs.err).count(TAKEN_OVER) in takeovers
    files = covey.fetch()
    for rank in (0, 1):
        last = int(files[f"count-{rank}"].partition(":")[2])
        lines = [text for text in logs.texts if text.startswith(f"{rank}:")]
        assert lines == [f"{rank}:{n}" for n in range(1, last + 1)]


def finish_here(covey: Covey) -> None:
    (covey.cwd / covey.status()["output"] / "go").touch()


def finish_in_pods(kube) -> None:
    for pod in kube.names("pods", "-l", "covey.dev/role"):
        kube("exec", pod, "--", "touch", "/covey/output/go", check=False)


def is_running_something(kube, pod: str) -> bool:
    states = "jsonpath={.status..state.running.startedAt}"
    return bool(kube("get", "pod", pod, "--ignore-not-found", "-o", states))


def journal_writers(pids) -> list[int]:
    return [pid for pid in pids if any(file.name == "journal" for file in open_files_of(pid))]


def supervisor_of(covey: Covey, *others: int) -> int:
    def found():
        pids = {*covey.processes(), *covey.supervisors()} - set(others)
        return [pid for pid in journal_writers(pids) if b"server" not in read_proc(pid, "cmdline")]

    [pid] = wait_until(lambda: len(found()) == 1 and found(), "one supervisor")
    return pid


def kill(pid: int) -> None:
    os.kill(pid, signal.SIGKILL)
    wait_until(lambda: not any(open_files_of(pid)), "the process to die")


def start_locally(covey: Covey, *words: str) -> str:
    job = covey(*words, covey.job(json.dumps(SPEC))).out.strip()
    await_state(covey, job, "Running")
    return job


def test_covey_run_replaces_its_supervisor(covey):
    run = covey.start("run", covey.job(json.dumps(SPEC)))
    run.await_output("] 0:1\n")
    for takeovers in (1, 2, 3):
        await_progress(covey)
        kill(supervisor_of(covey, run.process.pid))
        run.await_output(TAKEN_OVER, takeovers)
    finish_here(covey)
    assert sorted(run.finish().texts) == sorted(covey("logs", "last").texts)
    assert_nothing_was_noticed(covey, 3)
    assert covey.processes() == {}


def test_the_next_command_takes_over_a_detached_job(covey):
    start_locally(covey, "run", "--detach")
    kill(supervisor_of(covey))
    await_progress(covey)
    # This time the job ends while it has no supervisor.
    output = covey.cwd / covey.status()["output"]
    kill(supervisor_of(covey))
    (output / "go").touch()
    wait_until(lambda: len(list(output.glob("count-*"))) == 2, "the ranks to end")
    assert_nothing_was_noticed(covey, 2)
    covey.await_no_processes()


def test_agents_end_their_replicas_if_nobody_comes(covey):
    covey.env["COVEY_HOLD_TIME"] = "1s"
    start_locally(covey, "run", "--detach")
    kill(supervisor_of(covey))
    covey.await_no_processes()
    covey("wait", "last", code=1)
    assert covey.status()["cause"] == "node-lost"
    assert "gave up waiting for a new supervisor" in covey.status()["reason"]


def test_a_ctrl_c_that_a_dying_supervisor_swallows_reaches_the_next(covey):
    run = covey.start("run", covey.job(json.dumps(SPEC)))
    run.await_output("] 1:1\n")
    supervisor = supervisor_of(covey, run.process.pid)
    for pid in (supervisor, run.process.pid):
        os.kill(pid, signal.SIGSTOP)
    kill(supervisor)
    run.press_ctrl_c()
    run.send(signal.SIGCONT)
    run.finish(130)
    assert covey.status()["state"] == "Cancelled"


def test_ctrl_c_ends_a_job_whose_supervisor_is_stopped(covey):
    run = covey.start("run", "--", "sh", "-c", "echo up; sleep 600")
    run.await_output("] up")
    os.kill(supervisor_of(covey, run.process.pid), signal.SIGSTOP)
    wait_until(lambda: run.process.poll() is not None or run.press_ctrl_c(), "it to end")
    assert covey.status()["state"] == "Cancelled"


def test_a_cancel_that_a_dying_supervisor_swallows_reaches_the_next(covey):
    job = start_locally(covey, "run", "--detach")
    supervisor = supervisor_of(covey)
    # Held by a tracer, it does not count as stopped, and leaves the request unread.
    tracer = covey.start_program(
        Path("strace"), "-e", "inject=all:delay_enter=600s", "-p", supervisor
    )
    tracer.await_output("attached")
    cancel = covey.start("cancel", job)

    def awaits_answer(pid=cancel.process.pid):
        is_connected = any(file.name.startswith("socket:") for file in open_files_of(pid))
        return is_connected and b"State:\tS" in read_proc(pid, "status")

    wait_until(awaits_answer, "the request to be sent")
    os.kill(supervisor, signal.SIGKILL)
    tracer.send(signal.SIGKILL)
    cancel.finish()
    assert TAKEN_OVER in covey("logs", job).err
    assert covey.status()["state"] == "Cancelled"


@pytest.mark.parametrize("with_server", [False, True], ids=["alone", "with-the-server"])
def test_the_server_replaces_a_supervisor_and_keeps_its_share(covey, bench, with_server):
    bench.serve("cpu=1")
    job = bench.run("job")
    bench.submit("next")
    ranks = await_state(covey, job, "Running")["replicas"]
    supervisor = supervisor_of(covey)
    if with_server:
        bench.kill_server()
    kill(supervisor)
    covey.start("attach", job).await_output(TAKEN_OVER)
    assert covey.status(job)["replicas"] == ranks
    assert bench.states() == {"job": "Running", "next": "Queued"}
    bench.finish("job", "next")
    assert bench.order() == ["job", "next"]


def test_after_a_reboot_the_server_requeues_resumable_jobs(covey, bench):
    bench.serve("cpu=2")
    bench.run("resumable", resumable=True)
    bench.run("other")
    for name in ("resumable", "other"):
        await_state(covey, name, "Running")
    # A server's agents have no environment, so the sandbox does not know them for its own.
    jobs = {job["id"].encode() for job in covey.jobs()}
    forks = [pid for pid in all_pids() if jobs & set(read_proc(pid, "cmdline").split(b"\0"))]
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for pid in (*covey.processes(), *forks):
            with suppress(ProcessLookupError):
                os.kill(pid, number)
    covey.close()
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    with closing(sqlite3.connect(covey.store / "server.db")) as database, database:
        database.execute("UPDATE jobs SET lease = replace(lease, ?, 'earlier')", [boot])
    bench.serve("cpu=2")
    bench.await_start("resumable", attempt=2)
    bench.finish("resumable")
    assert "machine stopped" in await_state(covey, "other", "Failed")["reason"]


@pytest.mark.parametrize("command", [("cancel", "--force"), ("rm", "--force")], ids=" ".join)
@pytest.mark.parametrize("starter", [("run", "--detach"), ("submit",)], ids=["run", "submit"])
def test_force_ends_a_job_whose_supervisor_is_stopped(covey, bench, starter, command):
    job = start_locally(covey, *starter)
    supervisor = supervisor_of(covey)
    os.kill(supervisor, signal.SIGSTOP)
    advice = f"kill -CONT {supervisor}"
    assert advice in covey("why", job).out
    for needy in ("stacks", *(["suspend"] if "submit" in starter else []), "cancel"):
        assert advice in covey(needy, job, code=3).err
    if "cancel" in command:
        covey.start("wait", job).await_output(advice)
    covey(*command, job)
    wait_until(lambda: not set(bench.job_processes()) - {"exe"}, "its processes to end")
    assert [one["state"] for one in covey.jobs()] == (["Cancelled"] if "cancel" in command else [])


def test_no_command_waits_for_a_stopped_server(covey, bench):
    bench.serve("cpu=1")
    job = bench.run("job")
    server = bench.server()["pid"]
    os.kill(server, signal.SIGSTOP)
    assert f"kill -CONT {server}" in covey("submit", "--", "true", code=3).err
    assert "stopped by a signal" in covey("doctor", code=None).out
    covey("cancel", "--force", job)
    wait_until(lambda: not bench.job_processes(), "its processes to end")
    covey("server", "stop")
    assert server not in covey.processes()
    assert [one["state"] for one in covey.jobs()] == ["Cancelled"]


def test_the_batch_script_replaces_its_supervisor(slurm):
    covey = slurm.covey
    slurm.detach(json.dumps(SPEC))
    for _ in range(2):
        await_progress(covey)
        kill_batch_supervisor(slurm)
    await_progress(covey)
    finish_here(covey)
    assert_nothing_was_noticed(covey, 2)
    slurm.await_jobs("COMPLETED")
    slurm.await_nothing_left()


def kill_batch_supervisor(slurm) -> None:
    [supervisor] = journal_writers(slurm.find("__allocation", "node1"))
    kill(supervisor)


def test_keepers_outlast_a_supervisor_that_dies_between_two_attempts(slurm):
    command = "test $COVEY_ATTEMPT = 3"
    run = slurm.start(
        json.dumps(SPEC | {"command": command, "retries": {"max": 2, "backoff": "3s"}})
    )
    run.await_output("restarting", 2)
    wait_until(
        lambda: not any(name.startswith("agent") for name in slurm.processes_on_nodes().values()),
        "no agent",
    )
    keepers = [slurm.find("__node", node)[0] for node in ("node1", "node2")]
    kill_batch_supervisor(slurm)
    run.await_output(TAKEN_OVER)
    assert set(keepers) < slurm.processes_on_nodes().keys()
    run.finish()
    slurm.await_nothing_left()


def test_a_new_supervisor_on_slurm_does_not_scale_the_job_again(slurm):
    covey = slurm.covey
    job = slurm.detach(json.dumps(SPEC | {"roles": {"worker": {"elastic": {"min": 1, "max": 2}}}}))
    for attempt, size in enumerate((2, 1, 2), 1):
        if attempt > 1:
            covey("scale", job, f"worker={size}")
        wait_until(lambda a=attempt: covey.status()["attempt"] == a, "the next attempt")
        await_state(covey, job, "Running")
    kill_batch_supervisor(slurm)
    covey.start("attach", job).await_output(TAKEN_OVER)
    await_progress(covey)
    finish_here(covey)
    covey("wait", job)
    assert covey.status()["attempt"] == 3


def test_covey_run_replaces_its_supervisor_in_an_allocation(slurm):
    covey = slurm.covey
    covey.wrapper = (*covey.wrapper, "salloc", "--nodes=2", "--ntasks=2")
    run = slurm.start(json.dumps(SPEC))
    covey.wrapper = covey.wrapper[:-3]
    run.await_output("] 1:1\n")
    kill(supervisor_of(covey))
    run.await_output(TAKEN_OVER)
    await_progress(covey)
    finish_here(covey)
    run.finish()
    assert_nothing_was_noticed(covey, 1)
    slurm.await_nothing_left()


def test_force_ends_a_slurm_job_whose_deputy_is_stopped(slurm):
    covey = slurm.covey
    job = slurm.detach(json.dumps(SPEC))
    await_progress(covey)
    os.kill(supervisor_of(covey, *slurm.processes_on_nodes()), signal.SIGSTOP)
    covey("cancel", "--force", job)
    await_state(covey, job, "Cancelled")
    slurm.await_nothing_left()


KILL_SUPERVISOR = "for p in /proc/[0-9]*; do [ $(cat $p/comm) != covey ] || kill -9 ${p#*c/}; done"
# The kubelet sends SIGTERM only after this hook.
UNSIGNALLED = {"containers": [{"lifecycle": {"preStop": {"exec": {"command": ["sleep", "3600"]}}}}]}
HOLD_FIRST_SUCCESSOR = ["sh", "-c", "case $(hostname) in *-g1-*) sleep 3600; esac"]
SUPERVISOR_SPECS = {
    "deleted with no signal": UNSIGNALLED,
    "deleted with its successor": {
        "initContainers": [{"name": "hold", "image": IMAGE, "command": HOLD_FIRST_SUCCESSOR}]
    },
}


@pytest.mark.parametrize("fate", ["killed", "deleted", "deleted twice", "lost", *SUPERVISOR_SPECS])
def test_a_job_outlives_its_supervisor_on_kubernetes(kube, fate):
    covey = kube.covey
    if fate in SUPERVISOR_SPECS:
        kube.set_target(supervisorPod={"spec": SUPERVISOR_SPECS[fate]})
    covey.detach(covey.job(json.dumps(SPEC)), "--on", "kubernetes")
    await_progress(covey)
    [pod] = kube.names("pods", *SUPERVISOR_PODS)
    if fate == "killed":
        kube("exec", pod, "--", "sh", "-c", KILL_SUPERVISOR, check=False)
    elif fate in ("deleted", "deleted with no signal"):
        # With the laptop shut, so that only the pod itself can have handed over.
        covey.close()
        kube("delete", "pod", pod)
    elif fate in ("deleted twice", "deleted with its successor"):
        covey.close()
        kube("delete", "pod", pod, "--wait=false")
        heir = pod.replace("-supervisor", "-g1-supervisor")
        wait_until(lambda: is_running_something(kube, heir), "its successor")
        kube("delete", "pod", heir)
        wait_until(lambda: len(kube.names("pods", *SUPERVISOR_PODS)) == 1, "one pod")
    else:
        kube("delete", "pod", pod, "--force", "--grace-period=0")
    covey.start("attach", "last").await_output(TAKEN_OVER)
    await_progress(covey)
    finish_in_pods(kube)
    # A successor that is on its way out may or may not have supervised for a moment.
    assert_nothing_was_noticed(covey, *((1, 2) if fate == "deleted twice" else (1,)))
    assert {"workdir/model-0", "workdir/model-1"} < covey.fetch().keys()
    wait_until(lambda: not kube.leftovers(), "the job's objects to go")


def test_a_finished_replicas_files_that_are_home_are_not_missed(kube):
    covey = kube.covey
    command = "test $COVEY_RANK = 1 || { echo done >model-0; exit; }" + COUNT
    covey.detach(covey.job(json.dumps(SPEC | {"command": command})), "--on", "kubernetes")
    note = Path(covey.status()["logs"]).with_name("files") / "deputy.json"
    wait_until(lambda: json.loads(note.read_text())["finished_at_home"], "its files to get home")
    kube("delete", "pods", *SUPERVISOR_PODS, "--force", "--grace-period=0")
    covey.start("attach", "last").await_output(TAKEN_OVER)
    finish_in_pods(kube)
    covey("wait", "last")
    assert covey.fetch()["workdir/model-0"] == "done\n"


def end_job_unwatched(kube, spec) -> str:
    """Let a job succeed while its user's machine is off, and return its supervisor's pod."""
    covey = kube.covey
    covey.detach(covey.job(json.dumps(spec)), "--on", "kubernetes")
    await_progress(covey)
    covey.close()
    finish_in_pods(kube)
    wait_until(lambda: not kube.replica_pods(), "the replicas' pods to go")
    [pod] = kube.names("pods", *SUPERVISOR_PODS)
    wait_until(lambda: "over" in kube("exec", pod, "--", "ls", "/covey/job").split(), "its end")
    return pod


def test_output_that_has_not_got_home_outlives_a_drain(kube):
    kube("delete", "pod", end_job_unwatched(kube, SPEC))
    assert_nothing_was_noticed(kube.covey, 0)
    assert kube.covey.fetch()["workdir/model-1"] == "kept\n"
    wait_until(lambda: not kube.leftovers(), "the job's objects to go")


def test_a_success_outlives_the_loss_of_the_supervisors_pod(kube):
    claim = kube.add_claim("out")
    spec = SPEC | {"command": "cd $COVEY_OUTPUT" + COUNT, "output": {"claim": "out"}}
    pod = end_job_unwatched(kube, spec)
    wait_until(lambda: '\\"Succeeded' in json.dumps(kube.items("configmaps")), "the saved outcome")
    kube("delete", "pod", pod, "--force", "--grace-period=0")
    kube.covey("wait", "last")
    assert (claim / "model-1").read_text() == "kept\n"
