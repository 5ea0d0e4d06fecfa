"""What stands for an actor in the programs that call it."""

from __future__ import annotations

import os
import pickle
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from covey._native import Ticket, is_plain
from covey.remote import _here
from covey.remote._codec import Hold, encode
from covey.remote._conduit import Conduit, Connection
from covey.remote._failures import failure_of_kind
from covey.remote._wire import CALL, NOTE
from covey.remote.client import session
from covey.remote.exceptions import ActorLost, Misuse, RemoteSerializeError
from covey.remote.futures import OF_A_FUTURE, Future, too_slow
from covey.remote.values import with_values

RESERVED = "_xparl"
_BARRIER = pickle.dumps(("pass", (), {}))


def refuse_reserved(name: str) -> None:
    if name.startswith(RESERVED):
        raise Misuse(f"{name}: names that begin with {RESERVED} are reserved")


@dataclass(frozen=True)
class Interface:
    """What a caller knows of an actor without asking it."""

    label: str
    methods: list[str]  # Those that no attribute is known to hide.
    attributes: list[str]  # Those that its code assigns.
    wait: bool
    timeout: float | None


class Caller:
    """The working part of a handle, apart so that its names cannot clash with the actor's."""

    def __init__(self, hold: Hold, interface: Interface) -> None:
        self.hold = hold
        self.interface = interface
        self.conduit = Conduit.of(hold.session, hold.thing, interface.label)
        self.assigned: set[str] = set()

    def method(self, name: str) -> Callable[..., Any]:
        limit, dumps = self.interface.timeout, pickle.dumps

        # The first branch of each is `send`, spelled out for speed.
        def call_and_wait(*args: Any, **kwargs: Any) -> Any:
            request, connection = (name, args, kwargs), self.conduit.connection
            if is_plain(request) and (
                ticket := connection.line.ask(CALL, dumps(request, 5), None, True)
            ):
                if ticket.wait(limit):
                    return connection.result_of(ticket, name, ())
                return self.result_of(ticket, connection, name, 0)
            return self.result_of(*self.send(CALL, name, args, kwargs, True), name, limit)

        def call(*args: Any, **kwargs: Any) -> Any:
            request, connection = (name, args, kwargs), self.conduit.connection
            if is_plain(request) and (
                ticket := connection.line.ask(CALL, dumps(request, 5), None, False)
            ):
                return Future(ticket, connection, name, limit)
            return Future(*self.send(CALL, name, args, kwargs, False), name, limit)

        if not self.interface.wait:
            return call
        return self._refuse_own if self._is_own else call_and_wait

    def send(
        self, kind: int, name: str, args: tuple[Any, ...], kwargs: dict[str, Any], will_wait: bool
    ) -> tuple[Ticket | None, Connection]:
        self._start_afresh_in_fork()
        args, kwargs, refs = with_values(args, kwargs)
        try:
            data, buffers, *_ = encode((name, args, kwargs), bound_for=self.hold.thing)
        except Exception as error:
            text = f"the arguments of {self.interface.label}.{name} cannot be pickled: {error}"
            raise failure_of_kind(RemoteSerializeError, text, self._bases) from error
        connection = self.conduit.connection
        ticket = connection.line.ask(kind, data, buffers, will_wait)
        if ticket is None:
            connection = self.conduit.reconnect()
            ticket = connection.line.ask(kind, data, buffers, will_wait)
        if ticket and refs:
            self.hold.session.keep_until(ticket, refs)
        return ticket, connection

    def result_of(
        self, ticket: Ticket | None, connection: Connection, call: str, limit: float | None
    ) -> Any:
        if ticket is None:
            raise connection.loss(call, self._bases)
        if not ticket.wait(limit):
            raise too_slow(f"{self.interface.label}.{call}", self.interface.timeout, self._bases)
        return connection.result_of(ticket, call, self._bases)

    def operate(self, operation: str, name: str, *values: Any, will_wait: bool) -> Any:
        """Read, write or delete an attribute, or apply a function to the instance and a name."""
        refuse_reserved(name)
        if will_wait and self._is_own:
            self._refuse_own()
        ticket, connection = self.send(NOTE, operation, (name, *values), {}, will_wait)
        if will_wait or ticket is None:
            return self.result_of(ticket, connection, name, self.interface.timeout)
        return None

    def kill(self) -> None:
        self._start_afresh_in_fork()
        self.conduit.end(ActorLost, "it was killed")

    @property
    def _bases(self) -> tuple[type, ...]:
        return () if self.interface.wait else OF_A_FUTURE

    @property
    def _is_own(self) -> bool:
        return self.hold.thing == _here.actor and _here.worker is not None

    def _refuse_own(self, *args: Any, **kwargs: Any) -> Any:
        raise Misuse(f"{self.interface.label} would wait for itself; use self, or wait=False")

    def _start_afresh_in_fork(self) -> None:
        if self.hold.session.pid != os.getpid():
            self.hold = Hold(self.hold.thing)
            self.conduit = Conduit.of(self.hold.session, self.hold.thing, self.interface.label)

    def __del__(self) -> None:
        # Calls that are under way finish before the actor is let go.
        line = self.conduit.connection.line
        is_needed = not self.interface.wait and line.is_busy
        if is_needed and (ticket := line.ask(NOTE, _BARRIER, None, False)):
            self.hold.session.keep_until(ticket, self.hold)


