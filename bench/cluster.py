"""A Kubernetes of a benchmark's own."""

import os
import subprocess
import tempfile
from pathlib import Path

from bench.harness import BenchError

REPOSITORY = Path(__file__).resolve().parents[1]


def run_on_cluster(*command: str) -> bytes:
    """Start a cluster for one command, and return what that prints."""
    with tempfile.TemporaryDirectory(prefix="kube-", dir="/tmp") as directory:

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
