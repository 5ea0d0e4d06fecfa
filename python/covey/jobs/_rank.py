"""What each rank of a call runs: it calls the function, and writes down how that ended.

This file travels in the parcel, as `_covey.jobs._rank`, with only `_travel`, `_frozen` and
cloudpickle.

An outcome is a file of two pickles: a header of builtin values, then the result or the packed
exception.
"""

from __future__ import annotations

import contextlib
import functools
import io
import linecache
import os
import pickle
import re
import signal
import sys
import time
import uuid
from collections.abc import Sequence
from typing import IO, Any, NoReturn, TypedDict

import cloudpickle

from .._travel import add_note, pack
from . import _frozen

# Is set while the call's modules are imported.
LOADING = "COVEY_LOADING_CALL"
# The job's id and the call's number, for a copy of a rank that the function starts.
_CURRENT = "COVEY_CURRENT_CALL"

# How long a rank that has lost a peer leaves that peer to fail first, and so get the blame.
_DEFERENCE_SECONDS = 5

# How Gloo, NCCL, torch's stores, gRPC (JAX and TensorFlow), MPI and XGBoost say that a peer went.
_LOST_PEER = re.compile(
    r"connection (was likely )?(closed|reset)|broken pipe|socket closed|remote process exited"
    r"|DistNetworkError|UNAVAILABLE:|UnavailableError|MPI_ERR_PROC_(FAILED|ABORTED)",
    re.IGNORECASE,
)


class Header(TypedDict):
    role: str
    replica: int
    rank: int | None
    attempt: int
    time: float
    failed: bool
    lost_peer: bool
    # It was started once for all the ranks of its replica.
    whole_replica: bool
    # Where the caller found its own modules.
    path: list[str]


def outcomes_of(job: str) -> str:
    """Return the directory, within a job's output, in which its ranks leave their outcomes."""
    return f".call-{job}"


def callers_class(index: int, module: str, name: str, pickled: bytes | None) -> type:
    """Stands in a pickle for a class that came with the call. The caller puts its own here.

    All but `index` is for a later process, which has to find or rebuild the class.
    """
    raise pickle.UnpicklingError(f"only the caller has its class number {index}")


class _ReplyPickler(cloudpickle.Pickler):
    """A class that went back by value would overwrite the methods of the caller's original."""

    def __init__(self, file: IO[bytes], classes: Sequence[type], *, is_kept: bool) -> None:
        super().__init__(file)
        self._is_kept = is_kept
        self._indexes = {id(kind): index for index, kind in enumerate(classes)}

    def reducer_override(self, value: Any) -> Any:
        if id(value) not in self._indexes:
            return super().reducer_override(value)
        pickled = None
        if self._is_kept:
            with contextlib.suppress(Exception):  # Its globals may hold anything by now.
                pickled = cloudpickle.dumps(value)
        index = self._indexes[id(value)]
        return callers_class, (index, value.__module__, value.__qualname__, pickled)


def _load_call(parcel: str) -> tuple[Any, ...]:
    """Return the function, the calls, their classes, and what the script defines by name."""
    with open(os.path.join(parcel, "call.pickle"), "rb") as file:
        unpickler = pickle.Unpickler(file)
        return (*unpickler.load(), *unpickler.load())


@functools.cache
def _main_names(parcel: str) -> Any:
    return _load_call(parcel)[-1]


def name_in_main(parcel: str, name: str) -> Any:
    """For a process that a rank has spawned, which is sent the script's classes only by name."""
    if name.startswith("__") or name not in _main_names(parcel):
        raise AttributeError(name)
    return _main_names(parcel)[name]


