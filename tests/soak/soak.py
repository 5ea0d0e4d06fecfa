"""Keep a server busy with all kinds of jobs, accidents and bad requests, round after round.

After each round every job must exist once, have ended as its kind should and have started each
attempt once, and no process may be left. The first fifth of the time also kills the server; after
that one server has to hold its memory and descriptors. `make soak` runs this under sanitizers.
"""

import argparse
import contextlib
import http.client
import json
import os
import random
import re
import shutil
import signal
import socket
import statistics
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import Covey, parent_of, read_proc, wait_until
from rest import ENDED, SUBMISSION
from serving import Server

JOBS_IN_A_ROUND = 20
MOST_CONNECTIONS = JOBS_IN_A_ROUND + 10
# In MiB. The list of recent events and SQLite's cache of the ledger may still be filling.
MOST_HEAP_GROWTH = 1
PATIENCE = 300
ONCE = '[ "$COVEY_ATTEMPT" != 1 ] || exec sleep 600'
UNTIL_RELEASED = 'until rm "$E2E_SANDBOX/release-$COVEY_JOB" 2>/dev/null; do sleep 0.2; done'
ELASTIC = {"w": {"replicas": 1, "elastic": {"min": 1, "max": 2}}}

# What it runs, its further fields, what is done to it, and how it has to end.
KINDS = {
    "plain": ("seq -f 'covey-metrics loss=%g' 2000", {}, None, "Succeeded"),
    "gang": ("sleep 1.2", {"roles": {"w": {"replicas": 2, "processes": 2}}}, None, "Succeeded"),
    "stray": ("setsid sleep 600 & true", {}, None, "Succeeded"),
    "failing": ("exit 3", {"retries": 1}, None, "Failed"),
    "stalled": ("sleep 600", {"stallTimeout": "1s"}, None, "Failed"),
    "urgent": (
        "true",
        {"priority": 5, "roles": {"w": {"resources": {"cpu": 4}}}},
        None,
        "Succeeded",
    ),
    "cancelled": ("sleep 600", {}, "cancel", "Cancelled"),
    "suspended": (ONCE, {}, "suspend", "Succeeded"),
    "scaled": ("sleep 600", {"roles": ELASTIC}, "scale", "Cancelled"),
    "killed": (ONCE, {"retries": 1, "priority": 9}, "kill rank", "Succeeded"),
    # It has no retries, so it succeeds only if a new supervisor adopts its rank.
    "adopted": (UNTIL_RELEASED, {"priority": 9}, "kill supervisor", "Succeeded"),
}


class Sandbox(Covey):
    """Supervisors and agents start with no environment, so they are known by their program."""

    def __init__(self, root):
        super().__init__(root)
        self.binary = Path(shutil.copy(self.binary, root / "covey"))

    def processes(self):
        found = super().processes()
        for pid in filter(str.isdigit, os.listdir("/proc")):
            with contextlib.suppress(OSError):
                if Path(f"/proc/{pid}/exe").readlink() == self.binary:
                    found[int(pid)] = "covey"
        return found


