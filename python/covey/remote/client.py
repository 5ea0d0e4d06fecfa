"""Joining and leaving a pool."""

from __future__ import annotations

import atexit
import os
import subprocess
import threading
from collections.abc import Iterable, Sequence
from typing import Any

from covey._binary import find_binary
from covey.remote import _by_value, _here
from covey.remote._private import PrivatePool
from covey.remote._session import Session, Terms
from covey.remote._shipping import matches_of, read_files
from covey.remote.exceptions import Misuse, PoolUnavailable

# On a private pool nobody else waits for a slot, so a program is not held to the number of CPUs.
_PRIVATE_SLOTS = 4096
# In a job the head starts beside the driver, perhaps from a slow file system.
_TIME_FOR_JOBS_HEAD = 120

_lock = threading.RLock()
_terms: Terms | None = None
_session: Session | None = None
_pool: PrivatePool | None = None


def connect(
    master_address: str | None = None,
    distributed_files: Iterable[str | os.PathLike[str]] = (),
    *,
    key: str | None = None,
    timeout: float = 10,
    slot_timeout: float | None = 300,
    show_output: bool = True,
    cpus: int | None = None,
    preload: Sequence[str] = (),
) -> None:
    """Join the pool at HOST:PORT, or that of `$COVEY_POOL`, or else start a private one.

    `distributed_files` are globs for what actors need beyond the modules beside the script.
    `timeout` is for reaching the head, and `slot_timeout` for each actor's wait for a slot.
    `cpus` and `preload` are for a private pool. A second call changes nothing.
    """
    global _terms, _session, _pool
    with _lock:
        if (_session and not _session.ending) or _here.actor:
            return
        matches = matches_of(distributed_files)
        if not isinstance(master_address, (str, type(None))):
            raise Misuse(f"a pool's address is like 'localhost:8010', not {master_address!r}")
        if _terms and not _session and master_address is None:
            session()  # A fork stays with its parent's pool.
            return
        disconnect()
        address = master_address or os.environ.get("COVEY_POOL")
        is_jobs_pool = not master_address and "COVEY_JOB" in os.environ
        files = read_files(matches) if address and not is_jobs_pool else None
        if address:
            key = key.strip() if key else _own_key()
            timeout = max(timeout, _TIME_FOR_JOBS_HEAD) if is_jobs_pool else timeout
        else:
            if isinstance(preload, str) or not isinstance(cpus, (int, type(None))):
                raise Misuse("cpus is a number, and preload a list of modules")
            slots = _PRIVATE_SLOTS if cpus is None else cpus
            _pool = PrivatePool({"cpus": slots, "preload": list(preload)})
            address, key = _pool.address, _pool.key
        environment = dict(os.environ) if _pool else None
        _terms = Terms(address, key, timeout, slot_timeout, show_output, files, environment)
        try:
            session()
        except BaseException:
            disconnect()
            raise


def disconnect() -> None:
    """End this program's actors, and leave the pool. That happens by itself at exit."""
    global _terms, _session, _pool
    with _lock:
        leaving, pool, _session, _pool = _session, _pool, None, None
        _terms = _terms if _here.actor else None
        try:
            if leaving:
                leaving.leave()
        finally:
            if pool:
                pool.stop()


def pool_status() -> dict[str, Any]:
    """Return what `covey pool status --json` prints."""
    status: dict[str, Any] = session().ask({"type": "status"})
    return status


def session() -> Session:
    """Return this process's session. An actor or a fork joins when it first needs to."""
    global _session
    if _session:
        return _session
    with _lock:
        if _terms is None:
            raise Misuse("there is no pool: call covey.connect() first")
        _by_value.include_spawned_script()
        _session = _session or Session(_terms)
        return _session


def join_when_needed(terms: Terms) -> None:
    global _terms
    _terms = terms


def _own_key() -> str:
    said = subprocess.run([find_binary(), "pool", "key"], capture_output=True, text=True)
    if said.returncode != 0:
        raise PoolUnavailable(said.stderr.strip().removeprefix("covey: "))
    return said.stdout.strip()


def _start_afresh_in_fork() -> None:
    global _lock, _session, _pool
    if _pool:
        _pool.let_go()
    _lock, _session, _pool, _here.worker = threading.RLock(), None, None, None


atexit.register(disconnect)
os.register_at_fork(after_in_child=_start_afresh_in_fork)