class ActorHandle:
    """Calls, and reads and writes of attributes, go to the actor. It can be passed to others."""

    __slots__ = ("__dict__", "__weakref__", "_xparl_caller")
    _xparl_caller: Caller

    def __init__(self, hold: Hold, interface: Interface) -> None:
        object.__setattr__(self, "_xparl_caller", Caller(hold, interface))

    def __getattr__(self, name: str) -> Any:
        if name.startswith(RESERVED):
            raise AttributeError(name)
        caller = self._xparl_caller
        if name not in caller.assigned:
            if name in caller.interface.methods:
                return vars(self).setdefault(name, caller.method(name))
            if name == "destroy" and name not in caller.interface.attributes:
                return caller.kill
            # Pickle, copy and notebooks look for these, and should not have to wait for the actor.
            if name.startswith(("__", "_repr_", "_ipython_")):
                raise AttributeError(f"a handle of {caller.interface.label} has no {name!r}")
        is_method, value = caller.operate("get", name, will_wait=True)
        return caller.method(name) if is_method else value

    def __setattr__(self, name: str, value: Any) -> None:
        caller = self._xparl_caller
        caller.operate("set", name, value, will_wait=caller.interface.wait)
        caller.assigned.add(name)
        vars(self).pop(name, None)

    def __delattr__(self, name: str) -> None:
        self._xparl_caller.operate("delete", name, will_wait=self._xparl_caller.interface.wait)

    def __dir__(self) -> list[str]:
        return [*self._xparl_caller.interface.methods, *self._xparl_caller.interface.attributes]

    def __reduce__(self) -> tuple[Any, ...]:
        return ActorHandle, (self._xparl_caller.hold, self._xparl_caller.interface)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ActorHandle) and _id_of(other) == _id_of(self)

    def __hash__(self) -> int:
        return hash(_id_of(self))

    def __repr__(self) -> str:
        return f"<covey.ActorHandle {self._xparl_caller.interface.label} {_id_of(self)}>"


def _id_of(handle: ActorHandle) -> str:
    return handle._xparl_caller.hold.thing


def with_call_options(handle: ActorHandle, changes: dict[str, Any]) -> ActorHandle:
    caller = handle._xparl_caller
    return ActorHandle(caller.hold, replace(caller.interface, **changes))


def get_actor(name: str) -> Any:
    """Return a handle of the actor with this name, whoever made it. Raises ValueError."""
    found = session().ask({"type": "find", "name": name})
    return ActorHandle(Hold(found["actor"]), Interface(**found["about"]))


def kill(actor: Any) -> None:
    """End an actor now, and for good. Its unfinished calls fail."""
    if not isinstance(actor, ActorHandle):
        raise Misuse(f"kill takes an actor's handle, not {type(actor).__name__}")
    actor._xparl_caller.kill()