class _Rank:
    def __init__(self, settings: dict[str, Any]) -> None:
        # Read now, since the function may change its environment or its directory.
        self.env = dict(os.environ)
        self.settings = settings
        job = self.env["COVEY_JOB"]
        self.directory = os.path.join(self.env["COVEY_OUTPUT"], outcomes_of(job))
        # Lightning starts the other processes of a node by running this program again.
        parents_job, _, parents_number = self.env.get(_CURRENT, "").partition(" ")
        is_copy = parents_job == job
        self.number = int(parents_number if is_copy else sys.argv.pop(1))
        sys.argv[1:] = settings["arguments"]
        self.pid = None if is_copy else os.getpid()
        os.environ[_CURRENT] = f"{job} {self.number}"
        self.classes: Sequence[type] = ()

    def call(self, parcel: str) -> Any:
        with open(os.path.join(parcel, "sources.pickle"), "rb") as file:
            # With no time of change, linecache never looks for these on disk.
            for name, lines in pickle.load(file).items():
                linecache.cache[name] = (sum(map(len, lines)), None, lines, name)
        if directory := self.settings["directory"]:
            os.chdir(directory)
            os.environ["PWD"] = directory
        _frozen.install(parcel)
        os.environ[LOADING] = "1"
        function, calls, self.classes, main_names = _load_call(parcel)
        # Plain pickle looks for them there, as in a DataLoader or `all_gather_object`.
        vars(sys.modules["__main__"]).update(main_names)
        del os.environ[LOADING]
        args, kwargs = calls[self.number]
        del calls
        try:
            return function(*args, **kwargs)
        except SystemExit as exit:
            if exit.code not in (0, None):
                raise
            return None

    def succeed(self, result: Any) -> None:
        try:
            self._write(result, time.time(), failed=False, lost_peer=False)
        except Exception as error:
            add_note(error, "It was raised while saving the function's result.")
            raise

    def fail(self, error: BaseException) -> NoReturn:
        moment = time.time()
        # Peers may notice and fail meanwhile, which stops the job.
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        try:
            while (frames := error.__traceback__) and frames.tb_next and _is_ours(frames.tb_frame):
                error.__traceback__ = frames.tb_next
            packed = name, message, text, _ = pack(error, self._dumps)
            with contextlib.suppress(OSError, ValueError):
                sys.stdout.flush()
                print(text, end="", file=sys.stderr, flush=True)
            lost_peer = self.env.get("COVEY_WORLD_SIZE") != "1" and (
                isinstance(error, ConnectionError) or bool(_LOST_PEER.search(f"{name} {message}"))
            )
            self._write(packed, moment, failed=True, lost_peer=lost_peer)
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            if lost_peer:
                time.sleep(_DEFERENCE_SECONDS)
        except OSError as trouble:
            print(f"covey cannot save this exception: {trouble}", file=sys.stderr, flush=True)
        finally:
            # An orderly exit would wait for threads, and in MPI and JAX for the other ranks.
            os._exit(1)

    def _dumps(self, value: Any) -> bytes:
        buffer = io.BytesIO()
        self._dump(value, buffer)
        return buffer.getvalue()

    def _dump(self, value: Any, file: IO[bytes]) -> None:
        _ReplyPickler(file, self.classes, is_kept=self.settings["queued"]).dump(value)

    def _write(self, body: Any, moment: float, *, failed: bool, lost_peer: bool) -> None:
        if os.getpid() != self.pid:
            return  # A fork or a copy of the rank has come back through the function.
        header = Header(
            role=self.env["COVEY_ROLE"],
            replica=int(self.env["COVEY_REPLICA"]),
            rank=int(self.env["COVEY_RANK"]) if "COVEY_RANK" in self.env else None,
            attempt=int(self.env["COVEY_ATTEMPT"]),
            time=moment,
            failed=failed,
            lost_peer=lost_peer,
            whole_replica=self.env["COVEY_ROLE"] in self.settings["perReplica"],
            path=self.settings["callersPath"],
        )
        os.makedirs(self.directory, exist_ok=True)
        path = os.path.join(self.directory, uuid.uuid4().hex)
        with open(path, "wb") as file:
            pickle.dump(header, file)
            self._dump(body, file)
        os.rename(path, path + ".outcome")


def _is_ours(frame: Any) -> bool:
    return frame.f_globals is globals()


def main(parcel: str, settings: dict[str, Any]) -> None:
    # After the parcel itself, which has the cloudpickle that made the call.
    sys.path[1:1] = [os.path.abspath(directory) for directory in settings["path"]]
    # As for a script, so that what starts this program again does so by its path.
    sys.argv[0] = parcel
    sys.modules["__main__"].__spec__ = None
    rank = _Rank(settings)
    try:
        rank.succeed(rank.call(parcel))
    except SystemExit:
        raise  # It is this process's exit code, and must not end the caller.
    except BaseException as error:
        rank.fail(error)
