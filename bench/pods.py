"""How soon a job of four pods runs, against `kubectl apply` of the same pods."""

import functools
import itertools
import json
import random
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from pathlib import Path

from bench.cluster import run_on_cluster
from bench.harness import RANKS, Bench
from bench.table import Row

JOB = {
    "name": "four",
    "framework": "pytorch",
    "image": "localhost/base:1",
    "command": ["sh", "-c", "trap exit TERM; echo up; sleep 600 & wait"],
    "roles": {"worker": {"replicas": RANKS}},
}


def pause() -> None:
    """The kubelet looks at its pods once a second, so a run must start at any point of that."""
    time.sleep(random.uniform(0.5, 1.5))


def call(*command: str) -> None:
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def await_lines(command: list[str], is_enough: Callable[[str], bool]) -> float:
    """Return when the command printed the line that was enough, and stop it."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        found = any(map(is_enough, process.stdout))
        when = time.perf_counter()
        process.terminate()
        process.stdout.read()
    if not found:
        raise RuntimeError(f"{command} ended early")
    return when


def with_kubectl(manifest: Path) -> float:
    running: set[str] = set()

    def are_all_running(line: str) -> bool:
        if line.split()[2] == "Running":
            running.add(line.split()[0])
        return len(running) == RANKS

    with ThreadPoolExecutor() as pool:
        watch = ["kubectl", "get", "pods", "--watch", "--no-headers"]
        end = pool.submit(await_lines, watch, are_all_running)
        pause()
        start = time.perf_counter()
        call("kubectl", "apply", "-f", str(manifest))
        seconds = end.result() - start
    call("kubectl", "delete", "-f", str(manifest))
    return seconds


def with_covey(binary: str, file: Path) -> float:
    lines = itertools.count(1)
    pause()
    start = time.perf_counter()
    return await_lines([binary, "run", str(file)], lambda _: next(lines) == RANKS) - start


def take_turns(binary: str, scratch: Path, rounds: int) -> dict[str, float]:
    """Runs on the cluster's network."""
    (scratch / "code").mkdir()
    files = {place: scratch / f"code/{place}.yaml" for place in ("cluster", "client")}
    for place, file in files.items():
        file.write_text(json.dumps(JOB | {"target": {"type": "kubernetes", "supervisor": place}}))
    manifest = scratch / "pods.yaml"
    convert = [binary, "convert", str(files["cluster"]), "--to", "kubernetes"]
    manifest.write_bytes(subprocess.check_output(convert))
    ways = [(place, functools.partial(with_covey, binary, file)) for place, file in files.items()]
    ways.append(("kubectl", functools.partial(with_kubectl, manifest)))
    samples: dict[str, list[float]] = {name: [] for name, _ in ways}
    for _ in range(rounds + 1):
        for name, way in ways:
            samples[name].append(way() * 1000)
        ways.reverse()
    return {name: statistics.mean(figures[1:]) for name, figures in samples.items()}


def measure(bench: Bench) -> Iterator[Row]:
    words = (str(bench.binary), str(bench.scratch), "1" if bench.quick else "15")
    inside = (f"COVEY_HOME={bench.store}", sys.executable, "-m", "bench.pods")
    seen = json.loads(run_on_cluster(*inside, *words))
    peer = ("kubectl apply", seen["kubectl"])
    yield Row("Start 4 pods", "ms", seen["cluster"], *peer, Fraction(6, 5))
    yield Row("Start 4 pods, with `supervisor: client`", "ms", seen["client"], *peer)


if __name__ == "__main__":
    print(json.dumps(take_turns(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]))))
