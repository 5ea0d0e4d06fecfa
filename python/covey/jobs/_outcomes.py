"""Reads what the ranks of `covey.run` left, and decides what the call returns or raises."""

from __future__ import annotations

import io
import pickle
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from covey._travel import unpack
from covey.jobs._rank import Header, callers_class
from covey.jobs.errors import CoveyError, RankTraceback
from covey.jobs.records import Failure, State, Status


class _ReplyUnpickler(pickle.Unpickler):
    def __init__(self, file: IO[bytes], classes: Sequence[type]) -> None:
        super().__init__(file)
        self._classes = classes

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("_covey.jobs._rank", callers_class.__name__):
            return self._classes.__getitem__
        return super().find_class(module, name)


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


class Outcomes:
    """Those of each replica's last attempt."""

    def __init__(self, directory: Path, status: Status, classes: Sequence[type]) -> None:
        self._status = status
        self._classes = classes
        self._replicas = {(replica.role, replica.replica): replica for replica in status.replicas}
        self._outcomes = []
        for path in directory.glob("*.outcome"):
            with path.open("rb") as file:
                header: Header = pickle.load(file)
            if header["attempt"] == self._replicas[header["role"], header["replica"]].attempt:
                self._outcomes.append(_Outcome(path, header))

    def results(self, processes: Sequence[Mapping[str, Any]]) -> list[Any]:
        """Return the results of a job that succeeded, given the processes of its plan."""
        returned = [outcome for outcome in self._outcomes if not outcome.header["failed"]]
        ranked = sorted((it for it in processes if it["rank"] is not None), key=lambda p: p["rank"])
        if not ranked:  # Ray's driver, say.
            returned.sort(key=lambda it: (it.header["role"], it.header["replica"]))
            return [self._result(outcome) for outcome in returned]
        by_rank = {outcome.header["rank"]: outcome for outcome in returned}
        results = []
        for process in ranked:
            outcome = by_rank.get(process["rank"])
            replica = self._replicas[process["role"], process["replica"]]
            if outcome is None and replica.state == State.SUCCEEDED:
                raise CoveyError(
                    f"rank {process['rank']} of job {self._status.id} exited with 0, "
                    "but not by returning from the function"
                )
            results.append(None if outcome is None else self._result(outcome))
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
        error = unpack(packed, loads=lambda data: self._load(io.BytesIO(data)))
        error.__cause__ = RankTraceback(
            f"on {first.who} of job {self._status.id}\n{packed[2].rstrip()}"
        )
        return error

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
            return self._load(file)

    def _load(self, file: IO[bytes]) -> Any:
        return _ReplyUnpickler(file, self._classes).load()
