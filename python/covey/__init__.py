"""Distributed training jobs and remote actors."""

from covey.jobs import Client, CoveyError, Job, JobFailed, Role, run

__all__ = ["Client", "CoveyError", "Job", "JobFailed", "Role", "run"]
