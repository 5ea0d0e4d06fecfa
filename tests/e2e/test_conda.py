"""A job gets the packages that it lists, from a channel and a wheel that the test makes."""

import io
import json
import shutil
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest
from harness import Covey
from manifests import Document, convert, run
from rest import entry, serve
from test_api_submarine import experiment, master_log, result


def make_channel(covey: Covey) -> str:
    """It has the package `greeter`, with a program and a script that activation runs."""
    index = {"name": "greeter", "version": "1.0", "build": "0", "build_number": 0, "depends": []}
    index |= {"subdir": "noarch", "noarch": "generic"}
    files = {
        "bin/greet": b'#!/bin/sh\necho "$GREETING $*"\n',
        "etc/conda/activate.d/greeter.sh": b"export GREETING=hello\n",
    }
    files |= {
        "info/index.json": json.dumps(index).encode(),
        "info/files": "\n".join(files).encode(),
    }
    package = covey.write("channel/noarch/greeter-1.0-0.tar.bz2", "")
    with tarfile.open(package, "w:bz2") as archive:
        for name, content in files.items():
            archive.addfile(entry(name, content, mode=0o755)[0], io.BytesIO(content))
    record = index | {"size": package.stat().st_size}
    covey.write("channel/noarch/repodata.json", json.dumps({"packages": {package.name: record}}))
    return package.parents[1].as_uri()


def make_wheel(covey: Covey) -> Path:
    wheel = covey.cwd / "it's here" / "answer-1.0-py3-none-any.whl"
    wheel.parent.mkdir()
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("answer.py", "print(42)")
        for name, text in {
            "METADATA": "Metadata-Version: 2.1\nName: answer\nVersion: 1.0\n",
            "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            "RECORD": "",
        }.items():
            archive.writestr(f"answer-1.0.dist-info/{name}", text)
    return wheel


def offline(covey: Covey) -> dict[str, str]:
    """The variables of a job that has conda and pip, and fetches nothing."""
    covey.use_conda_env("torch")
    return {
        "PATH": covey.env["PATH"],
        "HOME": covey.env["HOME"],
        "CONDA_OFFLINE": "true",
        "CONDA_SOLVER": "classic",  # Offline, the other one does not even read a local channel.
        "CONDA_PKGS_DIRS": str(covey.root / "packages"),
        "PIP_NO_INDEX": "1",
    }


def environments(covey: Covey) -> list[Path]:
    return list(Path(covey.env["HOME"]).glob(".cache/covey/conda/*/.covey-complete"))


def with_kernel(cmd: str, **kernel: list[str]) -> Document:
    return experiment(cmd) | {"environment": {"image": "localhost/trainer", "kernelSpec": kernel}}


def test_an_experiment_runs_in_the_kernel_of_its_stored_environment(covey: Covey) -> None:
    kernel = {"name": "k", "channels": [make_channel(covey)], "condaDependencies": ["greeter>=1"]}
    spec = experiment("greet $HOME", envVars=offline(covey)) | {"environment": {"name": "base"}}
    with serve(covey) as api:
        result(api, "POST", "environment", {"name": "base", "kernelSpec": kernel})
        id_ = result(api, "POST", "experiment", spec)["experimentId"]
        assert [line for line in api.finish({"id": id_}) if "hello" in line] == ["hello $HOME"] * 2
        # The next one needs neither the channel nor conda.
        shutil.rmtree(covey.cwd / "channel")
        del spec["meta"]["envVars"]["PATH"]
        id_ = result(api, "POST", "experiment", spec)["experimentId"]
        assert master_log(api, id_) == ["hello $HOME"]
    assert len(environments(covey)) == 1


def test_pip_packages_alone_add_to_the_python_on_path(covey: Covey) -> None:
    covey.env |= offline(covey)
    job = {
        "roles": {
            "plain": {"command": "python -c 'import yaml, answer'"},
            # As a launcher that was installed with that Python starts its workers.
            "outer": {"command": [sys.executable, "-m", "answer"]},
        },
        "plugins": {"conda": {"pip": [str(make_wheel(covey))]}},
        "preload": ["json"],
    }
    assert [line for line in covey.run(json.dumps(job)).texts if line == "42"] == ["42"] * 2
    assert "No module named" in covey.python("import answer", code=1).err


def test_an_environment_that_cannot_be_made_fails_the_job_and_is_made_anew(covey: Covey) -> None:
    covey.env |= offline(covey)
    wheel = make_wheel(covey)
    hidden = wheel.rename(covey.root / "hidden")
    # It would restart without limit.
    spec = with_kernel("python -m answer", pipDependencies=[str(wheel)])
    del spec["spec"]["Worker"]
    failed = run(covey, spec, code=1)
    assert "cannot make the environment" in failed.out + failed.err
    assert environments(covey) == []
    hidden.rename(wheel)
    assert "42" in run(covey, spec).texts


def test_a_missing_conda_is_named(covey: Covey) -> None:
    if any(shutil.which(tool, path=covey.env["PATH"]) for tool in ("micromamba", "mamba", "conda")):
        pytest.skip("the system has a conda tool")
    failed = run(covey, with_kernel("true", condaDependencies=["numpy"]), code=1)
    assert "none of micromamba, mamba and conda is on PATH" in failed.out + failed.err


def test_a_frameworks_own_processes_get_the_packages_too(covey: Covey) -> None:
    processes = covey.plan(
        """
        framework: xgboost
        command: [python, train.py]
        plugins: {conda: {packages: [xgboost]}}
        roles: {worker: {replicas: 2}}
        """
    )
    assert sorted(process["process"] for process in processes) == ["0", "0", "tracker"]
    assert {tuple(process["command"][5:7]) for process in processes} == {("conda", "python")}


def test_a_kernel_is_converted_and_an_empty_one_changes_nothing(covey: Covey) -> None:
    kernel = {"channels": ["mine"], "condaDependencies": ["a=1"], "pipDependencies": ["b"]}
    spec = with_kernel("true", **kernel)
    options = {"channels": ["mine"], "packages": ["a=1"], "pip": ["b"]}
    assert convert(covey, spec)["plugins"]["conda"] == options
    assert convert(covey, spec, "submarine")["environment"]["kernelSpec"] == kernel
    empty = with_kernel("true", channels=["defaults"], condaDependencies=[], pipDependencies=[])
    assert "conda" not in convert(covey, empty)["plugins"]


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ("true", "needs `packages` or `pip`"),
        ("{pip: [--user]}", "plugins.conda.pip[0]: expected a name"),
        ("{pakages: [a]}", "did you mean 'packages'?"),
    ],
)
def test_bad_options_are_refused(covey: Covey, options: str, complaint: str) -> None:
    assert complaint in covey.run(f"command: x\nplugins: {{conda: {options}}}", code=2).err
