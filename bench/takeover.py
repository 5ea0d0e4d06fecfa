"""Replacing a supervisor, and what a supervisor costs as a job grows."""

import os
import signal
import statistics
import subprocess
import time
from collections.abc import Iterator
from fractions import Fraction

from bench.harness import RANKS, Bench, BenchError
from bench.proc import family
from bench.table import Row

ROUNDS = 15
NODES = (410, 4096)
# Each line says when it was written.
CLOCK = "until [ -e {} ]; do echo $EPOCHREALTIME; sleep 0.005; done"


def replacement_milliseconds(bench: Bench) -> float:
    """Return the time from a supervisor's death until every rank's later output has arrived."""
    stop = bench.scratch / "stop"
    stop.unlink(missing_ok=True)
    command = bench.covey("bash", "-c", CLOCK.format(stop), processes=1, replicas=RANKS)
    with bench.running(command, stdout=subprocess.PIPE) as process:

        def await_lines_after(moment: float) -> None:
            ranks = set()
            for line in process.stdout or ():
                label, written = line.split()
                if float(written) > moment:
                    ranks.add(label)
                if len(ranks) == RANKS:
                    return
            raise BenchError("the job ended")

        await_lines_after(0)
        supervisor = list(family(process.pid))[1]
        os.kill(supervisor, signal.SIGKILL)
        killed = time.time()
        await_lines_after(killed)
        taken = time.time() - killed
        stop.touch()
        process.communicate()
    return taken * 1e3


def simulated_cost(bench: Bench, nodes: int) -> tuple[float, float]:
    """Return CPU seconds and megabytes."""
    command = [str(bench.binary.with_name("covey-simulation")), "nodes", str(nodes)]
    with bench.running(command, stdout=subprocess.PIPE) as process:
        figures = dict(line.split() for line in process.communicate()[0].decode().splitlines())
    return float(figures["seconds"]), float(figures["kilobytes"]) / 1e3


def measure(bench: Bench) -> Iterator[Row]:
    rounds = range(1 if bench.quick else ROUNDS)
    taken = statistics.median(replacement_milliseconds(bench) for _ in rounds)
    yield Row("Replace a supervisor, 4 replicas", "ms", taken, "limit", 1000, Fraction(1))
    costs = [[cost for nodes in NODES for cost in simulated_cost(bench, nodes)] for _ in rounds]
    few_seconds, few_bytes, seconds, size = map(statistics.median, zip(*costs, strict=True))
    what = "of a simulated job, 4,096 nodes"
    yield Row(f"CPU time {what}", "ms", seconds * 1e3, "410", few_seconds * 1e3, Fraction(12))
    yield Row(f"Memory {what}", "MB", size, "410", few_bytes, Fraction(12))
