"""What each rank of `covey.run` runs: it calls the function, and writes down how that ended.

This file travels in the parcel, as `_covey.jobs._rank`, with only `_travel` and cloudpickle.

An outcome is a file of two pickles: a header of builtin values, then the result or the packed
exception.
"""

from __future__ import annotations

import contextlib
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

# Is set while the call's modules are imported.
LOADING = "COVEY_LOADING_CALL"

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


def callers_class(index: int) -> type:
    """Stands in a pickle for a class that came with the call. The caller puts its own here."""
    raise pickle.UnpicklingError(f"only the caller has its class number {index}")


class _ReplyPickler(cloudpickle.Pickler):
    """A class that went back by value would overwrite the methods of the caller's original."""

    def __init__(self, file: IO[bytes], classes: Sequence[type]) -> None:
        super().__init__(file)
        self._indexes = {id(kind): index for index, kind in enumerate(classes)}

    def reducer_override(self, value: Any) -> Any:
        if id(value) in self._indexes:
            return callers_class, (self._indexes[id(value)],)
        return super().reducer_override(value)


class _Rank:
    def __init__(self, settings: dict[str, Any]) -> None:
        # Read now, since the function may change its environment or its directory.
        self.env = dict(os.environ)
        self.directory = os.path.join(self.env["COVEY_OUTPUT"], settings["outcomes"])
        self.pid = os.getpid()
        self.classes: Sequence[type] = ()

    def call(self, parcel: str) -> Any:
        with open(os.path.join(parcel, "sources.pickle"), "rb") as file:
            # With no time of change, linecache never looks for these on disk.
            for name, lines in pickle.load(file).items():
                linecache.cache[name] = (sum(map(len, lines)), None, lines, name)
        os.environ[LOADING] = "1"
        with open(os.path.join(parcel, "call.pickle"), "rb") as file:
            unpickler = pickle.Unpickler(file)
            function, args, kwargs = unpickler.load()
            self.classes, main_names = unpickler.load()
        # Plain pickle looks for them there, as in a DataLoader or `all_gather_object`.
        vars(sys.modules["__main__"]).update(main_names)
        del os.environ[LOADING]
        del unpickler  # Its memo holds all that it has read.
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
            print(f"covey.run cannot save this exception: {trouble}", file=sys.stderr, flush=True)
        finally:
            # An orderly exit would wait for threads, and in MPI and JAX for the other ranks.
            os._exit(1)

    def _dumps(self, value: Any) -> bytes:
        buffer = io.BytesIO()
        _ReplyPickler(buffer, self.classes).dump(value)
        return buffer.getvalue()

    def _write(self, body: Any, moment: float, *, failed: bool, lost_peer: bool) -> None:
        if os.getpid() != self.pid:
            return  # A fork of the function's has come back through it.
        header = Header(
            role=self.env["COVEY_ROLE"],
            replica=int(self.env["COVEY_REPLICA"]),
            rank=int(self.env["COVEY_RANK"]) if "COVEY_RANK" in self.env else None,
            attempt=int(self.env["COVEY_ATTEMPT"]),
            time=moment,
            failed=failed,
            lost_peer=lost_peer,
        )
        os.makedirs(self.directory, exist_ok=True)
        path = os.path.join(self.directory, uuid.uuid4().hex)
        with open(path, "wb") as file:
            pickle.dump(header, file)
            _ReplyPickler(file, self.classes).dump(body)
        os.rename(path, path + ".outcome")


def _is_ours(frame: Any) -> bool:
    return frame.f_globals is globals()


def main(parcel: str, settings: dict[str, Any]) -> None:
    # After the parcel itself, which has the cloudpickle that made the call.
    sys.path[1:1] = [os.path.abspath(directory) for directory in settings["path"]]
    rank = _Rank(settings)
    try:
        rank.succeed(rank.call(parcel))
    except SystemExit:
        raise  # It is this process's exit code, and must not end the caller.
    except BaseException as error:
        rank.fail(error)
