"""Machines that a sandbox's `covey` reaches only by ssh: three boxes, or a Slurm's login node."""

import contextlib
import os
import shlex
import signal
import subprocess
import textwrap
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import pytest
from harness import (
    CONDA_ENVS,
    PACKAGES,
    PATIENCE,
    REPOSITORY,
    Covey,
    Result,
    Running,
    Word,
    all_pids,
    parent_of,
    read_proc,
    wait_until,
)
from slurm import Slurm

SCRIPT = REPOSITORY / "testbed/hosts.sh"
BOXES = ("box1", "box2", "box3")
ADDRESSES = {"box1": "192.0.2.1", "box2": "192.0.2.2", "box3": "192.0.2.3"}
HOME = "/home/ml"
# Covey's default directory on a host, below the home.
REMOTE = ".local/state/covey/remote"
ML = 4242
# The package's modules are links to its sources.
_READABLE = dict.fromkeys((CONDA_ENVS, PACKAGES, REPOSITORY / "python"))
SHARE = ":".join(str(path) for path in _READABLE if path.exists())


def need_sshd() -> None:
    if reason := os.environ.get("NO_HOSTS_TESTBED"):
        pytest.skip(reason)
    if os.geteuid() != 0 or not Path("/usr/sbin/sshd").exists():
        pytest.skip("tests over ssh need root, and the packages that `make test` installs")


def until_exists(name: str) -> str:
    """Return shell text that waits for a file in the user's home, outside any snapshot."""
    return f"until [ -e ~/{name} ]; do sleep 0.2; done"


def conda_setup(covey: Covey, name: str) -> list[str]:
    """Return the `setup` lines for a conda environment and Covey's package, or skip the test."""
    programs = CONDA_ENVS / name / "bin"
    if not (programs / "python").exists():
        pytest.skip(f"there is no conda environment in {programs.parent}")
    covey.patience = 5 * PATIENCE
    return [
        f"export PATH={shlex.quote(str(programs))}:$PATH PYTHONPATH={shlex.quote(str(PACKAGES))}",
        f"export NO_GCE_CHECK=true OMP_WAIT_POLICY={covey.env['OMP_WAIT_POLICY']}",
    ]


def _namespace(pid: int, kind: str) -> str:
    try:
        return os.readlink(f"/proc/{pid}/ns/{kind}")
    except OSError:
        return ""


def _users_processes(init: int, kind: str) -> dict[int, str]:
    """Return the command lines of the live processes, but root's, in a namespace of `init`'s."""
    namespace = _namespace(init, kind)
    assert namespace, "the machine has gone"
    lines = {
        pid: read_proc(pid, "cmdline").replace(b"\0", b" ").decode(errors="replace").strip()
        for pid in all_pids()
        if _namespace(pid, kind) == namespace and b"\nUid:\t0\t" not in read_proc(pid, "status")
    }
    return {pid: line for pid, line in lines.items() if line}


def _names_in_network(namespace: str) -> dict[int, str]:
    """Unlike a sandbox's mark, this finds what a server starts with no environment."""
    return {
        pid: read_proc(pid, "comm").decode().strip()
        for pid in all_pids()
        if _namespace(pid, "net") == namespace
        and _namespace(pid, "pid") == _namespace(os.getpid(), "pid")
    }


def _kill_all(find: Callable[[], Iterable[int]]) -> None:
    """Stop them first, so that none of them sees another die."""
    while pids := list(find()):
        for number in (signal.SIGSTOP, signal.SIGKILL):
            for pid in pids:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, number)


