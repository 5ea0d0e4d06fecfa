"""Remote actors beside Ray's, and beside pickle over a socket pair."""

import json
import statistics
import subprocess
import sys
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

from bench.harness import Bench
from bench.table import Row

PROGRAM = Path(__file__).with_name("actors_program.py")
ROUNDS = 3
COPY = "one copy and the read"
FLOORS = {"call": "pickle over a socket pair", "small": COPY, "large": COPY}


def run_program(bench: Bench, side: str) -> dict[str, float]:
    # Without these, Ray asks cloud metadata services where it is running.
    (bench.scratch / "ray_bootstrap_config.yaml").write_text("max_workers: 0\n")
    command = [
        "env",
        f"HOME={bench.scratch}",
        "TMPDIR=/tmp",  # Ray's sockets need a short path.
        "RAY_USAGE_STATS_ENABLED=0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0",
        f"COVEY_BIN={bench.binary}",
        f"PYTHONPATH={bench.binary.parent / 'python'}",
        *(sys.executable, "-P", str(PROGRAM), side, "0.05" if bench.quick else "1"),
    ]
    with bench.running(command, stdout=subprocess.PIPE) as process:
        said, _ = process.communicate()
    figures: dict[str, float] = json.loads(said.splitlines()[-1])
    return figures


def measure(bench: Bench) -> Iterator[Row]:
    sides = ["covey", "ray", "floor"]
    samples: dict[str, list[dict[str, float]]] = {side: [] for side in sides}
    for _ in range(1 if bench.quick else ROUNDS):
        for side in sides:
            samples[side].append(run_program(bench, side))
        sides.reverse()

    def row(what: str, key: str, side: str, at_most: Fraction | None) -> Row:
        ours, theirs = (statistics.median(one[key] for one in samples[s]) for s in ("covey", side))
        against = "Ray" if side == "ray" else FLOORS[key]
        unit, scale = ("ms", 1e3) if ours > 1e-3 else ("µs", 1e6)
        return Row(what, unit, ours * scale, against, theirs * scale, at_most)

    yield row("A call that does nothing", "call", "ray", Fraction(1, 12))
    yield row("A call that does nothing", "call", "floor", Fraction(3, 2))
    yield row("Each of many pipelined calls", "pipelined", "ray", Fraction(1, 20))
    yield row("A call that reads a 1 MiB array", "small", "ray", Fraction(1, 15))
    yield row("A call that reads a 1 MiB array", "small", "floor", None)
    yield row("A call that reads a 64 MiB array", "large", "ray", Fraction(1, 4))
    yield row("A call that reads a 64 MiB array", "large", "floor", None)
    yield row("A new actor, to its first reply", "new", "ray", Fraction(1, 40))

    steady = run_program(bench, "steady")
    what = f"CPU time of 8 idle actors over {steady['seconds']:g} s"
    yield Row(
        what, "ms", steady["idle"] * 1e3, "one core", steady["seconds"] * 1e3, Fraction(1, 10_000)
    )
    what = f"Memory of a caller, an actor and their pool after {steady['calls']:,.0f} calls"
    yield Row(what, "MB", steady["after"], "before them", steady["before"], Fraction(101, 100))
