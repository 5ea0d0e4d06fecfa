"""What every benchmark needs: the launchers' commands, and ways to run and time them."""

import os
import shlex
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

RANKS = 4

Command = Sequence[str]


class BenchError(Exception):
    """A run went wrong, so it has no figure."""


@dataclass(frozen=True)
class Bench:
    binary: Path
    peers: Path
    scratch: Path
    quick: bool

    @property
    def store(self) -> Path:
        return self.scratch / "store"

    def covey(self, *program: str, processes: int = RANKS, replicas: int = 1) -> Command:
        size = ["-n", str(processes), "--replicas", str(replicas)]
        return [str(self.binary), "run", "-f", "pytorch", *size, "--", *program]

    def mpirun(self, *program: str) -> Command:
        options = ["--allow-run-as-root", "--oversubscribe", "-n", str(RANKS)]
        return [str(self.peers / "mpirun"), *options, *program]

    def torchrun(self, *program: str) -> Command:
        options = ["--nproc-per-node", str(RANKS), "--no-python"]
        return [str(self.peers / "torchrun"), *options, *program]

    @contextmanager
    def running(
        self, command: Command, stdout: int = subprocess.DEVNULL
    ) -> Iterator[subprocess.Popen[bytes]]:
        """Start a command. On the way out, wait for it and insist that it succeeded."""
        env = os.environ | {"COVEY_HOME": str(self.store), "TMPDIR": str(self.scratch)}
        with tempfile.TemporaryFile() as errors:
            with subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=stdout, stderr=errors, env=env
            ) as process:
                try:
                    yield process
                except BaseException:
                    process.terminate()
                    raise
            if process.returncode != 0:
                errors.seek(0)
                said = errors.read().decode(errors="replace")[-2000:]
                raise BenchError(f"{shlex.join(command)} exited with {process.returncode}\n{said}")

    def milliseconds(self, command: Command) -> float:
        """Return the time from starting a command to reaping it."""
        start = time.perf_counter()
        with self.running(command) as process:
            process.wait()
            return (time.perf_counter() - start) * 1000

    def take_turns(
        self, measure: Callable[[Command], float], commands: Sequence[Command], rounds: int
    ) -> list[float]:
        """Measure each command once a round, and return each one's median.

        The order reverses every round, so that no command always runs in the wake of another.
        """
        samples: list[list[float]] = [[] for _ in commands]
        turns = list(zip(commands, samples, strict=True))
        for _ in range(1 if self.quick else rounds):
            for command, figures in turns:
                figures.append(measure(command))
            turns.reverse()
        return [statistics.median(figures) for figures in samples]
