"""Submit jobs from code, and run a function on every rank."""

from covey.jobs.client import Client
from covey.jobs.errors import (
    BadInput,
    CoveyError,
    CoveyWarning,
    JobFailed,
    RankTraceback,
    Unavailable,
    WaitTimeout,
)
from covey.jobs.function import run
from covey.jobs.records import (
    Attempt,
    Diagnostic,
    Elastic,
    Failure,
    Latest,
    LogLine,
    Peers,
    Reading,
    Replica,
    StackGroup,
    State,
    Status,
    Summary,
    Waiting,
    Why,
    Workdir,
)
from covey.jobs.spec import Job, Role

__all__ = [
    "Attempt",
    "BadInput",
    "Client",
    "CoveyError",
    "CoveyWarning",
    "Diagnostic",
    "Elastic",
    "Failure",
    "Job",
    "JobFailed",
    "Latest",
    "LogLine",
    "Peers",
    "RankTraceback",
    "Reading",
    "Replica",
    "Role",
    "StackGroup",
    "State",
    "Status",
    "Summary",
    "Unavailable",
    "WaitTimeout",
    "Waiting",
    "Why",
    "Workdir",
    "run",
]
