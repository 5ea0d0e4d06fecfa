"""Pipelines and searches: the pause between two steps, and how the cost grows with their number."""

import itertools
import json
import statistics
import time
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

from bench.harness import Bench, BenchError
from bench.serving import Server, serving
from bench.table import Row


def finish(server: Server, spec: dict[str, Any]) -> dict[str, Any]:
    group = server.call("POST", "/jobs", json.dumps(spec))
    while not group["endedAt"]:
        group = server.call("GET", f"/jobs/{group['id']}?wait=10m")
    if group["state"] != "Succeeded":
        raise BenchError(f"{group['id']} is {group['state']}: {group['reason']}")
    return dict(group)


def chain(count: int, command: str) -> dict[str, Any]:
    steps = {f"s{n}": {"after": [f"s{n - 1}"] if n else []} for n in range(count)}
    return {"command": command, "steps": steps}


def search(count: int) -> dict[str, Any]:
    sweep = {
        "params": {"x": {"uniform": [0, 1]}},
        "trials": count,
        "goal": {"minimize": "loss"},
        "earlyStop": {"minSteps": 1},
    }
    return {"command": ["echo", "covey-metrics step=1 loss=${{ x }}"], "sweep": sweep}


def pause_between_steps(bench: Bench) -> float:
    """From the last instruction of one step to the first of the next, which is given a file."""
    stamps = bench.scratch / "stamps"
    spec = chain(5 if bench.quick else 100, f"date +%s%N >> {stamps}; echo > file")
    with serving(bench.binary, bench.store, "cpu=2") as server:
        finish(server, spec)
    times = [int(word) / 1e6 for word in stamps.read_text().split()]
    return statistics.median(after - before for before, after in itertools.pairwise(times))


def seconds_for(bench: Bench, name: str, spec: dict[str, Any]) -> float:
    with serving(bench.binary, bench.scratch / name, "cpu=2") as server:
        start = time.perf_counter()
        finish(server, spec)
        return time.perf_counter() - start


def measure(bench: Bench) -> Iterator[Row]:
    pause = pause_between_steps(bench)
    yield Row("A step's end to the next one's start", "ms", pause, "limit", 50, Fraction(1))
    few, many = (5, 50) if bench.quick else (1000, 10_000)
    for what, spec_of in (("steps", lambda count: chain(count, "true")), ("trials", search)):
        # The small one runs before and after, since the machine's speed drifts.
        before, large, after = (
            seconds_for(bench, f"{what}-{turn}", spec_of(count))
            for turn, count in enumerate((few, many, few))
        )
        yield Row(f"{many:,} {what}", "s", large, f"{few:,}", (before + after) / 2, Fraction(12))
