"""Submits jobs to the server, and follows them."""

# The method `list` would otherwise hide the builtin from the annotations.
from __future__ import annotations

import builtins
import contextlib
import json
import os
from collections.abc import Generator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Union

from covey.jobs._documents import to_document
from covey.jobs._program import (
    JOB_FAILED,
    WAIT_TIMED_OUT,
    Program,
    options,
    pass_on_warnings,
    to_text,
)
from covey.jobs._targets import Target, aimed
from covey.jobs.errors import BadInput, JobFailed, WaitTimeout
from covey.jobs.records import (
    LogLine,
    Reading,
    Schedule,
    StackGroup,
    State,
    Status,
    Summary,
    Trial,
    Why,
)
from covey.jobs.spec import AnyPath, Document, Duration, Scalar

# An id, a unique prefix, a name or "last"; or what a method has returned.
JobRef = Union[str, Summary, Why]


class Client:
    """Does what the `covey` command does, with the same profiles, store and server.

    An argument that is left out comes from its variable: COVEY_SERVER, COVEY_TOKEN, COVEY_CA_FILE
    or COVEY_HOME. A client holds no connection, and threads may share one.
    """

    def __init__(
        self,
        server: str | None = None,
        *,
        token: str | None = None,
        ca_file: AnyPath | None = None,
        home: AnyPath | None = None,
    ) -> None:
        given = {
            "COVEY_SERVER": server,
            "COVEY_TOKEN": token,
            "COVEY_CA_FILE": ca_file and os.path.abspath(ca_file),
            "COVEY_HOME": home and os.path.abspath(home),
        }
        self._program = Program({name: str(v) for name, v in given.items() if v is not None})

    def submit(
        self,
        job: AnyPath | Document,
        *,
        params: Mapping[str, Scalar | AnyPath] | None = None,
        env: Mapping[str, Scalar | AnyPath] | None = None,
        name: str | None = None,
        on: Target | None = None,
        queue: str | None = None,
        priority: int | None = None,
        labels: Mapping[str, str] | None = None,
        after: JobRef | Sequence[JobRef] = (),
        sweep: Mapping[str, Sequence[Scalar]] | None = None,
        parallel: int | None = None,
        replicas: int | None = None,
        processes: int | str | None = None,
        gpus: int | None = None,
        no_gpu: bool = False,
        resumable: bool = False,
        retries: int | None = None,
        timeout: Duration | None = None,
        output: AnyPath | Summary | None = None,
        workdir: AnyPath | None = None,
        volumes: Mapping[str, AnyPath] | None = None,
        command: str | None = None,
        container: bool = False,
        snapshot: bool = True,
        select: str | None = None,
        runtimes: Sequence[AnyPath] = (),
    ) -> Summary:
        """Queue a file, a dict, a Job or any object with `to_dict()`, and return at once.

        The keywords are the options of `covey submit`; `params` is `--set` and `select` is `--job`.
        For a grid with no goal this returns the first job, whose `group` stands for all of them.
        Any other sweep, a pipeline and a schedule are returned themselves.
        """
        if isinstance(job, (str, os.PathLike)):
            file, document = os.path.abspath(job), ""
        else:
            # A field to a line, so that an error's excerpt shows just that one.
            file, document = "-", json.dumps(to_document(job), indent=2)
        reading = options(set=params, job=select)
        reading += [f"--runtime={os.path.abspath(runtime)}" for runtime in runtimes]
        flags = options(
            env=env,
            name=name,
            queue=queue,
            priority=priority,
            label=labels,
            sweep={key: _sweep_list(key, values) for key, values in (sweep or {}).items()},
            parallel=parallel,
            replicas=replicas,
            processes=processes,
            gpus=gpus,
            no_gpu=no_gpu,
            resumable=resumable,
            retries=retries,
            timeout=timeout,
            output=_output_argument(output),
            workdir=workdir,
            volume=volumes,
            command=command,
            container=container,
            no_snapshot=not snapshot,
        )
        earlier = [after] if isinstance(after, (str, Summary, Why)) else after
        flags += [f"--after={_name_of(it)}" for it in earlier]
        with aimed(self._program, on) as (program, aim):
            done = program.read_job("submit", [*aim, *flags], [*reading, file], document)
        pass_on_warnings(done.stderr, stacklevel=2)
        return Summary.from_json(json.loads(done.stdout))

    def rerun(self, job: JobRef, *, current_code: bool = False) -> Summary:
        """Submit a job again with the same code, or go on with a pipeline that has failed."""
        flags = options(current_code=current_code)
        return Summary.from_json(self._program.ask("rerun", *flags, "--", _name_of(job)))

    def status(self, job: JobRef) -> Status:
        return Status.from_json(self._program.ask("status", "--", _name_of(job)))

    def why(self, job: JobRef) -> Why:
        """Say why a job waits, or why it failed."""
        return Why.from_json(self._program.ask("why", "--", _name_of(job)))

    def list(
        self,
        *,
        state: State | str | None = None,
        name: str | None = None,
        queue: str | None = None,
        owner: str | None = None,
        labels: Mapping[str, str] | None = None,
        group: str | None = None,
        limit: int | None = None,
    ) -> builtins.list[Summary]:
        """Return the jobs that match, newest first."""
        flags = options(
            state=state, name=name, queue=queue, owner=owner, label=labels, group=group, limit=limit
        )
        return [Summary.from_json(job) for job in self._program.ask("ls", *flags)]

    def wait(self, job: JobRef, timeout: Duration | None = None, *, check: bool = False) -> Status:
        """Return a job's status once it has ended, or raise WaitTimeout.

        With `check`, a job that did not succeed raises JobFailed. A pipeline, or a sweep with a
        goal, gives its own status. A grid gives a job that did not succeed, if there is one.
        """
        statuses = self._act("wait", job, options(timeout=timeout), JOB_FAILED, WAIT_TIMED_OUT)
        if not statuses[-1].state.is_final:
            raise WaitTimeout(statuses[-1])
        status = next((it for it in statuses if it.state != State.SUCCEEDED), statuses[0])
        if statuses[-1].kind:
            status = statuses[-1]
        if check and status.state != State.SUCCEEDED:
            raise JobFailed(self.why(status))
        return status

    def logs(
        self,
        job: JobRef,
        *,
        follow: bool = False,
        role: str | None = None,
        replica: int | None = None,
        rank: int | None = None,
        attempt: int | None = None,
        tail: int | None = None,
    ) -> Generator[LogLine, None, None]:
        """Yield a job's lines; with `follow`, until it ends or the generator is closed."""
        flags = options(
            follow=follow, role=role, replica=replica, rank=rank, attempt=attempt, tail=tail
        )
        lines = self._program.stream(["logs", "--json", *flags, "--", _name_of(job)])
        with contextlib.closing(lines):
            for line in lines:
                yield LogLine.from_json(line)

    def cancel(self, job: JobRef, *, force: bool = False) -> Status:
        """Stop a job, and return once its processes are gone. `force` skips the grace period."""
        statuses = self._act("cancel", job, options(force=force))
        return statuses[-1 if statuses[-1].kind else 0]

    def suspend(self, job: JobRef) -> Status:
        return self._act("suspend", job)[0]

    def resume(self, job: JobRef) -> Status:
        return self._act("resume", job)[0]

    def scale(self, job: JobRef, replicas: int) -> Status:
        """Ask for this many replicas of a running job's elastic role."""
        return Status.from_json(self._program.ask("scale", "--", _name_of(job), str(replicas)))

    def stacks(self, job: JobRef) -> builtins.list[StackGroup]:
        """Say where a running job's Python processes are, the odd one out first."""
        answer = self._program.ask("stacks", "--", _name_of(job))
        return [StackGroup.from_json(group) for group in answer["groups"]]

    def metrics(self, job: JobRef) -> builtins.list[Any]:
        """Return each Reading of a job's processes, in order. For a sweep, return its trials()."""
        rows = self._program.ask("metrics", "--", _name_of(job))
        return [(Trial if "id" in row else Reading).from_json(row) for row in rows]

    def trials(
        self, sweep: JobRef, *, sort: str | None = None, descending: bool = False
    ) -> builtins.list[Trial]:
        """Return a sweep's jobs, best first by its goal or by the metric `sort`."""
        status = self.status(sweep)
        if not status.group:
            raise BadInput(f"job {status.id} belongs to no sweep")
        flags = options(sort=sort, descending=descending)
        return [Trial.from_json(row) for row in self._program.ask("metrics", *flags, status.group)]

    def schedules(self) -> builtins.list[Schedule]:
        return [Schedule.from_json(row) for row in self._program.ask("schedule", "list")]

    def change_schedule(
        self, schedule: JobRef | Schedule, action: Literal["pause", "resume", "delete"]
    ) -> Schedule:
        name = schedule.id if isinstance(schedule, Schedule) else _name_of(schedule)
        return Schedule.from_json(self._program.ask("schedule", "--", action, name))

    def copy_output(
        self, job: JobRef, directory: AnyPath, *, path: str = "", force: bool = False
    ) -> Path:
        """Copy a job's output and results, or `path` within them, into a directory. Return that."""
        target = os.path.abspath(directory)
        # By its id, since a name may have a colon in it.
        self._program.call(["cp", *options(force=force), f"{self.status(job).id}:{path}", target])
        return Path(target)

    def remove(self, job: JobRef, *, force: bool = False, output: bool = False) -> None:
        """Delete a job's record and logs, and with `output` a directory that Covey chose."""
        self._program.call(["rm", *options(force=force, output=output), "--", self._one_word(job)])

    def _act(
        self, command: str, job: JobRef, flags: Sequence[str] = (), *accept: int
    ) -> builtins.list[Status]:
        words = [command, "--json", *flags, "--", self._one_word(job)]
        # Not splitlines(), which would also split at characters within JSON's strings.
        lines = self._program.call(words, accept=(0, *accept)).stdout.split("\n")[:-1]
        if not lines:
            raise BadInput(f"every job of {_name_of(job)} has already ended")
        return [Status.from_json(json.loads(line)) for line in lines]

    def _one_word(self, job: JobRef) -> str:
        """The commands that take several jobs read `[a,b]` as two."""
        name = _name_of(job)
        return self.status(job).id if name.startswith("[") else name


def _name_of(job: JobRef) -> str:
    if not isinstance(job, (str, Summary, Why)):
        raise TypeError(f"expected a job's id or name, or what submit() returned, not {job!r}")
    return job if isinstance(job, str) else job.id


def _output_argument(output: AnyPath | Summary | None) -> str | None:
    if isinstance(output, os.PathLike):
        return os.path.abspath(output)  # So that it is not taken for a job's name.
    return output.id if isinstance(output, Summary) else output


def _sweep_list(name: str, values: Sequence[Any]) -> str:
    if isinstance(values, str):
        raise TypeError(f"the sweep's {name!r} is a string, not a list of values")
    texts = [to_text(value, name) for value in values]
    if any("," in text or text != text.strip() for text in texts):
        raise BadInput(
            f"a value of the sweep's {name!r} has a comma or outer spaces; "
            "put it in the job's own `sweep`"
        )
    return ",".join(texts)
