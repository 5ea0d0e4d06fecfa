"""When a job fails for want of what its snapshot left out, `why` says so."""

import re

from harness import Covey
from kube import Kube
from serving import Server

FAILURES = {
    "python -c \"open('data/set/train.bin')\"": "data/set/train.bin",
    "python -c \"import os; os.listdir(os.path.abspath('raw files'))\"": "raw files/",
    "cd data && cat ./set/train.bin": "data/set/train.bin",
    "python -c 'import pkg.local'": "pkg/local.py",
    "python -c 'from pkg import local'": "pkg/local.py",
    "./build/train": "build/",
}


def test_why_names_the_file_and_a_line_that_ships_it(covey: Covey) -> None:
    server = Server(covey)
    server.use_remotely()
    for name in ("data/set/train.bin", "raw files/a", "pkg/__init__.py", "pkg/local.py"):
        covey.write(name, "")
    covey.write("build/train", "#!/bin/sh").chmod(0o755)
    covey.write(".gitignore", "*.bin\nraw*\nlocal.py\nbuild/\n")
    others = ("cat other.bin", "cat /build/train", "echo build not found; exit 1")
    jobs = {each: covey("submit", "--", each).out.strip() for each in (*FAILURES, *others)}
    again = server.request("POST", f"/api/v1/jobs/{jobs['./build/train']}/rerun", "{}").json["id"]
    covey("wait", again, *jobs.values(), code=1)
    assert "build/ was left out" in covey("why", again).out
    for command in others:
        assert "left out" not in covey("why", jobs[command]).out
    rules = []
    for command, path in FAILURES.items():
        said = covey("why", jobs[command]).out
        assert f"Next: {path} was left out of the snapshot" in said
        rules += re.findall(r"add the line (.*) to the", said)
    covey.write(".coveyignore", "\n".join(rules))
    covey("wait", covey("submit", "--", " && ".join(f"({each})" for each in FAILURES)).out.strip())


def test_a_run_on_kubernetes_says_the_same(covey: Covey, kube: Kube) -> None:
    covey.write("train.bin", "")
    covey.write(".gitignore", "*.bin\n")
    result = kube.run("command: cat $PWD/train.bin", code=1)
    assert "left out of the snapshot: train.bin;" in result.err
    assert "train.bin was left out of the snapshot" in covey("why", "last").out
