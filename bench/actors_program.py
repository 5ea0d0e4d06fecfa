"""One side's turn in the benchmark of actors: `SIDE SCALE`. Prints its figures, in seconds."""

import json
import mmap
import os
import pickle
import socket
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

SIDE, SCALE = sys.argv[1], float(sys.argv[2])


class Subject:
    def nothing(self) -> None:
        pass

    def read(self, array: Any) -> int:
        return int(array.max())

    def pid(self) -> int:
        return os.getpid()


def seconds_each(action: Callable[[], object], count: int, batch: int = 1) -> float:
    """Return the median over batches, after a tenth as many to warm up."""
    count = max(int(count * SCALE), 3)
    times = []
    for _ in range(count + count // 10 + 1):
        start = time.perf_counter()
        for _ in range(batch):
            action()
        times.append((time.perf_counter() - start) / batch)
    return statistics.median(times[-count:])


def measure(
    call: Callable[[], object],
    pipeline: Callable[[int], object],
    read: Callable[[Any], object],
    create: Callable[[], object],
) -> dict[str, float]:
    small, large = (np.ones(size, np.uint8) for size in (1 << 20, 64 << 20))
    kept: list[object] = []
    return {
        "call": seconds_each(call, 30, batch=100),
        "pipelined": seconds_each(lambda: pipeline(3000), 5) / 3000,
        "small": seconds_each(lambda: read(small), 300),
        "large": seconds_each(lambda: read(large), 20),
        "new": seconds_each(lambda: kept.append(create()), 10),
    }


def with_covey() -> dict[str, float]:
    import covey

    covey.connect()
    remote = covey.remote_class(Subject)
    actor, piped = remote(), remote.options(wait=False)()

    def create() -> object:
        (fresh := remote()).nothing()
        return fresh

    return measure(
        lambda: actor.nothing(),
        lambda count: covey.get([piped.nothing() for _ in range(count)]),
        actor.read,
        create,
    )


def with_ray() -> dict[str, float]:
    import ray

    with tempfile.TemporaryDirectory(prefix="ray-") as scratch:
        ray.init(include_dashboard=False, _temp_dir=scratch)
        remote = ray.remote(num_cpus=0)(Subject)
        actor = remote.remote()

        def create() -> object:
            ray.get((fresh := remote.remote()).nothing.remote())
            return fresh

        try:
            return measure(
                lambda: ray.get(actor.nothing.remote()),
                lambda count: ray.get([actor.nothing.remote() for _ in range(count)]),
                lambda array: ray.get(actor.read.remote(array)),
                create,
            )
        finally:
            ray.shutdown()


def share_and_read(size: int, count: int) -> float:
    """Copy an array into shared memory, and have another process read it."""
    array, shared = np.ones(size, np.uint8), np.frombuffer(mmap.mmap(-1, size), np.uint8)
    ours, theirs = socket.socketpair()
    if os.fork() == 0:
        ours.close()
        while theirs.recv(1):
            theirs.send(bytes([Subject().read(shared)]))
        os._exit(0)
    with ours, theirs:
        return seconds_each(
            lambda: (np.copyto(shared, array), ours.send(b"?"), ours.recv(1)), count
        )


def floor() -> dict[str, float]:
    ours, theirs = socket.socketpair()
    if os.fork() == 0:
        ours.close()
        subject = Subject()
        while request := theirs.recv(4096):
            name, args, kwargs = pickle.loads(request)
            theirs.send(pickle.dumps(getattr(subject, name)(*args, **kwargs)))
        os._exit(0)

    def call() -> object:
        ours.send(pickle.dumps(("nothing", (), {})))
        return pickle.loads(ours.recv(4096))

    return {
        "call": seconds_each(call, 30, batch=100),
        "small": share_and_read(1 << 20, 300),
        "large": share_and_read(64 << 20, 20),
    }


def steady() -> dict[str, float]:
    import covey

    covey.connect()
    actors = [covey.remote_class(Subject)() for _ in range(8)]
    pids = [actor.pid() for actor in actors]

    def cpu_seconds() -> float:
        tasks = (task for pid in pids for task in Path(f"/proc/{pid}/task").iterdir())
        return sum(int((task / "schedstat").read_text().split()[0]) for task in tasks) / 1e9

    def megabytes() -> float:
        watched = (os.getpid(), pids[0], covey.pool_status()["pid"])
        pages = sum(int(Path(f"/proc/{pid}/statm").read_text().split()[1]) for pid in watched)
        return pages * os.sysconf("SC_PAGESIZE") / 1e6

    def make_calls(count: int) -> None:
        piped = covey.options(actors[0], wait=False)
        for _ in range(count // 1000):
            for _ in range(500):
                actors[0].nothing()
            covey.get([piped.nothing() for _ in range(500)])

    time.sleep(2)
    seconds, calls, start = 5 * SCALE, int(1_000_000 * SCALE), cpu_seconds()
    time.sleep(seconds)
    figures = {"seconds": seconds, "idle": cpu_seconds() - start, "calls": calls}
    make_calls(20_000)
    before = megabytes()
    make_calls(calls)
    return figures | {"before": before, "after": megabytes()}


if __name__ == "__main__":
    sides = {"covey": with_covey, "ray": with_ray, "floor": floor, "steady": steady}
    print(json.dumps(sides[SIDE]()))
