"""Any job survives `convert`: published manifests, and generated jobs."""

import csv
import json
import random
import shutil
from pathlib import Path
from typing import Any

import pytest
from harness import Covey
from manifests import SHARED, Document, shared_path
from schemas import violations

INDEX = SHARED / "corpus/index.tsv"
ROWS = (
    list(csv.DictReader(INDEX.read_text().splitlines(), delimiter="\t")) if INDEX.exists() else []
)
FILES = sorted({row["file"] for row in ROWS}) or ["index.tsv"]

# The frameworks that a format has a way to run. Volcano takes any job.
FRAMEWORKS = {
    "kubeflow": {"tensorflow", "pytorch", "mpi", "xgboost", "paddle", "jax", "mxnet"},
    "submarine": {"tensorflow", "pytorch", "xgboost"},
}


def as_native(covey: Covey, file: Path) -> list[Document]:
    return [json.loads(line) for line in covey("convert", file, "--json").lines]


def process_count(job: Document) -> int:
    def per_replica(role: Document) -> int:
        processes = role.get("processes", 1)
        return int(role["resources"]["gpu"] if processes == "gpu" else processes)

    return sum(role["replicas"] * per_replica(role) for role in job["roles"].values())


def assert_plan_survives(covey: Covey, file: Path, jobs: list[Document]) -> None:
    native = covey("convert", file, "--to", "covey").out
    copy = covey.cwd / "copy.yaml"
    copy.write_text(native)
    assert as_native(covey, copy) == jobs
    for job in jobs:
        before, after = (covey("plan", "--json", x, "--job", job["name"]) for x in (file, copy))
        assert before.json["processes"]
        assert after.json == before.json


def convert_and_read_again(
    covey: Covey, file: Path, jobs: list[Document], target: str
) -> list[Document]:
    """Return the manifests, or none if the format has no way to run the job."""
    jobs = [job for job in jobs if not job.get("template")] or jobs
    framework = jobs[0].get("framework", "none")
    if framework not in FRAMEWORKS.get(target, {framework}):
        refusal = covey("convert", file, "--to", target, code=2)
        assert (refusal.out, framework in refusal.err) == ("", True)
        return []
    written = covey("convert", file, "--to", target)
    copy = covey.cwd / f"{target}.yaml"
    copy.write_text(written.out)
    again = as_native(covey, copy)
    assert len(again) == len(jobs)
    for before, after in zip(jobs, again, strict=True):
        explained = any(word in written.err for word in ("cannot say roles", "PET_", "mpirun"))
        assert (
            explained or "head" in after["roles"] or process_count(after) == process_count(before)
        )
    lines = covey("convert", file, "--to", target, "--json").lines
    return [json.loads(line) for line in lines]


@pytest.mark.parametrize("name", FILES)
def test_a_published_file_has_its_roles_and_converts(covey: Covey, name: str) -> None:
    file = Path(shutil.copy(shared_path(f"corpus/{name}"), covey.cwd))
    jobs = as_native(covey, file)
    roles = [
        ",".join(f"{role}={job['roles'][role]['replicas']}" for role in sorted(job["roles"]))
        for job in jobs
    ]
    assert list(zip((job["name"] for job in jobs), roles, strict=True)) == [
        (row["name"], row["roles"]) for row in ROWS if row["file"] == name
    ]
    assert_plan_survives(covey, file, jobs)
    for target in ("kubeflow", "volcano", "submarine"):
        convert_and_read_again(covey, file, jobs, target)


@pytest.mark.parametrize("target", ["volcano", "submarine", "kubeflow"])
def test_a_published_file_loses_nothing_to_its_own_format(covey: Covey, target: str) -> None:
    shared_path("corpus")
    current = ("kubeflow.org/v1", "kubeflow.org/v2beta1")
    names = {
        row["file"]
        for row in ROWS
        if row["file"].startswith(target) or (target == "kubeflow" and row["apiVersion"] in current)
    }
    assert names
    losses = {
        name: [
            line
            for line in covey("convert", SHARED / "corpus" / name, "--to", target).err.splitlines()
            # One file's name is a placeholder, which no object may be called.
            if "cannot say" in line and "cannot say name" not in line
        ]
        for name in names
    }
    assert {name: lines for name, lines in losses.items() if lines} == {}


