"""What Covey says about jobs: its JSON objects, as dataclasses with snake_case names."""

import dataclasses
import enum
import functools
import typing
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime
from types import NoneType, UnionType
from typing import Any, Self

from covey.jobs._documents import camel_case


class State(enum.StrEnum):
    QUEUED = "Queued"
    STARTING = "Starting"
    RUNNING = "Running"
    RESTARTING = "Restarting"
    SUSPENDED = "Suspended"
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"
    CANCELLED = "Cancelled"

    @property
    def is_final(self) -> bool:
        return self in (State.SUCCEEDED, State.FAILED, State.CANCELLED)

    @classmethod
    def _missing_(cls, value: object) -> Self | None:
        """A newer server may know more states."""
        if not isinstance(value, str):
            return None
        state = str.__new__(cls, value)
        state._name_, state._value_ = value.upper(), value
        return state


@dataclass(frozen=True)
class _Record:
    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        """Keys that this release does not know are passed over."""
        record: type = cls
        return record(*(read(data.get(key)) for key, read in _readers_of(record)))


@functools.cache
def _readers_of(record: Any) -> list[tuple[str, Callable[[Any], Any]]]:
    return [(camel_case(field.name), _reader(field.type)) for field in dataclasses.fields(record)]


def _reader(kind: Any) -> Callable[[Any], Any]:
    if isinstance(kind, UnionType):
        [read] = (_reader(part) for part in typing.get_args(kind) if part is not NoneType)
        return lambda value: None if value is None else read(value)
    if typing.get_origin(kind) is list:
        read = _reader(*typing.get_args(kind))
        return lambda values: [read(value) for value in values or ()]
    if typing.get_origin(kind) is dict:
        read = _reader(typing.get_args(kind)[1])
        return lambda values: {key: read(value) for key, value in (values or {}).items()}
    if kind is float:  # JSON has only text for NaN and infinity.
        return lambda value: float(value) if isinstance(value, str) else value
    if kind is datetime:
        return datetime.fromisoformat
    if kind is State:
        return State
    return getattr(kind, "from_json", lambda value: value)


@dataclass(frozen=True)
class Summary(_Record):
    id: str
    name: str
    state: State
    attempt: int
    reason: str
    cause: str | None
    framework: str
    target: str
    created_at: datetime
    started_at: datetime | None
    ended_at: datetime | None
    elapsed_seconds: float
    output: str
    labels: dict[str, str]
    params: dict[str, str]
    queue: str | None
    priority: int
    owner: str | None
    group: str | None  # The id of its sweep.
    preemptions: int


@dataclass(frozen=True)
class Replica(_Record):
    role: str
    replica: int
    state: str
    attempt: int
    host: str | None
    pids: list[int]
    ranks: list[int]


@dataclass(frozen=True)
class Peers(_Record):
    """Other processes that showed the same symptom."""

    symptom: str
    count: int
    who: list[str]  # The first few.


@dataclass(frozen=True)
class Failure(_Record):
    attempt: int
    cause: str
    role: str
    replica: int
    process: str | None
    rank: int | None
    who: str
    host: str | None
    time: datetime
    exit_code: int | None
    signal: str | None
    message: str
    lines: list[str]
    detail: str | None
    unclear: bool
    peers: list[Peers]
    advice: str


@dataclass(frozen=True)
class Attempt(_Record):
    attempt: int
    replicas: int
    started_at: datetime
    ended_at: datetime | None
    cause: str | None
    reason: str


@dataclass(frozen=True)
class Elastic(_Record):
    role: str
    min: int
    max: int
    wanted: int
    replicas: int


@dataclass(frozen=True)
class StackGroup(_Record):
    """Processes whose Python stacks are equal."""

    count: int
    who: list[str]  # The first few.
    where: str
    odd: bool
    code: str
    frames: list[str]  # Innermost first.


@dataclass(frozen=True)
class Latest(_Record):
    """The last report of a metric."""

    value: float
    step: int | None
    time: datetime


@dataclass(frozen=True)
class Reading(_Record):
    """What one process reported at one time."""

    time: datetime
    attempt: int
    role: str
    replica: int
    rank: int | None
    step: int | None
    values: dict[str, float]


@dataclass(frozen=True)
class Workdir(_Record):
    """What a job made or changed in a working directory of Covey's."""

    path: str
    files: int
    bytes: int
    names: list[str]  # The first 20.


@dataclass(frozen=True)
class Status(Summary):
    host: str
    file: str | None
    ranks: int
    logs: str
    replicas: list[Replica]
    failure: Failure | None  # The one that ended the job.
    advice: str | None
    resumable: bool
    failures: list[Failure]
    attempts: list[Attempt]
    lost_seconds: float
    lost_share: float
    elastic: Elastic | None
    metrics: dict[str, Latest]
    workdir: Workdir | None


@dataclass(frozen=True)
class Waiting(_Record):
    obstacle: str
    message: str
    queue: str
    needs: dict[str, float]
    free: dict[str, float | None]
    short: dict[str, float]
    ahead_count: int
    ahead: list[dict[str, Any]]
    reserved_for: dict[str, Any] | None


@dataclass(frozen=True)
class Why(_Record):
    """Why a job waits, or why it failed."""

    id: str
    name: str
    state: State
    reason: str
    cause: str | None
    attempt: int | None
    role: str | None
    replica: int | None
    process: str | None
    rank: int | None
    who: str | None
    host: str | None
    time: datetime | None
    exit_code: int | None
    signal: str | None
    lines: list[str]
    detail: str | None
    unclear: bool
    peers: list[Peers]
    advice: str | None
    waiting: Waiting | None

    def __str__(self) -> str:
        text = f"{self.name} ({self.id}) is {self.state}"
        if self.reason:
            text += f": {self.reason}"
        if self.lines:
            text += f"\nLast lines of {self.who}:" + "".join(f"\n  | {x}" for x in self.lines)
        return f"{text}\nNext: {self.advice}." if self.advice else text


@dataclass(frozen=True)
class LogLine(_Record):
    """A line without its line break. Covey's own have the stream `covey`, and no role."""

    time: datetime
    attempt: int
    role: str | None
    replica: int | None
    process: str | None
    rank: int | None
    stream: str
    text: str

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Diagnostic(_Record):
    severity: str
    file: str | None
    line: int | None
    column: int | None
    field: str | None
    message: str
    hint: str | None
