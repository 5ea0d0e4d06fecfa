"""How a failure in an actor becomes an exception in its caller."""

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

# What the actor was doing.
DECODING, CALLING, ENCODING = range(3)

_BASES = (RemoteDeserializeError, RemoteError, RemoteSerializeError)
_VERBS = ("could not be unpickled in the actor:", "raised", "gave what cannot be pickled:")


def pack_failure(error: Exception, stage: int, call: str, dumps: Callable[[Any], bytes]) -> bytes:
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


def text_of_failure(data: Any) -> str:
    return str(pickle.loads(data)[1])


def unpack_failure(data: Any, bases: tuple[type, ...]) -> BaseException:
    base, text, packed = pickle.loads(data)
    error = unpack(packed, (*bases, base))
    vars(error)["error_info"] = text
    return error


def failure_of_kind(kind: type[RemoteError], text: str, bases: tuple[type, ...]) -> BaseException:
    """Return one of Covey's own errors that is also each of `bases`."""
    return unpack(pack(kind(text)), bases) if bases else kind(text)
