"""Values that are sent to each machine once, however many actors use them."""

import pickle
from typing import Any, Generic, TypeVar

from covey.remote import _here
from covey.remote._codec import Hold, encode
from covey.remote._wire import NOTE, to_note
from covey.remote.client import session
from covey.remote.exceptions import PoolUnavailable

T = TypeVar("T", covariant=True)
V = TypeVar("V")


class Ref(Generic[T]):
    """What `put` returns. As an argument of a call it arrives as the value itself."""

    def __init__(self, hold: Hold) -> None:
        self._hold = hold

    def get(self) -> T:
        """Return a copy of the value. Its arrays take memory only where they are written to."""
        value: T = fetch(self._hold.thing)
        return value

    def __repr__(self) -> str:
        return f"<covey.Ref {self._hold.thing}>"


def put(value: V) -> Ref[V]:
    """Give the pool a copy of `value`, which it keeps while there is a reference to it."""
    data, buffers, holds, _ = encode(value)
    return Ref(Hold(session().keep_blob(data, buffers, holds)))


def fetch(name: str) -> Any:
    request = to_note({"type": "fetch", "id": name})
    if _here.worker is None:
        _, parts = session().exchange(NOTE, request)
    else:
        ticket = _here.worker.ask(NOTE, request, None, True)
        answer = ticket.answer() if ticket and ticket.wait(None) else None
        if answer is None:
            raise PoolUnavailable("this actor's worker has gone")
        if not answer[0]:
            raise ValueError(bytes(answer[1]).decode())
        parts = answer[2]
    return pickle.loads(parts[0], buffers=parts[1:])


class _Fetched:
    """Unpickles as a reference's value. The sender has to keep the reference until then."""

    def __init__(self, ref: Ref[Any]) -> None:
        self.name = ref._hold.thing

    def __reduce__(self) -> tuple[Any, ...]:
        return fetch, (self.name,)


def with_values(
    args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any], list[Ref[Any]]]:
    """Return arguments whose references will arrive as values, and those references."""
    refs = [argument for argument in (*args, *kwargs.values()) if type(argument) is Ref]
    if refs:
        args = tuple(_Fetched(one) if type(one) is Ref else one for one in args)
        kwargs = {name: _Fetched(one) if type(one) is Ref else one for name, one in kwargs.items()}
    return args, kwargs, refs
