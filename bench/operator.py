"""The operator's API requests and memory, on a cluster with fake Nodes."""

import json
import sys
from collections.abc import Iterator
from fractions import Fraction

from bench.cluster import run_on_cluster
from bench.harness import Bench
from bench.table import Row


def measure(bench: Bench) -> Iterator[Row]:
    few, many = (2, 20) if bench.quick else (100, 1000)
    load = ["-m", "bench.operator_load", str(bench.binary), str(bench.scratch), str(few), str(many)]
    seen = json.loads(run_on_cluster(sys.executable, *load))
    linear = Fraction(12)
    for key, what in (("large", f"a job of {many:,} pods"), ("small", f"{many:,} jobs of 2 pods")):
        less, more = seen["requests"][key]
        yield Row(f"API requests for {what}", "requests", more, f"{few:,}", less, linear)
    idle, renewals = seen["idle"]
    what = f"Other API requests while {3 * many:,} pods run"
    yield Row(what, "requests", idle, "for the lease", renewals, Fraction(1, 100))
    what = "API requests to take over those jobs"
    yield Row(what, "requests", seen["takeover"], "jobs", many + 1)
    for what, peak in zip(("running them", "taking them over"), seen["peaks"], strict=True):
        yield Row(f"Operator's peak memory, {what}", "MB", peak / 1e6, "limit", 100, Fraction(1))
    what = f"Saved state of a job of {many:,} pods"
    yield Row(what, "bytes", seen["state"][1], f"{few:,}", seen["state"][0])
