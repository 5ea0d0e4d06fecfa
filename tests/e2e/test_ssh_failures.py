"""Hosts that are unfit, lost or cut off, and a laptop that goes away."""

import json
import re
from collections.abc import Callable

import pytest
from harness import CONDA_ENVS, PATIENCE, bytes_in, files_in, paths_in, wait_until
from hosts import BOXES, HOME, REMOTE, Box, Hosts, until_exists
from serving import await_state
from test_elastic import await_size, elastic
from test_ssh import ON_ALL, WHERE, spec


def assert_refused(hosts: Hosts, job: str, cause: str) -> None:
    """box2 is the odd one."""
    said = hosts.run(job, code=3).err
    assert "box2" in said and re.search(cause, said), said
    assert hosts.covey.jobs() == []
    hosts.await_nothing_left()


def assert_passed_over(hosts: Hosts, job: str) -> None:
    result = hosts.run(job, "--replicas", 2)
    assert result.values("at") == ["0:box1", "1:box3"]
    assert "box2" in result.err


def change_host_key(hosts: Hosts) -> None:
    known = hosts.covey.root / "known_hosts"
    known.write_text("box2 " + hosts.on_laptop("cat", "/run/hosts/user.pub"))
    hosts.configure(f"Host box2\nUserKnownHostsFile {known}")


def switch_off(hosts: Hosts) -> None:
    hosts["box2"].cut()
    hosts.configure("Host box2\nConnectTimeout 2")


