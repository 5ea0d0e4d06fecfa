"""Calls with PARL's rules, on top of Covey's.

The first failure ends the actor. With `wait=False` only one call is under way at a time, so that
none runs after a failure, and the next one can raise it.
"""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable
from typing import Any

from covey._native import Ticket
from covey.parl.remote._errors import translate
from covey.parl.remote.future_mode import FutureObject
from covey.remote._conduit import Conduit
from covey.remote._failures import peek
from covey.remote._wire import CALL, NOTE, remark
from covey.remote.exceptions import ActorLost, RemoteError
from covey.remote.futures import Future
from covey.remote.handles import Caller


def _end_after(conduit: Conduit, failure: object) -> None:
    if conduit.connection.verdict is None:
        conduit.end(ActorLost, f"an earlier failure ended it. {failure}")


class WaitingCalls:
    def __init__(self, caller: Caller) -> None:
        self.caller = caller

    def method(self, name: str) -> Callable[..., Any]:
        return functools.partial(self._attempt, self.caller.method(name))

    def ask(self, operation: str, name: str, value: Any) -> Any:
        return self._attempt(self.caller.operate, operation, name, value, will_wait=True)

    tell = ask

    def _attempt(self, call: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        try:
            return call(*args, **kwargs)
        except RemoteError as error:
            _end_after(self.caller.conduit, error)
            raise translate(error, waits=True) from None


class FutureCalls:
    def __init__(self, caller: Caller) -> None:
        self.caller = caller
        self._lock = threading.Lock()
        self._last: Ticket | None = None
        self._is_destroyed = False
        if birth := caller.conduit.connection.birth:
            self._watch(birth)

    def method(self, name: str) -> Callable[..., Any]:
        return lambda *args, **kwargs: self._start(CALL, name, name, args, kwargs)

    def ask(self, operation: str, name: str, value: Any) -> Any:
        return self.tell(operation, name, value).get()

    def tell(self, operation: str, name: str, value: Any) -> FutureObject:
        return self._start(NOTE, operation, name, (name, value), {})

    def destroy(self) -> None:
        """Free the slot once the call that is under way has finished."""
        conduit = self.caller.conduit
        end = functools.partial(conduit.end, ActorLost, "it was destroyed")
        if self._last is None:
            end()
        else:
            conduit.session.when_done(self._last, end)
        self._is_destroyed = True

    def _start(
        self, kind: int, word: str, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> FutureObject:
        with self._lock:
            try:
                self._await_last()
                ticket, connection = self.caller.send(kind, word, args, kwargs, False)
                if ticket is None:
                    raise connection.loss(name, ())
            except RemoteError as error:
                _end_after(self.caller.conduit, error)
                raise translate(error, waits=False) from None
            self._last = ticket
            self._watch(ticket)
        return FutureObject(Future(ticket, connection, name, None))

    def _await_last(self) -> None:
        if self._last is not None:
            self._last.wait(None)
            _end_if_failed(self.caller.conduit, self._last)
        if self._is_destroyed:
            self.caller.conduit.end(ActorLost, "it was destroyed")

    def _watch(self, ticket: Ticket) -> None:
        """A failure frees the slot and is shown, even if nobody takes the result."""
        conduit = self.caller.conduit

        def look() -> None:
            if failure := _end_if_failed(conduit, ticket):
                remark(failure)

        conduit.session.when_done(ticket, look)


def _end_if_failed(conduit: Conduit, ticket: Ticket) -> str | None:
    answer = ticket.answer()
    failure = peek(answer[1])[0] if answer and not answer[0] else None
    if failure:
        _end_after(conduit, failure)
    return failure
