"""Train with FRAMEWORK until rank RANK meets the fault NAME at step STEP: those four arguments."""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable

Step = Callable[[], float]


class BadBatch(Exception):
    pass


def raise_chained() -> None:
    try:
        print({"image": 0}["label"])
    except KeyError as error:
        raise BadBatch("a batch has no label") from error


def fill_memory() -> None:
    kept = []
    while True:
        kept.append(b"x" * (64 << 20))


def spin() -> None:
    while True:
        sum(range(1000))


def deadlock() -> None:
    lock = threading.Lock()
    with lock:
        lock.acquire()


def send(number: int) -> Callable[[], None]:
    return lambda: os.kill(os.getpid(), number)


FAULTS: dict[str, dict[str, Callable[[], object]]] = {
    "exception": {
        "value": lambda: float("loss"),
        "file": lambda: open("/nowhere/shard-7"),  # noqa: SIM115
        "division": lambda: 1 / len([]),
        "chained": raise_chained,
    },
    "exit": {
        "exit": lambda: sys.exit(3),
        "message": lambda: sys.exit("the data has run out"),
        "abrupt": lambda: os._exit(42),
    },
    "signal": {
        name: send(signal.Signals[name])
        for name in ("SIGSEGV", "SIGABRT", "SIGKILL", "SIGBUS", "SIGFPE")
    },
    "out-of-memory": {"fill": fill_memory},
    "stalled": {
        "sleep": lambda: time.sleep(3600),
        "spin": spin,
        "deadlock": deadlock,
        "read": lambda: os.read(os.pipe()[0], 1),
        "stop": send(signal.SIGSTOP),
    },
}


def with_pytorch() -> Step:
    import torch

    torch.distributed.init_process_group("gloo")
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 1))

    def step() -> float:
        loss = model(torch.randn(16, 8)).square().mean()
        loss.backward()
        return float(loss.detach())

    return step


def with_tensorflow() -> Step:
    import tensorflow as tf

    strategy = tf.distribute.MultiWorkerMirroredStrategy()
    with strategy.scope():
        weights = tf.Variable(tf.ones([8, 1]), aggregation=tf.VariableAggregation.MEAN)

    def replica_step() -> object:
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(tf.random.normal([16, 8]) @ weights))
        weights.assign_sub(0.05 * tape.gradient(loss, weights))
        return loss

    step = tf.function(lambda: strategy.reduce("MEAN", strategy.run(replica_step), axis=None))
    return lambda: float(step())


def with_jax() -> Step:
    import jax
    import numpy as np

    jax.distributed.initialize()
    mesh = jax.sharding.Mesh(jax.devices(), ("data",))
    by_row = jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec("data"))
    batch = jax.make_array_from_process_local_data(by_row, np.ones((16, 8)))
    loss_of = jax.jit(jax.value_and_grad(lambda w, x: ((x @ w) ** 2).mean()))
    return lambda: float(loss_of(np.ones(8), batch)[0])


def with_mpi() -> Step:
    from mpi4py import MPI

    return lambda: float(MPI.COMM_WORLD.allreduce(1.0))


FRAMEWORKS = {
    "pytorch": with_pytorch,
    "tensorflow": with_tensorflow,
    "jax": with_jax,
    "mpi": with_mpi,
}


def main() -> None:
    framework, rank, name, moment = sys.argv[1:]
    fault = next(faults[name] for faults in FAULTS.values() if name in faults)
    is_training = threading.Event()

    # On a busy machine, loading a framework takes longer than the stallTimeout of these jobs.
    def show_life() -> None:
        while not is_training.wait(0.5):
            print("loading", flush=True)

    threading.Thread(target=show_life, daemon=True).start()
    step = FRAMEWORKS[framework]()
    for number in range(100):
        print(f"step={number} loss={step():.3f}", flush=True)
        is_training.set()
        if number == int(moment) and os.environ["COVEY_RANK"] == rank:
            fault()


if __name__ == "__main__":
    main()
