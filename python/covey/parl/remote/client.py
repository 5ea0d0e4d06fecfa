"""Joining and leaving a pool."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any

from covey.remote import client
from covey.remote.client import disconnect

__all__ = ["connect", "disconnect"]


def connect(
    master_address: str | None = None,
    distributed_files: Iterable[str | os.PathLike[str]] = (),
    *,
    show_output: bool = False,
    **more: Any,
) -> None:
    """Like `covey.connect`, but what actors print goes only to their logs."""
    client.connect(master_address, distributed_files, show_output=show_output, **more)
