"""Imports a job's `preload` once, and forks its ranks. warm_parent.h is the other end.

Its arguments are the number of ranks, the modules, "--", and a rank's own after Python's options.
"""

from __future__ import annotations

import array
import builtins
import fcntl
import gc
import importlib
import importlib.machinery
import importlib.util
import json
import os
import runpy
import select
import signal
import socket
import sys
import time
import types
from typing import Any

# What these import only once training has begun.
LATE_IMPORTS = {"torch": ["torch._dynamo", "torch.distributed", "torch.profiler"]}
# Variables that the interpreter and C libraries read as they start.
READ_IN_C = ("PYTHON", "LD_", "OMP_NUM", "MKL_", "OPENBLAS_", "TF_CPP_", "TORCH_CPP_")
PASSED_ON = (signal.SIGUSR1, signal.SIGUSR2)
QUIET_SECONDS = 1.0


class Unfit(Exception):
    """Why ranks cannot be forked from here."""


def first_path_of(words: list[str]) -> str:
    if words[0] in ("-c", "-m"):
        return "" if words[0] == "-c" else os.getcwd()
    return words[0] if os.path.isdir(words[0]) else os.path.dirname(os.path.realpath(words[0]))


def preload(modules: list[str]) -> dict[str, str]:
    """Import them, and return which of them asked for each variable."""
    readers: dict[str, str] = {}
    kind: Any = type(os.environ)
    look_up = kind.__getitem__

    def watched(environ: Any, name: str) -> Any:
        asker = sys._getframe(1)
        # A copy of them all is for another process.
        if environ is os.environ and asker.f_code.co_name not in ("__iter__", "copy"):
            readers.setdefault(name, module)
        return look_up(environ, name)

    kind.__getitem__ = watched
    try:
        for module in modules:
            importlib.import_module(module)
            for late in LATE_IMPORTS.get(module, []):
                if importlib.util.find_spec(late):
                    importlib.import_module(late)
    except (Exception, SystemExit) as error:
        raise Unfit(f"importing {module} raised {type(error).__name__}: {error}") from None
    finally:
        kind.__getitem__ = look_up
    return readers


def check_fit_to_fork() -> None:
    # A library that knows about forks, as OpenBLAS does, stops its threads before one.
    if (trial := os.fork()) == 0:
        os._exit(0)
    os.waitpid(trial, 0)
    if len(os.listdir("/proc/self/task")) > 1:
        raise Unfit("a preloaded module started a thread, which a fork would lack")
    files = (os.path.realpath(f"/proc/self/fd/{fd}") for fd in os.listdir("/proc/self/fd"))
    if any(file.startswith(("/dev/nvidia", "/dev/kfd")) for file in files):
        raise Unfit("a preloaded module started CUDA, which does not survive a fork")


def serve(agent: socket.socket, ranks: int, modules: list[str], words: list[str]) -> list[str]:
    """Return only in a rank, with its arguments."""
    if sys.path and sys.path[0] == os.path.dirname(os.path.realpath(__file__)):
        sys.path[0] = first_path_of(words)
    sys.argv, before = list(words), dict(os.environ)
    for number in PASSED_ON:
        signal.signal(number, signal.SIG_IGN)
    readers = preload(modules)
    hasten_rendezvous()
    check_fit_to_fork()
    names = {*before, *os.environ}
    changes = {
        name: os.environ.get(name) for name in names if os.environ.get(name) != before.get(name)
    }
    sys.stdout.flush()
    sys.stderr.flush()
    # Or a rank's first collection would copy every page that has an object on it.
    gc.freeze()
    agent.send(b"{}")
    until_taken = keep_spares(agent, ranks)
    _, rights, _, _ = agent.recvmsg(1, socket.CMSG_SPACE(64))
    if not rights:
        os._exit(0)
    order_file, *descriptors = array.array("i", rights[0][2])
    with open(order_file, "rb") as file:
        directory, count, *rest = map(os.fsdecode, file.read().split(b"\0"))
    wanted = dict(entry.partition("=")[::2] for entry in rest[int(count) :])
    for name in {*before, *wanted} - {"COVEY_PROBE"}:
        if before.get(name) != wanted.get(name) and (name in readers or name.startswith(READ_IN_C)):
            raise Unfit(f"{readers.get(name, 'Python')} reads {name} as it loads, and that varies")
    os.setpgid(0, 0)
    agent.send(json.dumps({"pid": os.getpid()}).encode())
    agent.close()
    os.close(until_taken)
    become_rank(descriptors, directory, {**wanted, **changes})
    return rest[: int(count)]


