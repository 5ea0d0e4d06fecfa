"""`covey init`, `doctor`, `schema`, `completion` and `man`."""

import json
import re
import shutil
from pathlib import Path

import pytest
import yaml
from harness import EXAMPLES, REPOSITORY, Covey
from kube import Kube
from schemas import validator_of_jobs
from sites import Site, but_not_over_ssh
from slurm import Slurm

WITH_EXAMPLES = ("pytorch", "tensorflow", "mpi", "xgboost", "jax", "ray", "actors")


def findings(covey: Covey, code: int = 0) -> dict[str, dict[str, str]]:
    return {one["topic"]: one for one in covey("doctor", "--json", code=code).json}


def need_program(name: str) -> Path:
    return Path(shutil.which(name) or pytest.skip(f"there is no {name}"))


@pytest.mark.parametrize("framework", WITH_EXAMPLES)
def test_init_writes_the_example_that_other_tests_run(covey: Covey, framework: str) -> None:
    job, script = map(Path, covey("init", "-f", framework, "mine", "--json").json["files"])
    example = EXAMPLES / framework
    assert (covey.cwd / script).read_text() == (example / script.name).read_text()
    ours, theirs = (covey("convert", "--json", path).json for path in (job, example))
    assert ours == theirs | {"name": "mine"}


@pytest.mark.parametrize("framework", ["none", "paddle", "mxnet"])
def test_init_without_an_example_still_runs(covey: Covey, framework: str) -> None:
    covey("init", "-f", framework)
    assert "worker 1 of job" in covey("run", "job.yaml").out
    assert covey.status()["metrics"]["loss"]["value"] < 0.001


def test_init_overwrites_nothing_and_leaves_nothing_half_done(covey: Covey) -> None:
    covey.write("train.py", "mine")
    assert "'train.py' exists" in covey("init", code=2).err
    assert "did you mean 'pytorch'?" in covey("init", "-f", "pytroch", "new", code=2).err
    assert {path.name: path.read_text() for path in covey.cwd.iterdir()} == {"train.py": "mine"}


@pytest.mark.frameworks
@but_not_over_ssh
def test_what_init_writes_trains_on_every_target(site: Site) -> None:
    covey = site.covey
    covey.patience = 300
    covey("init")
    result = covey("run", "job.yaml", "-n", 1, "--on", site.target)
    assert len(set(result.values("checksum"))) == 1
    assert covey.status()["metrics"]["loss"]["step"] == 100


def test_doctor_finds_a_plain_machine_healthy_and_changes_nothing(covey: Covey) -> None:
    covey.env["PATH"] = str(covey.bin)
    found = findings(covey)
    topics = ("store", "server", "kubernetes", "slurm")
    assert [found[topic]["state"] for topic in topics] == ["ok", "absent", "absent", "absent"]
    assert all(one["advice"] for one in found.values() if one["state"] != "ok")
    assert "-> run Covey on a login node" in covey("doctor").out
    assert not covey.store.exists()
    covey("server", "start")
    assert findings(covey)["server"]["state"] == "ok"


def test_doctor_says_how_to_mend_what_is_broken(covey: Covey) -> None:
    covey.env["PATH"] = str(covey.bin)
    covey.env["COVEY_HOME"] = f"{covey.write('file', '')}/store"
    covey.env["COVEY_SERVER"] = f"unix:{covey.cwd}/absent"
    covey.set_profile("prod", {"type": "kubernetes", "namespce": "x"})
    found = findings(covey, code=3)
    assert {topic: one["advice"] for topic, one in found.items() if one["state"] == "broken"} == {
        "store": "set COVEY_HOME to another directory",
        "server": "check COVEY_SERVER, COVEY_TOKEN and COVEY_CA_FILE",
        "prod": "did you mean 'namespace'?",
    }


def test_doctor_asks_kubernetes(kube: Kube) -> None:
    found = {one["topic"]: one for one in kube.covey("doctor", "--json", code=None).json}
    assert found["kubernetes"]["state"] == "ok"
    assert found["kubernetes"]["message"].endswith(kube.namespace)


def test_doctor_asks_slurm(slurm: Slurm) -> None:
    assert findings(slurm.covey)["slurm"]["message"].startswith("2 nodes up")
    slurm.set_target(partition="absent")
    assert findings(slurm.covey, code=3)["slurm"]["advice"].startswith("choose from")


