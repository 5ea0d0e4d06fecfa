"""The summed peak memory of a launcher's own processes."""

import time
from collections.abc import Iterator
from fractions import Fraction
from functools import partial

from bench import proc
from bench.harness import RANKS, Bench, Command
from bench.table import Row

# /bin/true would be gone before /proc could be read.
PROGRAM = ("sleep", "1")


def peak_megabytes(bench: Bench, command: Command) -> float:
    with bench.running(command) as process:
        peaks = dict.fromkeys(proc.await_launcher(process, PROGRAM[0]), 0)
        while process.poll() is None:
            peaks = {pid: max(peak, proc.peak_bytes(pid)) for pid, peak in peaks.items()}
            time.sleep(0.002)
    return sum(peaks.values()) / 1e6


def measure(bench: Bench) -> Iterator[Row]:
    commands = [bench.covey(*PROGRAM), bench.torchrun(*PROGRAM), bench.mpirun(*PROGRAM)]
    covey, torchrun, mpirun = bench.take_turns(partial(peak_megabytes, bench), commands, 3)
    what = f"Peak memory, {RANKS} ranks"
    yield Row(what, "MB", covey, "torchrun", torchrun, Fraction(1, 12))
    yield Row(what, "MB", covey, "mpirun", mpirun)
