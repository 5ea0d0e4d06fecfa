"""Tells the agent which world a process joins, before it may hang in doing so."""

import _thread
import atexit
import os
import sys
import time

import _covey_probe as probe

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

joined: "set[str]" = set()


class Plan:
    """The world that the job is to form. Its size is 0 where that is the command's to say."""

    def __init__(self, answer: str) -> None:
        words = [*(answer or "0 1 0 1 1 0 0 0 0").split(" "), ""]
        self.size, self.nodes, self.node, self.processes = map(int, words[:4])
        # Whether a launcher may start another number of processes in each replica.
        self.is_open, self.is_exact, self.is_under_mpi = (word == "1" for word in words[4:7])
        # Once it has, a later step may be of any size.
        self.has_formed = words[7] == "1"
        self.port, self.address = int(words[8]), words[9]


def join(library: str, rank: object, size: object) -> None:
    told = os.environ.get("WORLD_SIZE") if "LOCAL_RANK" in os.environ else None
    told = probe.mpi_size() if library == "mpi4py" or not told else told
    pause = probe.ask(" ".join(map(str, ("joins", library, rank, size, told))))
    if pause and library == "torch.distributed" and library not in joined:
        _thread.start_new_thread(_watch_collectives, (float(pause),))
    joined.add(library)


def _watch_collectives(pause: float) -> None:
    """Each group counts its collectives anyway, so a look now and then costs a step nothing."""
    c10d: Any = sys.modules["torch.distributed.distributed_c10d"]
    # A thread that is in PyTorch's own code as Python exits would abort the process.
    is_looking = _thread.allocate_lock()
    pid, last = os.getpid(), 0
    atexit.register(lambda: os.getpid() == pid and is_looking.acquire())
    while True:
        time.sleep(pause)
        with is_looking:
            try:
                count = sum(one._get_sequence_number_for_group() for one in [*c10d._world.pg_map])
            except (AttributeError, RuntimeError):
                return
        if count != last:
            probe.tell("alive")
        last = count


def join_torch(init: "Any", *args: "Any", **kwargs: "Any") -> object:
    names = ("backend", "init_method", "timeout", "world_size", "rank")
    given = {**dict(zip(names, args)), **kwargs}
    if given.get("backend") == "fake":
        return init(*args, **kwargs)
    place = [given.get("rank", -1), given.get("world_size", -1)]
    if (given.get("init_method") or "env://") == "env://":
        for index, name in enumerate(("RANK", "WORLD_SIZE")):
            place[index] = os.environ.get(name, -1) if place[index] == -1 else place[index]
    is_known = -1 not in place and given.get("backend") != "mpi"
    if is_known:
        join("torch.distributed", *place)
    result = init(*args, **kwargs)
    if not is_known:
        c10d = sys.modules[init.__module__]
        join("torch.distributed", c10d.get_rank(), c10d.get_world_size())
    return result


def leave_torch(destroy: "Any", *args: "Any", **kwargs: "Any") -> object:
    result = destroy(*args, **kwargs)
    if not sys.modules[destroy.__module__].is_initialized():
        probe.tell("leaves")
    return result


def spawn(start: "Any", *args: "Any", **kwargs: "Any") -> object:
    probe.ask("spawns " + str(args[2] if len(args) > 2 else kwargs.get("nprocs", 1)))
    return start(*args, **kwargs)


def join_mpi(mpi: "Any") -> None:
    importer: Any = sys._getframe(1)
    while importer and importer.f_globals.get("__name__", "").startswith(
        ("importlib", "_frozen", "sitecustomize", "mpi4py")
    ):
        importer = importer.f_back
    # With no mpirun, a library that looks for one gets a world of one, and goes on without it.
    is_looking = importer and "-packages/" in importer.f_code.co_filename and not probe.mpi_size()
    if mpi.Is_initialized() and not is_looking:
        join("mpi4py", mpi.COMM_WORLD.rank, mpi.COMM_WORLD.size)


def _point_gloo_of_jax() -> None:
    """It would listen at the address of the host's name, which on Debian is a loopback one."""
    import functools

    interface = os.environ.get("GLOO_SOCKET_IFNAME", "").partition(",")[0]
    xla: Any = getattr(getattr(sys.modules.get("jax._src.lib"), "xla_client", None), "_xla", None)
    if interface and hasattr(xla, "make_gloo_tcp_collectives"):
        make = xla.make_gloo_tcp_collectives
        xla.make_gloo_tcp_collectives = functools.partial(make, interface=interface)


def join_jax(initialize: "Any", state: "Any", *args: "Any", **kwargs: "Any") -> None:
    names = ("coordinator_address", "num_processes", "process_id", "local_device_ids")
    given = {**dict(zip(names, args)), **kwargs}
    has_devices = given.get(names[3]) is not None or os.environ.get("JAX_LOCAL_DEVICE_IDS")
    plan = Plan(probe.ask("plan"))
    is_coveys = "JAX_COORDINATOR_ADDRESS" in os.environ and not plan.is_under_mpi
    if not has_devices and is_coveys and len(args) > 3 and plan.size and plan.processes == 1:
        # Or JAX would take only the GPU of its local rank. An empty list leaves it all of them.
        args = (*args[:3], [], *args[4:])
    _point_gloo_of_jax()
    is_known = given.get("process_id") is not None and given.get("num_processes") is not None
    if is_known:
        join("JAX", given["process_id"], given["num_processes"])
    initialize(state, *args, **kwargs)
    if not is_known:
        join("JAX", state.process_id, state.num_processes)
    # This runs before JAX's own, which waits for the other ranks.
    atexit.register(probe.tell, "ending")
