"""The time to start and reap four processes that do nothing."""

from collections.abc import Iterator
from fractions import Fraction

from bench.harness import RANKS, Bench
from bench.table import Row


def measure(bench: Bench) -> Iterator[Row]:
    covey = bench.covey("/bin/true")
    for name, peer, rounds, target in (
        ("mpirun", bench.mpirun("/bin/true"), 51, Fraction(1, 2)),
        ("torchrun", bench.torchrun("/bin/true"), 9, Fraction(1, 80)),
    ):
        for command in (covey, peer):
            bench.milliseconds(command)  # Fills the page cache.
        ours, theirs = bench.take_turns(bench.milliseconds, [covey, peer], rounds)
        yield Row(f"Start and reap {RANKS} `/bin/true`", "ms", ours, name, theirs, target)
