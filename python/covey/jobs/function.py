"""Runs a function on every rank of a job.

The call travels in a parcel, and each rank leaves its outcome in the job's output. Both ways are
ones that every target already has, so the binary sees an ordinary job.
"""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from covey.jobs._foreground import run_in_foreground
from covey.jobs._outcomes import clear_outcomes, conclude
from covey.jobs._parcel import new_parcel
from covey.jobs._program import BAD_INPUT, UNAVAILABLE, Program, error_for, options
from covey.jobs._targets import Target
from covey.jobs._template import Template, name_of
from covey.jobs.errors import CoveyError
from covey.jobs.records import Status
from covey.jobs.spec import AnyPath, Duration, Env, Job, Output, Resources, Retries, Role

T = TypeVar("T")

# Finds the job again, so that nothing has to be read out of its output.
_LABEL = "covey.dev/call"


def run(
    fn: Callable[..., T],
    /,
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    framework: str | None = None,
    replicas: int | None = None,
    processes: int | str | None = None,
    resources: Resources | None = None,
    roles: Mapping[str, Role] | None = None,
    on: Target | None = None,
    image: str | None = None,
    python: AnyPath | None = None,
    files: Sequence[AnyPath] = (),
    name: str | None = None,
    env: Env | None = None,
    output: Output | None = None,
    volumes: Sequence[Mapping[str, Any]] | None = None,
    plugins: Mapping[str, bool | Mapping[str, Any]] | None = None,
    labels: Mapping[str, str] | None = None,
    resumable: bool | None = None,
    retries: Retries | None = None,
    timeout: Duration | None = None,
    start_timeout: Duration | None = None,
    grace_period: Duration | None = None,
    quiet: bool = False,
) -> list[T]:
    """Call `fn(*args, **kwargs)` on every rank of a new job, and return the results by rank.

    Raises the exception of the rank that failed first, with its traceback as the `__cause__`, or
    JobFailed if there was none. Ctrl-C cancels the job.

    `on` is a target, a profile or a dict of a target's options. In an image, `python` defaults to
    its `python3`, and the function has your own modules and `files`; elsewhere it has this
    interpreter and directory. `quiet` hides the job's output. The other keywords are the fields of
    a Job and of its one Role.
    """
    if not callable(fn):
        raise TypeError(f"covey.run takes a function, not {type(fn).__name__}")
    if isinstance(args, (str, bytes)) or not isinstance(args, Sequence):
        raise TypeError(f"args is a tuple or a list, not {type(args).__name__}")
    job = Job(
        name=name,
        framework=framework,
        image=image,
        env=env,
        roles=roles,
        output=output,
        volumes=volumes,
        plugins=plugins,
        labels=labels,
        resumable=resumable,
        retries=retries,
        timeout=timeout,
        start_timeout=start_timeout,
        grace_period=grace_period,
    )
    worker = Role(replicas=replicas, processes=processes, resources=resources)
    template = Template(job, worker, on, python, files)
    # Like `covey run`, this uses no server, so the job is in this machine's store.
    program = Program({"COVEY_SERVER": None})
    site = template.survey(program)

    with new_parcel(site.shared) as parcel:
        label = {_LABEL: os.urandom(8).hex()}
        calls = [(tuple(args), dict(kwargs or {}))]
        document = template.fill(parcel, site, fn, calls, name=name_of(fn), labels=label)
        # Such a job outlives its caller, and reads the parcel at each attempt.
        litter = [] if site.shared and site.is_cluster else [parcel.root]
        status = None
        try:
            code, errors = run_in_foreground(
                program, document, template.flags, quiet=quiet, litter=litter
            )
            status = _find(program, label)
            if status is None or code in (BAD_INPUT, UNAVAILABLE) or not status.state.is_final:
                raise error_for(code, errors)
            results, error = conclude(program, status, parcel.classes)
            if error is not None:
                raise error
            return results
        finally:
            with contextlib.suppress(CoveyError):
                if status := status or _find(program, label):
                    clear_outcomes(status)


def _find(program: Program, label: Mapping[str, str]) -> Status | None:
    found = program.ask("ls", *options(label=label))
    return Status.from_json(program.ask("status", found[0]["id"])) if found else None
