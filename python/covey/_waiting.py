"""Waits that cannot sleep through Ctrl-C."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator

_LONGEST_SLICE = 0.2


def slices(timeout: float | None = None) -> Iterator[float]:
    """Yield short timeouts, at least one, until `timeout` has passed.

    Python runs a signal's handler between instructions. A signal that comes just before a wait, or
    to another thread, does not end that wait, so its handler runs only when the slice is over.
    """
    left = math.inf if timeout is None else timeout
    deadline = time.monotonic() + left
    while left > _LONGEST_SLICE:
        yield _LONGEST_SLICE
        left = deadline - time.monotonic()
    yield max(left, 0)
