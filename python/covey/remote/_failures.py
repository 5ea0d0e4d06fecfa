"""How a failure in an actor becomes an exception in its caller."""

from __future__ import annotations

import pickle
from collections.abc import Callable
from typing import Any

from covey._travel import pack, unpack
from covey.remote.exceptions import (
    RemoteAttributeError,
    RemoteDeserializeError,
    RemoteError,
    RemoteSerializeError,
)

# What each reference is to, and its token.
Pins = list[tuple[str, str]]

# What the actor was doing.
DECODING, CALLING, ENCODING = range(3)

_BASES = (RemoteDeserializeError, RemoteError, RemoteSerializeError)
_VERBS = ("could not be unpickled in the actor:", "raised", "gave what cannot be pickled:")


def pack_failure(
    error: BaseException, stage: int, call: str, dumps: Callable[[Any], bytes]
) -> bytes:
    # The user's frames begin after Covey's.
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals.get("__package__") == __package__:
        frames = frames.tb_next
    BaseException.with_traceback(error, frames)
    packed = pack(error, dumps)
    name, message, traceback, _ = packed
    summary = ": ".join(filter(None, [name, message.partition("\n")[0]]))
    text = f"{call} {_VERBS[stage]} {summary}"
    if stage == DECODING and isinstance(error, ModuleNotFoundError):
        text += "\nInstall the module on the workers, or list it in connect(distributed_files=...)."
    if traceback.strip() != summary:
        text += f"\n\nIn the actor:\n{traceback.rstrip()}"
    is_missing = stage == CALLING and isinstance(error, AttributeError)
    return pickle.dumps((RemoteAttributeError if is_missing else _BASES[stage], text, packed))


def pack_pinned(pins: Pins, result: bytes) -> bytes:
    """Wrap a result that has references in it. It goes as a failure, so as not to go unread."""
    return pickle.dumps((None, pins, result))


def peek(data: Any) -> tuple[str | None, Pins, bytes]:
    """Return a failure's text, or else the pins and the pickle of a result."""
    base, first, second = pickle.loads(data)
    return (first, [], b"") if base else (None, first, second)


def unpack_failure(data: Any, bases: tuple[type, ...]) -> BaseException:
    base, text, packed = pickle.loads(data)
    error = unpack(packed, (*bases, base))
    vars(error)["error_info"] = text
    return error


def failure_of_kind(kind: type[RemoteError], text: str, bases: tuple[type, ...]) -> BaseException:
    """Return one of Covey's own errors that is also each of `bases`."""
    return unpack(pack(kind(text)), bases) if bases else kind(text)
