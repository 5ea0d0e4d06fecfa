"""Programs with actors, the pools that they use, and machines made of network namespaces."""

import os
import subprocess
import textwrap
from pathlib import Path

import pytest
from harness import HAS_EXTENSION, Covey, Result, Running, Word, read_proc, unshare, wait_until

# What every program begins with. pytest itself would take longer to import than most of them run.
PRELUDE = """
import contextlib, os, signal, sys, time
import covey
import covey as parl
from covey.remote.exceptions import *

@contextlib.contextmanager
def raises(*kinds, match=""):
    try:
        yield
    except kinds[0] as error:
        assert all(isinstance(error, kind) for kind in kinds), type(error).__mro__
        assert match in str(error), str(error)
    else:
        raise SystemExit(f"there was no {kinds[0].__name__} with {match!r}")

def until(condition):
    while not condition():
        time.sleep(0.02)

def step(name):
    '''Say that the program has got here, and wait for the test to let it go on.'''
    print(name, flush=True)
    until(lambda: os.path.exists(os.path.join(os.environ["E2E_SANDBOX"], name)))

def used(what="cpus"):
    return covey.pool_status()[what]["used"]

class Plain:
    def __init__(self, value=0):
        self.value = value
    def add(self, amount=1):
        self.value += amount
        return self.value
    def echo(self, value):
        return value
    def call(self, function, *args):
        return function(*args)
    def pid(self):
        return os.getpid()
    def hang(self):
        print("hanging")
        time.sleep(600)

Actor = covey.remote_class(Plain)
Eager = covey.remote_class(wait=False)(Plain)
"""


class Pools:
    def __init__(self, covey: Covey) -> None:
        if not HAS_EXTENSION:
            pytest.skip("the build has no Python package; `make test` makes one if it has conda")
        self.covey = covey
        (covey.root / "tmp").mkdir(exist_ok=True)
        covey.env = covey.python_env | {"TMPDIR": str(covey.root / "tmp")}
        self.address = ""

    def start(self, *words: Word, cpus: int = 4) -> str:
        """Start a pool, which later programs connect to."""
        port = () if "--port" in words else ("--port", 0)
        self.address = self.covey("pool", "start", "--cpus", cpus, *port, *words).out.strip()
        return self.address

    def launch(self, script: str, connect: str | None = "") -> Running:
        """Start a program. `connect` is more arguments for its connect(), or None for no call."""
        address = repr(self.address) if self.address else "None"
        joining = "" if connect is None else f"covey.connect({address}, {connect})\n"
        return self.covey.start_python(PRELUDE + joining + textwrap.dedent(script))

    def run(self, script: str, connect: str | None = "", code: int = 0) -> Result:
        return self.launch(script, connect).finish(code, self.covey.patience)

    def release(self, step: str) -> None:
        (self.covey.root / step).touch()

    def status(self) -> dict:
        return self.covey("pool", "status", self.address, "--json").json

    def await_status(self, what: str, condition) -> None:
        wait_until(lambda: condition(self.status()), what)

    def find(self, role: str) -> list[int]:
        """Return the heads or the workers that run in the background."""
        wanted = [b"__pool", role.encode()]
        pids = self.covey.processes()
        return sorted(pid for pid in pids if read_proc(pid, "cmdline").split(b"\0")[1:3] == wanted)

    def await_nothing_left(self) -> None:
        self.covey.await_no_processes()
        assert os.listdir(self.covey.root / "tmp") == []


class Machines:
    """Two network namespaces with a cable between them, each with a store of its own."""

    HOSTS = ("10.77.0.1", "10.77.0.2")

    def __init__(self, covey: Covey) -> None:
        if os.geteuid() != 0 or not unshare("--net", "true"):
            pytest.skip("joining network namespaces needs root")
        self.covey = covey
        self._holders = [self._hold_namespace() for _ in self.HOSTS]
        self._ip(0, f"link add cable type veth peer name cable netns {self._holders[1]}")
        for index, host in enumerate(self.HOSTS):
            for words in (f"addr add {host}/24 dev cable", "link set cable up", "link set lo up"):
                self._ip(index, words)

    def _hold_namespace(self) -> int:
        words = ("--net", "sh", "-c", "echo held; exec sleep 600")
        holder = self.covey.start_program(Path("unshare"), *words)
        holder.await_output("held")
        return holder.process.pid

    def _enter(self, index: int) -> tuple[str, ...]:
        return "nsenter", "--net", f"--target={self._holders[index]}"

    def _ip(self, index: int, words: str) -> None:
        subprocess.run([*self._enter(index), "ip", *words.split()], check=True)

    def use(self, index: int) -> None:
        """Run the later commands on this one."""
        self.covey.wrapper = self._enter(index)
        self.covey.env["COVEY_HOME"] = str(self.covey.root / f"store-{index}")

    def set_cable(self, *, carries: bool) -> None:
        """Packets vanish without a word, as neither end's own link goes down."""
        for index, other in enumerate(reversed(self.HOSTS)):
            nowhere = f"replace {other} lladdr 02:00:00:00:00:99 nud permanent"
            self._ip(index, f"neigh {f'del {other}' if carries else nowhere} dev cable")
