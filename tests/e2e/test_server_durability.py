"""Nothing is lost, and nothing starts twice, whatever happens to the server or its disk."""

import contextlib
import http.client
import json
import os
import random
import shutil
import signal
import sqlite3
import subprocess
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from harness import FIXTURES, Covey, parent_of, read_proc, unshare, wait_until
from queueing import SLOW_TO_STOP, Bench, until_exists
from serving import Server, await_state, submit


def supervisor_of(covey: Covey, job: str) -> int:
    agent = parent_of(await_state(covey, job, "Running")["replicas"][0]["pids"][0])
    supervisor = parent_of(agent)
    assert job.encode() in read_proc(supervisor, "cmdline")
    return supervisor


def test_running_jobs_are_adopted_with_their_gpus(covey: Covey, bench: Bench) -> None:
    bench.serve("cpu=4,gpu=2")
    bench.run("gone", "gpu=1")
    bench.run("running", "gpu=1")
    bench.submit("queued", "gpu=2")
    bench.finish("gone")
    before = await_state(covey, "running", "Running")["replicas"]
    bench.kill_server()
    covey("server", "start")
    assert covey.status("running")["replicas"] == before
    assert bench.waiting("queued")["free"]["gpu"] == 1
    bench.run("urgent", "gpu=1", priority=1)
    assert (bench.gpus_of("running"), bench.gpus_of("urgent")) == (["1"], ["0"])
    bench.finish("running", "urgent", "queued")
    assert bench.order() == ["gone", "running", "urgent", "queued"]


def test_results_and_logs_from_the_meantime_are_picked_up(covey: Covey, bench: Bench) -> None:
    server = Server(covey, "--capacity", "cpu=2")
    bench.run("good", after="echo trained")
    bench.run("bad", after='echo "diverged $COVEY_ATTEMPT"; exit 3', retries=1)
    bench.submit("queued", "cpu=2")
    server.kill()
    bench.release("good", "bad")
    covey.await_no_processes()
    server.start()
    server.use_remotely()
    bench.finish("queued")
    assert bench.states() == {"good": "Succeeded", "bad": "Failed", "queued": "Succeeded"}
    assert covey("logs", "good").texts == ["trained"]
    assert covey("logs", "bad").texts == ["diverged 1", "diverged 2"]
    assert covey("why", "bad", "--json").json["exitCode"] == 3


@pytest.mark.parametrize("ends_meanwhile", [False, True])
@pytest.mark.parametrize(("action", "state"), [("cancel", "Cancelled"), ("suspend", "Suspended")])
def test_a_stop_in_flight_is_completed(
    covey: Covey, bench: Bench, action: str, state: str, ends_meanwhile: bool
) -> None:
    server = Server(covey, "--capacity", "cpu=1")
    server.use_remotely()
    bench.run("job", before=SLOW_TO_STOP)
    bench.submit("next")
    stopping = covey.start(action, "job", "--json")
    bench.await_file("warned")
    server.kill()
    if ends_meanwhile:
        bench.touch("leave")
        wait_until(lambda: not bench.job_processes(), "the job to stop")
    server.start()
    if not ends_meanwhile:
        assert bench.waiting("next")["short"]["cpu"] == 1
        bench.touch("leave")
    assert stopping.finish().json["state"] == state
    bench.finish("next")
    assert bench.order() == ["job", "next"]


def test_a_preemption_in_flight_is_completed(covey: Covey, bench: Bench) -> None:
    bench.serve("cpu=2")
    bench.run("older")
    bench.run("victim", before=SLOW_TO_STOP, resumable=True)
    bench.submit("urgent", priority=1)
    bench.await_file("warned")
    bench.kill_server()
    covey("server", "start")
    bench.touch("leave")
    bench.finish("urgent")
    bench.finish("victim", "older")
    assert bench.order() == ["older", "victim", "urgent", "victim"]


def test_wait_revives_a_private_server_that_crashed(covey: Covey, bench: Bench) -> None:
    bench.serve("cpu=1")
    covey("server", "stop")
    bench.run("first")
    bench.submit("second")
    waiting = covey.start("wait", "first", "second")
    bench.kill_server()
    bench.release("first", "second")
    waiting.finish()
    assert bench.order() == ["first", "second"]


