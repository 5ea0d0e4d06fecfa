"""A job that is stopped unfinished gives the command that carries on, and that command works."""

import re
from pathlib import Path

import pytest
from harness import Covey, Result
from slurm import Slurm

# The first run leaves a checkpoint and waits. The second prints it.
SCRIPT = 'cd "$COVEY_OUTPUT"; cat saved && exit; echo "$0 $KEY" >saved; echo ready; sleep 600'


def carry_on(covey: Covey, text: str) -> Result:
    [line] = re.findall(r"to carry on from its files, run `(.*)`", text)
    if not (covey.bin / "covey").exists():
        (covey.bin / "covey").symlink_to(covey.binary)
    return covey.start_program(Path("/bin/sh"), "-c", f"cd /; {line}").finish()


def test_on_slurm_at_the_time_limit(slurm: Slurm) -> None:
    covey = slurm.covey
    covey.env["KEY"] = "hush-1234"
    words = ("--on", "slurm", "-e", "KEY=hush-1234", "--", "sh", "-c", SCRIPT, "it's")
    running = covey.start("run", *words)
    running.await_output("ready")
    slurm("scancel", "--batch", "--signal=USR1", slurm.number(1))
    said = running.finish(1).err
    status = covey.status()
    assert (status["cause"], status["resumable"]) == ("timeout", False)
    assert f"covey run --output {status['id']} --on slurm" in said
    assert "hush-1234" not in said
    for command in ("why", "status"):
        assert status["advice"] in covey(command, status["id"]).out
    assert "it's " in carry_on(covey, said).out
    slurm.await_jobs("FAILED", "COMPLETED")


def test_a_job_of_a_sweep_carries_on_alone(covey: Covey) -> None:
    spec = covey.job("params: {lr: 0}\ntimeout: 1ms\ncommand: sleep 600")
    first, _ = covey("submit", spec, "--sweep", "lr=1,2", "--parallel", 1, "--priority=-1").lines
    said = covey("wait", first, code=1).err
    assert f"covey submit {spec} --output {first} --priority=-1 --set 'lr=1'`" in said
    [again] = carry_on(covey, said).lines
    assert (covey.status(again)["params"], covey.status(again)["group"]) == ({"lr": "1"}, None)
    covey("wait", again, code=1)


@pytest.mark.parametrize("verb", ["run", "submit"])
def test_a_command_can_be_said_to_be_resumable(covey: Covey, verb: str) -> None:
    covey(verb, "--resumable", "--", "true")
    covey("wait", "last")
    assert covey.status()["resumable"]
