"""Reads what the ranks of a call left, and decides what it returns or raises."""

from __future__ import annotations

import contextlib
import io
import os
import pickle
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from covey._travel import unpack
from covey.jobs._program import Program
from covey.jobs._rank import Header, callers_class, outcomes_of
from covey.jobs.errors import BadInput, CoveyError, JobFailed, RankTraceback
from covey.jobs.records import Failure, State, Status, Why


def conclude(
    program: Program, status: Status, classes: Sequence[type] | None
) -> tuple[list[Any], BaseException | None]:
    """Return the results by rank of a job that has ended, or else what the call raises.

    `classes` are the parcel's, which only the process that made it has.
    """
    with _fetched(program, status) as directory:
        outcomes = _Outcomes(directory, status, classes)
        if status.state == State.SUCCEEDED:
            return outcomes.results(), None
        if (error := outcomes.first_exception()) is not None:
            return [], error
    return [], JobFailed(Why.from_json(program.ask("why", status.id)))


def clear_outcomes(status: Status) -> None:
    if os.path.isabs(status.output):
        shutil.rmtree(Path(status.output, outcomes_of(status.id)), ignore_errors=True)


@contextlib.contextmanager
def _fetched(program: Program, status: Status) -> Iterator[Path]:
    directory = Path(status.output, outcomes_of(status.id))
    if directory.is_absolute() and os.access(directory, os.R_OK):
        yield directory
        return
    # It is on a volume of the cluster's or on the server's machine, if there is one at all.
    with tempfile.TemporaryDirectory() as copy:
        try:
            program.call(["cp", f"{status.id}:{directory.name}", copy])
        except BadInput:
            pass  # No rank got as far as writing one.
        except CoveyError:
            if status.state == State.SUCCEEDED:
                raise
        yield Path(copy)


class _ReplyUnpickler(pickle.Unpickler):
    def __init__(self, file: IO[bytes], classes: Sequence[type] | None, path: list[str]) -> None:
        super().__init__(file)
        self._classes = classes
        self._path = path

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("_covey.jobs._rank", callers_class.__name__):
            return self._callers_class
        try:
            return super().find_class(module, name)
        except ModuleNotFoundError:
            # A later process may have been started anywhere.
            added = [directory for directory in self._path if directory not in sys.path]
            sys.path += added
            try:
                return super().find_class(module, name)
            finally:
                for directory in added:
                    sys.path.remove(directory)

    def _callers_class(self, index: int, module: str, name: str, pickled: bytes | None) -> type:
        if self._classes is not None:
            return self._classes[index]
        # The same script again has to be able to catch its own exceptions.
        if module == "__main__" and isinstance(own := vars(sys.modules[module]).get(name), type):
            return own
        if pickled is None:
            raise pickle.UnpicklingError(f"only the process that made the call has {module}.{name}")
        return _ReplyUnpickler(io.BytesIO(pickled), None, self._path).load()


@dataclass
class _Outcome:
    path: Path
    header: Header

    @property
    def who(self) -> str:
        rank, role, replica = self.header["rank"], self.header["role"], self.header["replica"]
        return f"{role}-{replica}" if rank is None else f"rank {rank}"

    def is_of(self, failure: Failure) -> bool:
        ours = (self.header["role"], self.header["replica"], self.header["rank"])
        return ours == (failure.role, failure.replica, failure.rank)


class _Outcomes:
    """Those of each replica's last attempt."""

    def __init__(self, directory: Path, status: Status, classes: Sequence[type] | None) -> None:
        self._status = status
        self._classes = classes
        self._replicas = {(replica.role, replica.replica): replica for replica in status.replicas}
        self._outcomes = []
        for path in directory.glob("*.outcome"):
            with path.open("rb") as file:
                header: Header = pickle.load(file)
            if header["attempt"] == self._replicas[header["role"], header["replica"]].attempt:
                self._outcomes.append(_Outcome(path, header))

    def results(self) -> list[Any]:
        """Return the results of a job that succeeded."""
        returned = [outcome for outcome in self._outcomes if not outcome.header["failed"]]
        ranked = sorted((it for it in self._status.replicas if it.ranks), key=lambda it: it.ranks)
        if not ranked:  # Ray's driver, say.
            if not returned:
                raise self._no_result("the function's process")
            returned.sort(key=lambda it: (it.header["role"], it.header["replica"]))
            return [self._result(outcome) for outcome in returned]
        by_replica: dict[tuple[str, int], dict[int | None, _Outcome]] = {}
        for outcome in returned:
            place = (outcome.header["role"], outcome.header["replica"])
            by_replica.setdefault(place, {})[outcome.header["rank"]] = outcome
        results = []
        for replica in ranked:
            by_rank = by_replica.get((replica.role, replica.replica), {})
            is_whole = any(outcome.header["whole_replica"] for outcome in by_rank.values())
            for rank in by_rank if is_whole else replica.ranks:
                if rank not in by_rank and replica.state == State.SUCCEEDED:
                    raise self._no_result(f"rank {rank}")
                results.append(self._result(by_rank[rank]) if rank in by_rank else None)
        return results

    def first_exception(self) -> BaseException | None:
        """Return the exception that failed the job, unless it was something else."""
        failure = self._status.failure
        if failure is None or self._status.state != State.FAILED:
            return None
        raised = [outcome for outcome in self._outcomes if outcome.header["failed"]]
        if not any(outcome.is_of(failure) for outcome in raised):
            # It died, and what came after is only the effect of that.
            died = failure.time.timestamp()
            raised = [
                it for it in raised if it.header["time"] < died and not it.header["lost_peer"]
            ]
        if not raised:
            return None
        # A rank's connections may close before its exception has reached the top.
        first = min(raised, key=lambda it: (it.header["lost_peer"], it.header["time"]))
        packed = self._body(first)
        error = unpack(packed, loads=lambda data: self._load(first, io.BytesIO(data)))
        error.__cause__ = RankTraceback(
            f"on {first.who} of job {self._status.id}\n{packed[2].rstrip()}"
        )
        return error

    def _no_result(self, who: str) -> CoveyError:
        return CoveyError(
            f"{who} of job {self._status.id} exited with 0, but not by returning from the "
            f"function, or its result is gone from {self._status.output}"
        )

    def _result(self, outcome: _Outcome) -> Any:
        try:
            return self._body(outcome)
        except Exception as error:
            raise CoveyError(
                f"job {self._status.id} succeeded, but what {outcome.who} returned "
                f"cannot be loaded here: {error}"
            ) from error

    def _body(self, outcome: _Outcome) -> Any:
        with outcome.path.open("rb") as file:
            pickle.load(file)
            return self._load(outcome, file)

    def _load(self, outcome: _Outcome, file: IO[bytes]) -> Any:
        return _ReplyUnpickler(file, self._classes, outcome.header["path"]).load()