FAULTS: dict[str, tuple[Callable[[Hosts], None], str]] = {
    "a wrong key": (lambda hosts: hosts["box2"].forget_key(), "Permission denied"),
    "a quiet ssh": (
        lambda hosts: hosts.configure("Host box2\nLogLevel QUIET\nPort 1"),
        "Connection refused",
    ),
    "no input": (lambda hosts: hosts.configure("Host box2\nStdinNull yes"), "StdinNull"),
    "a changed host key": (change_host_key, "(?i)host key"),
    "an unknown host key": (
        lambda hosts: hosts.configure("Host box2\nUserKnownHostsFile /dev/null"),
        "(?i)host key",
    ),
    "switched off": (switch_off, "No route to host|timed out"),
    "a full disk": (lambda hosts: hosts["box2"].mount(HOME, "size=1m"), "(?i)space|room|disk"),
    "no way to its peers": (lambda hosts: hosts["box2"].block("192.0.2.1", "192.0.2.3"), "reach"),
    "the command is missing": (
        lambda hosts: hosts["box2"].path("/usr/local/bin/train").unlink(),
        "train",
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_an_unfit_host_is_named_and_passed_over_if_others_suffice(hosts: Hosts, fault: str) -> None:
    for box in hosts:
        box.install("train", f"#!/bin/sh\n{WHERE}\n")
    inject, cause = FAULTS[fault]
    inject(hosts)
    assert_refused(hosts, spec("train"), cause)
    assert_passed_over(hosts, spec("train"))


def test_a_failing_setup_line_a_noexec_home_and_no_room_for_the_code(hosts: Hosts) -> None:
    line = "test $(uname -n) != box2"
    hosts.set_target(setup=["true", line, "true"])
    assert_refused(hosts, spec(), re.escape(line))
    hosts.set_target()
    hosts["box2"].mount(HOME, "noexec")
    assert_refused(hosts, spec(), "noexec|Permission denied")
    hosts["box2"].mount(HOME, "size=64m")
    # Sparse, and so quick to make. On a host it would not be.
    with (hosts.covey.cwd / "data").open("wb") as data:
        data.write(b"x")
        data.truncate(70 << 20)
    assert_refused(hosts, spec(), "(?i)space|room|disk")


def test_another_version_of_python_or_the_framework_is_refused(hosts: Hosts) -> None:
    hosts.use_conda_env("python3.9")
    hosts.use_conda_env("torch")
    hosts.covey.write("train.py", f"import os; os.system('{WHERE}')")
    job = spec("python train.py", framework="pytorch", preload=False)
    older = [f"[[ $(uname -n) != box2 ]] || export PATH={CONDA_ENVS}/python3.9/bin:$PATH"]
    hosts.set_target(setup=older)
    assert_refused(hosts, spec("python train.py"), r"3\.9")

    for box, version in zip(hosts, ("2.10.0", "2.4.1", "2.10.3"), strict=True):
        box.write("lib/torch/__init__.py", f"__version__ = '{version}'")
        metadata = f"Metadata-Version: 2.1\nName: torch\nVersion: {version}\n"
        box.write(f"lib/torch-{version}.dist-info/METADATA", metadata)
    own_torch = ["export PYTHONPATH=$HOME/lib"]
    hosts.set_target(setup=own_torch)
    assert_refused(hosts, job, r"torch.*2\.4")
    assert_passed_over(hosts, job)
    hosts.set_target(setup=own_torch + older, sameVersions=False)
    assert hosts.run(job).values("at") == ON_ALL


# Rank 0 saves in the first attempt, which never ends. In the second, every rank loads.
SAVE_THEN_LOAD = """
    if [ $COVEY_ATTEMPT = 1 ]; then
      [ $COVEY_RANK != 0 ] || { echo 7 >ckpt; echo 8 >$COVEY_OUTPUT/step; }
      echo up; exec sleep 600
    fi
    echo again=$(uname -n):$(cat ckpt):$(cat $COVEY_OUTPUT/step)
"""


def await_job_gone(box: Box) -> None:
    wait_until(lambda: not box.runs("sleep 600"), f"{box.name} to end the job's processes")


@pytest.mark.parametrize("loss", ["cut off", "partitioned", "crashed"])
def test_a_spare_takes_a_lost_hosts_place(hosts: Hosts, loss: str) -> None:
    box = hosts["box2"]
    running = hosts.start(spec(SAVE_THEN_LOAD, 2, retries=1))
    running.await_output("] up", 2)
    wait_until(lambda: box.runs("sleep 600"), "the job's process")
    if loss == "cut off":
        box.cut()
    elif loss == "partitioned":
        box.block("192.0.2.1", "192.0.2.3")
    else:
        box.kill_processes()
    assert running.finish().values("again") == ["box1:7:8", "box3:7:8"]
    [failure] = hosts.covey.status()["failures"]
    assert (failure["cause"], failure["host"]) == ("node-lost", "box2")
    assert hosts.sign_ins() == [1, 1, 1]
    await_job_gone(box)
    hosts.await_nothing_left("box1", "box3")


def test_without_retries_a_lost_host_fails_the_job_and_what_it_had_saved_is_kept(
    hosts: Hosts,
) -> None:
    covey = hosts.covey
    running = hosts.start(spec("echo 7 >ckpt$COVEY_RANK; exec sleep 600", 2))
    head = hosts["box1"].path(REMOTE)
    wait_until(lambda: len(paths_in(head, "collected/workdir/ckpt?")) == 2, "a collection")
    hosts["box2"].kill_processes()
    assert "box2" in running.finish(1).err
    why = covey("why", "last", "--json").json
    assert (why["cause"], why["host"]) == ("node-lost", "box2")
    assert covey.fetch() == {"workdir/ckpt0": "7\n", "workdir/ckpt1": "7\n"}
    hosts.await_nothing_left("box1", "box3")


def test_an_elastic_job_goes_on_without_a_lost_host(hosts: Hosts) -> None:
    covey = hosts.covey
    hosts.set_target(setup=["export CUDA_VISIBLE_DEVICES=0"])
    job = hosts.detach(json.dumps(elastic(1, 3, resources={"gpu": 1}) | {"retries": 1}))
    await_size(covey, 3)
    hosts["box2"].kill_processes()
    await_size(covey, 2)
    assert [replica["host"] for replica in covey.status()["replicas"]] == ["box1", "box3"]
    covey("cancel", job)


def test_the_laptop_starts_the_job_again_when_the_supervisors_host_is_lost(hosts: Hosts) -> None:
    covey = hosts.covey
    running = hosts.start(spec(SAVE_THEN_LOAD, 2, retries=1))
    running.await_output("] up", 2)

    def is_home(name: str) -> bool:
        return any(bytes_in(covey.store, name).values())

    wait_until(lambda: is_home("ckpt") and is_home("step"), "the checkpoint to come home")
    hosts["box1"].cut()
    assert running.finish(0, 2 * PATIENCE).values("again") == ["box2:7:8", "box3:7:8"]
    [failure] = covey.status()["failures"]
    assert (failure["cause"], failure["host"]) == ("node-lost", "box1")
    assert covey.fetch() == {"step": "8\n", "workdir/ckpt": "7\n"}
    await_job_gone(hosts["box1"])
    hosts.await_nothing_left("box2", "box3")


def test_a_job_stops_while_the_whole_network_is_down_and_goes_on_afterwards(hosts: Hosts) -> None:
    hosts.set_target(setup=["export CUDA_VISIBLE_DEVICES=0"])
    running = hosts.start(spec(SAVE_THEN_LOAD, retries=1), "--gpus", 1)
    running.await_output("] up", 3)
    wait_until(lambda: all(box.runs("sleep 600") for box in hosts), "the job's processes")
    assert "__ssh-job" in str(hosts["box1"].processes())
    for box in hosts:
        box.cut()
    for box in hosts:
        await_job_gone(box)
    wait_until(
        lambda: "__ssh-job" not in str(hosts["box1"].processes()), "the supervisor to give up"
    )
    for box in hosts:
        box.restore()
    assert running.finish(0, 2 * PATIENCE).values("again") == [f"{name}:7:8" for name in BOXES]
    assert hosts.covey.fetch() == {"step": "8\n", "workdir/ckpt": "7\n"}
    hosts.await_nothing_left()


@pytest.mark.parametrize("absence", ["cut off", "killed"])
def test_the_job_ends_without_the_laptop_and_a_later_command_catches_up(
    hosts: Hosts, absence: str
) -> None:
    covey = hosts.covey
    # It outlasts twice `lostAfter`, when the laptop would start it again on hosts that it reaches.
    script = f"""
        echo $COVEY_ATTEMPT >>~/starts; echo up; {until_exists("go")}; sleep 30
        echo finished; uname -n >$COVEY_OUTPUT/$COVEY_RANK; touch ~/finished
        """
    job = hosts.detach(spec(script, retries=1))
    wait_until(lambda: covey("logs", job).texts == ["up"] * 3, "the ranks")
    hosts.cut_laptop() if absence == "cut off" else hosts.kill_laptop()
    hosts.touch("go")
    wait_until(lambda: all(box.path("finished").exists() for box in hosts), "the end", 2 * PATIENCE)
    if absence == "cut off":
        hosts.restore_laptop()
    status = await_state(covey, job, "Succeeded")
    assert (status["attempt"], status["failures"]) == (1, [])
    assert sorted(covey("logs", job).texts) == ["finished"] * 3 + ["up"] * 3
    assert covey.fetch(job) == {str(rank): f"{name}\n" for rank, name in enumerate(BOXES)}
    assert [box.path("starts").read_text() for box in hosts] == ["1\n"] * 3
    wait_until(lambda: not any(box.remote("jobs") for box in hosts), "jobs/ to be empty")


@pytest.mark.parametrize("way", ["cancel", "ctrl-c", "cancel after a reboot of the laptop"])
def test_cancelling_leaves_no_process_and_touches_no_other_run(hosts: Hosts, way: str) -> None:
    covey = hosts.covey
    other = hosts.detach(spec(f"echo up; {until_exists('go')}", name="other"))
    script = """
        trap 'echo saved >ckpt$COVEY_RANK; exit' TERM
        setsid sleep 600 & echo up; wait
        """
    running = hosts.start(spec(script, name="doomed"))
    running.await_output("] up", 3)
    wait_until(lambda: all(box.runs("sleep 600") for box in hosts), "the job's children")
    wait_until(lambda: len(covey("logs", other).lines) == 3, "the other job")
    if way == "ctrl-c":
        running.press_ctrl_c()
        running.finish(None)
    else:
        if way != "cancel":
            hosts.kill_laptop()
        covey("cancel", "doomed")
    assert not any(box.runs("sleep 600") for box in hosts)
    assert covey.status("doomed")["state"] == "Cancelled"
    assert covey.fetch("doomed") == {f"workdir/ckpt{rank}": "saved\n" for rank in range(3)}
    assert covey.status(other)["state"] == "Running"
    hosts.touch("go")
    assert await_state(covey, other, "Succeeded")["attempt"] == 1
    hosts.await_nothing_left()


@pytest.mark.parametrize("name", ["box1", "box2"], ids=["the supervisor's", "another"])
def test_a_disk_that_fills_during_the_job_loses_nothing(hosts: Hosts, name: str) -> None:
    hosts[name].mount(HOME, "size=24m")
    script = f"""
        uname -n | tee ckpt$COVEY_RANK >same; touch ~/saved; {until_exists("go")}
        [ $(uname -n) != {name} ] || cat /dev/zero >big
        """
    running = hosts.start(spec(script, 2))
    wait_until(lambda: all(hosts[box].path("saved").exists() for box in BOXES[:2]), "the ranks")
    hosts.touch("go")
    said = running.finish(1).err
    assert name in said and "No space left" in said
    files = hosts.covey.fetch()
    assert len(files.pop("workdir/big")) > 8 << 20
    assert files == {
        "workdir/ckpt0": "box1\n",
        "workdir/ckpt1": "box2\n",
        "workdir/same": "box1\n",
        "workdir/same.from-box2": "box2\n",
    }
    hosts.await_nothing_left()


def test_cp_says_when_files_are_still_on_a_host(hosts: Hosts) -> None:
    covey = hosts.covey
    hosts.set_target(hosts=["box1"])
    job = hosts.detach(spec(f"echo 7 >a; echo up; {until_exists('go')}; echo 8 >b; chmod 0 b", 1))
    wait_until(lambda: covey("logs", job).texts == ["up"], "the rank")
    assert covey.fetch(job) == {"workdir/a": "7\n"}
    hosts["box1"].cut()
    assert "not all of the job's files are here" in covey("cp", job, "early", code=3).err
    hosts["box1"].restore()
    hosts.touch("go")
    covey("wait", job, code=None)
    assert "b cannot be read" in covey("cp", job, "late", code=3).err
    assert files_in(covey.cwd / "late") == {"workdir/a": "7\n"}
    assert "Kubernetes" not in covey("rm", job, code=3).err
    [unreadable] = hosts["box1"].path(REMOTE).rglob("code/b")
    unreadable.chmod(0o600)
    assert covey.fetch(job) == {"workdir/a": "7\n", "workdir/b": "8\n"}
    hosts.await_nothing_left()


def test_a_checkpoint_outlives_its_host_while_the_laptop_is_away(hosts: Hosts) -> None:
    covey = hosts.covey
    script = f"[ $COVEY_ATTEMPT != 1 ] || {{ echo waits; {until_exists('go')}; }}" + SAVE_THEN_LOAD
    job = hosts.detach(spec(script, 2, retries=1))
    wait_until(lambda: len(covey("logs", job).lines) == 2, "the ranks")
    hosts.kill_laptop()
    hosts.touch("go")
    wait_until(lambda: paths_in(hosts["box2"].path(REMOTE), "collected/output/step"), "the copy")
    hosts["box1"].kill_processes()
    hosts["box1"].mount(HOME, "size=64m")
    await_state(covey, job, "Succeeded")
    assert covey("logs", job).values("again") == ["box2:7:8", "box3:7:8"]
    assert covey.fetch(job) == {"step": "8\n", "workdir/ckpt": "7\n"}
    hosts.await_nothing_left("box2", "box3")


def test_a_job_waits_for_a_host_that_it_cannot_do_without(hosts: Hosts) -> None:
    hosts.set_target(hosts=BOXES[:2], setup=["export CUDA_VISIBLE_DEVICES=0"])
    running = hosts.start(spec(SAVE_THEN_LOAD, 2, retries=1), "--gpus", 1)
    running.await_output("] up", 2)
    hosts["box2"].kill_processes()
    result = running.finish()
    assert result.values("again") == ["box1:7:8", "box2:7:8"]
    assert "cannot go on without box2" in result.err
    hosts.await_nothing_left()


def test_a_file_that_rank_0_deletes_is_gone_for_every_rank(hosts: Hosts) -> None:
    script = f"""
        case $COVEY_RANK$COVEY_ATTEMPT in
          01) mkdir step1; touch step1/m; exit 1 ;;
          02) rm -r step1; mkdir step2; touch step2/m; exit 1 ;;
          ?3) echo has=$(echo step*/* step* | tr ' ' ,) ;;
          *) {until_exists("never")} ;;
        esac
        """
    result = hosts.run(spec(script, 2, retries={"max": 2, "backoff": 0}))
    assert result.values("has") == ["step2/m,step2"] * 2
    assert hosts.covey.fetch() == {"workdir/step2/m": ""}
