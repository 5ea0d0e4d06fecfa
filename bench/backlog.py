"""A server with 100,000 jobs queued, beside one with 1,000."""

import re
import statistics
import time
from collections.abc import Callable, Iterator
from fractions import Fraction
from pathlib import Path

from bench.harness import Bench
from bench.serving import Server, serving
from bench.table import Row

# The server has one GPU, so one of these runs and the others wait.
SPEC = "command: sleep 3600\nroles: {worker: {resources: {gpu: 1}}}"


def timed(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return (time.perf_counter() - start) * 1000


def running_job(server: Server) -> str:
    while not (jobs := server.call("GET", "/jobs?state=Running")["jobs"]):
        time.sleep(0.005)
    return str(jobs[0]["id"])


def decision(server: Server) -> float:
    """End the running job, and return the time that the server spends on choosing the next."""
    job = running_job(server)
    before = server.metric("covey_scheduling_seconds_total")
    server.request("POST", f"/jobs/{job}/cancel?force&wait=10s")
    running_job(server)
    return (server.metric("covey_scheduling_seconds_total") - before) * 1000


def peak_megabytes(server: Server) -> float:
    found = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{server.pid}/status").read_text())
    return int(found[1]) * 1024 / 1e6 if found else float("inf")


def measure(bench: Bench) -> Iterator[Row]:
    sizes, rounds = ((2000, 200), 5) if bench.quick else ((100_000, 1000), 101)
    actions: dict[str, Callable[[Server], float]] = {
        "A submit": lambda server: timed(lambda: server.request("POST", "/jobs", SPEC)),
        "A scheduling decision": decision,
        "`covey ls`": lambda server: timed(lambda: server.command("ls", cwd=bench.scratch)),
        "`GET /jobs`": lambda server: timed(lambda: server.request("GET", "/jobs?state=Queued")),
    }
    with (
        serving(bench.binary, bench.scratch / "long", "gpu=1") as long,
        serving(bench.binary, bench.scratch / "short", "gpu=1") as short,
    ):
        try:
            for server, size in zip((long, short), sizes, strict=True):
                for _ in range(size + 1):
                    server.request("POST", "/jobs", SPEC)
            for what, action in actions.items():
                pairs = [(action(long), action(short)) for _ in range(rounds)]
                many, few = (statistics.median(side) for side in zip(*pairs, strict=True))
                label = f"{what}, {sizes[0]:,} queued"
                yield Row(label, "ms", many, f"{sizes[1]:,}", few, Fraction(2))
            label = f"Server's peak memory, {sizes[0]:,} queued"
            yield Row(label, "MB", peak_megabytes(long), "limit", 300, Fraction(1))
        finally:
            # A server leaves its jobs running, and would start another for each that is cancelled.
            for server in (long, short):
                server.request("PATCH", "/queues/default", '{"ceiling": {"gpu": 0}}')
                server.request("POST", f"/jobs/{running_job(server)}/cancel?force&wait=10s")
