"""Submitted jobs that run until a test lets them go, and that record each of their starts."""

import json
import os
import signal
from collections.abc import Iterator
from typing import Any

from harness import Covey, Word, wait_until

OPEN_STATES = ("Queued", "Starting", "Running", "Restarting", "Suspended")


def until_exists(name: str) -> str:
    """Return shell text that waits for a file in the sandbox, outside any snapshot."""
    return f'until [ -e "$E2E_SANDBOX/{name}" ]; do sleep 0.03; done'


# Put before a held job's script, it makes the job outlast SIGTERM until the file `leave` appears.
SLOW_TO_STOP = f"trap 'touch $E2E_SANDBOX/warned; {until_exists('leave')}; exit 1' TERM"


class Bench:
    """A sandbox with a server, and jobs that are known by their names."""

    def __init__(self, covey: Covey) -> None:
        self.covey = covey
        self.root = covey.root

    def serve(self, capacity: str, *flags: Word) -> None:
        self.covey("server", "start", "--capacity", capacity, *flags)

    def server(self) -> dict[str, Any]:
        return dict(self.covey("server", "status", "--json").json)

    def kill_server(self) -> None:
        pid = self.server()["pid"]
        os.kill(pid, signal.SIGKILL)
        wait_until(lambda: pid not in self.covey.processes(), "the server to die")

    def spec(
        self,
        name: str,
        resources: str = "cpu=1",
        *,
        replicas: int = 1,
        before: str = ":",
        after: str = ":",
        **fields: Any,
    ) -> str:
        """Write the spec of a job that runs until it is released, and return its file."""
        note = f'echo "{name} $COVEY_ATTEMPT $CUDA_VISIBLE_DEVICES" >> "$E2E_SANDBOX/starts"'
        spec = {
            "name": name,
            "command": "; ".join((before, note, until_exists(f"release-{name}"), after)),
            "gracePeriod": "10m",
            "roles": {"worker": {"replicas": replicas, "resources": resources}},
        }
        return str(self.covey.write(f"{name}/job.yaml", json.dumps(spec | fields)))

    def submit(self, name: str, resources: str = "cpu=1", **options: Any) -> str:
        return self.covey("submit", self.spec(name, resources, **options)).out.strip()

    def run(self, name: str, resources: str = "cpu=1", **options: Any) -> str:
        """Submit a job, and wait until it has started."""
        job = self.submit(name, resources, **options)
        self.await_start(name)
        return job

    def starts(self) -> list[tuple[str, int, str]]:
        """Return the name, attempt and GPUs of each replica that has started, in order."""
        path = self.root / "starts"
        rows = [line.split(" ") for line in path.read_text().splitlines()] if path.exists() else []
        return [(name, int(attempt), gpus) for name, attempt, gpus in rows]

    def order(self) -> list[str]:
        return [name for name, _, _ in self.starts()]

    def gpus_of(self, name: str) -> list[str]:
        lists = (gpus.split(",") for started, _, gpus in self.starts() if started == name)
        return sorted(gpu for gpus in lists for gpu in gpus if gpu)

    def await_start(self, name: str, attempt: int = 1, replicas: int = 1) -> None:
        wait_until(
            lambda: [start[:2] for start in self.starts()].count((name, attempt)) >= replicas,
            f"attempt {attempt} of {name}",
        )

    def touch(self, name: str) -> None:
        (self.root / name).touch()

    def await_file(self, name: str) -> None:
        wait_until((self.root / name).exists, f"the file {name}")

    def release(self, *names: str) -> None:
        for name in names:
            self.touch(f"release-{name}")

    def finish(self, *names: str) -> None:
        """Release jobs, and insist that they succeed."""
        self.release(*names)
        self.covey("wait", *names)

    def states(self) -> dict[str, str]:
        return {job["name"]: job["state"] for job in self.covey.jobs()}

    def waiting(self, job: str) -> dict[str, Any]:
        """Return the scheduler's account of a job, which has to be queued."""
        why = self.covey("why", job, "--json").json
        assert why["state"] == "Queued"
        return dict(why["waiting"])

    def job_processes(self) -> list[str]:
        """Return the names of the sandbox's processes, other than Covey's own."""
        return [name for name in self.covey.processes().values() if not name.startswith("covey")]


def tidy_bench(covey: Covey) -> Iterator[Bench]:
    """For a fixture. Only a server removes a job's cgroups, so jobs have to end before it does."""
    yield Bench(covey)
    covey.env.pop("COVEY_SERVER", None)
    if open_jobs := [job["id"] for job in covey.jobs() if job["state"] in OPEN_STATES]:
        covey("cancel", "--force", *open_jobs)

    def is_idle() -> bool:
        status = covey("server", "status", "--json", code=None)
        return status.code != 0 or not any(status.json["used"].values())

    wait_until(is_idle, "the server to clean up")
