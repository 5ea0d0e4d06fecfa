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