class Soak:
    def __init__(self, covey):
        self.covey = covey
        self.starts = covey.cwd / "starts"
        self.server = Server(covey, "--capacity", "cpu=8,memory=8Gi")
        self.counts = Counter()

    def ask(self, method, path, body=None, headers=None):
        """Repeat a request while the server is away."""
        give_up = time.monotonic() + PATIENCE
        while True:
            try:
                reply = self.server.request(method, f"/api/v1/{path}", body, headers=headers)
            except (OSError, http.client.HTTPException):
                assert time.monotonic() < give_up, "the server has gone"
                time.sleep(0.1)
                continue
            assert reply.status != 500, (path, reply.body)
            return reply

    def await_status(self, job, test, what):
        def reached():
            time.sleep(0.2)
            status = self.ask("GET", f"jobs/{job}").json
            return test(status) and status

        return wait_until(reached, f"job {job} {what}", PATIENCE)

    def disturb(self, job, action):
        if action == "cancel":
            self.ask("POST", f"jobs/{job}/cancel")
            return
        is_up = lambda status: status["state"] in ("Running", *ENDED)  # noqa: E731
        status = self.await_status(job, is_up, "to run")
        if status["state"] in ENDED:
            return  # It was preempted, and its second attempt was quick.
        if action == "suspend":
            self.ask("POST", f"jobs/{job}/suspend?wait=60")
            self.ask("POST", f"jobs/{job}/resume")
        elif action == "scale":
            for request in ("scale?replicas=2", "stacks", "cancel"):
                self.ask("POST", f"jobs/{job}/{request}")
        else:
            [rank] = status["replicas"][0]["pids"]
            victim = rank if action == "kill rank" else parent_of(parent_of(rank))
            assert victim in self.covey.processes(), status
            os.kill(victim, signal.SIGKILL)
            if action == "kill supervisor":
                (self.covey.root / f"release-{job}").touch()

    def live_one_job(self, name):
        chance = random.Random(name)
        kind = chance.choice(list(KINDS))
        script, fields, action, ending = KINDS[kind]
        note = f'echo "$COVEY_JOB $COVEY_ATTEMPT $COVEY_RANK" >>{self.starts}'
        spec = json.dumps({"name": name, "command": f"{note}; {script}", **fields})
        time.sleep(chance.random() * 2)
        body = json.dumps({"spec": spec, "environment": {"E2E_SANDBOX": str(self.covey.root)}})
        job = self.ask("POST", "jobs", body, SUBMISSION | {"Idempotency-Key": name}).json["id"]
        if action:
            self.disturb(job, action)
        self.ask("GET", f"jobs/{job}/logs?follow&format={chance.choice(['text', 'json'])}")
        status = self.await_status(job, lambda status: status["state"] in ENDED, "to end")
        assert status["state"] == ending, (kind, status)
        if kind == "adopted":
            assert self.starts.read_text().count(job) == 1, f"{job} started again: {status}"
        for part in ("why", "curves", "usage", "environment", "metrics", "spec"):
            assert self.ask("GET", f"jobs/{job}/{part}").status == 200
        return job, kind

    def misbehave(self, seed):
        chance = random.Random(seed)
        spec = "command: 'true'\nqueue: absent\nroles: {w: {replicas: 2, resources: {cpu: 1}}}"
        head = f"Authorization: Bearer {self.server.token}\r\n"
        requests = [
            f"POST /api/v1/plan HTTP/1.1\r\n{head}Content-Length: {len(spec)}\r\n\r\n{spec}",
            f"GET /api/v1/jobs?search=a+b%3Dc&limit=5&metrics HTTP/1.1\r\n{head}\r\n",
            f"GET /api/v1/events HTTP/1.1\r\n{head}\r\n",
            f"GET /api/v1/queues/default/waiting HTTP/1.1\r\n{head}\r\n",
            f"GET /api/v1/queues/default/history HTTP/1.1\r\n{head}\r\n",
            f"PUT /api/v1/snapshots/{'0' * 64} HTTP/1.1\r\n{head}Content-Length: 999\r\n\r\ncut",
            "POST /api/v1/session HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n2\r\n{}\r\n",
        ]
        for _ in range(60):
            data = bytearray(chance.choice(requests).encode())
            for _ in range(chance.randrange(3)):
                data[chance.randrange(len(data))] = chance.randrange(256)
            address = ("127.0.0.1", self.server.port)
            with contextlib.suppress(OSError), socket.create_connection(address, 0.2) as connection:
                connection.sendall(data)
                assert not connection.recv(4096).startswith(b"HTTP/1.1 500"), data
            self.counts["odd requests"] += 1
        assert self.ask("POST", "jobs", spec).status == 422

    def run_round(self, number, kills_server):
        self.starts.write_text("")
        names = [f"job-{number}-{index}" for index in range(JOBS_IN_A_ROUND)]
        with ThreadPoolExecutor(len(names) + 1) as threads:
            nuisance = threads.submit(self.misbehave, number)
            lives = threads.map(self.live_one_job, names)
            if kills_server:
                time.sleep(random.Random(number).random() * 4)
                self.server.kill()
                self.server.start()
                self.counts["server kills"] += 1
            kinds = dict(lives)
            nuisance.result()
        self.counts.update(kinds.values())
        listed = self.ask("GET", "jobs?limit=1000").json["jobs"]
        assert sorted(job["name"] for job in listed) == sorted(names), "a job was lost or doubled"
        starts = Counter(self.starts.read_text().splitlines())
        assert max(starts.values()) == 1, f"an attempt ran twice: {starts.most_common(1)}"
        for job in listed:
            has_run = any(start.startswith(job["id"]) for start in starts)
            assert has_run or job["state"] != "Succeeded", f"{job} never ran"
            assert self.ask("DELETE", f"jobs/{job['id']}?output").status == 200

    def footprint(self):
        """Measure the server, once it is alone and at rest."""
        pid = self.server.running.process.pid
        wait_until(lambda: list(self.covey.processes()) == [pid], "all other processes to end")
        time.sleep(1.5)  # Until its streams have noticed that their clients are gone.
        [heap] = re.findall(rb"^covey_heap_bytes (\d+)", self.ask("GET", "metrics").body, re.M)
        [resident] = re.findall(rb"VmRSS:\s+(\d+)", read_proc(pid, "status"))
        names = Counter()
        for link in Path(f"/proc/{pid}/fd").iterdir():
            with contextlib.suppress(OSError):
                names[link.readlink().name] += 1
        # Closing one would drop the locks of all, so SQLite keeps these for its next connections.
        pooled = names.pop("server.db", 0) + names.pop("index.db", 0)
        assert pooled <= 2 * MOST_CONNECTIONS, f"{pooled} descriptors of the databases"
        return int(heap) / 2**20, names.total(), int(resident) / 1024, pooled


def describe(footprint):
    return "heap {:.2f} MiB, {} descriptors; resident {:.0f} MiB, {} pooled".format(*footprint)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seconds", type=int)
    args = parser.parse_args()
    with (
        tempfile.TemporaryDirectory(prefix="covey-soak-") as root,
        contextlib.closing(Sandbox(Path(root))) as covey,
    ):
        soak = Soak(covey)
        start, number, footprints = time.monotonic(), 0, []
        while (share := (time.monotonic() - start) / args.seconds) < 1:
            number += 1
            soak.run_round(number, kills_server=share < 0.2)
            footprint = soak.footprint()
            print(f"round {number}: {describe(footprint)}", flush=True)
            # A new server first fills its caches.
            if share > 0.4:
                footprints.append(footprint)
    print(f"{number * JOBS_IN_A_ROUND} jobs: {dict(soak.counts)}")
    part = max(len(footprints) // 4, 1)
    early, late = (
        [statistics.median(column) for column in zip(*some, strict=True)]
        for some in (footprints[:part], footprints[-part:])
    )
    print(f"early: {describe(early)}\nlate: {describe(late)}")
    assert late[0] <= early[0] + MOST_HEAP_GROWTH, "the heap grew"
    assert late[1] <= early[1], "descriptors grew"


if __name__ == "__main__":
    main()
