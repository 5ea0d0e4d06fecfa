"""What the jobs API raises."""

from collections.abc import Sequence

from covey.jobs.records import Diagnostic, Status, Why


class CoveyError(Exception):
    """The base of the others. By itself, a fault in Covey."""


class BadInput(CoveyError, ValueError):
    """A mistake in a job or an argument, or a job that does not exist. Nothing was started."""

    diagnostics: Sequence[Diagnostic] = ()


class Unavailable(CoveyError):
    """A server or a cluster could not be reached, or refused."""


class WaitTimeout(CoveyError, TimeoutError):
    """The job had not ended in time, and carries on."""

    def __init__(self, status: Status) -> None:
        super().__init__(f"{status.name} ({status.id}) is still {status.state}")
        self.status = status

    def __reduce__(self) -> tuple[type, tuple[Status]]:
        return type(self), (self.status,)


class JobFailed(CoveyError):
    """The job failed or was cancelled."""

    def __init__(self, why: Why) -> None:
        super().__init__(why)
        self.why = why


class RankTraceback(Exception):
    """The `__cause__` of an exception that came from a rank, which shows its traceback there."""


class CoveyWarning(UserWarning):
    """A warning about a job that was accepted."""
