"""What `make dist` builds, each installed where there is no checkout and no other Covey."""

import os
import re
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest
from harness import DIST, HAS_EXTENSION, REPOSITORY, Covey
from wheels import WHEEL_OF, python_of, wheel_for

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="it takes root")

PROGRAM = """
    import os, covey
    print(covey.__file__)
    covey.connect()
    assert covey.remote_class(dict)(answer=42).get("answer") == 42
    assert covey.run(os.getenv, ["RANK"], framework="pytorch", replicas=2) == ["0", "1"]
"""


# For a user whom only `getent` knows, on a machine with two GPUs and a name service of its own.
ON_A_LOGIN_NODE = """
    covey run -f pytorch -n 2 --gpus 2 -- 'echo rank=$RANK'
    echo '{command: "echo sum=" + (1 + 2)}' >job.jsonnet
    covey submit job.jsonnet && covey attach last && covey ls --json
    wget -qO- "$(covey ui --port 0 --no-browser | sed 's/#.*//')"
    covey server stop
"""
ENTER = """
    mount -t proc proc "$0/proc" && mount --rbind /dev "$0/dev"
    exec chroot --userspec=4321:4321 "$0" /bin/env -i PATH=/bin HOME=/home sh -ec "cd; $1"
"""


def built(pattern: str) -> Path:
    if not (found := list(DIST.glob(pattern)) if DIST else []):
        pytest.skip(f"`make test` did not build {pattern}")
    return found[0]


@needs_root
def test_the_tarballs_program_needs_no_library_and_no_root(covey: Covey) -> None:
    tarball = built("covey-*-linux-*.tar.gz")
    root = covey.root / "machine"
    for name in ("bin", "etc", "dev", "proc", "tmp", "home"):
        (root / name).mkdir(parents=True)
        (root / name).chmod(0o777)
    with tarfile.open(tarball) as archive:
        program = archive.extractfile(f"{tarball.name.removesuffix('.tar.gz')}/bin/covey")
        (root / "bin/covey").write_bytes(program.read())
    shutil.copy(shutil.which("busybox"), root / "bin")
    for name in ("sh", "env", "echo", "sed", "wget"):
        (root / "bin" / name).symlink_to("busybox")
    (root / "bin/getent").write_text("#!/bin/sh\necho ada:x:4321:4321::/home:/bin/sh")
    (root / "bin/nvidia-smi").write_text("#!/bin/sh\necho GPU-a; echo GPU-b")
    (root / "etc/nsswitch.conf").write_text("passwd: sss\nhosts: resolve\n")
    for name in ("covey", "getent", "nvidia-smi"):
        (root / "bin" / name).chmod(0o755)
    covey.env["PATH"] += ":/usr/sbin"
    words = ("--mount", "--pid", "--fork", "--kill-child", "sh", "-c", ENTER, root, ON_A_LOGIN_NODE)
    result = covey.start_program(Path(shutil.which("unshare")), *words).finish()
    assert (result.values("rank"), result.values("sum")) == (["0", "1"], ["3"])
    assert re.search(r'"owner": ?"ada"', result.out)
    assert "<title>Covey</title>" in result.out


@needs_root
def test_the_debian_package_installs_and_its_units_command_serves(covey: Covey) -> None:
    root = covey.root / "machine"
    (root / "var/lib/dpkg").mkdir(parents=True)
    dpkg = ["dpkg", f"--root={root}", "--log=/dev/null", "--force-depends,script-chrootless"]
    subprocess.run([*dpkg, "-i", built("covey_*.deb")], check=True, capture_output=True)
    for name in ("man/man1/covey.1.gz", "bash-completion/completions/covey", "doc/covey/NOTICES"):
        assert (root / "usr/share" / name).stat().st_size > 100
    unit = (root / "lib/systemd/system/covey.service").read_text()
    [command] = re.findall(r"^ExecStart=.* /usr/bin/covey (.*)", unit, re.MULTILINE)
    [options] = re.findall(r'^OPTIONS="(.*):\d+"', (root / "etc/default/covey").read_text(), re.M)
    covey.binary = root / "usr/bin/covey"
    covey.start(*command.replace("$OPTIONS", f"{options}:0").split()).await_output("on http://")
    covey("submit", "--", "echo", "served")
    assert covey("attach", "last").texts == ["served"]
    covey("server", "stop")
    subprocess.run([*dpkg, "--purge", "covey"], check=True, capture_output=True)
    assert not (root / "usr").exists()


def pip_install(covey: Covey, *words: str | Path, base: str | Path = sys.executable) -> Path:
    """Return a new venv, in which the package has run a job and an actor."""
    venv = covey.root / "venv"
    python = venv / "bin/python"
    for command in (
        (base, "-m", "venv", "--system-site-packages", "--without-pip", venv),
        (python, "-m", "pip", "install", "--quiet", "--no-index", *words),
    ):
        subprocess.run(command, cwd=covey.cwd, check=True)
    result = covey.start_program(python, covey.write("program.py", PROGRAM)).finish()
    assert result.lines[0].startswith(str(venv))
    return venv


@pytest.mark.skipif(
    not (HAS_EXTENSION and os.environ.get("COVEY_THOROUGH")), reason="it builds all of HEAD again"
)
def test_pip_installs_from_git(covey: Covey) -> None:
    venv = pip_install(covey, "--no-build-isolation", f"git+file://{REPOSITORY}")
    covey.binary = venv / "bin/covey"
    assert covey("ui", "--port", 0, "--json").json["url"]


@pytest.mark.parametrize("version", WHEEL_OF)
def test_installing_the_wheel_is_the_whole_set_up(covey: Covey, version: str) -> None:
    wheel = wheel_for(version)
    assert {"covey/py.typed", "covey/_native.pyi"} <= set(zipfile.ZipFile(wheel).namelist())
    venv = pip_install(covey, wheel, base=python_of(version))
    python = venv / "bin/python"
    covey.binary = venv / "bin/covey"
    address = covey("pool", "start", "--port", 0, "--cpus", 1).out.strip()
    program = (
        f"import covey; covey.connect({address!r}); print(covey.remote_class(list)('ab').pop())"
    )
    assert covey.start_program(python, "-c", program).finish().out == "b\n"
    covey.start_program(python, "-m", "covey", "pool", "stop").finish()
    covey.await_no_processes()
