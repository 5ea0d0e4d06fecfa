"""The CPU time that Covey uses while a job says nothing."""

import time
from collections.abc import Iterator
from fractions import Fraction

from bench import proc
from bench.harness import Bench
from bench.table import Row

# Until the replica has been measured once. The time after that has two further looks at it.
SETTLE_SECONDS = 2


def measure(bench: Bench) -> Iterator[Row]:
    seconds = 1 if bench.quick else 20
    with bench.running(bench.covey("sleep", str(seconds + 2 * SETTLE_SECONDS))) as process:
        pids = proc.await_launcher(process, "sleep")
        time.sleep(SETTLE_SECONDS)
        before = sum(map(proc.cpu_nanoseconds, pids))
        time.sleep(seconds)
        used = sum(map(proc.cpu_nanoseconds, pids)) - before
    what = f"CPU time of an idle job over {seconds} s"
    yield Row(what, "ms", used / 1e6, "one core", seconds * 1000, Fraction(1, 10_000))
