"""A Slurm of a benchmark's own."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

from bench.harness import BenchError

TESTBED = Path(__file__).resolve().parents[1] / "testbed/slurm.sh"


@contextmanager
def slurm_running(program: ModuleType, **variables: str) -> Iterator[Callable[..., list[float]]]:
    """Start the testbed, and yield a way to run a program on its login host."""
    with tempfile.TemporaryDirectory(prefix="slurm-", dir="/tmp") as directory:
        env = os.environ | {"SLURM_TESTBED_DIR": directory, **variables}

        def testbed(*words: str) -> bytes:
            result = subprocess.run([TESTBED, *words], env=env, cwd=directory, capture_output=True)
            if result.returncode != 0:
                raise BenchError(f"Slurm's testbed failed: {result.stderr.decode()}")
            return result.stdout

        def load(*words: str) -> list[float]:
            return list(
                json.loads(testbed("exec", sys.executable, "-P", str(program.__file__), *words))
            )

        testbed("up")
        try:
            yield load
        finally:
            testbed("down")
