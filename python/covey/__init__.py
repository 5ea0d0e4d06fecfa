"""Distributed training jobs and remote actors."""

import importlib
from typing import TYPE_CHECKING

_EXPORTS = {
    "_report": "report",
    "jobs": "BadInput Client CoveyError Executor Job JobFailed Role Unavailable WaitTimeout run",
    "remote.classes": "options remote_class",
    "remote.client": "connect disconnect pool_status",
    "remote.exceptions": "ActorLost CallTimeout PoolUnavailable RemoteError ResourceError",
    "remote.futures": "Future as_completed get wait",
    "remote.handles": "ActorHandle get_actor kill",
    "remote.values": "Ref put",
}
_MODULE_OF = {name: module for module, names in _EXPORTS.items() for name in names.split()}

if TYPE_CHECKING:
    from covey import jobs as jobs
    from covey import parl as parl
    from covey import remote as remote
    from covey._report import report as report
    from covey.jobs import BadInput as BadInput
    from covey.jobs import Client as Client
    from covey.jobs import CoveyError as CoveyError
    from covey.jobs import Executor as Executor
    from covey.jobs import Job as Job
    from covey.jobs import JobFailed as JobFailed
    from covey.jobs import Role as Role
    from covey.jobs import Unavailable as Unavailable
    from covey.jobs import WaitTimeout as WaitTimeout
    from covey.jobs import run as run
    from covey.remote.classes import options as options
    from covey.remote.classes import remote_class as remote_class
    from covey.remote.client import connect as connect
    from covey.remote.client import disconnect as disconnect
    from covey.remote.client import pool_status as pool_status
    from covey.remote.exceptions import ActorLost as ActorLost
    from covey.remote.exceptions import CallTimeout as CallTimeout
    from covey.remote.exceptions import PoolUnavailable as PoolUnavailable
    from covey.remote.exceptions import RemoteError as RemoteError
    from covey.remote.exceptions import ResourceError as ResourceError
    from covey.remote.futures import Future as Future
    from covey.remote.futures import as_completed as as_completed
    from covey.remote.futures import get as get
    from covey.remote.futures import wait as wait
    from covey.remote.handles import ActorHandle as ActorHandle
    from covey.remote.handles import get_actor as get_actor
    from covey.remote.handles import kill as kill
    from covey.remote.values import Ref as Ref
    from covey.remote.values import put as put
else:
    __all__ = sorted(_MODULE_OF)

    # A program pays only for the half that it uses.
    def __getattr__(name: str) -> object:
        if name in ("jobs", "parl", "remote"):
            return importlib.import_module(f"covey.{name}")
        if name not in _MODULE_OF:
            raise AttributeError(f"module 'covey' has no attribute {name!r}")
        module = importlib.import_module(f"covey.{_MODULE_OF[name]}")
        return globals().setdefault(name, getattr(module, name))

    def __dir__() -> list[str]:
        return sorted({*globals(), *_MODULE_OF, "jobs", "parl", "remote"})