def keep_spares(agent: socket.socket, wanted: int) -> int:
    """Return only in a spare, a fork for the agent's next order, with what it closes once taken.

    Forking a large process is slow, so the next attempt's are made while this one runs.
    """
    spares: list[int] = []  # For each, a pipe that closes when it is taken, or dies.
    pause = QUIET_SECONDS
    while True:
        watched = spares or [agent.fileno()]
        ready = select.select(watched, [], [], pause if len(spares) < wanted else None)[0]
        pause = QUIET_SECONDS if ready else 0.0
        if ready and spares:
            for pipe in ready:
                spares.remove(pipe)
                os.close(pipe)
            continue
        if ready and not agent.recv(1, socket.MSG_PEEK):
            os._exit(0)
        reader, writer = os.pipe()
        spares.append(reader)
        if fork_orphan():
            for pipe in spares:
                os.close(pipe)
            return writer
        os.close(writer)


def fork_orphan() -> bool:
    """True in a grandchild, whose parent exits so that the agent adopts it."""
    try:
        if (child := os.fork()) != 0:
            os.waitpid(child, 0)
            return False
        if os.fork() != 0:
            os._exit(0)
    except OSError as error:
        raise Unfit(f"it could not fork: {error}") from None
    return True


def hasten_rendezvous() -> None:
    """A rank of PyTorch that calls before rank 0 listens would sleep for half a second or so."""
    module: Any = sys.modules.get("torch.distributed.rendezvous")
    create_store = getattr(module, "_create_c10d_store", None)
    if create_store is None:
        return

    def once_it_listens(hostname: str, port: int, rank: int, *rest: Any, **named: Any) -> Any:
        for _ in range(0 if rank == 0 else 500):
            try:
                socket.create_connection((hostname, port), timeout=1).close()
            except ConnectionRefusedError:
                time.sleep(0.004)
                continue
            except (OSError, OverflowError):
                pass
            break
        return create_store(hostname, port, rank, *rest, **named)

    module._create_c10d_store = once_it_listens


def become_rank(descriptors: list[int], directory: str, environment: dict[str, str | None]) -> None:
    lifeline, *standard = descriptors
    # It is killed when the agent's end closes, as a process that the agent spawned would be.
    os.set_inheritable(lifeline, False)
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
    for number, descriptor in enumerate(standard):
        os.dup2(descriptor, number)
        os.close(descriptor)
    for number in PASSED_ON:
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, signal.SIG_DFL)
    if directory:
        os.chdir(directory)
    for name in os.environ.keys() - environment.keys():
        del os.environ[name]
    for name, value in environment.items():
        if value is None:
            os.environ.pop(name, None)
        elif os.environ.get(name) != value:
            os.environ[name] = value
    # Python's own `random` sees to this itself.
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed()
    if "torch" in sys.modules:
        sys.modules["torch"].default_generator.seed()
    if "_covey_probe" in sys.modules:
        sys.modules["_covey_probe"].attach()


def run(words: list[str]) -> None:
    """Do what the interpreter would with these arguments."""
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    vars(main).update(__builtins__=builtins, __annotations__={})
    run_module: Any = vars(runpy)["_run_module_as_main"]
    if words[0] == "-m":
        sys.argv = ["-m", *words[2:]]
        run_module(words[1])
    elif words[0] == "-c":
        sys.argv = ["-c", *words[2:]]
        exec(compile(words[1], "<string>", "exec", dont_inherit=True), vars(main))
    elif os.path.isdir(words[0]):
        sys.argv = words
        run_module("__main__", False)
    else:
        sys.argv, path = words, os.path.join(os.getcwd(), words[0])
        loader = importlib.machinery.SourceFileLoader("__main__", path)
        vars(main).update(__file__=path, __cached__=None, __loader__=loader)
        exec(compile(loader.get_data(path), path, "exec", dont_inherit=True), vars(main))


def main() -> None:
    agent = socket.socket(fileno=3)
    agent.set_inheritable(False)
    divide = sys.argv.index("--")
    try:
        words = serve(agent, int(sys.argv[1]), sys.argv[2:divide], sys.argv[divide + 1 :])
    except Unfit as reason:
        agent.send(json.dumps({"unfit": str(reason)[:1000]}).encode())
        os._exit(0)
    if hasattr(sys, "orig_argv"):
        sys.orig_argv[sys.orig_argv.index(__file__) :] = words
    try:
        run(words)
    except (SystemExit, KeyboardInterrupt):
        raise
    except BaseException as error:
        frames = error.__traceback__
        while frames and frames.tb_frame.f_code.co_filename == __file__:
            frames = frames.tb_next
        sys.last_type, sys.last_value, sys.last_traceback = type(error), error, frames
        sys.excepthook(type(error), error.with_traceback(frames), frames)
        sys.exit(1)


if __name__ == "__main__":
    # The rank gets a __main__ of its own, and this one's functions still need their globals.
    sys.modules["_covey_warm_parent"] = sys.modules[__name__]
    main()
