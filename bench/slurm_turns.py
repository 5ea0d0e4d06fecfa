"""Covey and a plain sbatch script in turns, on the testbed's login host. It prints JSON."""

import json
import subprocess
import sys
import time
from pathlib import Path

NODES = 2
STAMP = "date +%s%N >>"


def read_stamps(name: str) -> list[int]:
    path = Path(name)
    stamps = [int(word) for word in path.read_text().split()]
    path.unlink()
    return stamps


def run(command: list[str]) -> None:
    """Run a command that submits a job, and wait until the job has left the queue."""
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    give_up = time.monotonic() + 60
    # Until then no squeue runs beside the job.
    while not Path("started").exists() or len(Path("started").read_text().split()) < NODES:
        if time.monotonic() > give_up:
            raise TimeoutError("the job did not run")
        time.sleep(0.05)
    time.sleep(0.2)
    while subprocess.check_output(["squeue", "--noheader"]):
        time.sleep(0.1)


def start_milliseconds(command: list[str], phase: float) -> float:
    """Submit at this fraction of a second, and return the time until every rank has begun."""
    time.sleep((phase - time.time()) % 1)
    start = time.time_ns()
    run(command)
    return (max(read_stamps("started")) - start) / 1e6


def main() -> None:
    binary, rounds = sys.argv[1], int(sys.argv[2])
    covey = [binary, "run", "--detach", "--on", "slurm", "--replicas", str(NODES)]
    script = Path("plain.sbatch")
    script.write_text(f"#!/bin/bash\n#SBATCH --nodes={NODES}\nsrun sh -c '{STAMP}started'\n")
    starts = {"covey": [*covey, "--", f"{STAMP}started"], "sbatch": ["sbatch", str(script)]}
    failing = (
        "case $COVEY_ATTEMPT$COVEY_RANK in 10) exec sleep 60;; "
        f"11) sleep 0.2; {STAMP}failed; exit 1;; esac; {STAMP}started"
    )
    figures: dict[str, list[float]] = {"covey": [], "sbatch": [], "restart": []}
    for turn in range(rounds):
        # Slurm schedules once a second, so both sides meet every phase of that equally.
        for side in sorted(starts, reverse=turn % 2 == 1):
            figures[side].append(start_milliseconds(starts[side], turn / rounds))
        if turn % 4 == 0:
            run([*covey, "--retries", "1", "--", failing])
            figures["restart"].append(
                (max(read_stamps("started")) - read_stamps("failed")[0]) / 1e6
            )
    print(json.dumps([sum(values) / len(values) for values in figures.values()]))


if __name__ == "__main__":
    main()
