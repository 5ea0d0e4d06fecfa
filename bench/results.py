"""What keeping a job's results costs, and the memory that copying a large one takes."""

import hashlib
import io
import json
import os
import shlex
import subprocess
import tarfile
import time
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

from bench.harness import Bench, BenchError, Command
from bench.proc import family, peak_bytes
from bench.serving import Server, serving
from bench.table import Row

SUBMISSION = "application/vnd.covey.submission+json"


def pack_code(archive: Path, files: int) -> None:
    content = b"x" * 2000
    with tarfile.open(archive, mode="w", format=tarfile.GNU_FORMAT) as packed:
        for number in range(files):
            entry = tarfile.TarInfo(f"data/{number // 100}/{number}.py")
            entry.size = len(content)
            packed.addfile(entry, io.BytesIO(content))


def finish(server: Server, **submission: str) -> str:
    job = json.loads(server.request("POST", "/jobs", json.dumps(submission), SUBMISSION))["id"]
    if server.call("GET", f"/jobs/{job}?wait=300")["state"] != "Succeeded":
        raise BenchError(f"job {job} did not succeed")
    return str(job)


def measure_keeping(bench: Bench, server: Server) -> Row:
    files = 100 if bench.quick else 10_000
    archive = bench.scratch / "code.tar"
    pack_code(archive, files)
    digest = hashlib.sha256(archive.read_bytes()).hexdigest()
    server.request("PUT", f"/snapshots/{digest}", archive.read_bytes())
    # The same job, had it a copy of the code and nobody to look for its results.
    script = f"mkdir copy && tar -xf {shlex.quote(str(archive))} -C copy && rm -r copy"
    bare = json.dumps({"command": script, "workdir": str(bench.scratch)})

    def milliseconds(side: Command) -> float:
        kept = {"spec": "command: ['true']", "snapshot": digest}
        os.sync()
        start = time.perf_counter()
        finish(server, **(kept if side == ["kept"] else {"spec": bare}))
        return (time.perf_counter() - start) * 1000

    ours, without = bench.take_turns(milliseconds, [["kept"], ["bare"]], 21)
    what = f"Run a job that changes none of {files:,} files"
    return Row(what, "ms", ours, "one that runs tar and rm", without, Fraction(11, 10))


def peak_megabytes_of_copy(bench: Bench, server: Server, megabytes: int) -> float:
    job = finish(server, spec=f"command: head -c {megabytes}MB /dev/zero >m.pt")
    remote = {"COVEY_SERVER": f"127.0.0.1:{server.connection.port}", "COVEY_TOKEN": server.token}
    copy = bench.scratch / job / "workdir/m.pt"
    words = [str(bench.binary), "cp", job, str(bench.scratch / job)]
    peak: dict[int, int] = {}
    with subprocess.Popen(words, env=remote, stdout=subprocess.DEVNULL) as client:
        while client.poll() is None:
            for pid in [client.pid, *family(server.pid)]:
                peak[pid] = max(peak.get(pid, 0), peak_bytes(pid))
            time.sleep(0.005)
    if client.returncode != 0 or copy.stat().st_size != megabytes * 10**6:
        raise BenchError("the copy is not whole")
    copy.unlink()
    server.call("DELETE", f"/jobs/{job}?output=true")
    return sum(peak.values()) / 1e6


def measure(bench: Bench) -> Iterator[Row]:
    with serving(bench.binary, bench.store, "cpu=2") as server:
        yield measure_keeping(bench, server)
        small = 50 if bench.quick else 500
        less, more = (peak_megabytes_of_copy(bench, server, size) for size in (small, 10 * small))
        what = f"Peak memory of `cp` and its server, for a file of {small / 100:g} GB"
        yield Row(what, "MB", more, f"{small / 1000:g} GB", less, Fraction(3, 2))
