"""An outcome that was reported survives a power cut.

The store is on a loop device. A copy of its image has what a disk would have after a power cut:
what was synced, and nothing that the kernel still holds.
"""

import contextlib
import re
import shutil
import subprocess
import uuid
from collections.abc import Iterator
from pathlib import Path

import pytest
from disks import mounted_store
from harness import Covey


@contextlib.contextmanager
def until_power_cut(covey: Covey) -> Iterator[None]:
    image = covey.root / "disk.img"
    mkfs = shutil.which("mkfs.ext4", path="/usr/sbin:/sbin") or pytest.skip("no mkfs.ext4")
    subprocess.run([mkfs, "-q", image, "32m"], check=True, capture_output=True)
    with mounted_store(covey, "-o", "loop,commit=600", str(image)):
        yield
        shutil.copyfile(image, covey.root / "cut.img")
        covey.close()


def after_power_cut(covey: Covey) -> contextlib.AbstractContextManager[object]:
    boot = covey.write(str(covey.root / "boot_id"), f"{uuid.uuid4()}\n")
    reboot = f"mount --bind {boot} /proc/sys/kernel/random/boot_id"
    return mounted_store(covey, "-o", "loop", str(covey.root / "cut.img"), then=reboot)


def states(covey: Covey) -> dict[str, str]:
    return {job["name"]: job["state"] for job in covey.jobs()}


@pytest.mark.parametrize(("command", "state"), [("true", "Succeeded"), ("false", "Failed")])
def test_the_outcome_of_a_run_survives(covey: Covey, command: str, state: str) -> None:
    with until_power_cut(covey):
        covey("run", "--name", "old", "--", "true")
        # The index is then on the disk, and lacks the next job.
        subprocess.run([*covey.wrapper, "sync", "--file-system", covey.store], check=True)
        told = covey("run", "--json", "--name", "new", "--", command, code=None).json
    with after_power_cut(covey):
        assert states(covey) == {"old": "Succeeded", "new": state}
        assert covey.status("new")["reason"] == told["reason"]


@pytest.mark.parametrize("has_server", [True, False])
def test_the_outcome_of_a_submitted_job_survives(covey: Covey, has_server: bool) -> None:
    go = covey.root / "go"
    with until_power_cut(covey):
        script = f"touch {covey.cwd}/begun; until [ -e {go} ]; do sleep 0.02; done"
        covey("submit", "--name", "job", "--", script)
        covey.await_file("begun")
        if not has_server:
            covey("server", "stop")
        go.touch()
        covey("wait", "job")
    with after_power_cut(covey):
        assert states(covey) == {"job": "Succeeded"}


def test_a_run_is_told_to_have_ended_only_after_its_files_are_synced(covey: Covey) -> None:
    if not shutil.which("strace"):
        pytest.skip("there is no strace")
    covey("run", "--", "true")
    trace = covey.root / "trace"
    covey.wrapper = ("strace", "-fy", "-s", "99", "-e", "trace=fsync,write", "-o", str(trace))
    job = covey("run", "--json", "--", "true").json["id"]
    calls = trace.read_text()
    between = calls[calls.index('\\"final\\"') : calls.rindex('"covey: ')]
    synced = {Path(path).name for path in re.findall(r"fsync\(\d+<(.*?)>", between)}
    assert synced == {"journal", "job.json", job, "jobs"}
