"""One way to run a spec on each of the three targets, for what has to hold on all of them."""

import json
from pathlib import Path
from typing import Any

import pytest
from harness import Covey, Result, Running

TARGETS = ("local", "slurm", "kubernetes")


class Site:
    """Its jobs have the Python of the `torch` environment, and an output that outlives them."""

    def __init__(self, covey: Covey, target: str, output: Path, spelling: dict[str, str]) -> None:
        self.covey = covey
        self.target = target
        self.output = output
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
    return Site(covey, target, output, {"path": str(output)})
