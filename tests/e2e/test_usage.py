"""Help, and mistakes on the command line."""

import pytest
from harness import Covey

COMMANDS = ["run", "check", "plan", "ls", "status", "logs", "attach", "wait", "cancel", "rm"]


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_is_listed_and_has_help_with_examples(covey: Covey, command: str) -> None:
    assert f"\n  {command} " in covey("--help").out
    assert f"covey {command} " in covey(command, "--help").out.split("Examples:")[1]


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        ("", "Usage: covey"),
        ("stauts", "did you mean 'status'?"),
        ("run --detatch job.yaml", "did you mean --detach?"),
        ("run", "give a job file, or a command after --"),
        ("run missing.yaml", "missing.yaml"),
        ("run python train.py", "a command goes after --"),
        ("run -f pytorch -n 2 python train.py --lr 1", "a command goes after --"),
        ("run train.py", "-- python train.py"),
        ("run -f torch -- true", "did you mean 'pytorch'?"),
        ("run -n many -- true", "many"),
        ("run --replicas 0 -- true", "from 1 up"),
        ("run --timeout soon -- true", "like 90, 90s or 1h30m"),
        ("run --timeout 0 -- true", "leave it out for no limit"),
        ("run -e A=1 -e COVEY_RANK=1 -- true", "--env COVEY_RANK: Covey sets this"),
        ("stop last", "did you mean 'cancel'?"),
        ("run job.yaml lr=1", "a parameter goes after --set"),
        ("run job.yaml --lr 1", "--set lr=VALUE"),
        ("run job.yaml --sweep lr=1,2", "`covey submit`"),
        ("submit job.yaml --sweep lr=1 2", "commas join"),
        ("submit job.yaml --sweep lr=[1,2]", "has brackets"),
        ("status last", "none has run yet"),
        ("logs", "JOB"),
    ],
)
def test_a_usage_mistake_gets_advice_and_exit_code_2(covey: Covey, words: str, advice: str) -> None:
    covey.write("train.py", "import torch\n\ndef main():\n    pass\n")
    result = covey(*words.split(), code=2)
    assert advice in result.err
    assert result.out == ""
    assert not covey.store.exists()


@pytest.mark.parametrize(
    ("spec", "advice"),
    [
        ("params: {lr: 1}\ncommand: echo $lr", "write ${{ lr }}"),
        ("params: {lr: 1}\ncommand: echo --lr=${lr}", "write ${{ lr }}"),
        ("params: {lr: 1}\ncommand: echo {{ lr }}", "write ${{ lr }}"),
        ("params: {lr: 1}\ncommand: lr=${{ lr }}; echo $lr", ""),
        ("params: {lr: 1}\ncommand: echo $lr $lrs\nenv: {lr: '${{ lr }}'}", ""),
        ("command: 'true'\nroles: {w: {replicas:2}}", "put a space after the colon"),
        ("command: 'true'\npartition: gpu", "this goes in `target:"),
    ],
)
def test_a_newcomers_job_file_gets_advice(covey: Covey, spec: str, advice: str) -> None:
    said = covey("check", covey.job(spec), code=None).err
    assert advice in said if advice else "warning" not in said


@pytest.mark.parametrize(
    ("command", "advice"),
    [("python train.py", "`framework: pytorch`"), ("python /opt/train.py", "--container")],
)
def test_a_newcomers_failure_gets_advice(covey: Covey, command: str, advice: str) -> None:
    covey.write("train.py", "import os\nos.environ['RANK']")
    assert advice in covey.run(f"command: {command}", code=1).err.partition("Next:")[2]


def test_submitting_to_slurm_without_it_is_refused_at_once(covey: Covey) -> None:
    covey.env["PATH"] = str(covey.bin)
    assert "no sbatch" in covey("submit", "--on", "slurm", "--", "true", code=3).err
    assert covey.jobs() == []
