"""How the time to start and reap a job grows with ten times the processes."""

from collections.abc import Iterator
from fractions import Fraction

from bench.harness import Bench
from bench.table import Row


def measure(bench: Bench) -> Iterator[Row]:
    few, many = (10, 100) if bench.quick else (100, 1000)
    for shape, commands in (
        ("processes in one replica", [bench.covey("/bin/true", processes=n) for n in (few, many)]),
        ("replicas", [bench.covey("/bin/true", processes=1, replicas=n) for n in (few, many)]),
    ):
        small, large = bench.take_turns(bench.milliseconds, commands, 5)
        yield Row(f"Start and reap {many:,} {shape}", "ms", large, str(few), small, Fraction(12))
