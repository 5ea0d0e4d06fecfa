"""The future of a call that is a job."""

from __future__ import annotations

import concurrent.futures
import contextlib
import queue
import sys
import threading
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, TypeVar

from covey._waiting import slices
from covey.jobs._outcomes import conclude
from covey.jobs._program import Program
from covey.jobs.errors import BadInput, CoveyError, Unavailable
from covey.jobs.records import State, Status

T = TypeVar("T")

# With more, a command line could be too long.
_MOST_IDS = 20_000
# How often to try for the results of a job that has ended.
_FETCHES = 5


class JobFuture(concurrent.futures.Future[T]):
    """Its result is rank 0's. It can be cancelled until its job has ended, and pickled."""

    def __init__(
        self,
        program: Program,
        job_id: str,
        group: str | None,
        classes: Sequence[type] | None = None,
        *,
        quiet: bool = True,
    ) -> None:
        super().__init__()
        self.job_id = job_id
        # The id that stands for all the jobs of its `map`.
        self.group = group
        self._program = program
        self._classes = classes
        self._quiet = quiet
        self._job_state = State.QUEUED
        self._results: list[T] = []
        self._fetches_left = _FETCHES
        # It has an exception that says nothing of the job, which is worth picking up again.
        self._has_given_up = False
        self._settling = threading.RLock()

    def __repr__(self) -> str:
        return f"<JobFuture {self.job_id} {self._job_state}>"

    def __reduce__(self) -> tuple[Any, ...]:
        from covey.jobs.executor import Executor  # It imports this module.

        return Executor.future, (self.job_id,)

    def exception(self, timeout: float | None = None) -> BaseException | None:
        for seconds in slices(timeout):
            with contextlib.suppress(concurrent.futures.TimeoutError):
                return super().exception(seconds)
        raise concurrent.futures.TimeoutError

    def result(self, timeout: float | None = None) -> T:
        self.exception(timeout)
        return super().result()

    def results(self, timeout: float | None = None) -> list[T]:
        """As `result`, but return what every rank returned, in the order of the ranks."""
        self.result(timeout)
        return list(self._results)

    def status(self) -> Status:
        return Status.from_json(self._program.ask("status", self.job_id))

    def logs(self) -> str:
        """Return what the job has printed so far, as `covey logs` shows it."""
        return self._program.call(["logs", self.job_id]).stdout

    def running(self) -> bool:
        """Say whether the job's processes had started at the last look, and it has not ended."""
        return not self.done() and self._job_state in (State.RUNNING, State.RESTARTING)

    def cancel(self) -> bool:
        """Stop the job, even a running one, and wait until its processes are gone.

        Returns False if it had already succeeded or failed.
        """
        cancel_all([self])
        return self.cancelled()

    def _observe(self, state: State) -> bool:
        """Take in the job's state, and say if that is news."""
        if self.done():  # Its callbacks may be running, with the lock.
            return False
        with self._settling:
            if self.done():
                return False
            is_news, self._job_state = state != self._job_state, state
            if state.is_final:
                self._settle(state)
            return is_news

    def _settle(self, state: State) -> None:
        if not self._quiet:
            with contextlib.suppress(CoveyError, OSError, ValueError):
                sys.stdout.write(self.logs())
                sys.stdout.flush()
        if state == State.CANCELLED:
            super().cancel()
            self.set_running_or_notify_cancel()  # Wakes `wait` and `as_completed`.
            return
        try:
            results, error = conclude(self._program, self.status(), self._classes)
        except Unavailable as trouble:
            self._fetches_left -= 1
            if self._fetches_left == 0:
                self._give_up(trouble)
            return
        except Exception as trouble:
            results, error = [], trouble
        if error is not None:
            self.set_exception(error)
        else:
            self._results = results
            self.set_result(results[0] if results else None)  # type: ignore[arg-type]

    def _give_up(self, error: Exception) -> None:
        with self._settling:
            if not self.done():
                self._has_given_up = True
                self.set_exception(error)


def as_ended(futures: Collection[JobFuture[T]]) -> Iterator[JobFuture[T]]:
    """As `concurrent.futures.as_completed`, which can sleep through Ctrl-C."""
    ended: queue.SimpleQueue[Any] = queue.SimpleQueue()
    for future in futures:
        future.add_done_callback(ended.put)
    for _ in futures:
        for seconds in slices():
            with contextlib.suppress(queue.Empty):
                future = ended.get(timeout=seconds)
                break
        yield future


def cancel_all(futures: Iterable[JobFuture[Any]]) -> None:
    """Cancel futures of one server. The last go first, so none starts in the place of another."""
    left = [future for future in futures if not future.done()][::-1]
    for start in range(0, len(left), _MOST_IDS):
        _cancel(left[start : start + _MOST_IDS])


def _cancel(futures: Sequence[JobFuture[Any]]) -> None:
    try:
        ended = futures[0]._program.ask_each("cancel", *(future.job_id for future in futures))
    except BadInput as error:  # One has been removed, so none was cancelled.
        if len(futures) == 1:
            futures[0]._give_up(error)
        else:
            _cancel(futures[: len(futures) // 2])
            _cancel(futures[len(futures) // 2 :])
        return
    for future, job in zip(futures, ended):
        future._observe(State(job["state"]))
