"""Classes whose instances are actors."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Callable
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, TypedDict, overload

from covey.remote import _here
from covey.remote._codec import Hold
from covey.remote._conduit import Conduit
from covey.remote._recipe import names_of, write_recipe
from covey.remote._script import FromScript
from covey.remote._session import new_id
from covey.remote.client import session
from covey.remote.exceptions import ActorLost, Misuse
from covey.remote.handles import ActorHandle, Interface, refuse_reserved, with_call_options

if TYPE_CHECKING:
    from typing import Unpack


class Options(TypedDict, total=False):
    wait: bool  # False: calls return futures.
    max_memory: float | None  # In MB.
    n_gpu: int
    max_restarts: int  # -1: no limit.
    timeout: float | None  # For each call, in seconds.
    name: str | None


def _is_positive(value: object) -> bool:
    return value is None or (isinstance(value, Real) and 0 < float(value) < math.inf)


_RULES: dict[str, tuple[Callable[[Any], bool], str]] = {
    "wait": (lambda value: value in (True, False), "True or False"),
    "max_memory": (_is_positive, "a number of MB above 0"),
    "n_gpu": (
        lambda value: isinstance(value, Integral) and 0 <= int(value) < 2**16,
        "a number of GPUs",
    ),
    "max_restarts": (
        lambda value: isinstance(value, Integral) and -1 <= int(value) < 2**31,
        "a number, or -1 for no limit",
    ),
    "timeout": (_is_positive, "a number of seconds above 0"),
    "name": (lambda value: value is None or (isinstance(value, str) and value != ""), "text"),
}


def check_options(chosen: Options, allowed: list[str]) -> None:
    for name, value in chosen.items():
        if name not in allowed:
            raise Misuse(f"unknown option {name!r}; expected one of {', '.join(allowed)}")
        is_good, expected = _RULES[name]
        if not is_good(value):
            raise Misuse(f"{name} is {expected}, not {value!r}")


class RemoteClass:
    """What `remote_class` gives. Calling it makes an actor, and `_original` is the plain class."""

    def __init__(self, original: type, chosen: Options) -> None:
        functools.update_wrapper(self, original, updated=())
        vars(self).update(_original=original, _xparl_options=chosen)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return create_actor(self._original, self._xparl_options, args, kwargs)

    def __getattr__(self, name: str) -> Any:
        if name == "options" and not hasattr(self._original, name):
            return functools.partial(options, self)
        if name == "remote" and not hasattr(self._original, name):
            raise AttributeError(
                f"there is no .remote() as in Ray: call {self._original.__name__}(...) and its "
                "methods directly, with remote_class(wait=False) for futures"
            )
        return getattr(self._original, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in (*functools.WRAPPER_ASSIGNMENTS, "__wrapped__"):
            object.__setattr__(self, name, value)
        else:
            setattr(self._original, name, value)

    def __mro_entries__(self, bases: tuple[Any, ...]) -> tuple[type]:
        return (self._original,)

    def __instancecheck__(self, instance: object) -> bool:
        return isinstance(instance, self._original)

    def __reduce__(self) -> tuple[Any, ...]:
        return decorate, (self._original, self._xparl_options, type(self))

    def __repr__(self) -> str:
        return f"<remote class {self._original.__qualname__}>"


def decorate(kind: Any, chosen: Options, wrapper: type[RemoteClass] = RemoteClass) -> Any:
    if isinstance(kind, RemoteClass):
        kind = kind._original
    if not isinstance(kind, type):
        raise Misuse(f"remote_class is for classes, and {kind!r} is not one")
    if not _here.actor:
        return wrapper(kind, chosen)
    # As in PARL, what an actor makes with such a class is an object of its own.
    marks = {"_original": kind, "_xparl_options": chosen}
    if not hasattr(kind, "options"):
        marks["options"] = classmethod(options)
    for name, mark in marks.items():
        with contextlib.suppress(TypeError):  # A builtin class.
            setattr(kind, name, mark)
    return kind


@overload
def remote_class(kind: type, /, **chosen: Unpack[Options]) -> RemoteClass: ...
@overload
def remote_class(**chosen: Unpack[Options]) -> Callable[[type], RemoteClass]: ...
def remote_class(kind: Any = None, /, **chosen: Unpack[Options]) -> Any:
    """Decorate a class, so that each instance is a process of its own in the pool."""
    check_options(chosen, list(_RULES))
    return functools.partial(decorate, chosen=chosen) if kind is None else decorate(kind, chosen)


def options(target: Any, /, **chosen: Unpack[Options]) -> Any:
    """Return a class with other options, or a handle with another `wait` or `timeout`.

    The class makes actors even inside an actor. `Class.options(...)` is the same.
    """
    if isinstance(target, ActorHandle):
        check_options(chosen, ["wait", "timeout"])
        return with_call_options(target, dict(chosen))
    check_options(chosen, list(_RULES))
    if not isinstance(target, (RemoteClass, type)):
        raise Misuse(f"options is for classes and handles, and {target!r} is neither")
    original = target._original if isinstance(target, RemoteClass) else target
    return RemoteClass(original, vars(target).get("_xparl_options", {}) | chosen)


def _check_name_is_ours(name: str, actor: str) -> None:
    try:
        holder = session().ask({"type": "find", "name": name})["actor"]
    except ValueError:
        return  # It has ended already, and will say why.
    if holder != actor:
        raise ValueError(f"the pool already has an actor named {name!r}")


def create_actor(
    kind: type,
    chosen: Options,
    args: Any,
    kwargs: dict[str, Any],
    *,
    source: FromScript | None = None,
    memory_interval: int = 0,
) -> ActorHandle:
    """`source` travels in place of the class. `memory_interval` is in seconds."""
    for keyword in kwargs:
        refuse_reserved(keyword)
    ours, actor, restarts = session(), new_id(), chosen.get("max_restarts", 0)
    waits = bool(chosen.get("wait", True))
    limit = chosen.get("timeout")
    interface = Interface(kind.__name__, *names_of(kind), waits, limit and float(limit))
    request = {
        "type": "create",
        "actor": actor,
        "class": kind.__name__,
        "name": chosen.get("name") or "",
        "gpus": int(chosen.get("n_gpu", 0)),
        "maxMemory": min(int((chosen.get("max_memory") or 0) * 2**20), 2**62),
        "memoryInterval": memory_interval,
        "maxRestarts": int(restarts),
        # For those who find it by its name.
        "about": vars(interface) if chosen.get("name") else None,
    }
    recipe = write_recipe(ours, actor, kind, args, kwargs, is_reused=restarts != 0, source=source)
    conduit = Conduit.of(ours, actor, kind.__name__, request, recipe)
    connection = conduit.reconnect()
    hold = Hold(actor)
    try:
        if name := chosen.get("name"):
            _check_name_is_ours(name, actor)
        if waits:
            conduit.await_birth(connection)
    except BaseException:
        conduit.end(ActorLost, "its constructor did not finish")
        raise
    return ActorHandle(hold, interface)
