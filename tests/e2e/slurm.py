"""The testbed's Slurm. It starts in a second, so each test has a cluster of its own."""

import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pytest
from harness import PATIENCE, REPOSITORY, Covey, Result, Running, Word, read_proc, wait_until

SCRIPT = REPOSITORY / "testbed/slurm.sh"
PREFIX = os.environ.get("SLURM_TESTBED_PREFIX", "")
# Where Slurm's commands are.
PROGRAMS = f"{PREFIX or '/usr'}/bin"


class Slurm:
    """Puts a sandbox's `covey` on the login node."""

    # Further variables for the testbed.
    settings: tuple[str, ...] = ()

    def __init__(self, covey: Covey, directory: str) -> None:
        self.covey = covey
        self.directory = Path(directory)
        place = (f"SLURM_TESTBED_DIR={directory}", f"SLURM_TESTBED_PREFIX={PREFIX}")
        self.script = ("env", *place, *self.settings, "bash", str(SCRIPT))
        covey.wrapper = (*self.script, "exec")
        covey.env |= {"NO_GCE_CHECK": "true"}
        if PREFIX:
            covey.env["PATH"] = covey.env["PATH"].replace(os.defpath, f"{PROGRAMS}:{os.defpath}")
        self.set_target()

    def testbed(self, *words: str) -> None:
        subprocess.run([*self.script, *words], check=True)

    def rebuild(self, **variables: object) -> None:
        """Start an empty cluster in this one's place, with these SLURM_TESTBED_ variables."""
        settings = [f"SLURM_TESTBED_{name.upper()}={value}" for name, value in variables.items()]
        self.testbed("down")
        subprocess.run(["env", *settings, *self.script, "up"], check=True)

    def __call__(self, *words: Word, code: int = 0) -> str:
        """Run one of Slurm's commands, or any other, on the login node."""
        done = subprocess.run(
            [*self.script, "exec", *map(str, words)],
            cwd=self.covey.cwd,
            env=self.covey.env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
            check=False,
        )
        assert done.returncode == code, done.stdout + done.stderr
        return done.stdout

    def release(self) -> tuple[int, ...]:
        return tuple(map(int, re.findall(r"\d+", self("sinfo", "--version"))[:2]))

    def set_target(self, **options: Any) -> None:
        self.covey.set_profile("slurm", {"type": "slurm", "pollInterval": "300ms", **options})

    def start(self, spec: str, *words: Word) -> Running:
        return self.covey.start("run", self.covey.job(spec), "--on", "slurm", *words)

    def run(self, spec: str, *words: Word, code: int = 0) -> Result:
        return self.start(spec, *words).finish(code, self.covey.patience)

    def detach(self, spec: str, *words: Word) -> str:
        return self.covey.detach(self.covey.job(spec), "--on", "slurm", *words)

    def jobs(self, field: str = "%T") -> list[str]:
        """Return a field of every job that Slurm has had, oldest first."""
        return self("squeue", "-h", "--states=all", "--sort=i", "-o", field).splitlines()

    def number(self, index: int) -> str:
        """Return Slurm's id of its first, second... job. A trial submission uses up an id too."""
        wait_until(lambda: len(self.jobs()) >= index, "Slurm to have the job")
        return self.jobs("%A")[index - 1]

    def granted(self) -> list[str]:
        """Return the CPUs and memory of every job and component, oldest first."""
        return re.findall(r" (?:Alloc)?TRES=(cpu=\d+,mem=[\w.]+)", self("scontrol", "show", "job"))

    def await_jobs(self, *states: str) -> None:
        wait_until(lambda: self.jobs() == list(states), f"Slurm's jobs to be {states}")

    def await_reason(self, job: str, text: str) -> None:
        wait_until(lambda: text in self.covey("why", job).out, f"`why` to say {text!r}")

    def processes_on_nodes(self) -> dict[int, str]:
        """The nodes have a PID namespace that the login node's commands are not in."""
        nested = re.compile(rb"^NSpid:(\s+\d+)+$", re.MULTILINE)

        def depth(pid: int) -> int:
            found = nested.search(read_proc(pid, "status"))
            return len(found[0].split()) if found else sys.maxsize

        processes = self.covey.processes().items()
        return {pid: name for pid, name in processes if depth(pid) > depth(os.getpid())}

    def kill_login_node(self) -> None:
        """Kill `covey run` and every deputy."""
        on_nodes = self.processes_on_nodes()
        for pid, name in self.covey.processes().items():
            if name in ("covey", "exe") and pid not in on_nodes:
                os.kill(pid, signal.SIGKILL)

    def find(self, word: str, node: str) -> list[int]:
        """Return, oldest first, the processes on a node whose first argument is `word`."""
        return sorted(
            pid
            for pid in self.processes_on_nodes()
            if read_proc(pid, "cmdline").split(b"\0")[1:2] == [word.encode()]
            and f"SLURMD_NODENAME={node}".encode() in read_proc(pid, "environ")
        )

    def spools(self) -> list[Path]:
        return list(self.covey.root.glob("**/files/slurm-*"))

    def await_nothing_left(self) -> None:
        self.covey.await_no_processes()
        assert self.spools() == []


@contextmanager
def own_slurm(covey: Covey, kind: type[Slurm] = Slurm) -> Iterator[Slurm]:
    if reason := os.environ.get("NO_SLURM_TESTBED"):
        pytest.skip(reason)
    if os.geteuid() != 0 or not shutil.which("slurmd", path=f"{os.defpath}:/usr/sbin"):
        pytest.skip("Slurm's testbed needs root, and the packages that `make test` installs")
    with tempfile.TemporaryDirectory(prefix="slurm-", dir="/tmp") as directory:
        Path(directory).chmod(0o755)
        cluster = kind(covey, directory)
        cluster.testbed("up")
        try:
            yield cluster
        finally:
            cluster.testbed("down")
            covey.close()
