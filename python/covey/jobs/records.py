"""What Covey says about jobs: its JSON objects, as dataclasses with snake_case names."""

import dataclasses
import enum
import functools
import typing
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Optional, TypeVar, Union

from covey.jobs._documents import camel_case

R = TypeVar("R", bound="_Record")


class State(str, enum.Enum):
    QUEUED = "Queued"
    STARTING = "Starting"
    RUNNING = "Running"
    RESTARTING = "Restarting"
    SUSPENDED = "Suspended"
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"
    CANCELLED = "Cancelled"

    def __str__(self) -> str:
        return str(self.value)

    @property
    def is_final(self) -> bool:
        return self in (State.SUCCEEDED, State.FAILED, State.CANCELLED)

    @classmethod
    def _missing_(cls, value: object) -> Optional["State"]:
        """A newer server may know more states."""
        if not isinstance(value, str):
            return None
        state = str.__new__(cls, value)
        state._name_, state._value_ = value.upper(), value
        return state


@dataclass(frozen=True)
class _Record:
    @classmethod
    def from_json(cls: type[R], data: Mapping[str, Any]) -> R:
        """Keys that this release does not know are passed over."""
        record: type = cls
        return record(*(read(data.get(key)) for key, read in _readers_of(record)))


@functools.cache
def _readers_of(record: Any) -> list[tuple[str, Callable[[Any], Any]]]:
    return [(camel_case(field.name), _reader(field.type)) for field in dataclasses.fields(record)]


def _reader(kind: Any) -> Callable[[Any], Any]:
    if typing.get_origin(kind) is Union:
        [read] = (_reader(part) for part in typing.get_args(kind) if part is not type(None))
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
        return lambda text: datetime.fromisoformat(text.replace("Z", "+00:00"))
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
    cause: Optional[str]
    framework: str
    target: str
    created_at: datetime
    started_at: Optional[datetime]
    ended_at: Optional[datetime]
    elapsed_seconds: float
    output: str
    labels: dict[str, str]
    params: dict[str, str]
    queue: Optional[str]
    priority: int
    owner: Optional[str]
    group: Optional[str]  # The id of its sweep or pipeline.
    preemptions: int


@dataclass(frozen=True)
class Replica(_Record):
    role: str
    replica: int
    state: str
    attempt: int
    host: Optional[str]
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
    process: Optional[str]
    rank: Optional[int]
    who: str
    host: Optional[str]
    time: datetime
    exit_code: Optional[int]
    signal: Optional[str]
    message: str
    lines: list[str]
    detail: Optional[str]
    unclear: bool
    peers: list[Peers]
    advice: str


@dataclass(frozen=True)
class Attempt(_Record):
    attempt: int
    replicas: int
    started_at: datetime
    ended_at: Optional[datetime]
    cause: Optional[str]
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
    step: Optional[int]
    time: datetime


@dataclass(frozen=True)
class Reading(_Record):
    """What one process reported at one time."""

    time: datetime
    attempt: int
    role: str
    replica: int
    rank: Optional[int]
    step: Optional[int]
    values: dict[str, float]


@dataclass(frozen=True)
class Workdir(_Record):
    """What a job made or changed in a working directory of Covey's."""

    path: str
    files: int
    bytes: int
    names: list[str]  # The first 20.


@dataclass(frozen=True)
class Provenance(_Record):
    command: Optional[str]
    git_commit: Optional[str]
    git_dirty: Optional[bool]
    python: Optional[str]
    packages: dict[str, str]


@dataclass(frozen=True)
class Best(_Record):
    id: str
    params: dict[str, str]
    value: float


@dataclass(frozen=True)
class Step(_Record):
    name: str
    id: str  # Of a job or a sweep.
    state: Optional[State]  # None once that has been removed.
    cause: Optional[str]
    after: list[str]
    reused: bool


@dataclass(frozen=True)
class Status(Summary):
    """A pipeline or a sweep has only the fields of a Summary, `file`, and the last three."""

    host: str
    file: Optional[str]
    ranks: int
    logs: str
    replicas: list[Replica]
    failure: Optional[Failure]  # The one that ended the job.
    advice: Optional[str]
    resumable: bool
    failures: list[Failure]
    attempts: list[Attempt]
    lost_seconds: float
    lost_share: float
    elastic: Optional[Elastic]
    metrics: dict[str, Latest]
    workdir: Optional[Workdir]
    provenance: Optional[Provenance]
    kind: Optional[str]  # "pipeline" or "sweep".
    steps: list[Step]
    best: Optional[Best]


@dataclass(frozen=True)
class Trial(Status):
    value: Optional[float]  # The best of the metric that it is ranked by.
    value_step: Optional[int]
    step: Optional[int]  # How far it got.
    diverged: bool


@dataclass(frozen=True)
class Schedule(_Record):
    id: str
    name: str
    owner: str
    cron: str
    time_zone: Optional[str]
    overlap: str
    paused: bool
    next_run_at: Optional[datetime]
    active: list[str]  # The ids of its runs that have not ended.


@dataclass(frozen=True)
class Waiting(_Record):
    obstacle: str
    message: str
    queue: str
    needs: dict[str, float]
    free: dict[str, Optional[float]]
    short: dict[str, float]
    ahead_count: int
    ahead: list[dict[str, Any]]
    reserved_for: Optional[dict[str, Any]]


@dataclass(frozen=True)
class Why(_Record):
    """Why a job waits, or why it failed."""

    id: str
    name: str
    state: State
    reason: str
    cause: Optional[str]
    attempt: Optional[int]
    role: Optional[str]
    replica: Optional[int]
    process: Optional[str]
    rank: Optional[int]
    who: Optional[str]
    host: Optional[str]
    time: Optional[datetime]
    exit_code: Optional[int]
    signal: Optional[str]
    lines: list[str]
    detail: Optional[str]
    unclear: bool
    peers: list[Peers]
    advice: Optional[str]
    waiting: Optional[Waiting]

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
    role: Optional[str]
    replica: Optional[int]
    process: Optional[str]
    rank: Optional[int]
    stream: str
    text: str

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Diagnostic(_Record):
    severity: str
    file: Optional[str]
    line: Optional[int]
    column: Optional[int]
    field: Optional[str]
    message: str
    hint: Optional[str]
