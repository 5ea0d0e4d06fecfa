"""A pool for one program, which ends when the program does."""

import os
import subprocess
import sys
from pathlib import Path

from covey._binary import find_binary
from covey.remote._wire import Note, from_note, to_note
from covey.remote.exceptions import PoolUnavailable


class PrivatePool:
    def __init__(self, options: Note) -> None:
        self.address = f"@covey-pool/{os.urandom(8).hex()}"
        self.key = os.urandom(32).hex()
        settings = {
            "address": self.address,
            "key": self.key,
            "has_head": True,
            "has_worker": True,
            "python": [sys.executable],
            "packages": [str(Path(os.path.abspath(__file__)).parents[2]), *sys.path],
        }
        reader, self._lifeline = os.pipe()
        try:
            # In a session of its own, so that Ctrl-C is the program's to handle.
            self._process = subprocess.Popen(
                [find_binary(), "__pool"],
                stdin=reader,
                stdout=subprocess.PIPE,
                start_new_session=True,
            )
        except BaseException:
            self.let_go()
            raise
        finally:
            os.close(reader)
        try:
            self._await_start(settings | options)
        except BaseException:
            self.stop()
            raise

    def _await_start(self, settings: Note) -> None:
        os.write(self._lifeline, to_note(settings) + b"\n")
        assert self._process.stdout
        with self._process.stdout as said:
            outcome = from_note(said.readline() or b'{"error": "it ended at once"}')
        if "error" in outcome:
            raise PoolUnavailable(f"cannot start a pool: {outcome['error']}")

    def let_go(self) -> None:
        os.close(self._lifeline)

    def stop(self) -> None:
        self.let_go()
        self._process.wait()
