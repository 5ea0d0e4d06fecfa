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
    Diagnostic,
    Failure,
    LogLine,
    Replica,
    State,
    Status,
    Summary,
    Waiting,
    Why,
)
from covey.jobs.spec import Job, Role

__all__ = [
    "BadInput",
    "Client",
    "CoveyError",
    "CoveyWarning",
    "Diagnostic",
    "Failure",
    "Job",
    "JobFailed",
    "LogLine",
    "RankTraceback",
    "Replica",
    "Role",
    "State",
    "Status",
    "Summary",
    "Unavailable",
    "WaitTimeout",
    "Waiting",
    "Why",
    "run",
]
