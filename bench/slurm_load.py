"""Slurm's side of the server benchmark. It runs on the testbed's login host, and prints JSON."""

import json
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

SBATCH = ["sbatch", "--quiet", "--output=/dev/null", "--wrap"]


def time_to_first_instruction(submit: Callable[[str], object], stamp: Path) -> float:
    """Return the milliseconds until a job, submitted as a shell command, has read the clock."""
    stamp.unlink(missing_ok=True)
    start = time.time_ns()
    submit(f"date +%s%N >{stamp}")
    give_up = time.monotonic() + 60
    while not (stamp.exists() and stamp.read_text().endswith("\n")):
        if time.monotonic() > give_up:
            raise TimeoutError("the job did not run")
        time.sleep(0.02)
    return (int(stamp.read_text()) - start) / 1e6


def sbatch(command: str) -> None:
    subprocess.run([*SBATCH, command], check=True)


def await_empty_queue() -> None:
    while subprocess.check_output(["squeue", "--noheader"]):
        time.sleep(0.1)


def main() -> None:
    if sys.argv[1] == "latency":
        result = [time_to_first_instruction(sbatch, Path(sys.argv[2]))]
        await_empty_queue()
    else:
        start = time.perf_counter()
        for _ in range(int(sys.argv[2])):
            sbatch("true")
        accepted = time.perf_counter() - start
        await_empty_queue()
        result = [accepted, time.perf_counter() - start]
    print(json.dumps(result))


if __name__ == "__main__":
    main()