# For each framework: the roles that it may have beside `worker`, and whether each is single.
OTHER_ROLES: dict[str, dict[str, bool]] = {
    "pytorch": {"master": True},
    "tensorflow": {"chief": True, "ps": False, "evaluator": True},
    "mpi": {"launcher": True},
    "xgboost": {"master": True},
    "jax": {},
    "paddle": {"master": False},
    "mxnet": {"scheduler": True},
    "ray": {"head": True},
    "none": {"fetch": False, "report": True},
}
AWKWARD = ["no", "007", "1.10", "", "a: b", "it's", '"q"', "$HOME", "$(RANK)", "$$", "é\n#x", "~"]
RULES = [
    {"when": "failed", "exitCodes": [42], "then": "fail"},
    {"when": "failed", "exitCodes": ["128-255"], "then": "restartReplica", "max": 4},
    {"when": "failed", "then": "ignore"},
    {"when": "lost", "then": "restartRole", "max": "unlimited"},
    {"when": "pending", "after": "5m", "then": "cancel"},
    {"when": "succeeded", "replica": 0, "then": "succeed"},
]


def generated_job(seed: int) -> Document:
    dice = random.Random(seed)

    def some_of(**choices: list[Any]) -> Document:
        return {key: dice.choice(values) for key, values in choices.items() if dice.random() < 0.4}

    def variables() -> Document:
        return {name: dice.choice(AWKWARD) for name in dice.sample(["A", "B", "C"], 2)}

    def role(single: bool) -> Document:
        size = {} if single else some_of(replicas=[2, 3], processes=[2, 4])
        return size | some_of(
            resources=[{"cpu": "500m", "memory": "1Gi"}, {"gpu": 4}, "cpu=2,example.com/fpga=1"],
            image=["other:2"],
            command=[["run", dice.choice(AWKWARD)], "echo $A | tee 'a log'"],
            env=[variables()],
            rules=[dice.sample(RULES, 2)],
            pod=[{"spec": {"nodeSelector": {"pool": "a"}}}],
        )

    framework = list(OTHER_ROLES)[seed % len(OTHER_ROLES)]
    others = {name: role(single) for name, single in OTHER_ROLES[framework].items()}
    roles = {name: spec for name, spec in others.items() if dice.random() < 0.5}
    return {
        "name": f"job-{seed}",
        "framework": framework,
        "image": "trainer:1",
        "command": "python train.py",
        "roles": roles | {"worker": role(single=False)},
    } | some_of(
        env=[variables(), {"TOKEN": {"secret": "login/token"}}, {"TOKEN": {"fromEnv": "HOME"}}],
        retries=[3, "unlimited", {"max": 2, "onExitCodes": [1, "130-140"], "backoff": "5s"}],
        rules=[dice.sample(RULES, 1)],
        plugins=[{"svc": False}, {"ssh": True}, {"env": {"threads": 2}}],
        timeout=["90s", "1500ms"],
        gracePeriod=[0, "1m"],
        volumes=[[{"mountPath": "/data", "claim": "data", "readOnly": True}]],
        queue=["research"],
        labels=[{"team": "007"}],
        target=["kubernetes"],
    )


@pytest.mark.parametrize("seed", range(90))
def test_a_generated_job_converts(covey: Covey, seed: int) -> None:
    file = covey.job(json.dumps(generated_job(seed)))
    jobs = as_native(covey, file)
    assert_plan_survives(covey, file, jobs)
    for target in ("kubeflow", "volcano", "submarine"):
        for manifest in convert_and_read_again(covey, file, jobs, target):
            assert violations(manifest) == []
