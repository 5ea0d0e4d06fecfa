"""Waits under the fair policy, against first in, first out, on a replay of the ITP trace."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

from bench.harness import Bench
from bench.table import Row

TRACE = Path(os.environ.get("COVEY_SHARED") or "../shared") / "traces/itp-2021.csv.gz"
TUNED_NODES = 160
UNTUNED_NODES = (150, 170)


def replay(bench: Bench, nodes: int, policy: str, resumable: str = "yes") -> dict[str, float]:
    options = ["--nodes", str(nodes), "--gpus", "8", "--policy", policy, "--resumable", resumable]
    command = [str(bench.binary), "simulate", str(TRACE), *options, "--json"]
    with bench.running(command, subprocess.PIPE) as process:
        output = process.communicate()[0]
    return dict(json.loads(output))


def measure(bench: Bench) -> Iterator[Row]:
    if not TRACE.exists():
        print(f"skipped: there is no {TRACE}", file=sys.stderr)
        return
    for nodes in (TUNED_NODES, *(() if bench.quick else UNTUNED_NODES)):
        fair, fifo = (replay(bench, nodes, policy) for policy in ("fair", "fifo"))
        unsliced = replay(bench, nodes, "fair", "no")
        for what, key, target in (
            ("Mean", "meanWaitSeconds", Fraction(1, 4)),
            ("Longest", "maxWaitSeconds", Fraction(11, 10)),
        ):
            yield Row(
                f"{what} wait on {nodes} nodes of 8 GPUs",
                "h",
                fair[key] / 3600,
                "fifo",
                fifo[key] / 3600,
                target if nodes == TUNED_NODES else None,
            )
            label = f"{what} wait on {nodes} nodes, no job resumable"
            yield Row(label, "h", unsliced[key] / 3600, "fifo", fifo[key] / 3600, None)
