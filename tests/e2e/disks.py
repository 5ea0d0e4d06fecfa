"""Small disks for a sandbox's store, in a mount namespace that every later command enters."""

import contextlib
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest
from harness import Covey, unshare


class Disk:
    def __init__(self, path: Path) -> None:
        # Where the test's own process sees the store.
        self.path = path

    def used(self) -> int:
        facts = os.statvfs(self.path)
        return (facts.f_blocks - facts.f_bfree) * facts.f_frsize


@contextlib.contextmanager
def mounted_store(covey: Covey, *mount: str, then: str = "true") -> Iterator[Disk]:
    """Run `mount` with these words for the store, and `then` in the same namespace."""
    covey.store.mkdir(exist_ok=True)
    namespace = unshare("--mount", "true")
    hold = ("sh", "-c", f'mount "$@" && {then} && echo mounted && exec cat', "sh")
    with subprocess.Popen(
        [*namespace, *hold, *mount, covey.store] if namespace else ["true"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as holder:
        if not holder.stdout or holder.stdout.readline() != b"mounted\n":
            pytest.skip("this user cannot mount such a disk in a namespace")
        as_user = ("--user", "--preserve-credentials") if os.geteuid() else ()
        enter = ("nsenter", f"--target={holder.pid}", "--mount", *as_user)
        covey.wrapper = (*enter, "env", f"--chdir={covey.cwd}")
        yield Disk(Path(f"/proc/{holder.pid}/root{covey.store}"))


def small_store(covey: Covey, size: str) -> contextlib.AbstractContextManager[Disk]:
    return mounted_store(covey, "-t", "tmpfs", "-o", f"size={size}", "none")
