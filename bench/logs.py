"""The time to forward the ranks' output to a pipe that is being read."""

import os
import shutil
import subprocess
import time
from collections.abc import Iterator
from fractions import Fraction

from bench.harness import RANKS, Bench, BenchError, Command
from bench.table import Row

LINE = b"step=123456 loss=0.123456 ".ljust(99, b".") + b"\n"
LINES_IN_FILE = 100_000
COVEY_PREFIX = len("[worker:0] ")


def count_bytes(fd: int) -> int:
    buffer = bytearray(1 << 20)
    total = 0
    while count := os.readv(fd, [buffer]):
        total += count
    return total


def measure(bench: Bench) -> Iterator[Row]:
    source = bench.scratch / "lines"
    source.write_bytes(LINE * LINES_IN_FILE)
    copies = 1 if bench.quick else 25
    program = ["cat", *[str(source)] * copies]
    lines = RANKS * copies * LINES_IN_FILE
    covey = bench.covey(*program)

    def seconds(command: Command) -> float:
        start = time.perf_counter()
        with bench.running(command, stdout=subprocess.PIPE) as process:
            assert process.stdout is not None
            received = count_bytes(process.stdout.fileno())
        elapsed = time.perf_counter() - start
        # Otherwise the next run would pay for writing these logs back to the disk.
        shutil.rmtree(bench.store, ignore_errors=True)
        expected = lines * (len(LINE) + (COVEY_PREFIX if command is covey else 0))
        if received != expected:
            raise BenchError(f"{command[0]} forwarded {received:,} bytes of {expected:,}")
        return elapsed

    # One round, because mpirun takes most of a minute over it.
    ours, theirs = bench.take_turns(seconds, [covey, bench.mpirun(*program)], 1)
    what = f"Forward {lines * len(LINE) / 1e9:g} GB of log lines"
    yield Row(what, "s", ours, "mpirun", theirs, Fraction(1))
