"""Calls the `covey` program, and turns its exit codes into exceptions."""

from __future__ import annotations

import json
import os
import re
import subprocess
import tempfile
import warnings
from collections.abc import Container, Generator, Mapping, Sequence
from typing import Any

from covey._binary import find_binary
from covey.jobs._documents import to_scalar
from covey.jobs.errors import BadInput, CoveyError, CoveyWarning, Unavailable
from covey.jobs.records import Diagnostic

JOB_FAILED, BAD_INPUT, UNAVAILABLE, WAIT_TIMED_OUT = 1, 2, 3, 124


def to_text(value: Any, what: str) -> str:
    """Spell a value as it would be in a job's document."""
    scalar = to_scalar(value, what)
    if scalar is None:
        raise TypeError(f"{what} is None")
    return scalar if isinstance(scalar, str) else json.dumps(scalar)


def options(**values: Any) -> list[str]:
    """Return flags for the values that are set. A mapping repeats its flag, with NAME=VALUE."""
    words = []
    for name, value in values.items():
        flag = "--" + name.replace("_", "-")
        if value is True:
            words.append(flag)
        elif isinstance(value, Mapping):
            for key, item in value.items():
                if "=" in key:
                    raise BadInput(f"{flag}: the name {key!r} has an = in it")
                words.append(f"{flag}={key}={to_text(item, key)}")
        elif value is not None and value is not False:
            # Joined, a value is never taken for a flag. But `--name=` would take the next word.
            text = to_text(value, name)
            words += [f"{flag}={text}"] if text else [flag, ""]
    return words


def _without_colour(message: str) -> str:
    """Jupyter sets FORCE_COLOR, which stays set because the job inherits it."""
    return re.sub(r"\x1b\[[0-9;]*m", "", message)


def error_for(code: int, message: str) -> CoveyError:
    kind = {BAD_INPUT: BadInput, UNAVAILABLE: Unavailable}.get(code, CoveyError)
    ending = f"covey exited with {code}" if code >= 0 else f"covey was killed by signal {-code}"
    return kind(_without_colour(message).strip().removeprefix("covey: ") or ending)


def pass_on_warnings(remarks: str, stacklevel: int) -> None:
    """Raise the warnings among what a command printed. `stacklevel` counts from the caller."""
    # A message's excerpt and hint are indented under it.
    for message in re.split(r"\n(?=\S)", remarks.strip()):
        if "warning: " in message.partition("\n")[0]:
            warnings.warn(message.removeprefix("covey: "), CoveyWarning, stacklevel=stacklevel + 1)


class Program:
    """The binary, with some variables changed. One that is None is unset."""

    def __init__(self, variables: Mapping[str, str | None]) -> None:
        try:
            self.path = find_binary()
        except FileNotFoundError as error:
            raise CoveyError(str(error)) from None
        self._variables = variables

    @property
    def names_server(self) -> bool:
        return bool({**os.environ, **self._variables}.get("COVEY_SERVER"))

    def changed(self, **variables: str | None) -> Program:
        return Program({**self._variables, **variables})

    def start(self, words: Sequence[str], **streams: Any) -> subprocess.Popen[bytes]:
        """Start a command, in a session of its own: what Ctrl-C means is for the caller to say."""
        env = {k: v for k, v in {**os.environ, **self._variables}.items() if v is not None}
        try:
            return subprocess.Popen([self.path, *words], env=env, start_new_session=True, **streams)
        except OSError as error:
            raise CoveyError(f"cannot start {self.path}: {error.strerror}") from error

    def call(
        self, words: Sequence[str], document: str = "", accept: Container[int] = (0,)
    ) -> subprocess.CompletedProcess[str]:
        """Run a command to its end, with `document` as its input."""
        pipe = subprocess.PIPE
        with self.start(words, stdin=pipe, stdout=pipe, stderr=pipe) as process:
            try:
                streams = process.communicate(document.encode())
            except BaseException:
                process.kill()
                process.wait()
                raise
        out, err = (stream.decode(errors="replace") for stream in streams)
        if process.returncode not in accept:
            raise error_for(process.returncode, err)
        return subprocess.CompletedProcess(words, process.returncode, out, _without_colour(err))

    def ask(self, command: str, *words: str) -> Any:
        return json.loads(self.call([command, "--json", *words]).stdout)

    def ask_each(self, command: str, *words: str) -> list[Any]:
        """For a command that prints a line for each job."""
        # Not splitlines(), which would also split at characters within JSON's strings.
        lines = self.call([command, "--json", *words]).stdout.split("\n")[:-1]
        return [json.loads(line) for line in lines]

    def read_job(
        self, command: str, flags: Sequence[str], reading: Sequence[str], document: str
    ) -> subprocess.CompletedProcess[str]:
        """Run a command that reads a job. `reading` has the file, and the flags of `check`."""
        try:
            return self.call([command, "--json", *flags, *reading], document)
        except BadInput as error:
            # Only `check` gives errors as data. It knows nothing of `flags`, so it may find others.
            checked = self.call(["check", "--json", *reading], document, range(256)).stdout
            error.diagnostics = [
                Diagnostic.from_json(found)
                for file in json.loads(checked or "[]")
                for found in file["diagnostics"]
                if found["message"] in str(error)
            ]
            raise

    def stream(self, words: Sequence[str]) -> Generator[Any, None, None]:
        """Yield each line of JSON as it comes. Closing the generator ends the command."""
        with (
            tempfile.TemporaryFile() as err,
            self.start(words, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=err) as it,
        ):
            try:
                for line in it.stdout or ():
                    if line.endswith(b"\n"):  # Or else the command died while writing it.
                        yield json.loads(line)
                it.wait()
            finally:
                it.kill()
                it.wait()
            if it.returncode != 0:
                err.seek(0)
                raise error_for(it.returncode, err.read().decode(errors="replace"))