def test_the_schema_has_the_fields_of_the_manual_and_the_reader_knows_them(covey: Covey) -> None:
    schema = covey("schema").json
    top, role = schema["properties"], schema["definitions"]["role"]["properties"]
    retries = top["retries"]["anyOf"][1]["properties"]
    nested = {*role, *retries, *top["rules"]["items"]["properties"]}
    manual = (REPOSITORY / "docs/spec.md").read_text()
    tables = re.findall(r"^\| Field \|.*?\n\n", manual, re.MULTILINE | re.DOTALL)
    cells = re.findall(r"^\| (`.*?) \|", "".join(tables), re.MULTILINE)
    assert set(re.findall(r"`(\w+)", "".join(cells))) == {*top, *nested}
    everything = dict.fromkeys(top) | {"roles": {"w": dict.fromkeys(role)}}
    assert "unknown field" not in covey("check", covey.job(json.dumps(everything)), code=2).err


def test_the_schema_takes_the_examples_and_refuses_mistakes(covey: Covey) -> None:
    validator = validator_of_jobs(covey)
    for path in EXAMPLES.glob("*/*.yaml"):
        if path.parent.name == "hydra":  # That is Hydra's own file.
            continue
        if path.parent.name != "imported":
            validator.validate(yaml.safe_load(path.read_text()))
        else:
            validator.validate(covey("convert", "--json", path).json)
    for wrong in (
        "retrys: 1",
        "framework: torch",
        "timeout: soon",
        "roles: {w: {replicas: many}}",
        "roles: {w: {resources: {gpus: 1}}}",
        "env: {A: {fromEnv: B, fromFile: c}}",
    ):
        assert not validator.is_valid(yaml.safe_load(wrong)), wrong
        covey("check", covey.job(f"command: 'true'\n{wrong}"), code=2)


def test_what_is_completed(covey: Covey) -> None:
    def offers(line: str) -> list[str]:
        return covey("__complete", *line.split(" ")).lines

    assert offers("logs ") == ["last"]
    covey("run", "--name", "resnet", "--", "true")
    covey.set_profile("prod", {"type": "slurm"})
    assert offers("sta") == ["stacks", "status"]
    assert offers("run --det") == ["--detach"]
    assert offers("run -f p") == ["paddle", "pytorch"]
    assert offers("run job.yaml --on p") == offers("run --on = p") == ["prod"]
    assert offers("cp resne") == ["resnet"]
    assert offers("logs --rank 0 -f resne") == offers("cancel last resne") == ["resnet"]
    assert offers("run ") == offers("run -- ls -") == offers("absent ") == []
    for command in ("server", "queue", "template", "pool"):
        said = covey(command, "absent-action", code=2).err
        assert sorted(re.findall(r"\w+", said.partition("choose from:")[2])) == offers(
            f"{command} "
        )


@pytest.mark.parametrize(
    ("shell", "script"),
    [
        (
            "bash",
            "source <(covey completion bash); "
            "COMP_WORDS=(covey pool jo); COMP_CWORD=2; _covey; echo $COMPREPLY",
        ),
        # These two builtins work only at a prompt.
        (
            "zsh",
            "compdef() {}; compadd() { print ${(P)2} }; source <(covey completion zsh); "
            "words=(covey pool jo); CURRENT=3; _covey",
        ),
        ("fish", "covey completion fish | source; complete -C 'covey pool jo'"),
    ],
)
def test_a_real_shell_completes(covey: Covey, shell: str, script: str) -> None:
    (covey.bin / "covey").symlink_to(covey.binary)
    assert covey.start_program(need_program(shell), "-c", script).finish().lines == ["join"]


def test_the_man_page_has_every_command_and_formats_without_a_warning(covey: Covey) -> None:
    page = covey.write("covey.1", covey("man").out)
    words = ("-man", "-ww", "-Tascii", "-P-cbou", page)
    shown = covey.start_program(need_program("groff"), *words).finish()
    assert shown.err == ""
    for command in covey("__complete", "").lines:
        assert f"\n   covey {command}\n" in shown.out
    assert "-f, --framework NAME" in shown.out
