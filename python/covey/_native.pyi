"""The pool's transport. Whatever blocks lets go of the GIL."""

from collections.abc import Sequence
from typing import Any

# `data` is bytes, or a writable buffer if it is large. `buffers` are writable, and None if there
# are none.
_Buffers = Sequence[Any] | None

class Blob:
    """A message's body that is sent many times, and on one machine never copied."""

    def __init__(self, data: bytes, buffers: Sequence[Any]) -> None: ...

class Inbox:
    """What one thread waits for."""

    def take(self, timeout: float | None = None) -> tuple[Any, int, int, Any, _Buffers] | None:
        """Return line, kind, id, data and buffers.

        A kind of -1 is no message: a token in place of the id, or a line that has closed.
        """

    def post(self, token: int) -> None: ...
    def listen(self, fd: int, key: str, name: str, silence: float) -> None: ...

class Ticket:
    """For one answer. A failure that nobody looked at goes to the line's inbox in the end."""

    def wait(self, timeout: float | None) -> bool: ...
    def answer(self) -> tuple[bool, Any, _Buffers] | None:
        """Return whether it is a success, data and buffers; or None if the line closed."""

    def notify(self, inbox: Inbox, token: int) -> None: ...

class Line:
    """A connection. If it `talks`, the inbox gets what is not an answer, and hears of its end."""

    def __init__(self, inbox: Inbox, talks: bool) -> None: ...
    def dial_head(self, address: str, key: str, silence: float, attempt: int) -> None: ...
    def dial_actor(self, key: str, name: str, host: str, port: int, silence: float) -> None: ...
    def inherit(self, fd: int) -> None: ...
    def break_after(self, silence: float) -> None: ...
    def send(self, kind: int, id: int, data: bytes | Blob, buffers: _Buffers) -> None: ...
    def ask(
        self, kind: int, data: bytes | Blob, buffers: _Buffers, will_wait: bool
    ) -> Ticket | None:
        """Return None, and send nothing, if the line is closed."""

    def drain(self, seconds: float) -> None: ...
    def close(self, reason: str) -> None: ...
    @property
    def is_busy(self) -> bool: ...
    @property
    def failure(self) -> tuple[str, bool] | None:
        """Why it closed, and whether that was a refusal."""

def is_plain(value: object) -> bool:
    """Whether it is a small value of builtin types alone, which needs no more than pickle."""

def prepare_tls() -> None: ...
def adopt_orphans() -> None: ...
def die_with_parent() -> None: ...
