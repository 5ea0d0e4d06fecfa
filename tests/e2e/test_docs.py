"""The manual's job files are valid, its commands run, and its links lead somewhere."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from harness import EXAMPLES, HAS_EXTENSION, REPOSITORY, Covey
from manifests import (
    claim,
    container,
    kubeflow,
    mounts,
    replicas,
    replicated_job,
    runtime,
    train_job,
)
from schemas import validator_of_jobs
from test_api_submarine import experiment

PAGES = [REPOSITORY / "README.md", REPOSITORY / "CHANGELOG.md"]
PAGES += sorted((REPOSITORY / "docs").rglob("*.md"))

# Lines that build or install Covey, that need another machine or that never end. Other tests do
# the like: test_dist.py, test_operator_deployed.py, test_actors_pool.py, test_api_access.py and
# test_first_steps.py. test_api.py runs those of api.md.
ELSEWHERE = re.compile(
    r"(make|cmake|ctest|~/.cache\S*|pip|tar|sudo|docker|kubectl|vcctl|mpirun|torchrun|export) "
    r"|.*(PROGRAM|0\.0\.0\.0|pool join|pool key|--queue cluster|covey init|covey doctor)"
)
# What the commands speak of.
FILES = {
    "job.yaml": """
        params: {lr: 0.1}
        framework: pytorch
        image: localhost/base:1
        command: [sh, -c, 'true']
        """,
    "train.py": "",
    "src/train.py": "",
    "components/train.jsonnet": """
        local params = std.extVar("__ksonnet/params").components.train;
        {image: "x", command: "true", roles: {worker: {replicas: params.numWorkers}}}
        """,
    "components/params.libsonnet": "{components: {train: {numWorkers: 1}}}",
    "environments/staging/params.libsonnet": "{components+: {}}",
    "app.yaml": "kind: ksonnet.io/app",
    "trainjob.yaml": json.dumps(train_job("own")),
    "runtimes.yaml": json.dumps(
        runtime("own", [replicated_job("node", replicas(container("true", "node")))], {})
    ),
    "pytorchjob.yaml": json.dumps(kubeflow("PyTorchJob", {"Master": replicas(container("true"))})),
    "tfjob.yaml": json.dumps(
        kubeflow(
            "TFJob",
            {
                "Worker": replicas(
                    container("true", volumeMounts=mounts(data="/data")),
                    volumes=[claim("data", "training-data")],
                )
            },
        )
    ),
    "template.json": json.dumps(
        {
            "name": "t",
            "parameters": [{"name": "learning_rate", "value": 0.1}],
            "experimentSpec": experiment("echo {{learning_rate}}"),
        }
    ),
    "trace.csv.gz": "submit_s,duration_s,gpus\n0,60,8",
    "../home/data/sample": "",
}


def blocks_of(page: Path, language: str) -> list[str]:
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def pages_with(language: str) -> list:
    having = [page for page in PAGES if blocks_of(page, language)]
    return [pytest.param(page, id=page.name) for page in having]


def commands_of(page: Path) -> list[str]:
    lines = "".join(blocks_of(page, "sh")).splitlines()
    return [line for line in lines if not ELSEWHERE.match(line)]


@pytest.mark.parametrize("page", pages_with("yaml"))
def test_each_job_file_is_valid(covey: Covey, page: Path) -> None:
    for block in blocks_of(page, "yaml"):
        document = yaml.safe_load(block)
        if "profiles" in document:
            jobs = [{"target": target} for target in document["profiles"].values()]
        else:
            jobs = [document.get("spec", document)]
        for job in jobs:
            validator_of_jobs(covey).validate(job)
            assert covey("check", covey.job(yaml.dump({"command": "true"} | job))).err == ""


@pytest.mark.frameworks
@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if commands_of(page) and page.name != "api.md"],
    ids=lambda page: page.name,
)
def test_each_command_runs(request: pytest.FixtureRequest, covey: Covey, page: Path) -> None:
    covey.use_conda_env("tensorflow" if page.stem == "submarine" else "torch")
    covey.env["NO_GCE_CHECK"] = "true"
    for name, text in FILES.items():
        covey.write(name, text)
    shutil.copytree(EXAMPLES, covey.cwd / "examples")
    (covey.bin / "covey").symlink_to(covey.binary)
    covey("run", "job.yaml")
    covey("init", "-f", "none", "demo")
    if page.stem == "server":
        covey("server", "start", "--capacity", "gpu=8")
    commands = commands_of(page)
    if page.stem in ("kubernetes", "slurm"):
        request.getfixturevalue(page.stem.removesuffix("rnetes"))
    elif page.stem == "ssh":
        request.getfixturevalue("hosts")
        commands = [line.replace("--on lab", "--on ssh") for line in commands]
    else:
        covey.isolate_network()
        commands = [line for line in commands if not re.search("--on (kubernetes|slurm|ssh)", line)]
    covey.start_program(Path("/bin/bash"), "-eux", "-c", "\n".join(commands)).finish(
        0, covey.patience
    )


@pytest.mark.skipif(not HAS_EXTENSION, reason="this build has no Python package")
def test_the_readmes_python_runs(covey: Covey) -> None:
    [program] = blocks_of(PAGES[0], "python")
    assert covey.python(program).lines[-2:] == ["['0', '1']", "[0, 1, 4, 9]"]


def test_each_link_leads_to_a_file_and_a_heading() -> None:
    for page in PAGES:
        prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.DOTALL)
        for file, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / file if file else page
            assert target.exists(), f"{page.name} links to {file}"
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if heading else []
            anchors = [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]
            assert not heading or heading in anchors, f"{page.name} links to {file}#{heading}"


def test_the_check_of_includes_goes_by_the_manual(covey: Covey) -> None:
    shutil.copytree(REPOSITORY / "docs", covey.cwd / "docs")
    covey.write("src/base/a.h", '#include "base/b.h"\n#include "cli/c.h"')
    covey.write("src/base/b.h", '#include "base/a.h"')
    words = [sys.executable, REPOSITORY / "scripts/includes.py", covey.cwd]
    checked = subprocess.run(words, capture_output=True, text=True, check=False)
    assert checked.returncode == 1
    assert "base/a.h: includes cli/c.h" in checked.stdout and "include each other" in checked.stdout
