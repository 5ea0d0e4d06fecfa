"""`on`: the name of a target or a profile, or a target's options."""

from __future__ import annotations

import contextlib
import json
import os
import tempfile
from collections.abc import Iterator, Mapping
from typing import Any, Union

from covey.jobs._documents import to_document
from covey.jobs._program import Program, options
from covey.jobs.errors import BadInput

# A dict is as a job file's `target`, like {"type": "slurm", "partition": "gpu"}.
Target = Union[str, Mapping[str, Any]]


def checked_options(on: object) -> Mapping[str, Any]:
    if not isinstance(on, Mapping):
        raise TypeError(f"on is a name or a dict of options, not {type(on).__name__}")
    if "type" not in on:
        raise BadInput('on: a dict of options needs a type, like {"type": "slurm"}')
    return on


@contextlib.contextmanager
def aimed(program: Program, on: Target | None) -> Iterator[tuple[Program, list[str]]]:
    """Yield the program and the flags that send a job of any format to `on`.

    Only a profile can override the target in a file, so options become one for the time being.
    """
    if on is None or isinstance(on, str):
        yield program, options(on=on)
        return
    target = to_document({"target": checked_options(on)}, snake_case=True)["target"]
    with tempfile.NamedTemporaryFile("w", prefix="on-", suffix=".json") as file:
        json.dump({"profiles": {"on": target}}, file, indent=2)
        file.flush()
        # The job would otherwise inherit the name of a file that is gone.
        flags = options(on="on", env={"COVEY_CONFIG": _users_config()})
        yield program.changed(COVEY_CONFIG=file.name), flags


def _users_config() -> str:
    base = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    path = os.environ.get("COVEY_CONFIG") or os.path.join(base, "covey/config.yaml")
    return os.path.abspath(path) if os.path.exists(path) else os.devnull