def test_an_upgrade_disturbs_no_job(covey: Covey, bench: Bench) -> None:
    original, covey.binary = covey.binary, covey.root / "covey"
    shutil.copy(original, covey.binary)
    bench.serve("cpu=2")
    bench.run("retrying", retries=1, after='[ "$COVEY_ATTEMPT" = 2 ]')
    bench.run("running")
    before = await_state(covey, "running", "Running")["replicas"]
    Path(shutil.copy(original, covey.root / "new")).replace(covey.binary)

    # The old server and its supervisors go on starting processes from a file that is gone.
    bench.finish("retrying")
    bench.run("between")
    bench.submit("queued")
    covey("server", "stop")
    covey("server", "start")
    assert covey.status("running")["replicas"] == before
    covey("cancel", "between")
    bench.finish("running", "queued")
    assert bench.order() == ["retrying", "running", "retrying", "between", "queued"]


@pytest.mark.parametrize("remote", [False, True], ids=["store", "remote"])
def test_wait_and_logs_sit_out_restarts(covey: Covey, bench: Bench, remote: bool) -> None:
    server = Server(covey)
    if remote:
        server.use_remotely()
    # Each burst ends in the middle of a line.
    burst = f'seq -f "$n-%g" 3000; printf "half "; {until_exists("go-$n")}; echo "line $n"'
    job = submit(covey, json.dumps({"name": "a", "command": f"for n in 1 2 3; do {burst}; done"}))
    following, attached = covey.start("logs", "-f", job), covey.start("attach", job)
    for n in (1, 2, 3):
        following.await_output(f"{n}-1\n")
        attached.await_output(f"{n}-1\n")
        server.kill()
        bench.touch(f"go-{n}")
        server.start()
    expected = [
        line
        for n in (1, 2, 3)
        for line in (*(f"{n}-{i + 1}" for i in range(3000)), f"half line {n}")
    ]
    assert following.finish().texts == attached.finish().texts == expected

    bench.run("last-one")
    waiting = covey.start("wait", job, "last-one")
    waiting.await_output("succeeded")
    server.kill()
    bench.release("last-one")
    server.start()
    waiting.finish()


class Submitter:
    """Posts jobs, each under its own key, and repeats a post until it is acknowledged."""

    SPEC = json.dumps(
        {
            "name": "load",
            "command": 'say() { echo "$1 $COVEY_JOB $COVEY_ATTEMPT $CUDA_VISIBLE_DEVICES" >> '
            '"$E2E_SANDBOX/ledger"; }; say begin; sleep 0.02; say end',
            "roles": {"worker": {"resources": "gpu=1"}},
        }
    )

    def __init__(self, server: Server, name: str) -> None:
        self.server = server
        self.name = name
        environment = {"E2E_SANDBOX": str(server.covey.root)}
        self.body = json.dumps({"spec": self.SPEC, "environment": environment})

    def post(self, key: str) -> str:
        headers = {"Idempotency-Key": key, "Content-Type": "application/vnd.covey.submission+json"}
        with contextlib.suppress(OSError, http.client.HTTPException):
            reply = self.server.request("POST", "/api/v1/jobs", self.body, headers=headers)
            assert reply.status in (200, 201), reply.body
            return str(reply.json["id"])
        return ""

    def post_until(self, done: threading.Event, turns: threading.Semaphore) -> list[str]:
        ids: list[str] = []
        while turns.acquire() and not done.is_set():
            ids.append(wait_until(lambda: self.post(f"{self.name}-{len(ids)}"), "a receipt"))
        return ids


def test_200_kills_under_load_lose_no_job_and_start_none_twice(covey: Covey, bench: Bench) -> None:
    flags = ("--capacity", "cpu=8,gpu=3")
    server = Server(covey, *flags)
    server.kill()
    rng = random.Random(4)
    done, turns = threading.Event(), threading.Semaphore(0)
    with ThreadPoolExecutor() as pool:
        posting = [pool.submit(Submitter(server, name).post_until, done, turns) for name in "abcd"]
        try:
            for _ in range(200):
                doomed = covey.start("server", "--listen", f"127.0.0.1:{server.port}", *flags)
                # The other kills fall while it starts up and recovers.
                if rng.random() < 0.8:
                    doomed.await_output("listening on http")
                    turns.release(3)
                time.sleep(rng.uniform(0, 0.04))
                doomed.send(signal.SIGKILL)
                doomed.finish(-signal.SIGKILL)
            server.start()
        finally:
            done.set()
            turns.release(len(posting))
    acknowledged = sorted(job for future in posting for job in future.result())
    assert len(set(acknowledged)) == len(acknowledged) > 100
    covey("wait", *acknowledged)
    assert sorted((job["id"], job["state"], job["attempt"]) for job in covey.jobs()) == [
        (job, "Succeeded", 1) for job in acknowledged
    ]

    begun = []
    holders: dict[str, str] = {}
    for edge, job, attempt, gpu in map(str.split, (covey.root / "ledger").read_text().splitlines()):
        assert attempt == "1" and gpu in ("0", "1", "2")
        if edge == "begin":
            assert gpu not in holders
            holders[gpu] = job
            begun.append(job)
        else:
            assert holders.pop(gpu) == job
    assert (sorted(begun), holders) == (acknowledged, {})


