"""Pickling for actors: large arrays beside the stream, and references that the pool counts."""

import functools
import importlib
import io
import pickle
import sys
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import cloudpickle

from covey.remote._session import new_id
from covey.remote.client import session

# A smaller array is copied out of its message, and so does not keep the rest alive.
_SMALLEST_BUFFER = 32 << 10

# Classes that went by value and are whole in this process.
_whole: weakref.WeakSet[type] = weakref.WeakSet()


class Hold:
    """This process's reference to an actor or a value, which lives while anybody has one."""

    __slots__ = ("session", "thing", "token")

    def __init__(self, thing: str, pin: str | None = None) -> None:
        self.session, self.thing, self.token = session(), thing, new_id()
        self.session.hold(thing, self.token)
        if pin is not None:
            self.session.drop(thing, pin)

    def __del__(self) -> None:
        if hasattr(self, "token"):
            self.session.drop(self.thing, self.token)

    def __reduce__(self) -> tuple[Any, ...]:
        return Hold, (self.thing,)


class Encoded(NamedTuple):
    data: bytes
    buffers: list[pickle.PickleBuffer]
    holds: list[Hold]


def encode(value: object, *, bound_for: str | None = None) -> Encoded:
    """Pickle a value.

    With `bound_for`, an actor's id or "" for anybody, each reference in it is pinned until it is
    unpickled. Without, the caller has to keep the holds.
    """
    stream = io.BytesIO()
    buffers: list[pickle.PickleBuffer] = []

    def is_in_band(buffer: pickle.PickleBuffer) -> bool:
        if memoryview(buffer).nbytes < _SMALLEST_BUFFER:
            return True
        buffers.append(buffer)
        return False

    pickler = _Pickler(stream, is_in_band, pins=bound_for is not None)
    pickler.dump(value)
    for hold, pin in pickler.holds:
        if pin is not None:
            session().tell({"type": "hold", "id": hold.thing, "token": pin, "for": bound_for})
    return Encoded(stream.getvalue(), buffers, [hold for hold, _ in pickler.holds])


def dumps(value: object) -> bytes:
    stream = io.BytesIO()
    _Pickler(stream, None, pins=False).dump(value)
    return stream.getvalue()


class _Pickler(cloudpickle.Pickler):
    def __init__(self, stream: io.BytesIO, is_in_band: Any, *, pins: bool) -> None:
        super().__init__(stream, 5, is_in_band)
        self.holds: list[tuple[Hold, str | None]] = []
        self._pins = pins

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if kind is Hold:
            self.holds.append((value, new_id() if self._pins else None))
            return Hold, (value.thing, self.holds[-1][1])
        if kind.__name__ == "ndarray" and kind.__module__ == "numpy":
            # Or it would arrive read-only.
            return (value if value.flags.writeable else value.copy("A")).__reduce_ex__(5)
        reduced = super().reducer_override(value)
        return _reduce_class(value, reduced) if issubclass(kind, type) else reduced


def _reduce_class(kind: type, reduced: Any) -> Any:
    is_by_value = isinstance(reduced, tuple) and len(reduced) == 6
    # Where a remote class is defined, its name is the decorator's result.
    if (is_by_value or "_xparl_options" in vars(kind)) and _can_be_imported(kind):
        return _import_class, (kind.__module__, kind.__qualname__)
    if not is_by_value:
        return reduced
    _whole.add(kind)
    return *reduced[:5], functools.partial(_set_up_once, reduced[5])


def _can_be_imported(kind: type) -> bool:
    module = kind.__module__
    if module in ("__main__", "__mp_main__") or not getattr(
        sys.modules.get(module), "__spec__", None
    ):
        return False
    registered = cloudpickle.list_registry_pickle_by_value()
    if any(f"{module}.".startswith(f"{package}.") for package in registered):
        return False
    try:
        return _import_class(module, kind.__qualname__) is kind
    except AttributeError:
        return False


def _import_class(module: str, name: str) -> Any:
    found = functools.reduce(getattr, name.split("."), importlib.import_module(module))
    return found if isinstance(found, type) else found._original


def _set_up_once(set_up: Callable[[type, Any], object], kind: type, state: Any) -> None:
    """Spare a class that comes back. Its copied methods would no longer see the real globals."""
    if kind not in _whole:
        set_up(kind, state)
        _whole.add(kind)
