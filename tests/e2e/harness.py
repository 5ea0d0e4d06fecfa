"""Drives the real `covey` binary as a user would, in a sandbox of one test's own."""

import contextlib
import functools
import hashlib
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import textwrap
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import pytest

T = TypeVar("T")
Word = str | int | Path

REPOSITORY = Path(__file__).resolve().parents[2]
EXAMPLES = REPOSITORY / "examples"
FIXTURES = Path(__file__).resolve().parent / "fixtures"
BINARY = Path(os.environ.get("COVEY_BIN") or REPOSITORY / "build/covey").resolve()
DIST = Path(os.environ["COVEY_DIST"]) if "COVEY_DIST" in os.environ else None
# A build that was given a Python has the package with its extension module.
HAS_EXTENSION = any(BINARY.parent.glob("python/covey/_native.*.so"))
PACKAGES = (BINARY.parent if HAS_EXTENSION else REPOSITORY) / "python"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
CONDA_ENVS = Path(os.environ.get("COVEY_ENVS") or CACHE / "covey/envs")

# Seconds until a wait counts as a hang. A test proves "at once" by giving the job a grace period
# or a sleep of ten minutes, which cannot pass in this time, rather than by reading a clock.
PATIENCE = 60

_RAISE_LOOPBACK = """
import fcntl, os, socket, struct, sys
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
fcntl.ioctl(socket.socket(), SIOCSIFFLAGS, struct.pack("16sh22x", b"lo", IFF_UP))
os.execvp(sys.argv[1], sys.argv[1:])
"""


def wait_until(condition: Callable[[], T], what: str, patience: float = PATIENCE) -> T:
    """Return the first true value of `condition`."""
    asked = time.monotonic()
    deadline = asked + patience
    while not (value := condition()):
        if time.monotonic() > deadline:
            pytest.fail(f"gave up waiting for {what}")
        # A condition that starts programs would else take a core from what it waits for.
        time.sleep(min(0.02 + 2 * (time.monotonic() - asked), 0.25))
        asked = time.monotonic()
    return value


@functools.cache
def unshare(flag: str, *probe: str) -> tuple[str, ...]:
    """Return the words that run a command in a new namespace, or none if `probe` fails in one."""
    words = ("unshare", flag) if os.geteuid() == 0 else ("unshare", "--map-root-user", flag)
    if not shutil.which("unshare"):
        return ()
    tried = subprocess.run([*words, *probe], capture_output=True, check=False)
    return words if tried.returncode == 0 else ()


def files_in(directory: Path) -> dict[str, str]:
    """Return the text of every file below a directory, by its path."""
    files = (path for path in directory.rglob("*") if path.is_file())
    return {str(path.relative_to(directory)): path.read_text() for path in files}


def paths_in(directory: Path, pattern: str = "*") -> list[Path]:
    """Like rglob, which fails if a job that is cleaning up removes a folder meanwhile."""
    walked = os.walk(directory)
    paths = (Path(parent, name) for parent, folders, files in walked for name in folders + files)
    return [path for path in paths if path.match(pattern)]


def bytes_in(directory: Path, pattern: str = "*") -> dict[Path, bytes]:
    """Return the content of the files below a directory, but for those that go meanwhile."""
    found = {}
    for path in filter(Path.is_file, paths_in(directory, pattern)):
        with contextlib.suppress(FileNotFoundError):
            found[path] = path.read_bytes()
    return found


def all_pids() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit()]


def read_proc(pid: int, name: str) -> bytes:
    """Return a file of /proc, or nothing if the process has gone."""
    try:
        return Path(f"/proc/{pid}/{name}").read_bytes()
    except OSError:
        return b""


def open_files_of(pid: int) -> Iterator[Path]:
    with contextlib.suppress(OSError):
        for descriptor in Path(f"/proc/{pid}/fd").iterdir():
            with contextlib.suppress(OSError):
                yield descriptor.readlink()


def _status_of(pid: int, key: str) -> int:
    found = re.search(rf"^{key}:\s+(\d+)", read_proc(pid, "status").decode(), re.MULTILINE)
    return int(found[1]) if found else 0


def parent_of(pid: int) -> int:
    return _status_of(pid, "PPid")


def peak_memory_of(pid: int) -> int:
    return _status_of(pid, "VmHWM") * 1024


