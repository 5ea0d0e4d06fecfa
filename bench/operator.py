"""The operator's API requests and memory, on a cluster with fake Nodes."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

from bench.harness import Bench, BenchError
from bench.table import Row

REPOSITORY = Path(__file__).resolve().parents[1]


def run_on_cluster(*command: str) -> bytes:
    """Start a cluster from the programs that an earlier one installed, for one command."""
    earlier = os.environ.get("KUBE_TESTBED_DIR") or f"{tempfile.gettempdir()}/kube-testbed"
    tools = Path(earlier, "tools").resolve()
    if not tools.exists():
        raise BenchError(f"there is no {tools}; run `testbed/kube.sh up` and `down` once")
    with tempfile.TemporaryDirectory(prefix="kube-", dir="/tmp") as directory:
        Path(directory, "tools").symlink_to(tools)
        Path(directory, ".testbed").touch()

        def testbed(*words: str) -> bytes:
            env = os.environ | {"KUBE_TESTBED_DIR": directory}
            script = ["bash", "testbed/kube.sh", *words]
            result = subprocess.run(script, env=env, cwd=REPOSITORY, capture_output=True)
            if result.returncode != 0:
                raise BenchError(result.stderr.decode(errors="replace")[-2000:])
            return result.stdout

        testbed("up")
        try:
            return testbed("exec", *command)
        finally:
            testbed("down")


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
