"""Pickling for actors: large arrays beside the stream, and references that the pool counts."""

from __future__ import annotations

import functools
import importlib
import io
import pickle
import sys
import types
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

from covey._reducers import reduce_beyond_cloudpickle
from covey.remote import _by_value, _here
from covey.remote._failures import Pins
from covey.remote._session import Terms, new_id
from covey.remote.client import join_when_needed, session

# A smaller array is copied out of its message, and so does not keep the rest alive.
_SMALLEST_BUFFER = 32 << 10

_SCRIPTS = ("__main__", "__mp_main__")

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
        context = sys.modules.get("multiprocessing.context")
        if context and context.get_spawning_popen():
            return _hold_in_child, (self.thing, self.session.terms)
        return Hold, (self.thing,)


def _hold_in_child(thing: str, terms: Terms) -> Hold:
    join_when_needed(terms)
    return Hold(thing)


class Encoded(NamedTuple):
    data: bytes
    buffers: list[pickle.PickleBuffer]
    holds: list[Hold]
    pins: Pins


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
    pins = [(hold.thing, pin) for hold, pin in pickler.holds if pin is not None]
    for thing, pin in pins:
        session().tell({"type": "hold", "id": thing, "token": pin, "for": bound_for})
    return Encoded(stream.getvalue(), buffers, [hold for hold, _ in pickler.holds], pins)


def dumps(value: object) -> bytes:
    stream = io.BytesIO()
    _Pickler(stream, None, pins=False).dump(value)
    return stream.getvalue()


class _Pickler(_by_value.Pickler):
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
        if reduced := reduce_beyond_cloudpickle(value):
            return reduced
        reduced = super().reducer_override(value)
        if kind is types.FunctionType and _is_by_value(reduced):
            return *reduced[:5], functools.partial(_set_up_function, reduced[5])
        return _reduce_class(value, reduced) if issubclass(kind, type) else reduced


def _is_by_value(reduced: Any) -> bool:
    return isinstance(reduced, tuple) and len(reduced) == 6


def _reduce_class(kind: type, reduced: Any) -> Any:
    is_by_value = _is_by_value(reduced)
    # Where a remote class is defined, its name is the decorator's result.
    if (is_by_value or "_xparl_options" in vars(kind)) and _can_be_imported(kind):
        return _import_class, (kind.__module__, kind.__qualname__)
    if not is_by_value:
        return reduced
    _whole.add(kind)
    name = kind.__qualname__ if kind.__module__ in _SCRIPTS else ""
    maker = _own_class_or_new, (name, _here.script is not None, *reduced[:2])
    return *maker, *reduced[2:5], functools.partial(_set_up_once, reduced[5])


def _own_class_or_new(name: str, is_rerun: bool, make: Callable[..., type], args: Any) -> type:
    """An actor that has run the script again has the same classes as the script, by their names."""
    script = _here.script or (sys.modules["__main__"] if is_rerun and not _here.actor else None)
    own = getattr(script, name, None)
    own = getattr(own, "_original", own)
    if not isinstance(own, type):
        return make(*args)
    _whole.add(own)
    return own


def _can_be_imported(kind: type) -> bool:
    module = kind.__module__
    if module in _SCRIPTS or not getattr(sys.modules.get(module), "__spec__", None):
        return False
    if _by_value.is_registered(module):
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
        _name_in_main(kind)


def _set_up_function(set_up: Callable[[Any, Any], object], function: Any, state: Any) -> None:
    set_up(function, state)
    _name_in_main(function)


def _name_in_main(thing: Any) -> None:
    """Let plain pickle, as in torch.save, find in an actor what the script has defined."""
    if _here.actor and thing.__module__ == "__main__" and thing.__qualname__.isidentifier():
        setattr(sys.modules["__main__"], thing.__qualname__, thing)