@dataclass
class Result:
    code: int
    out_bytes: bytes
    err_bytes: bytes

    @property
    def out(self) -> str:
        return self.out_bytes.decode(errors="replace")

    @property
    def err(self) -> str:
        return self.err_bytes.decode(errors="replace")

    @property
    def lines(self) -> list[str]:
        """Standard output, line by line."""
        return self.out.split("\n")[:-1]

    @property
    def texts(self) -> list[str]:
        """The lines without their labels."""
        return [line.partition("] ")[2] for line in self.lines]

    @property
    def json(self) -> Any:
        return json.loads(self.out)

    def records(self, key: str) -> list[dict[str, str]]:
        """Return the `name=value` words of each line that has `key` among them."""
        records = [dict(re.findall(r"(\w+)=(\S*)", line)) for line in self.lines]
        return [record for record in records if key in record]

    def values(self, key: str) -> list[str]:
        """Return, sorted, every value that was printed as `key=value`."""
        return sorted(record[key] for record in self.records(key))


@dataclass
class Running:
    """A `covey` command in the background, leading its own process group like a shell's job."""

    process: subprocess.Popen[bytes]
    out_file: Path
    err_file: Path

    def await_output(self, text: str, count: int = 1, patience: float = PATIENCE) -> None:
        def seen() -> bool:
            ended = self.process.poll() is not None
            output = self.out_file.read_bytes() + self.err_file.read_bytes()
            found = output.count(text.encode()) >= count
            assert found or not ended, f"covey ended without {count} of {text!r}: {output!r}"
            return found

        wait_until(seen, f"{count} of {text!r}", patience)

    def send(self, number: int) -> None:
        self.process.send_signal(number)

    def press_ctrl_c(self) -> None:
        os.killpg(self.process.pid, signal.SIGINT)

    def finish(self, code: int | None = 0, patience: float = PATIENCE) -> Result:
        """Wait for the end, and insist on the exit code unless that is None."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(patience)
        actual = self.process.returncode
        result = Result(actual, self.out_file.read_bytes(), self.err_file.read_bytes())
        if actual is None or code not in (None, actual):
            outcome = "hung" if actual is None else f"exited with {actual}, not {code}"
            pytest.fail(f"covey {outcome}:\n{result.out[-3000:]}\n{result.err[-6000:]}")
        return result


class Covey:
    """A working directory, a home, a store and an environment that nothing else shares."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.cwd = root / "work"
        self.bin = root / "bin"
        self.binary = BINARY
        self.patience = PATIENCE
        # The words that come before the binary's path in every command.
        self.wrapper: tuple[str, ...] = ()
        self.env = {
            "PATH": f"{self.bin}:{os.defpath}",
            "HOME": str(root / "home"),
            "LANG": "C.UTF-8",
            "COVEY_HOME": str(root / "store"),
            "PYTHONDONTWRITEBYTECODE": "1",
            # An idle OpenMP thread would spin on a core that another test needs.
            "OMP_WAIT_POLICY": "passive",
            "E2E_SANDBOX": str(root),
        }
        self._started: list[subprocess.Popen[bytes]] = []
        for directory in (self.cwd, self.bin, root / "home", root / "streams"):
            directory.mkdir()
        for name in ("python", "python3"):
            (self.bin / name).symlink_to(sys.executable)

    @property
    def store(self) -> Path:
        return Path(self.env["COVEY_HOME"])

    def write(self, name: str, text: str) -> Path:
        """Write a file in the working directory, without the text's common indentation."""
        path = self.cwd / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"))
        return path

    def job(self, text: str) -> Path:
        return self.write("job.yaml", text)

    def set_profile(self, name: str, target: dict[str, Any]) -> None:
        """Make this the user's only profile."""
        path = Path(self.env["HOME"], ".config/covey/config.yaml")
        self.write(str(path), json.dumps({"profiles": {name: target}}))

    def install(self, name: str, script: str) -> None:
        """Put an executable on PATH."""
        self.write(str(self.bin / name), script).chmod(0o755)

    def commit(self, directory: Path, tag: str) -> None:
        """Commit and tag all that is in a directory, making it a git repository if need be."""
        git = ("git", "-c", "user.name=Test", "-c", "user.email=test@example.com")
        for words in (("init",), ("add", "."), ("commit", "-m", tag), ("tag", tag)):
            subprocess.run(
                [*git, *words], cwd=directory, env=self.env, capture_output=True, check=True
            )

    def use_conda_env(self, name: str) -> None:
        """Put a conda environment first on PATH, or skip the test."""
        programs = CONDA_ENVS / name / "bin"
        if not (programs / "python").exists():
            pytest.skip(f"there is no conda environment in {programs.parent}")
        self.env["PATH"] = f"{programs}:{self.env['PATH']}"
        self.patience = 5 * PATIENCE

    def keep_gpus_apart(self) -> None:
        """Other tests make up GPUs of the same names. Within a job, claims are the job's own."""
        self.env["COVEY_JOB"] = hashlib.sha256(bytes(self.root)).hexdigest()[:8]

    def isolate_network(self, *, required: bool = False) -> None:
        """Give each later command a network of its own, with only loopback, where that works."""
        raise_loopback = (sys.executable, "-c", _RAISE_LOOPBACK)
        if words := unshare("--net", *raise_loopback, "true"):
            self.wrapper = (*words, *raise_loopback)
        elif required:
            pytest.skip("this user cannot make a network namespace")
        # Without these, Ray and TensorFlow ask cloud metadata services where they are running.
        Path(self.env["HOME"], "ray_bootstrap_config.yaml").write_text("max_workers: 0\n")
        self.env |= {
            "NO_GCE_CHECK": "true",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_raylet_start_wait_time_s": "240",
        }

    def start(self, *words: Word, **options: Any) -> Running:
        """Start a command. `options` go to Popen."""
        return self._start(self.binary, words, self.env, options)

    def start_program(self, program: Path, *words: Word) -> Running:
        return self._start(program, words, self.env, {})

    def start_python(self, script: str, *words: Word, **options: Any) -> Running:
        """Start a script, saved in the working directory, that can import the package."""
        path = self.write(f"main{len(self._started)}.py", script)
        return self._start(self.bin / "python", (path, *words), self.python_env, options)

    def python(self, script: str, *words: Word, code: int | None = 0) -> Result:
        return self.start_python(script, *words).finish(code, self.patience)

    @property
    def python_env(self) -> dict[str, str]:
        return {"PYTHONPATH": str(PACKAGES), "COVEY_BIN": str(self.binary), **self.env}

    def _start(
        self, program: Path, words: tuple[Word, ...], env: dict[str, str], options: dict[str, Any]
    ) -> Running:
        stem = self.root / "streams" / str(len(self._started))
        out_file, err_file = stem.with_suffix(".out"), stem.with_suffix(".err")
        with out_file.open("wb") as out, err_file.open("wb") as err:
            process = subprocess.Popen(
                [*self.wrapper, str(program), *map(str, words)],
                cwd=self.cwd,
                env=env,
                start_new_session=True,
                **{"stdin": subprocess.DEVNULL, "stdout": out, "stderr": err, **options},
            )
        self._started.append(process)
        return Running(process, out_file, err_file)

    def __call__(self, *words: Word, code: int | None = 0, **options: Any) -> Result:
        """Run a command to its end, and insist on its exit code."""
        return self.start(*words, **options).finish(code, self.patience)

    def run(self, spec: str, *words: Word, code: int | None = 0) -> Result:
        return self("run", self.job(spec), *words, code=code)

    def detach(self, *words: Word) -> str:
        """Start a job with `run --detach` and return its id."""
        return self("run", "--detach", *words).out.strip()

    def plan(self, spec: str, *words: Word) -> list[dict[str, Any]]:
        """Return the processes that a spec would start."""
        return list(self("plan", "--json", self.job(spec), *words).json["processes"])

    def status(self, job: str = "last") -> dict[str, Any]:
        return dict(self("status", job, "--json").json)

    def jobs(self, *words: Word) -> list[dict[str, Any]]:
        return list(self("ls", "--json", *words).json)

    def fetch(self, job: str = "last") -> dict[str, str]:
        """Return the files that `cp` brings into a new directory."""
        directory = self.root / "copies" / str(len(self._started))
        self("cp", job, directory)
        return files_in(directory)

    def await_file(self, name: str) -> None:
        wait_until((self.cwd / name).exists, f"the file {name}")

    def processes(self) -> dict[int, str]:
        """Return the name of every live process that this sandbox started, however indirectly."""
        mark = f"E2E_SANDBOX={self.root}".encode()
        return {
            pid: read_proc(pid, "comm").decode().strip()
            for pid in all_pids()
            if mark in read_proc(pid, "environ").split(b"\0")
        }

    def await_no_processes(self) -> None:
        wait_until(lambda: not self.processes(), "every process to end")

    def supervisors(self) -> list[int]:
        """Return a server's supervisors, which have no environment but keep their journal open."""
        return [
            pid
            for pid in all_pids()
            if read_proc(pid, "cmdline").startswith(b"covey\0__supervise\0")
            and any(file.is_relative_to(self.root) for file in open_files_of(pid))
        ]

    def close(self) -> None:
        """Kill whatever the test left running."""
        while pids := {*self.processes(), *self.supervisors()}:
            # A supervisor's agents bear no mark either, and would wait minutes for another.
            for pid in pids | {child for child in all_pids() if parent_of(child) in pids}:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
        for process in self._started:
            with process:  # Closes its pipes and reaps it.
                process.kill()
