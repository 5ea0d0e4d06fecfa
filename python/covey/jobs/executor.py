"""An executor whose calls are jobs of the server."""

from __future__ import annotations

import concurrent.futures
import contextlib
import dataclasses
import json
import re
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from covey.jobs._parcel import Call, new_parcel
from covey.jobs._program import Program, options, pass_on_warnings
from covey.jobs._targets import Target
from covey.jobs._template import NUMBER, Site, Template, name_of
from covey.jobs._watcher import LABEL, Watcher, current_watcher
from covey.jobs.errors import BadInput, Unavailable
from covey.jobs.future import JobFuture, as_ended, cancel_all
from covey.jobs.records import State, Summary
from covey.jobs.spec import AnyPath, Duration, Env, Job, Output, Resources, Retries, Role

T = TypeVar("T")

# The server cannot know how much of a cluster is free.
_PARALLEL_ON_A_CLUSTER = 16
# Their numbers have to fit into one argument.
_MOST_JOBS_IN_A_GROUP = 20_000


class Executor(concurrent.futures.Executor):
    """Submits each call as a job, which runs on every rank and outlives this process.

    `parallel` is how many jobs of one `map` may be started at once. With `quiet=False`, a job's
    output is printed when it ends. `queue` and `priority` are the fields of a Job, and the other
    keywords are those of `covey.run`.
    """

    def __init__(
        self,
        on: Target | None = None,
        *,
        parallel: int | None = None,
        queue: str | None = None,
        priority: int | None = None,
        framework: str | None = None,
        replicas: int | None = None,
        processes: int | str | None = None,
        resources: Resources | None = None,
        roles: Mapping[str, Role] | None = None,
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
        quiet: bool = True,
    ) -> None:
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
            queue=queue,
            priority=priority,
        )
        worker = Role(replicas=replicas, processes=processes, resources=resources)
        self._template = Template(job, worker, on, python, files)
        self._parallel = _counted("parallel", parallel)
        self._quiet = quiet
        self._read_source: Callable[[Path], bytes] = Path.read_bytes
        self._watcher = current_watcher()
        self._site = _survey(self._template, self._watcher.program, on, queue)
        self._lock = threading.RLock()
        self._is_shut_down = False
        # With the label that lists its job, in the order of submission.
        self._unfinished: dict[JobFuture[Any], str] = {}

    @property
    def shares_directory(self) -> bool:
        """Whether calls run in the current directory, rather than in a new one elsewhere."""
        return not self._site.in_image

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> JobFuture[T]:
        """Queue `fn(*args, **kwargs)` as a job, and return once the server has it."""
        return self._submit(fn, [(args, kwargs)], name_of(fn))[0]

    def submit_map(
        self, fn: Callable[..., T], /, *iterables: Iterable[Any], parallel: int | None = None
    ) -> list[JobFuture[T]]:
        """As `map`, but return the futures."""
        calls: list[Call] = [(args, {}) for args in zip(*iterables)]
        return self._submit(fn, calls, name_of(fn), self._flags_of_group(len(calls), parallel))

    def map(
        self,
        fn: Callable[..., T],
        /,
        *iterables: Iterable[Any],
        timeout: float | None = None,
        chunksize: int = 1,
        parallel: int | None = None,
    ) -> Iterator[T]:
        """Queue one group of jobs, each with `chunksize` calls, and yield their results in order.

        If the iterator raises or is closed, the jobs that have not started are cancelled.
        """
        deadline = None if timeout is None else time.monotonic() + timeout
        if _counted("chunksize", chunksize) == 1:
            futures = self.submit_map(fn, *iterables, parallel=parallel)
            return self._in_order(futures, deadline, lambda result: [result])
        _check_function(fn)
        rows = list(zip(*iterables))
        chunks: list[Call] = [
            ((rows[start : start + chunksize],), {}) for start in range(0, len(rows), chunksize)
        ]
        flags = self._flags_of_group(len(chunks), parallel)
        futures = self._submit(lambda rows: [fn(*row) for row in rows], chunks, name_of(fn), flags)
        return self._in_order(futures, deadline, lambda results: results)

    @staticmethod
    def future(job: str) -> JobFuture[Any]:
        """Pick up a call that any process has submitted. `job` is as for a Client."""
        watcher = current_watcher()
        return _pick_up(watcher, [Summary.from_json(watcher.program.ask("status", "--", job))])[0]

    @staticmethod
    def futures(group: str) -> list[JobFuture[Any]]:
        """Pick up the calls of a `map`, in their order."""
        watcher = current_watcher()
        jobs = [Summary.from_json(job) for job in watcher.program.ask("ls", *options(group=group))]
        if not jobs:
            raise BadInput(f"there is no group {group!r}")
        return _pick_up(watcher, jobs)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Take no more calls. `cancel_futures` cancels the jobs that have not started."""
        with self._lock:
            self._is_shut_down = True
            futures = list(self._unfinished.copy())
        if cancel_futures:
            self._cancel_waiting(futures)
        if wait:
            list(as_ended(futures))

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        # One Ctrl-C is enough to leave, and the jobs carry on.
        self.shutdown(wait=kind is None or not issubclass(kind, KeyboardInterrupt))

    def _flags_of_group(self, jobs: int, parallel: int | None) -> list[str]:
        if jobs > _MOST_JOBS_IN_A_GROUP:
            raise BadInput(
                f"a map has at most {_MOST_JOBS_IN_A_GROUP:,} jobs, and this would have {jobs:,}; "
                "give each job several calls with chunksize="
            )
        default = _PARALLEL_ON_A_CLUSTER if self._site.is_cluster else None
        return options(
            sweep={NUMBER: ",".join(map(str, range(jobs)))},
            parallel=_counted("parallel", parallel) or self._parallel or default,
        )

    def _submit(
        self, fn: Callable[..., Any], calls: Sequence[Call], name: str, group: Sequence[str] = ()
    ) -> list[JobFuture[Any]]:
        _check_function(fn)
        program = self._watcher.program
        # Held throughout, so that `shutdown` knows of every job.
        with self._lock:
            if self._is_shut_down:
                raise RuntimeError("cannot schedule new futures after shutdown")
            if not calls:
                return []
            label = self._watcher.label_for(len(calls))
            with new_parcel(read_source=self._read_source) as parcel:
                document = self._template.fill(
                    parcel,
                    self._site,
                    fn,
                    calls,
                    name=name,
                    labels={LABEL: label},
                    queued=True,
                    grouped=bool(group),
                )
                answer, remarks = _send(program, [*self._template.flags, *group], document)
            futures = self._watcher.watch(
                label,
                (
                    JobFuture(program, job, answer["group"], parcel.classes, quiet=self._quiet)
                    for job in answer["ids"]
                ),
            )
            for future in futures:
                self._unfinished[future] = label
                future.add_done_callback(self._forget)
        pass_on_warnings(remarks, stacklevel=3)
        return futures

    def _forget(self, future: Any) -> None:
        self._unfinished.pop(future, None)

    def _in_order(
        self,
        futures: list[JobFuture[Any]],
        deadline: float | None,
        spread: Callable[[Any], Iterable[T]],
    ) -> Iterator[T]:
        futures.reverse()
        try:
            while futures:
                left = None if deadline is None else deadline - time.monotonic()
                results = spread(futures[-1].result(left))
                futures.pop()
                yield from results
        finally:
            # A program that simply ends leaves its jobs alone.
            if not sys.is_finalizing():
                with contextlib.suppress(Unavailable):
                    self._cancel_waiting(futures[::-1])

    def _cancel_waiting(self, futures: Sequence[JobFuture[Any]]) -> None:
        labels = {self._unfinished.get(future) for future in futures} - {None}
        waiting = {
            job["id"]
            for label in labels
            for job in self._watcher.program.ask("ls", *options(label={LABEL: label}))
            if job["state"] in (State.QUEUED, State.STARTING, State.SUSPENDED)
        }
        cancel_all(future for future in futures if future.job_id in waiting)


def _check_function(fn: object) -> None:
    if not callable(fn):
        raise TypeError(f"an Executor takes a function, not {type(fn).__name__}")


def _counted(name: str, count: int | None) -> int | None:
    if count is not None and (isinstance(count, bool) or not isinstance(count, int) or count < 1):
        raise BadInput(f"{name} is a whole number of at least 1, not {count!r}")
    return count


def _survey(template: Template, program: Program, on: Target | None, queue: str | None) -> Site:
    """A plan knows neither a queue's target, nor that the server may be another machine."""
    try:
        server = program.ask("server", "status")
    except Unavailable:
        if program.names_server:
            raise
        server = {}  # A private one will be started.
    of_queue = server.get("queueTargets", {}).get(queue or "default", "local")
    site = template.survey(program, options(on=of_queue) if on is None else ())
    if program.names_server and server["host"] != socket.gethostname():
        return dataclasses.replace(site, shared=None, in_image=True)
    return site


def _send(program: Program, flags: Sequence[str], document: str) -> tuple[Any, str]:
    """Return the server's answer, and what `submit` had to say."""
    try:
        done = program.call(["submit", "--json", *flags, "-"], document)
    except BadInput as error:
        # Its advice is about a directory, which the user has never seen.
        if limit := re.search(r"snapshot limit of ([\d.]+ \w+)", str(error)):
            raise BadInput(
                f"the function, its arguments and your modules are past the limit of {limit[1]}; "
                "pass the paths of large data, or raise the server's --snapshot-limit"
            ) from None
        raise
    return json.loads(done.stdout), done.stderr


def _pick_up(watcher: Watcher, jobs: Sequence[Summary]) -> list[JobFuture[Any]]:
    if strangers := [job.id for job in jobs if LABEL not in job.labels]:
        raise BadInput(f"job {strangers[0]} is not a call that an Executor submitted")
    jobs = sorted(jobs, key=lambda job: int(job.params.get(NUMBER, 0)))
    futures = watcher.watch(
        jobs[0].labels[LABEL], (JobFuture(watcher.program, job.id, job.group) for job in jobs)
    )
    # So that `done()` is right from the start.
    for future, job in zip(futures, jobs):
        future._observe(job.state)
    return futures
