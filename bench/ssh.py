"""The ssh target beside plain ssh, mpirun and torchrun, on the testbed's hosts."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

from bench import restart
from bench.harness import Bench, BenchError
from bench.ssh_turns import GANG, HOSTS
from bench.table import Row

REPOSITORY = Path(__file__).resolve().parents[1]


def measure(bench: Bench) -> Iterator[Row]:
    places = (bench.binary, bench.peers, bench.scratch, "quick" if bench.quick else "full")
    turns = (sys.executable, "-m", "bench.ssh_turns", *map(str, places))
    env = os.environ | {"SHARE": f"{bench.peers.parent}:{Path(restart.SCRIPT).parent}"}
    done = subprocess.run(
        [REPOSITORY / "testbed/hosts.sh", *turns], env=env, cwd=REPOSITORY, capture_output=True
    )
    if done.returncode != 0:
        raise BenchError(done.stderr.decode(errors="replace")[-3000:])
    found = json.loads(done.stdout)
    what, bare = f"A no-op job on {len(HOSTS)} hosts", "parallel `ssh HOST true`"
    yield Row(what, "ms", found["warm"], bare, found["ssh"], Fraction(3, 2))
    yield Row(what, "ms", found["warm"], "mpirun over ssh", found["mpirun"], Fraction(1))
    yield Row(f"{what}, at first contact", "ms", found["cold"], bare, found["ssh"], Fraction(3))
    what = f"A rank's death to the next attempt's first step, {len(GANG)} hosts"
    yield Row(what, "ms", found["restart"], "torchrun", found["torchrun"], Fraction(1, 20))
    what = "A job that restarts"
    yield Row(what, "sign-ins", found["sign_ins"], "one for each host", len(GANG), Fraction(1))
