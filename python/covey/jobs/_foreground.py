"""Runs `covey run` as if this process were it: its output shows here, and Ctrl-C cancels."""

from __future__ import annotations

import codecs
import contextlib
import os
import selectors
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, TextIO

from covey._waiting import slices
from covey.jobs._program import Program

_KEPT_CHARACTERS = 16_384

# Waits for a line that says all is well. If the caller dies instead, so does `covey run`.
_WATCHDOG = 'read -r line || { kill -KILL "$1"; shift; rm -rf -- "$@"; }'


def run_in_foreground(
    program: Program, document: str, flags: list[str], *, quiet: bool, litter: list[Path]
) -> tuple[int, str]:
    """Return the exit code, and the end of standard error unless a terminal has shown it.

    `litter` is deleted if this process is killed. An exception, such as KeyboardInterrupt, cancels
    the job and is raised once that has stopped. A second one kills the job, and does not wait.
    """
    out, err = (None, None) if quiet else (sys.stdout, sys.stderr)
    with tempfile.TemporaryFile() as file:
        file.write(document.encode())
        file.seek(0)
        streams = {"stdin": file, "stdout": _outlet(out), "stderr": _outlet(err)}
        process = program.start(["run", *flags, "-"], **streams)
    with process, contextlib.ExitStack() as stack:
        relay = _Relay(process, out, err)
        try:
            stack.enter_context(_watchdog(process.pid, litter))
            relay.finish()
        except BaseException:
            try:
                process.send_signal(signal.SIGINT)
                relay.finish()
            except BaseException:
                process.send_signal(signal.SIGQUIT)
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(2)
                process.kill()
            raise
    return process.returncode, relay.last_errors


def _outlet(stream: TextIO | None) -> int:
    """A terminal is written to directly, for colours and progress bars. A notebook has none."""
    with contextlib.suppress(AttributeError, OSError, ValueError):
        if stream is not None:
            stream.flush()
            if stream.isatty():
                return stream.fileno()
    return subprocess.PIPE


@contextlib.contextmanager
def _watchdog(pid: int, litter: list[Path]) -> Iterator[None]:
    watchdog = subprocess.Popen(
        ["/bin/sh", "-c", _WATCHDOG, "covey-watchdog", str(pid), *litter],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        yield
    finally:
        watchdog.communicate(b"\n")


class _Relay:
    """Copies a process's pipes to Python's streams."""

    def __init__(
        self, process: subprocess.Popen[bytes], out: TextIO | None, err: TextIO | None
    ) -> None:
        self.last_errors = ""
        self._process = process
        self._selector = selectors.PollSelector()
        for pipe, stream in ((process.stdout, out), (process.stderr, err)):
            if pipe is not None:
                decoder = codecs.getincrementaldecoder("utf-8")("replace")
                self._selector.register(pipe, selectors.EVENT_READ, (pipe, decoder, stream))

    def finish(self) -> None:
        for seconds in slices():
            if not self._selector.get_map():
                break
            for key, _ in self._selector.select(seconds):
                self._copy(*key.data)
        self._process.wait()

    def _copy(self, pipe: IO[bytes], decoder: Any, stream: TextIO | None) -> None:
        data = os.read(pipe.fileno(), 1 << 16)
        if not data:
            self._selector.unregister(pipe)
        text = decoder.decode(data, final=not data)
        if pipe is self._process.stderr:
            self.last_errors = (self.last_errors + text)[-_KEPT_CHARACTERS:]
        # An output that fails must not end the job, whose logs are kept.
        with contextlib.suppress(OSError, ValueError):
            if stream is not None and text:
                encoding = getattr(stream, "encoding", None) or "utf-8"
                stream.write(text.encode(encoding, "replace").decode(encoding))
                stream.flush()
