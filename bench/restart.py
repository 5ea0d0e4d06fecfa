"""Starting and restarting 4 DDP ranks with `preload`, beside torchrun."""

import json
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

from bench.harness import RANKS, Bench, Command
from bench.table import Row

SCRIPT = str(Path(__file__).parent / "faulty/restart.py")
ROUNDS = 5


def seconds_of(bench: Bench, command: Command) -> tuple[float, float]:
    """Return the times to every rank's first step: from the launch, and from the death."""
    start = time.time()
    with bench.running(command, stdout=subprocess.PIPE) as process:
        said = process.communicate()[0].decode()
    first, died, again = (
        max(map(float, re.findall(rf"{key}=([\d.]+)", said))) for key in ("first", "died", "again")
    )
    return first - start, again - died


def measure(bench: Bench) -> Iterator[Row]:
    spec = {
        "framework": "pytorch",
        "command": [sys.executable, SCRIPT],
        "preload": ["torch"],
        "retries": 1,
        "roles": {"worker": {"processes": RANKS}},
    }
    (bench.scratch / "job.json").write_text(json.dumps(spec))
    ours = [str(bench.binary), "run", str(bench.scratch / "job.json")]
    # With its defaults, torchrun's restarted ranks do not find each other.
    theirs = [
        *("env", "TORCH_DISABLE_SHARE_RDZV_TCP_STORE=1", str(bench.peers / "torchrun")),
        *("--standalone", "--local-addr=127.0.0.1", f"--nproc-per-node={RANKS}"),
        *("--max-restarts=1", SCRIPT),
    ]
    rounds = [
        (*seconds_of(bench, ours), *seconds_of(bench, theirs))
        for _ in range(1 if bench.quick else ROUNDS)
    ]
    start, restart, their_start, their_restart = map(statistics.median, zip(*rounds, strict=True))
    yield Row("Launch to the first step", "s", start, "torchrun", their_start, Fraction(1, 2))
    what = "A rank's death to the next attempt's first step"
    yield Row(what, "ms", restart * 1e3, "torchrun", their_restart * 1e3, Fraction(1, 20))
