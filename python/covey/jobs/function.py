"""Runs a function on every rank of a job.

The call travels in a parcel, and each rank leaves its outcome in the job's output. Both ways are
ones that every target already has, so the binary sees an ordinary job.
"""

from __future__ import annotations

import contextlib
import dataclasses
import json
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from covey.jobs._foreground import run_in_foreground
from covey.jobs._outcomes import Outcomes
from covey.jobs._parcel import RUNNER, Parcel, places_of
from covey.jobs._program import BAD_INPUT, UNAVAILABLE, Program, error_for, options
from covey.jobs._rank import LOADING
from covey.jobs.errors import BadInput, CoveyError, JobFailed
from covey.jobs.records import State, Status, Why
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
    on: str | None = None,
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

    `on` is a target or a profile. In an image, `python` defaults to its `python3`, and the function
    has your own modules and `files`; elsewhere it has this interpreter and directory. `quiet` hides
    the job's output. The other keywords are the fields of a Job and of its one Role.
    """
    if not callable(fn):
        raise TypeError(f"covey.run takes a function, not {type(fn).__name__}")
    if isinstance(args, (str, bytes)) or not isinstance(args, Sequence):
        raise TypeError(f"args is a tuple or a list, not {type(args).__name__}")
    if LOADING in os.environ:
        raise BadInput(
            "a module that the function needs calls covey.run as it is imported, so every rank "
            'would start another job; put that call under `if __name__ == "__main__":`'
        )
    worker = Role(replicas=replicas, processes=processes, resources=resources)
    if roles is not None and worker != Role():
        raise BadInput("with roles=, give replicas, processes and resources in each Role")
    places = places_of(files)
    job = Job(
        name=_name_of(fn) if name is None else name,
        framework=framework,
        command=[sys.executable, RUNNER],
        image=image,
        env=env,
        roles={"worker": worker} if roles is None else roles,
        volumes=volumes,
        plugins=plugins,
        resumable=resumable,
        retries=retries,
        timeout=timeout,
        start_timeout=start_timeout,
        grace_period=grace_period,
    )
    # Like `covey run`, this uses no server, so the job is in this machine's store.
    program = Program({"COVEY_SERVER": None})
    flags = options(on=on)
    plan = json.loads(program.read_job("plan", flags, ["-"], _written(job)).stdout)
    site = _Site.of(plan)

    with _new_parcel(site) as parcel:
        parcel.add_call((fn, tuple(args), dict(kwargs or {})), for_image=site.in_image)
        if site.in_image:
            parcel.add_files(places)
            job.workdir = parcel.root
            job.command = [python or "python3", RUNNER]
        else:
            job.command = [python or sys.executable, parcel.runner]
        job.output = output
        job.labels = {**(labels or {}), _LABEL: parcel.outcomes.lstrip(".")}
        # Such a job outlives its caller, and reads the parcel at each attempt.
        litter = [] if site.rereads_parcel else [parcel.root]
        status = None
        try:
            code, errors = run_in_foreground(
                program, _written(job), flags, quiet=quiet, litter=litter
            )
            status = _find(program, job)
            if status is None or code in (BAD_INPUT, UNAVAILABLE) or not status.state.is_final:
                raise error_for(code, errors)
            return _conclude(program, status, parcel, plan)
        finally:
            with contextlib.suppress(CoveyError):
                if status := status or _find(program, job):
                    _clear_outcomes(status, parcel)


@dataclasses.dataclass(frozen=True)
class _Site:
    """What a plan shows of where the job will run."""

    # Holds the jobs' outputs, so both this machine and the ranks see it. Pods have none.
    shared: Path | None
    rereads_parcel: bool
    in_image: bool

    @classmethod
    def of(cls, plan: Mapping[str, Any]) -> _Site:
        if not plan["target"]["sharesFiles"]:
            return cls(None, rereads_parcel=False, in_image=True)
        output = Path(plan["processes"][0]["env"]["COVEY_OUTPUT"])
        is_elsewhere = not plan["target"]["usesThisMachine"]
        has_image = any(process["image"] for process in plan["processes"])
        return cls(output.parent, is_elsewhere, in_image=is_elsewhere and has_image)


def _name_of(fn: Callable[..., Any]) -> str:
    fn = getattr(fn, "func", fn)  # A partial's.
    name = str(getattr(fn, "__name__", type(fn).__name__)).strip("<>")
    return name if name not in ("", "last") else "function"


def _written(job: Job) -> str:
    """A call has no parameters, so `${{` in it is only text."""
    return json.dumps(job.to_dict(), indent=2).replace("${{", "$${{")


@contextlib.contextmanager
def _new_parcel(site: _Site) -> Iterator[Parcel]:
    if site.shared:
        site.shared.mkdir(parents=True, exist_ok=True)
    # Not a TemporaryDirectory, which a fork of the caller would delete as it exits.
    root = Path(tempfile.mkdtemp(prefix=".call-", suffix=os.urandom(4).hex(), dir=site.shared))
    try:
        yield Parcel(root)
    finally:
        shutil.rmtree(root, ignore_errors=True)


def _find(program: Program, job: Job) -> Status | None:
    found = program.ask("ls", *options(label={_LABEL: (job.labels or {})[_LABEL]}))
    return Status.from_json(program.ask("status", found[0]["id"])) if found else None


def _conclude(
    program: Program, status: Status, parcel: Parcel, plan: Mapping[str, Any]
) -> list[Any]:
    directory = Path(status.output, parcel.outcomes)
    if not directory.is_absolute():  # It is on a volume of the cluster's.
        directory = parcel.root / "outcomes"
        try:
            program.call(["cp", f"{status.id}:{parcel.outcomes}", str(directory)])
        except CoveyError:
            if status.state == State.SUCCEEDED:
                raise
    outcomes = Outcomes(directory, status, parcel.classes)
    if status.state == State.SUCCEEDED:
        return outcomes.results(plan["processes"])
    if (error := outcomes.first_exception()) is not None:
        raise error
    raise JobFailed(Why.from_json(program.ask("why", status.id)))


def _clear_outcomes(status: Status, parcel: Parcel) -> None:
    if os.path.isabs(status.output):
        shutil.rmtree(Path(status.output, parcel.outcomes), ignore_errors=True)
