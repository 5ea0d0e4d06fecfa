"""Joining and leaving a pool."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any

from covey.remote import client
from covey.remote.client import disconnect

__all__ = ["connect", "disconnect", "get_global_client"]


def connect(
    master_address: str | None = None,
    distributed_files: Iterable[str | os.PathLike[str]] = (),
    *,
    show_output: bool = False,
    **more: Any,
) -> None:
    """Like `covey.connect`, but what actors print goes only to their logs."""
    client.connect(master_address, distributed_files, show_output=show_output, **more)


class _Count(int):
    """PARL's programs read it as a number, and its newer ones as a `multiprocessing.Value`."""

    @property
    def value(self) -> int:
        return int(self)


class Client:
    """What programs ask of PARL's client."""

    @property
    def actor_num(self) -> int:
        """How many of this process's actors have a slot."""
        own = client.session().id
        actors = client.pool_status()["actors"]
        return _Count(sum(one["client"] == own and one["state"] == "Running" for one in actors))


def get_global_client() -> Client:
    client.session()
    return Client()
