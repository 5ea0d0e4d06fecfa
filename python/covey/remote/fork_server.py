"""The warm interpreter from which a worker's actors are forked. fork_server.h is the other end."""

from __future__ import annotations

import atexit
import contextlib
import gc
import importlib
import io
import os
import select
import shutil
import signal
import socket
import sys
import tempfile
import threading
import traceback
from typing import NoReturn

from covey import _native
from covey.remote import _here, classes
from covey.remote._actor import Actor
from covey.remote._session import Terms
from covey.remote._wire import PYTHON, Note, from_note, to_note

_LARGEST_ORDER = 1 << 16
_MOST_DESCRIPTORS = 8
_BUFFERED = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)


def serve(fd: int) -> None:
    os.set_inheritable(fd, False)
    worker = socket.socket(fileno=fd)
    worker.setblocking(True)
    settings = from_note(worker.recv(_LARGEST_ORDER))
    try:
        _warm_up(settings)
    except Exception as error:
        worker.send(to_note({"type": "unfit", "reason": f"cannot preload: {error}"}))
        return
    fork_server = _ForkServer(worker, Terms(settings["address"], settings["key"]))
    try:
        with contextlib.suppress(ConnectionError):
            fork_server.run()
    finally:
        fork_server.close()


def _warm_up(settings: Note) -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace", line_buffering=True)
    with contextlib.suppress(ImportError):
        importlib.import_module("numpy")
    for module in [classes.__name__, *filter(None, settings["preload"])]:
        importlib.import_module(module)
    _native.prepare_tls()
    sys.stdout.flush()
    # Or a child's first collection would copy every page that has an object on it.
    gc.collect()
    gc.freeze()


class _ForkServer:
    def __init__(self, worker: socket.socket, terms: Terms) -> None:
        self._worker = worker
        self._terms = terms
        self._runs: dict[int, Note] = {}
        self._rooms = tempfile.mkdtemp(prefix="covey-actors-")
        self._signals, self._signals_end = os.pipe2(os.O_CLOEXEC | os.O_NONBLOCK)
        signal.set_wakeup_fd(self._signals_end, warn_on_full_buffer=False)
        for number in (signal.SIGCHLD, signal.SIGTERM):
            signal.signal(number, lambda *_: None)

    def run(self) -> None:
        # What an actor leaves behind, even in a session of its own, then ends with the pool.
        _native.adopt_orphans()
        self._report({"type": "ready", "python": PYTHON})
        while True:
            ready, _, _ = select.select([self._signals, self._worker.fileno()], [], [])
            if self._signals in ready:
                if signal.SIGTERM in os.read(self._signals, 4096):
                    return
                self._reap()
            elif not self._obey():
                return

    def close(self) -> None:
        while children := _children():
            for pid in children:
                _kill_group(pid)
            for pid in children:
                os.waitpid(pid, 0)
        shutil.rmtree(self._rooms, ignore_errors=True)

    def _report(self, report: Note) -> None:
        self._worker.send(to_note(report))

    def _obey(self) -> bool:
        data, descriptors, _, _ = socket.recv_fds(self._worker, _LARGEST_ORDER, _MOST_DESCRIPTORS)
        if not data:
            return False
        order = from_note(data)
        if order["type"] == "fork":
            self._fork(order, descriptors)
        else:
            for pid in (pid for pid, run in self._runs.items() if run["run"] == order["run"]):
                os.kill(pid, order["signal"])
        for descriptor in descriptors:
            os.close(descriptor)
        return True

    def _fork(self, order: Note, descriptors: list[int]) -> None:
        # Until the child has its own handler, which the fork server must not hear of.
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
        try:
            pid = os.fork()
            if pid == 0:
                self._become_actor(order, descriptors)
        except OSError as error:
            reason = f"it could not be started: {error.strerror}"
            self._report({"type": "exited", "run": order["run"], "reason": reason})
            return
        finally:
            signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])
        self._runs[pid] = order
        self._report({"type": "forked", "run": order["run"], "pid": pid})

    def _reap(self) -> None:
        while ended := _ended_child():
            # While it is a zombie, its id cannot be anybody else's.
            if ended.si_pid in self._runs:
                _kill_group(ended.si_pid)
            _, status = os.waitpid(ended.si_pid, 0)
            if order := self._runs.pop(ended.si_pid, None):
                code = os.waitstatus_to_exitcode(status)
                self._report({"type": "exited", "run": order["run"], "code": code})
                if all(other["owner"] != order["owner"] for other in self._runs.values()):
                    shutil.rmtree(self._room_of(order), ignore_errors=True)

    def _room_of(self, order: Note) -> str:
        return os.path.join(self._rooms, order["owner"].encode().hex())

    def _become_actor(self, order: Note, descriptors: list[int]) -> NoReturn:
        code = 1
        try:
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            for descriptor in (self._worker.detach(), self._signals, self._signals_end):
                os.close(descriptor)
            inbox = _take_over(order, descriptors, self._terms.key)
            code = _live(Actor(inbox, order["class"], self._terms, self._room_of(order)))
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(code)


def _ended_child() -> os.waitid_result | None:
    try:
        return os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return None


def _children() -> list[int]:
    children = []
    for name in filter(str.isdigit, os.listdir("/proc")):
        # Only a child can be waited for.
        with contextlib.suppress(ChildProcessError):
            os.waitid(os.P_PID, int(name), os.WEXITED | os.WNOHANG | os.WNOWAIT)
            children.append(int(name))
    return children


def _kill_group(pid: int) -> None:
    os.kill(pid, signal.SIGKILL)
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, signal.SIGKILL)


def _take_over(order: Note, descriptors: list[int], key: str) -> _native.Inbox:
    os.setsid()
    _native.die_with_parent()
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    stdout, stderr, worker, *listeners = descriptors
    inbox = _native.Inbox()
    for listener in listeners:
        inbox.listen(listener, key, order["name"], order["silence"])
    _here.actor, _here.worker = order["actor"], _native.Line(inbox, False)
    _here.worker.inherit(worker)
    for descriptor, number in ((stdout, 1), (stderr, 2)):
        os.dup2(descriptor, number)
        os.close(descriptor)
    os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(order["devices"])
    # Or all actors would draw the same numbers.
    if numbers := sys.modules.get("numpy.random"):
        numbers.seed()
    if torch := sys.modules.get("torch"):
        torch.default_generator.seed()
    return inbox


def _live(actor: Actor) -> int:
    """Serve until the actor is stopped or exits, tidy up as Python would, and return the code."""
    pid = os.getpid()

    def stop(number: int, frame: object) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        if os.getpid() != pid:
            signal.raise_signal(number)  # A fork of the actor.
        sys.exit(128 + number)

    code = 0
    try:
        signal.signal(signal.SIGTERM, stop)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])
        actor.serve()
    except SystemExit as ending:
        code = ending.code if isinstance(ending.code, int) else int(ending.code is not None)
        if not isinstance(ending.code, (int, type(None))):
            print(ending.code, file=sys.stderr)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    actor.let_go()
    gc.collect()
    threading._shutdown()  # type: ignore[attr-defined]
    atexit._run_exitfuncs()
    files = [one for one in gc.get_objects() if type(one) in _BUFFERED]
    for stream in (*files, sys.stdout, sys.stderr):
        with contextlib.suppress(OSError, ValueError, AttributeError):
            stream.flush()
    return code & 0xFF
