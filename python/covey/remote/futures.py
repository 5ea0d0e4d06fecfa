"""The results of calls with `wait=False`."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Generator, Iterable, Iterator
from typing import Any, Generic, NoReturn, TypeVar, overload

from covey._native import Inbox, Ticket
from covey._waiting import slices
from covey.remote._conduit import Connection
from covey.remote._failures import failure_of_kind
from covey.remote.exceptions import CallTimeout, FutureFunctionError, FutureObjectEmpty, Misuse
from covey.remote.values import Ref

T = TypeVar("T")

OF_A_FUTURE = (FutureFunctionError,)


class Future(Generic[T]):
    """A call that may not have finished. It can be awaited."""

    __slots__ = ("__weakref__", "_call", "_connection", "_limit", "_ticket", "_value")
    _value: T

    def __init__(
        self, ticket: Ticket | None, connection: Connection, call: str, limit: float | None
    ) -> None:
        # None once the value is here, or if the call could not be sent.
        self._ticket = ticket
        self._connection = connection
        self._call = call
        self._limit = limit

    def get(self, block: bool = True, timeout: float | None = None) -> T:
        """Return the result, or raise what the call raised, as often as it is asked.

        Raises FutureObjectEmpty if there is no result in time.
        """
        ticket = self._ticket
        if ticket is None:
            if hasattr(self, "_value"):
                return self._value
            raise self._connection.loss(self._call, OF_A_FUTURE)
        if not ticket.wait((self._limit if timeout is None else timeout) if block else 0):
            if block and timeout is None:
                raise self._too_slow()
            raise FutureObjectEmpty(f"{self._connection.label}.{self._call} has not finished")
        self._value = self._connection.result_of(ticket, self._call, OF_A_FUTURE)
        self._ticket = None
        return self._value

    def get_nowait(self) -> T:
        return self.get(block=False)

    def done(self) -> bool:
        ticket = self._ticket
        return ticket is None or ticket.wait(0)

    def empty(self) -> bool:
        return not self.done()

    def __await__(self) -> Generator[Any, None, T]:
        import asyncio  # It is slow to import, and whoever awaits has done so.

        ticket = self._ticket
        if ticket is not None and not ticket.wait(0):
            loop, is_done = asyncio.get_running_loop(), asyncio.Event()

            def wake() -> None:
                with contextlib.suppress(RuntimeError):  # The loop has closed.
                    loop.call_soon_threadsafe(is_done.set)

            self._connection.session.when_done(ticket, wake)
            try:
                yield from asyncio.wait_for(is_done.wait(), self._limit).__await__()
            except asyncio.TimeoutError:
                raise self._too_slow() from None
        try:
            return self.get()
        except StopIteration as error:  # It cannot pass through a coroutine.
            raise FutureFunctionError(str(error)) from None

    def __reduce__(self) -> NoReturn:
        raise TypeError("a future cannot be pickled; pass what its get() returns")

    def __repr__(self) -> str:
        state = "done" if self.done() else "pending"
        return f"<covey.Future {self._connection.label}.{self._call}, {state}>"

    def _too_slow(self) -> BaseException:
        return too_slow(f"{self._connection.label}.{self._call}", self._limit, OF_A_FUTURE)


FutureObject = Future


def too_slow(call: str, limit: float | None, bases: tuple[type, ...]) -> BaseException:
    return failure_of_kind(CallTimeout, f"{call} did not finish in {limit:g} s", bases)


def as_completed(futures: Iterable[Future[T]], timeout: float | None = None) -> Iterator[Future[T]]:
    """Yield each future once, as they finish. Raises FutureObjectEmpty when the time is up."""
    return _completions(list(dict.fromkeys(map(_checked, futures))), _deadline_after(timeout))


def wait(
    futures: Iterable[Future[T]], num_returns: int = 1, timeout: float | None = None
) -> tuple[list[Future[T]], list[Future[T]]]:
    """Return `num_returns` futures that are done, or fewer after `timeout`, and the others.

    Both lists are in the order given.
    """
    given = list(dict.fromkeys(map(_checked, futures)))
    if num_returns < 0 or (given and num_returns > len(given)):
        raise ValueError(f"num_returns is {num_returns}, and there are {len(given)} futures")
    ready: set[Future[T]] = set()
    completions = _completions(given, _deadline_after(timeout))
    with contextlib.suppress(FutureObjectEmpty):
        while len(ready) < min(num_returns, len(given)):
            ready.add(next(completions))
    return [one for one in given if one in ready], [one for one in given if one not in ready]


@overload
def get(wanted: Future[T] | Ref[T], timeout: float | None = None) -> T: ...
@overload
def get(wanted: Iterable[Future[T] | Ref[T]], timeout: float | None = None) -> list[T]: ...
@overload
def get(wanted: object, timeout: float | None = None) -> Any: ...  # Checkers ignore remote_class.
def get(wanted: Any, timeout: float | None = None) -> Any:
    """Return the value of a future or a reference, or the values of several."""
    deadline = _deadline_after(timeout)

    def value_of(one: Future[T] | Ref[T]) -> T:
        if isinstance(one, Ref):
            return one.get()
        return _checked(one).get(timeout=_time_until(deadline))

    # Not map(), which a method's StopIteration would end quietly.
    return [value_of(one) for one in wanted] if isinstance(wanted, Iterable) else value_of(wanted)


def _checked(future: Future[T]) -> Future[T]:
    if not isinstance(future, Future):
        found = type(future).__name__
        raise Misuse(f"expected a future, as calls with wait=False return, and found {found}")
    return future


def _deadline_after(timeout: float | None) -> float | None:
    return None if timeout is None else time.monotonic() + timeout


def _time_until(deadline: float | None) -> float | None:
    return None if deadline is None else max(deadline - time.monotonic(), 0)


def _completions(futures: list[Future[T]], deadline: float | None) -> Iterator[Future[T]]:
    inbox = Inbox()
    for index, future in enumerate(futures):
        if ticket := future._ticket:
            ticket.notify(inbox, index)
        else:
            inbox.post(index)
    for left in range(len(futures), 0, -1):
        for seconds in slices(_time_until(deadline)):
            if taken := inbox.take(seconds):
                break
        else:
            raise FutureObjectEmpty(f"{left} of {len(futures)} calls have not finished")
        yield futures[taken[2]]
