"""A snapshot that no job has gives way when the server's disk is short of room."""

import hashlib
import io
import os
import tarfile

from harness import Covey
from queueing import until_exists
from serving import Server, await_state, submit
from test_server_durability import SmallDisk, disk  # noqa: F401

MIB = 1 << 20
ONE_CPU = "roles: {worker: {resources: cpu=1}}"


def stored(small: SmallDisk) -> set[str]:
    return set(os.listdir(small.hog.with_name("snapshots")))


def submit_with_data(covey: Covey, small: SmallDisk, size: int) -> tuple[str, str]:
    """Return a job that has to wait for the CPU, and its snapshot."""
    (covey.cwd / "data").write_bytes(os.urandom(size))
    before = stored(small)
    job = submit(covey, f"{{command: 'true', {ONE_CPU}}}")
    [snapshot] = stored(small) - before
    return job, snapshot


def test_an_upload_a_submission_and_a_start_each_make_room(covey: Covey, disk: SmallDisk) -> None:  # noqa: F811
    covey("server", "start", "--capacity", "cpu=1")
    blocker = submit(covey, f"{{command: '{until_exists('go')}', {ONE_CPU}}}")
    await_state(covey, blocker, "Running")
    waiting, needed = submit_with_data(covey, disk, 1000)

    def leave_unused_snapshot(size: int) -> str:
        job, snapshot = submit_with_data(covey, disk, size)
        covey("rm", "--force", job)
        assert snapshot in stored(disk)
        return snapshot

    first = leave_unused_snapshot(14 * MIB)
    second = leave_unused_snapshot(14 * MIB)
    assert first not in stored(disk)

    disk.fill()
    covey("submit", "--no-snapshot", "--", "true")
    assert second not in stored(disk)

    disk.hog.unlink()
    third = leave_unused_snapshot(12 * MIB)
    disk.fill()
    (covey.root / "go").touch()
    covey("wait", waiting)
    assert third not in stored(disk)
    assert needed in stored(disk)


def test_a_snapshot_that_was_just_uploaded_waits_for_its_job(covey: Covey, disk: SmallDisk) -> None:  # noqa: F811
    # Outside the small disk's namespace, this directory is another.
    (covey.store / "token").symlink_to(disk.hog.with_name("token"))
    server = Server(covey)
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        entry = tarfile.TarInfo("data")
        entry.size = 8 * MIB
        tar.addfile(entry, io.BytesIO(bytes(entry.size)))
    digest = hashlib.sha256(archive.getvalue()).hexdigest()
    assert server.request("PUT", f"/api/v1/snapshots/{digest}", archive.getvalue()).status == 201
    disk.fill()
    assert "disk is full" in covey("submit", "--", "true", code=3).err
    disk.hog.unlink()
    spec = "{name: a, command: wc -c < data}"
    job = server.request("POST", f"/api/v1/jobs?snapshot={digest}", spec).json["id"]
    assert covey("attach", job).texts == [str(8 * MIB)]