class SmallDisk:
    """A tmpfs for the store, in a mount namespace that every later command enters."""

    def __init__(self, covey: Covey) -> None:
        covey.store.mkdir()
        mount = ("mount", "-t", "tmpfs", "-o", "size=32m", "none", str(covey.store))
        namespace = unshare("--mount", *mount)
        if not namespace:
            pytest.skip("this user cannot mount a tmpfs in a namespace")
        hold = ("sh", "-c", '"$@" && echo mounted && exec cat', "sh")
        self.holder = subprocess.Popen(
            [*namespace, *hold, *mount], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        assert self.holder.stdout and self.holder.stdout.readline() == b"mounted\n"
        as_user = ("--user", "--preserve-credentials") if os.geteuid() else ()
        enter = ("nsenter", f"--target={self.holder.pid}", "--mount", *as_user)
        covey.wrapper = (*enter, "env", f"--chdir={covey.cwd}")
        self.hog = Path(f"/proc/{self.holder.pid}/root{covey.store}/hog")

    def fill(self) -> None:
        with self.hog.open("ab", buffering=0) as hog, pytest.raises(OSError, match="No space"):
            while True:
                hog.write(bytes(1 << 16))


@pytest.fixture
def disk(covey: Covey) -> Iterator[SmallDisk]:
    small = SmallDisk(covey)
    with small.holder:
        yield small


@pytest.mark.parametrize("server", ["running", "killed", "stopped"])
def test_a_full_disk_refuses_new_work_can_be_tidied_and_recovers(
    covey: Covey, disk: SmallDisk, bench: Bench, server: str
) -> None:
    bench.serve("cpu=2")
    bench.run("ended")
    bench.finish("ended")
    for name in ("finishing", "unwanted"):
        bench.run(name)
    for name in ("queued", "doomed"):
        bench.submit(name)
    if server == "killed":
        bench.kill_server()
    if server == "stopped":
        covey("server", "stop")
        covey("ls")
    disk.fill()

    for flags in ([], ["--no-snapshot"]):
        assert "disk is full" in covey("submit", *flags, "--", "true", code=3).err
    assert bench.server()["diskIsFull"]
    # Filled again each time, as a job that is still writing would.
    for words in (["cancel", "doomed"], ["cancel", "unwanted"], ["rm", "ended", "doomed"]):
        disk.fill()
        covey(*words)
    disk.fill()
    bench.finish("finishing")
    wait_until(lambda: bench.server()["used"]["cpu"] == 0, "the end to be recorded")
    assert "disk is full" in bench.waiting("queued")["message"]
    assert bench.states() == {"finishing": "Succeeded", "unwanted": "Cancelled", "queued": "Queued"}

    disk.hog.unlink()
    bench.await_start("queued")
    bench.submit("fresh")
    bench.finish("queued", "fresh")


def test_a_servers_store_in_format_1_still_opens_and_runs(covey: Covey, bench: Bench) -> None:
    # The fixture stands for users' disks. Add one for a new format; never regenerate this one.
    shutil.copytree(FIXTURES / "server-store-1", covey.store)
    dump = (covey.store / "server.sql").read_text().replace("/var/lib/covey", str(covey.store))
    dump = dump.replace('"uid":0,"gid":0', f'"uid":{os.geteuid()},"gid":{os.getegid()}')
    with contextlib.closing(sqlite3.connect(covey.store / "server.db")) as database:
        database.executescript(dump)

    assert bench.states() == {
        "failed": "Failed",
        "parked": "Suspended",
        "waiting": "Queued",
        "blocker": "Failed",
    }
    # It was running when the copy was made.
    assert "the machine stopped" in covey.status("blocker")["reason"]
    assert covey("why", "failed", "--json").json["exitCode"] == 3
    assert covey("logs", "failed").texts == ["loss is nan"]
    assert covey("attach", "waiting").texts == ["from the snapshot, in blue"]
    covey("resume", "parked")
    assert covey("attach", "parked").texts == ["attempt 1", "attempt 2"]

    [lab] = covey("queue", "list", "lab", "--json").json
    assert (lab["weight"], lab["ceiling"]["cpu"], bench.server()["capacity"]["cpu"]) == (3, 1, 1)
    covey("submit", "--template", "greet", "--set", "who=you")
    assert covey("attach", "last").texts == ["hello you"]
