"""A job file, as typed objects. The binary checks them, so that each rule is written once."""

from __future__ import annotations

import dataclasses
import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Literal, Protocol, Union

from covey.jobs._documents import to_document


class HasToDict(Protocol):
    """Such as a model of the Kubernetes client or the Kubeflow SDK."""

    def to_dict(self) -> Mapping[str, Any]: ...


AnyPath = Union[str, os.PathLike[str]]
Scalar = Union[str, int, float, bool]
# Seconds, or text like "1h30m".
Duration = Union[float, str, timedelta]
# A string goes to `sh -c`; a sequence is the argument vector.
Command = Union[str, Sequence[Union[Scalar, AnyPath]]]
# A map is a secret, like {"fromEnv": "HF_TOKEN"}.
Env = Mapping[str, Union[Scalar, AnyPath, Mapping[str, AnyPath]]]
Resources = Union[str, Mapping[str, Scalar]]
Retries = Union[int, Literal["unlimited"], Mapping[str, Any]]
Output = Union[AnyPath, Mapping[str, AnyPath]]
Document = Union[Mapping[str, Any], HasToDict]

_KEYWORDS_ONLY = {"kw_only": True} if sys.version_info >= (3, 10) else {}


@dataclass
class _Section:
    def to_dict(self) -> dict[str, Any]:
        """Return this as a job file has it, without what is unset."""
        fields = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        return to_document(fields, snake_case=True)


@dataclass(**_KEYWORDS_ONLY)
class Role(_Section):
    """A group of identical replicas."""

    replicas: int | str | None = None
    processes: int | str | None = None
    resources: Resources | None = None
    command: Command | None = None
    workdir: AnyPath | None = None
    image: str | None = None
    hostname: str | None = None
    env: Env | None = None
    launch: Literal["perProcess", "perReplica"] | None = None
    completion: Literal["required", "finish", "service"] | None = None
    min_succeeded: int | None = None
    depends_on: Mapping[str, Literal["started", "ready", "succeeded"]] | None = None
    ready_port: int | str | None = None
    rules: Sequence[Mapping[str, Any]] | None = None
    elastic: Mapping[str, int] | None = None
    pod: Document | None = None


@dataclass(**_KEYWORDS_ONLY)
class Job(_Section):
    """A job. Its relative paths start at the current directory when it is submitted."""

    name: str | None = None
    framework: str | None = None
    command: Command | None = None
    workdir: AnyPath | None = None
    code: Mapping[str, str] | None = None
    image: str | None = None
    volumes: Sequence[Mapping[str, Any]] | None = None
    hostname: str | None = None
    params: Mapping[str, Scalar | None] | None = None
    env: Env | None = None
    roles: Mapping[str, Role] | None = None
    plugins: Mapping[str, bool | Mapping[str, Any]] | None = None
    output: Output | None = None
    resumable: bool | None = None
    retries: Retries | None = None
    rules: Sequence[Mapping[str, Any]] | None = None
    success: Mapping[str, int] | None = None
    timeout: Duration | None = None
    start_timeout: Duration | None = None
    stall_timeout: Duration | None = None
    grace_period: Duration | None = None
    target: str | Mapping[str, Any] | None = None
    queue: str | None = None
    priority: int | None = None
    labels: Mapping[str, str] | None = None
    sweep: Mapping[str, Any] | None = None
    preload: Sequence[str] | None = None
    metrics: str | Sequence[str] | None = None
    ship_workdir: bool | None = None
    objects: Sequence[Document] | None = None
    after: Sequence[str] | None = None
    steps: Mapping[str, Job] | None = None
    schedule: str | Mapping[str, Any] | None = None
