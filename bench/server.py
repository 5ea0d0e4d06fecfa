"""The job server beside Slurm: how fast jobs are accepted, finished and started."""

import random
import statistics
import time
from collections.abc import Callable, Iterator
from fractions import Fraction

from bench import slurm_load
from bench.harness import Bench, BenchError
from bench.serving import Server, serving
from bench.slurm_testbed import slurm_running
from bench.table import Row

SUCCEEDED = 'covey_jobs_ended_total{state="Succeeded"}'


def burst(server: Server, submit: Callable[[], object], jobs: int) -> list[float]:
    """Return the seconds until all jobs were accepted, and until all had succeeded."""
    wanted = server.metric(SUCCEEDED) + jobs
    start = time.perf_counter()
    for _ in range(jobs):
        submit()
    accepted = time.perf_counter() - start
    while server.metric(SUCCEEDED) < wanted:
        if time.perf_counter() > start + 120:
            raise BenchError("not every job succeeded")
        time.sleep(0.01)
    return [accepted, time.perf_counter() - start]


def measure(bench: Bench) -> Iterator[Row]:
    jobs, rounds, starts = (20, 1, 1) if bench.quick else (200, 5, 15)
    workdir, stamp = bench.scratch / "work", bench.scratch / "stamp"
    workdir.mkdir()
    (workdir / "train.py").write_text("pass\n")
    # As many CPUs as the testbed's two nodes claim to have.
    with serving(bench.binary, bench.store, "cpu=16") as server, slurm_running(slurm_load) as load:

        def post() -> None:
            server.request("POST", "/jobs", "command: 'true'")

        def submit(command: str = "true") -> None:
            server.command("submit", "--", "sh", "-c", command, cwd=workdir)

        bursts = [
            (burst(server, post, jobs), burst(server, submit, jobs), load("burst", str(jobs)))
            for _ in range(rounds)
        ]
        api, cli, peer = (
            [statistics.median(each) * 1000 / jobs for each in zip(*side, strict=True)]
            for side in zip(*bursts, strict=True)
        )
        ours, theirs = [], []
        for _ in range(starts):
            ours.append(slurm_load.time_to_first_instruction(submit, stamp))
            # Slurm schedules on a clock, so a fixed pause would always meet the same phase of it.
            time.sleep(random.random())
            theirs += load("latency", str(stamp))

    tenth = Fraction(1, 10)
    yield Row("Accept a job over the API", "ms", api[0], "sbatch", peer[0], tenth)
    yield Row("Accept a job from `covey submit`", "ms", cli[0], "sbatch", peer[0])
    yield Row("Finish a no-op job, sent over the API", "ms", api[1], "Slurm", peer[1], tenth)
    yield Row("Finish a no-op job, from `covey submit`", "ms", cli[1], "Slurm", peer[1], tenth)
    yield Row(
        "`covey submit` to first instruction",
        "ms",
        statistics.median(ours),
        "Slurm",
        statistics.median(theirs),
        Fraction(1, 20),
    )
