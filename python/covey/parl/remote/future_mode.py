"""The results of calls with `wait=False`."""

from __future__ import annotations

import threading
from typing import Any

from covey.parl.remote._errors import error_of_kind, translate
from covey.parl.remote.exceptions import FutureGetRepeatedlyError, FutureObjectEmpty
from covey.remote import exceptions as coveys
from covey.remote.futures import Future


class FutureObject:
    """A result that can be taken once."""

    def __init__(self, future: Future[Any]) -> None:
        self._future: Future[Any] | None = future
        self._lock = threading.Lock()

    def get(self, block: bool = True, timeout: float | None = None) -> Any:
        if timeout is not None and timeout <= 0:
            raise coveys.Misuse(f"timeout is a number of seconds above 0, not {timeout!r}")
        with self._lock:
            if self._future is None:
                raise error_of_kind(FutureGetRepeatedlyError, "a result can be taken only once")
            try:
                value = self._future.get(block, timeout)
            except coveys.RemoteError as error:
                raise translate(error, waits=False) from None
            except coveys.FutureObjectEmpty as error:
                raise error_of_kind(FutureObjectEmpty, str(error)) from None
            self._future = None
            return value

    def get_nowait(self) -> Any:
        return self.get(block=False)

    def empty(self) -> bool:
        future = self._future
        return future is None or future.empty()