def _output_of(*words: Word, code: int | None = 0) -> str:
    done = subprocess.run(
        list(map(str, words)),
        env={"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=5 * PATIENCE,
        check=False,
    )
    assert code in (None, done.returncode), done.stdout + done.stderr
    return done.stdout


def _write_as_ml(path: Path, text: str, mode: int) -> None:
    for parent in reversed(path.parents):
        if not parent.exists():
            parent.mkdir()
            os.chown(parent, ML, ML)
    path.write_text(textwrap.dedent(text).lstrip("\n"))
    os.chown(path, ML, ML)
    path.chmod(mode)


def _children_of(parent: int) -> list[int]:
    return [pid for pid in all_pids() if parent_of(pid) == parent]


class Box:
    """One machine. Nothing here goes through its sshd, so it works on one that is cut off."""

    def __init__(self, name: str, init: int, laptop: tuple[str, ...]) -> None:
        self.name = name
        self.address = ADDRESSES[name]
        self._init = init
        self._laptop = laptop

    def path(self, name: str = "") -> Path:
        """Return where the test sees a path of the box. A relative one starts in `ml`'s home."""
        return Path(f"/proc/{self._init}/root{Path(HOME, name)}")

    def remote(self, name: str) -> list[str]:
        """Return the names in a folder of Covey's default directory."""
        folder = self.path(f"{REMOTE}/{name}")
        return sorted(os.listdir(folder)) if folder.exists() else []

    def as_root(self, script: str) -> str:
        """Run shell text. Its mounts and its changes to the network stay in this box."""
        enter = ("nsenter", f"--target={self._init}", "--pid", "--mount", "--net", "--uts", "--ipc")
        return _output_of(*enter, "sh", "-ec", script)

    def write(self, name: str, text: str = "", mode: int = 0o644) -> None:
        _write_as_ml(self.path(name), text, mode)

    def install(self, name: str, script: str) -> None:
        """Put an executable on the PATH of this box alone."""
        self.as_root("mountpoint -q /usr/local/bin || mount -t tmpfs -o mode=755 x /usr/local/bin")
        self.write(f"/usr/local/bin/{name}", script, 0o755)

    def replace(self, name: str, text: str) -> None:
        """Give this box its own version of a file that all machines share, such as /etc/hosts."""
        own = self.as_root("mktemp /run/hosts/own-XXXXXX").strip()
        self.path(own).write_text(text)
        self.as_root(f"chmod 644 {own}; mount --bind {own} {name}")

    def set_account(self, shell: str = "/bin/bash", password: str = "") -> None:
        hashed = _output_of("openssl", "passwd", "-6", password).strip() if password else "*"
        lines = self.path("/etc/passwd").read_text().splitlines()
        lines = [line for line in lines if not line.startswith("ml:")]
        self.replace("/etc/passwd", "\n".join([*lines, f"ml:{hashed}:{ML}:{ML}::{HOME}:{shell}\n"]))

    def forget_key(self) -> None:
        self.replace("/run/hosts/user.pub", "")

    def mount(self, place: str, options: str) -> None:
        """Put an empty disk of `ml`'s there, with tmpfs's options."""
        self.as_root(f"mkdir -p {place}; mount -t tmpfs -o uid={ML},gid={ML},{options} x {place}")

    def sshd_log(self) -> str:
        return self.path(f"/run/hosts/{self.name}.log").read_text()

    def sign_ins(self) -> int:
        return self.sshd_log().count("Accepted ")

    def received(self) -> int:
        """Return how many bytes have come over its network."""
        return int(read_proc(self._init, "net/dev").partition(b"eth0:")[2].split()[0])

    def block(self, *addresses: str) -> None:
        """Lose all that it sends to these addresses."""
        self.as_root("; ".join(f"ip route add blackhole {address}" for address in addresses))

    def processes(self) -> dict[int, str]:
        """Return its users' command lines, with those of their sshd, by the test's own pids."""
        return _users_processes(self._init, "pid")

    def runs(self, text: str) -> bool:
        return any(line.startswith(text) for line in self.processes().values())

    def kill_processes(self) -> None:
        _kill_all(self.processes)

    def cut(self) -> None:
        _output_of(*self._laptop, "ip", "link", "set", self.name, "down")

    def restore(self) -> None:
        _output_of(*self._laptop, "ip", "link", "set", self.name, "up")


class Hosts:
    """Puts a sandbox's `covey` on the laptop, with a profile `ssh` of the three boxes."""

    def __init__(self, covey: Covey, init: int) -> None:
        self.covey = covey
        self._network, self._testbed = _namespace(init, "net"), parent_of(init)
        # Commands stay in the test's PID namespace, so they need a /proc of that.
        enter = ("nsenter", f"--target={init}", "--net", "--uts", "--mount")
        self._laptop = (*enter, "unshare", "--mount-proc")
        covey.wrapper = (*self._laptop, "env", f"--chdir={covey.cwd}")
        inits = [pid for child in _children_of(init) for pid in _children_of(child)]
        named = {read_proc(pid, "cmdline").split(b"\0")[-2].decode(): pid for pid in inits}
        self.boxes = [Box(name, named[name], self._laptop) for name in BOXES]
        self.config = covey.root / "ssh_config"
        self.setup: list[str] = []
        self.configure("")
        self.set_target()

    def __iter__(self) -> Iterator[Box]:
        return iter(self.boxes)

    def __getitem__(self, name: str) -> Box:
        return self.boxes[BOXES.index(name)]

    def configure(self, text: str) -> None:
        """Put these lines before the usual ones of ssh's configuration, over which they win."""
        usual = "User ml\nIdentityFile /run/hosts/user\nUserKnownHostsFile /run/hosts/known_hosts\n"
        # The default key exchange costs several times the CPU of all the rest of a sign-in.
        usual += "KexAlgorithms curve25519-sha256\n"
        self.config.write_text(f"{textwrap.dedent(text)}\nHost *\n{usual}")

    def set_target(self, **options: Any) -> None:
        """An option that is None is left out. `setup` comes after the lines of `use_conda_env`."""
        target = {"type": "ssh", "hosts": BOXES, "sshOptions": ["-F", str(self.config)]}
        target |= {"lostAfter": "12s", **options}
        target["setup"] = [*self.setup, *options.get("setup", ())] or None
        self.covey.set_profile("ssh", {k: v for k, v in target.items() if v is not None})

    def use_conda_env(self, name: str) -> None:
        self.setup = conda_setup(self.covey, name)
        self.set_target()

    def share_home(self) -> None:
        self.boxes[0].as_root("install -d -o ml -g ml -m 700 /run/hosts/home")
        for box in self:
            box.as_root(f"mount --bind /run/hosts/home {HOME}")

    def confuse_addresses(self) -> None:
        """Each box gets an alias, knows only itself, as 127.0.1.1, and has Docker's address."""
        self.configure("".join(f"Host gpu-{box.name}\nHostName {box.address}\n" for box in self))
        for box in self:
            box.replace("/etc/hosts", f"127.0.0.1 localhost\n127.0.1.1 {box.name}\n")
            # This index puts it before eth0 in a list of interfaces.
            box.as_root("ip link add docker0 index 50 up type bridge")
            box.as_root("ip addr add 172.17.0.1/16 dev docker0")
        self.set_target(hosts=[f"gpu-{name}" for name in BOXES])

    def on_laptop(self, *words: Word, code: int | None = 0) -> str:
        return _output_of(*self._laptop, *words, code=code)

    def ssh(self, host: str, command: str, code: int | None = 0) -> str:
        """Run a command with plain ssh, which counts as a sign-in."""
        return self.on_laptop("ssh", "-F", self.config, host, command, code=code)

    def start(self, spec: str, *words: Word) -> Running:
        return self.covey.start("run", self.covey.job(spec), "--on", "ssh", *words)

    def run(self, spec: str, *words: Word, code: int = 0) -> Result:
        return self.start(spec, *words).finish(code, self.covey.patience)

    def detach(self, spec: str, *words: Word) -> str:
        return self.covey.detach(self.covey.job(spec), "--on", "ssh", *words)

    def touch(self, name: str) -> None:
        """Make a file in `ml`'s home on every box."""
        for box in self:
            box.write(name)

    def sign_ins(self) -> list[int]:
        return [box.sign_ins() for box in self]

    def cut_laptop(self) -> None:
        # Its interface is also the boxes' switch, so that has to stay up.
        self.on_laptop("ip", "addr", "del", "192.0.2.100/24", "dev", "lan")

    def restore_laptop(self) -> None:
        self.on_laptop("ip", "addr", "add", "192.0.2.100/24", "dev", "lan")

    def processes_on_laptop(self) -> dict[int, str]:
        names = _names_in_network(self._network)
        return {pid: name for pid, name in names.items() if pid != self._testbed}

    def kill_laptop(self) -> None:
        _kill_all(self.processes_on_laptop)

    def await_nothing_left(self, *names: str) -> None:
        for box in map(self.__getitem__, names or BOXES):
            wait_until(lambda b=box: not b.processes(), f"the processes on {box.name} to end")
            wait_until(lambda b=box: not b.remote("jobs"), f"jobs/ on {box.name} to be empty")


@contextlib.contextmanager
def own_hosts(covey: Covey) -> Iterator[Hosts]:
    need_sshd()
    with subprocess.Popen(
        ["bash", SCRIPT, "sh", "-c", "echo up; exec cat"],
        cwd="/",
        env={"PATH": os.defpath, "SHARE": SHARE},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as testbed:
        assert testbed.stdout and testbed.stdout.readline() == b"up\n", "the hosts did not start"
        [init] = _children_of(testbed.pid)
        hosts = Hosts(covey, init)
        try:
            yield hosts
        finally:
            hosts.kill_laptop()
            covey.close()


class Login(Slurm):
    """Puts a sandbox's `covey` on a laptop, whose files the cluster's user `ml` cannot read."""

    settings = ("SLURM_TESTBED_LOGIN=1", f"SLURM_TESTBED_SHARE={SHARE}")

    def __init__(self, covey: Covey, directory: str) -> None:
        self.config = Path(directory, "run/ssh/config")
        # Where the test sees `ml`'s home.
        self.home = Path(directory, "run/home/ml")
        self.setup: list[str] = []
        super().__init__(covey, directory)
        covey.root.chmod(0o700)
        covey.wrapper = (*self.script, "laptop")

    def set_target(self, **options: Any) -> None:
        """An option that is None is left out. `setup` comes after the lines of `use_conda_env`."""
        target = {"login": "login", "sshOptions": ["-F", str(self.config)], **options}
        target["setup"] = [*self.setup, *options.get("setup", ())] or None
        super().set_target(**{key: value for key, value in target.items() if value is not None})

    def use_conda_env(self, name: str) -> None:
        self.setup = conda_setup(self.covey, name)
        self.set_target()

    def write(self, name: str, text: str = "", mode: int = 0o644) -> None:
        _write_as_ml(self.home / name, text, mode)

    def ssh(self, command: str, code: int | None = 0) -> str:
        """Run a command on the login node with plain ssh, which counts as a sign-in."""
        ssh = ("ssh", "-F", self.config, "login", command)
        return _output_of(*self.script, "laptop", *ssh, code=code)

    def sign_ins(self) -> int:
        return (self.directory / "log/sshd.log").read_text().count("Accepted ")

    def _init(self) -> int:
        return int((self.directory / "run/sandbox.pid").read_text().split()[0])

    def processes(self) -> dict[int, str]:
        """Return the command lines of `ml` in the whole cluster."""
        return _users_processes(self._init(), "pid")

    def processes_on_login_node(self) -> dict[int, str]:
        return _users_processes(self._init(), "net")

    def processes_on_laptop(self) -> dict[int, str]:
        network = Path(f"/proc/{self._init()}/root/run/netns/laptop")
        return _names_in_network(f"net:[{network.stat().st_ino}]")

    def kill_login_node(self) -> None:
        """Kill all that `ml` has there, and all on the laptop."""
        _kill_all(lambda: [*self.processes_on_login_node(), *self.processes_on_laptop()])

    def cut_laptop(self) -> None:
        self("ip", "link", "set", "laptop", "down")

    def restore_laptop(self) -> None:
        self("ip", "link", "set", "laptop", "up")

    def await_nothing_left(self) -> None:
        wait_until(lambda: not self.processes(), "the processes in the cluster to end")
        wait_until(lambda: not list(self.home.glob(f"{REMOTE}/jobs/*")), "jobs/ to be empty")
