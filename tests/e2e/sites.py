"""One way to run a spec on each of the targets, for what has to hold on all of them."""

import json
from pathlib import Path
from typing import Any

import pytest
from harness import Covey, Result, Running

TARGETS = ("local", "slurm", "kubernetes", "ssh")
# For a test that computes for long, and has a like one among those of ssh.
but_not_over_ssh = pytest.mark.parametrize("site", TARGETS[:-1], indirect=True)


class Site:
    """Its jobs have the Python of the `torch` environment, and an output that outlives them.

    While they run, the ranks and the test all see `meeting`. That is $MEETING, or else the output.
    """

    def __init__(self, covey: Covey, target: str, output: Path, spelling: dict[str, str]) -> None:
        self.covey = covey
        self.target = target
        self.output = self.meeting = output
        self._spelling = spelling

    def spec(self, **fields: Any) -> Path:
        return self.covey.job(json.dumps({"output": self._spelling, **fields}))

    def start(self, **fields: Any) -> Running:
        return self.covey.start("run", self.spec(**fields), "--on", self.target)

    def run(self, code: int = 0, **fields: Any) -> Result:
        return self.start(**fields).finish(code, self.covey.patience)


def open_site(request: pytest.FixtureRequest, covey: Covey) -> Site:
    target = request.param
    if target == "kubernetes":
        kube = request.getfixturevalue("kube")
        kube.set_target(pod=kube.conda_pod("torch"))
        return Site(covey, target, kube.add_claim("output"), {"claim": "output"})
    covey.use_conda_env("torch")
    if target == "slurm":
        request.getfixturevalue("slurm")
    output = covey.root / "output"
    output.mkdir()
    site = Site(covey, target, output, {"path": str(output)})
    if target == "ssh":
        hosts = request.getfixturevalue("hosts")
        hosts.use_conda_env("torch")
        hosts.setup.append("export MEETING=/run/hosts/meeting")
        hosts.set_target()
        hosts["box1"].as_root("mkdir -m 777 /run/hosts/meeting")
        site.meeting = hosts["box1"].path("/run/hosts/meeting")
    return site
