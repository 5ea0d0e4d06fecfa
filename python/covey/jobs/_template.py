"""What the keywords of `covey.run` and `covey.Executor` say about the jobs of their calls."""

from __future__ import annotations

import dataclasses
import json
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from covey.jobs._parcel import RUNNER, Call, Parcel, places_of
from covey.jobs._program import Program, options
from covey.jobs._rank import LOADING
from covey.jobs._targets import Target, checked_options
from covey.jobs.errors import BadInput
from covey.jobs.spec import AnyPath, Job, Role

# The parameter that tells each job of a group which call is its own.
NUMBER = "call"
# Stands for that parameter until the rest has been escaped. No job may have a NUL in it.
_NUMBER_MARK = "\0"


@dataclasses.dataclass(frozen=True)
class Site:
    """What a plan shows of where the job will run."""

    # Holds the jobs' outputs, so both this machine and the ranks see it. Pods have none.
    shared: Path | None
    is_cluster: bool
    # The ranks have neither this interpreter nor this directory.
    in_image: bool
    # The roles whose command runs once in each replica.
    per_replica: list[str]

    @classmethod
    def of(cls, plan: Mapping[str, Any]) -> Site:
        per_replica = [name for name, it in plan["roles"].items() if it["launch"] == "perReplica"]
        if not plan["target"]["sharesFiles"]:
            return cls(None, is_cluster=True, in_image=True, per_replica=per_replica)
        output = Path(plan["processes"][0]["env"]["COVEY_OUTPUT"])
        is_cluster = not plan["target"]["usesThisMachine"]
        has_image = any(process["image"] for process in plan["processes"])
        return cls(output.parent, is_cluster, is_cluster and has_image, per_replica)


class Template:
    """A job that lacks only its command. `worker` is its role, unless it has some."""

    def __init__(
        self,
        job: Job,
        worker: Role,
        on: Target | None,
        python: AnyPath | None,
        files: Sequence[AnyPath],
    ) -> None:
        if job.roles is not None and worker != Role():
            raise BadInput("with roles=, give replicas, processes and resources in each Role")
        places_of(files)
        self._job = dataclasses.replace(
            job,
            roles={"worker": worker} if job.roles is None else job.roles,
            target=None if on is None or isinstance(on, str) else checked_options(on),
        )
        self._python = python
        self._files = tuple(files)
        self.flags = options(on=on) if isinstance(on, str) else []

    def survey(self, program: Program, flags: Sequence[str] = ()) -> Site:
        """Check the job, and find out where it would run."""
        job = dataclasses.replace(self._job, command=[sys.executable, RUNNER], output=None)
        planned = program.read_job("plan", [*self.flags, *flags], ["-"], _written(job))
        return Site.of(json.loads(planned.stdout))

    def fill(
        self,
        parcel: Parcel,
        site: Site,
        fn: Callable[..., Any],
        calls: Sequence[Call],
        *,
        name: str,
        labels: Mapping[str, str],
        queued: bool = False,
        grouped: bool = False,
    ) -> str:
        """Put the calls into a parcel, and return the document of the job that runs one of them.

        A `queued` job has the parcel as its workdir, so the server keeps it for as long as the job.
        """
        if LOADING in os.environ:
            raise BadInput(
                "a module that the function needs starts a job as it is imported, so every rank "
                'would start another; put that call under `if __name__ == "__main__":`'
            )
        parcel.add_calls(
            fn, calls, for_image=site.in_image, queued=queued, per_replica=site.per_replica
        )
        if site.in_image:
            parcel.add_files(places_of(self._files))
        python = os.fspath(self._python or ("python3" if site.in_image else sys.executable))
        if os.sep in python and not site.in_image:
            python = os.path.abspath(python)
        is_workdir = queued or site.in_image
        job = dataclasses.replace(
            self._job,
            name=name if self._job.name is None else self._job.name,
            command=[
                python,
                RUNNER if is_workdir else parcel.runner,
                _NUMBER_MARK if grouped else 0,
            ],
            workdir=parcel.root if is_workdir else None,
            params={NUMBER: None} if grouped else None,
            labels={**(self._job.labels or {}), **labels},
        )
        return _written(job)


def name_of(fn: Callable[..., Any]) -> str:
    fn = getattr(fn, "func", fn)  # A partial's.
    name = str(getattr(fn, "__name__", type(fn).__name__)).strip("<>")
    return name if name not in ("", "last") else "function"


def _written(job: Job) -> str:
    """The user's keywords have no parameters, so `${{` in them is only text."""
    text = json.dumps(job.to_dict(), indent=2).replace("${{", "$${{")
    return text.replace(json.dumps(_NUMBER_MARK), json.dumps("${{ " + NUMBER + " }}"))
