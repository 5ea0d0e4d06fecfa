"""Follows the jobs of all futures with one thread, which lives while any is unfinished."""

from __future__ import annotations

import contextlib
import os
import threading
import time
import weakref
from collections.abc import Iterable, Mapping
from typing import Any

from covey.jobs._program import Program, options
from covey.jobs.errors import BadInput, CoveyError, Unavailable
from covey.jobs.future import JobFuture
from covey.jobs.records import State

# Jobs with the same value are listed by one command.
LABEL = "covey.dev/caller"
# Keeps those lists short, since they have the ended jobs too.
_JOBS_PER_LABEL = 500

_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.02, 1.0
_SECONDS_BETWEEN_NUDGES = 5
# As long as `covey wait` sits out a server's absence.
_PATIENCE_SECONDS = 600

_ADDRESS = ("COVEY_SERVER", "COVEY_TOKEN", "COVEY_CA_FILE", "COVEY_HOME")
_watchers: dict[tuple[str | None, ...], Watcher] = {}


def current_watcher() -> Watcher:
    """Return the one for the server and the store that the environment names now."""
    address = {name: os.environ.get(name) for name in _ADDRESS}
    for name in ("COVEY_CA_FILE", "COVEY_HOME"):
        address[name] = os.path.abspath(path) if (path := address[name]) else None
    return _watchers.setdefault(tuple(address.values()), Watcher(Program(address)))


class Watcher:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.start_afresh()

    def start_afresh(self) -> None:
        self._lock = threading.Lock()
        self._news = threading.Event()
        self._by_id: weakref.WeakValueDictionary[str, JobFuture[Any]] = (
            weakref.WeakValueDictionary()
        )
        self._unfinished: dict[str, list[JobFuture[Any]]] = {}
        self._is_watching = False
        self._label, self._room = "", 0

    def label_for(self, jobs: int) -> str:
        """Return the value of LABEL for this many new jobs."""
        with self._lock:
            if jobs > self._room:
                self._label, self._room = os.urandom(8).hex(), _JOBS_PER_LABEL
            self._room -= jobs
            return self._label

    def watch(self, label: str, futures: Iterable[JobFuture[Any]]) -> list[JobFuture[Any]]:
        """Return the futures, or in the place of each the one that its job has already."""
        with self._lock:
            watched = [self._only(future) for future in futures]
            self._unfinished.setdefault(label, []).extend(watched)
            if not self._is_watching:
                # A daemon, since the jobs do not need this process.
                threading.Thread(target=self._run, name="covey-watcher", daemon=True).start()
                self._is_watching = True
        self._news.set()
        return watched

    def _only(self, future: JobFuture[Any]) -> JobFuture[Any]:
        known = self._by_id.get(future.job_id)
        if known is None or known._has_given_up:
            known = self._by_id[future.job_id] = future
        return known

    def _run(self) -> None:
        pause = _SHORTEST_PAUSE
        answered = nudged = time.monotonic()
        while unfinished := self._take_stock():
            began = time.monotonic()
            has_changed, listing = False, 0.0
            try:
                for label, futures in unfinished.items():
                    asked = time.monotonic()
                    jobs = self.program.ask("ls", *options(label={LABEL: label}))
                    listing += time.monotonic() - asked
                    has_changed |= _tell(futures, {job["id"]: job["state"] for job in jobs})
                answered = time.monotonic()
                if not has_changed and began > nudged + _SECONDS_BETWEEN_NUDGES:
                    nudged = began
                    self._nudge(unfinished)
            except Exception as error:
                if began > answered + _PATIENCE_SECONDS:
                    _give_up(unfinished, error)
            pause = _SHORTEST_PAUSE if has_changed else min(pause * 1.3, _LONGEST_PAUSE)
            del unfinished, futures  # They hold results.
            # However many jobs there are, listing them takes a small share of the time.
            time.sleep(min(9 * listing, 10))
            if self._news.wait(pause):
                self._news.clear()
                pause = _SHORTEST_PAUSE

    def _take_stock(self) -> dict[str, list[JobFuture[Any]]]:
        with self._lock:
            self._unfinished = {
                label: left
                for label, futures in self._unfinished.items()
                if (left := [future for future in futures if not future.done()])
            }
            self._is_watching = bool(self._unfinished)
            return {label: list(futures) for label, futures in self._unfinished.items()}

    def _nudge(self, unfinished: Mapping[str, list[JobFuture[Any]]]) -> None:
        """`wait` starts a private server again if that has died, which `ls` does not."""
        newest = list(unfinished.values())[-1][-1]
        with contextlib.suppress(CoveyError):
            self.program.call(["wait", "--timeout=50ms", newest.job_id])


def _after_fork() -> None:
    """The child has none of the threads, and the futures so far are its parent's."""
    for watcher in _watchers.values():
        watcher.start_afresh()


os.register_at_fork(after_in_child=_after_fork)


def _tell(futures: Iterable[JobFuture[Any]], states: Mapping[str, str]) -> bool:
    """Say whether there was any news."""
    has_changed = False
    for future in futures:
        if future.job_id not in states:
            future._give_up(BadInput(f"job {future.job_id} has been removed"))
            continue
        try:
            has_changed |= future._observe(State(states[future.job_id]))
        except BaseException as error:  # A SystemExit from an import must not end the watch.
            future._give_up(CoveyError(f"cannot load the end of job {future.job_id}: {error!r}"))
    return has_changed


def _give_up(unfinished: Mapping[str, list[JobFuture[Any]]], error: Exception) -> None:
    for futures in unfinished.values():
        for future in futures:
            future._give_up(Unavailable(f"lost sight of job {future.job_id}: {error}"))
