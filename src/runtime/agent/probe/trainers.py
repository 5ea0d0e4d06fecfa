"""Keeps Accelerate, Lightning and PyTorch's data loader from working against the plan."""

import os
import sys

import _covey_probe as probe

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

worlds = probe.load("worlds")


def choose_backend(prepare: "Any", state: "Any", cpu: bool = False, *rest: "Any") -> object:
    """With no accelerator or no LOCAL_RANK, Accelerate lets each process train alone."""
    is_one_of_several = os.environ.get("WORLD_SIZE", "1") != "1" and "RANK" in os.environ
    if is_one_of_several and not probe.mpi_size():
        os.environ.setdefault("LOCAL_RANK", "0")
    backend, kind = prepare(state, cpu, *rest)
    if kind == "NO" and is_one_of_several and state.default_device.type == "cpu":
        backend, kind = prepare(state, True, *rest)
    if kind == "NO":
        worlds.join("Accelerate", 0, 1)
    return backend, kind


def connect(init: "Any", connector: object, *args: "Any", **kwargs: "Any") -> None:
    """Lightning wants to be told the world's shape, even when its processes are started for it."""
    plan = worlds.Plan(probe.ask("plan"))
    each, nodes = plan.processes, plan.nodes
    is_only_rank = plan.size == 1 and os.environ.get("WORLD_SIZE") == "1"
    if is_only_rank and kwargs.get("devices") not in ("auto", 1, "1"):
        probe.load("launchers").forget_rank()  # Lightning then starts the others itself.
    is_launched = "LOCAL_WORLD_SIZE" in os.environ and "WORLD_SIZE" in os.environ
    if is_launched:
        each = int(os.environ["LOCAL_WORLD_SIZE"])
        nodes = int(os.environ["WORLD_SIZE"]) // each
        if each * nodes > 1 and isinstance(kwargs.get("strategy"), str):
            # Each rank would start all the ranks once more.
            kwargs["strategy"] = kwargs["strategy"].replace("_spawn", "").replace("_fork", "")
        # `fabric run` passes on its own defaults as if they were the user's.
        for name, count in (("LT_DEVICES", each), ("LT_NUM_NODES", nodes)):
            if os.environ.get(name) == "1":
                os.environ[name] = str(count)
    # Where one process trains alone after the others have ended, or beside them, it says so.
    is_auto = kwargs.get("devices") == "auto"
    is_told = "LT_DEVICES" in os.environ and "fabric" in init.__module__
    if plan.size and not is_told and (is_auto or not worlds.joined):
        if is_auto and (is_launched or not plan.is_open):
            kwargs["devices"] = each
        if kwargs.get("num_nodes") == 1:
            kwargs["num_nodes"] = nodes
        if not is_launched:
            os.environ.setdefault("NODE_RANK", str(plan.node))
    init(connector, *args, **kwargs)


def train(method: "Any", trainer: "Any", *args: "Any", **kwargs: "Any") -> object:
    """On a single device, Lightning joins no world at all."""
    if trainer.world_size == 1:
        worlds.join("Lightning", 0, 1)
    return method(trainer, *args, **kwargs)


def load_checkpoints_state(load: "Any", callback: "Any", state: "Any") -> object:
    """Lightning forgets its best and last checkpoints if their folder has another absolute path.

    That is so in each job that starts with the files of an earlier one.
    """
    import re

    before, present = state.get("dirpath"), callback.dirpath
    # Only a working directory of Covey's: in the user's own, Lightning knows best.
    job = re.escape(os.environ.get("COVEY_JOB", ""))
    in_copy = re.fullmatch(rf"(?:/covey|.*{job}[^/]*)/code((?:/.*)?)", present or "")
    if not job or not before or not in_copy or not before.endswith(in_copy[1]):
        return load(callback, state)

    def moved(value: "Any") -> "Any":
        if isinstance(value, dict):
            return {moved(path): score for path, score in value.items()}
        is_within = isinstance(value, str) and (value + "/").startswith(before + "/")
        return present + value[len(before) :] if is_within else value

    here = {key: moved(value) for key, value in state.items()}
    # A checkpoint may also be loaded from outside, and its folder not have come along.
    has_come_along = os.path.exists(here.get("best_model_path") or present)
    return load(callback, here if has_come_along else state)


def load_data(loop: "Any", *args: "Any", **kwargs: "Any") -> object:
    """Slurm sends SIGTERM to every process. A worker that died of it would take its rank along."""
    import signal
    import threading

    def obey_parent() -> None:
        while signal.sigwaitinfo({signal.SIGTERM}).si_pid != os.getppid():
            pass
        sys.stdout.flush()
        os._exit(0)

    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
    threading.Thread(target=obey_parent, daemon=True).start()
    return loop(*args, **kwargs)
