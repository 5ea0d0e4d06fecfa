"""What /proc says about a launcher's processes."""

import subprocess
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from bench.harness import RANKS, BenchError

PROC = Path("/proc")


def family(root: int) -> dict[int, str]:
    """Return the name of a process and of each of its descendants, by pid."""
    names: dict[int, str] = {}
    children: defaultdict[int, list[int]] = defaultdict(list)
    for directory in PROC.glob("[0-9]*"):
        with suppress(OSError):  # It has just ended.
            head, _, tail = (directory / "stat").read_text(errors="replace").rpartition(")")
            names[int(directory.name)] = head.partition("(")[2]
            children[int(tail.split()[1])].append(int(directory.name))
    members = [root]
    for pid in members:
        members.extend(children[pid])
    return {pid: names.get(pid, "") for pid in members}


def await_launcher(process: subprocess.Popen[bytes], program: str) -> list[int]:
    """Wait until every rank runs `program`, and return all of the job's other processes."""
    while process.poll() is None:
        members = family(process.pid)
        others = [pid for pid, name in members.items() if name != program]
        if len(members) - len(others) == RANKS:
            return others
        time.sleep(0.02)
    raise BenchError(f"{process.args!r} ended before all of its ranks were seen")


def peak_bytes(pid: int) -> int:
    """Return the largest resident size that a process has had, or 0 once it has ended."""
    with suppress(OSError):
        for line in (PROC / str(pid) / "status").read_text().splitlines():
            if line.startswith("VmHWM:"):
                return int(line.split()[1]) * 1024
    return 0


def cpu_nanoseconds(pid: int) -> int:
    """Return the CPU time of a process's threads, which `stat` would round to 10 ms."""
    threads = (PROC / str(pid) / "task").iterdir()
    return sum(int((thread / "schedstat").read_text().split()[0]) for thread in threads)
