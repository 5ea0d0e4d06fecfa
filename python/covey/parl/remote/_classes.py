"""PARL's `remote_class`, and what stands for its actors."""

from __future__ import annotations

import dataclasses
import functools
import os
from typing import Any

from covey.parl.remote._calls import FutureCalls, WaitingCalls
from covey.parl.remote._errors import translate
from covey.remote._script import from_script
from covey.remote.classes import Options, RemoteClass, check_options, create_actor, decorate
from covey.remote.client import session
from covey.remote.exceptions import RemoteError
from covey.remote.handles import RESERVED, ActorHandle, refuse_reserved

# Programs set `max_memory` knowing that a short peak is seldom seen.
_SECONDS_BETWEEN_MEMORY_CHECKS = 10


def remote_class(*args: Any, **chosen: Any) -> Any:
    """Decorate a class, so that each instance is a process of its own in the pool.

    The options are `wait`, `max_memory` in MB, and `n_gpu`.
    """
    options: Any = chosen
    check_options(options, ["wait", "max_memory", "n_gpu"])
    decorator = functools.partial(decorate, chosen=options, wrapper=_ProxyClass)
    return decorator(args[0]) if len(args) == 1 and callable(args[0]) else decorator


class _ProxyClass(RemoteClass):
    def __init__(self, original: type, chosen: Options) -> None:
        super().__init__(original, chosen)
        # What the script does above the class, such as registering an environment, may be needed.
        # It is read now, as the file may be edited while the program runs.
        source = from_script(original)
        vars(self)["_xparl_source"] = (
            dataclasses.replace(source, file=os.path.basename(source.file))
            if source and not source.is_conditional
            else None
        )

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        waits = self._xparl_options.get("wait", True)
        # Among the program's own files, and not copies, running it again could overwrite some.
        source = self._xparl_source if session().files else None
        try:
            handle = create_actor(
                self._original,
                self._xparl_options,
                args,
                kwargs,
                source=source,
                memory_interval=_SECONDS_BETWEEN_MEMORY_CHECKS,
            )
        except RemoteError as error:
            raise translate(error, waits) from None
        proxy = Proxy(handle, self._original)
        if not waits:
            proxy._xparl_calls.tell("apply", "__init__", _refuse_reserved_names)
        elif names := proxy._xparl_calls.ask("apply", "__init__", _reserved_names):
            handle._xparl_caller.kill()
            refuse_reserved(names[0])
        return proxy

    def __instancecheck__(self, instance: object) -> bool:
        if isinstance(instance, Proxy):
            return issubclass(instance._xparl_kind, self._original)
        return super().__instancecheck__(instance)


class Proxy:
    """Calls, and reads and writes of attributes, go to the actor."""

    _xparl_calls: WaitingCalls | FutureCalls
    _xparl_handle: ActorHandle
    _xparl_kind: type
    _xparl_methods: set[str]  # Those that need no question to the actor.

    def __init__(self, handle: ActorHandle, kind: type) -> None:
        caller = handle._xparl_caller
        vars(self).update(
            _xparl_calls=(WaitingCalls if caller.interface.wait else FutureCalls)(caller),
            _xparl_handle=handle,
            _xparl_kind=kind,
            _xparl_methods=set(caller.interface.methods),
        )

    def __getattr__(self, name: str) -> Any:
        if name.startswith(RESERVED):
            raise AttributeError(name)
        calls = self._xparl_calls
        if name == "destroy" and isinstance(calls, FutureCalls):
            return calls.destroy
        if name in self._xparl_methods:
            return vars(self).setdefault(name, calls.method(name))
        # Pickle, copy and notebooks look for these, and calling a missing one would end the actor.
        if name.startswith(("__", "_repr_", "_ipython_")):
            raise AttributeError(f"an actor of {self._xparl_kind.__name__} has no {name!r}")
        is_method, value = calls.ask("apply", name, _look_up)
        return calls.method(name) if is_method else value

    def __setattr__(self, name: str, value: Any) -> None:
        refuse_reserved(name)
        self._xparl_calls.tell("set", name, value)
        self._xparl_methods.discard(name)
        vars(self).pop(name, None)

    def __reduce__(self) -> tuple[Any, ...]:
        return Proxy, (self._xparl_handle, self._xparl_kind)


# These run in the actor.


def _look_up(instance: object, name: str) -> tuple[bool, Any]:
    """A name that is missing passes for a method, and fails when it is called."""
    try:
        value = getattr(instance, name)
    except AttributeError:
        return True, None
    is_method = callable(value) and name not in getattr(instance, "__dict__", ())
    return is_method, None if is_method else value


def _reserved_names(instance: object, _: str) -> list[str]:
    return [name for name in getattr(instance, "__dict__", ()) if name.startswith(RESERVED)]


def _refuse_reserved_names(instance: object, call: str) -> None:
    for name in _reserved_names(instance, call):
        refuse_reserved(name)
