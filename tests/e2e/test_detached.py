"""`run --detach`, and the commands that act on a job."""

import os
import signal
from pathlib import Path

import pytest
from harness import Covey, wait_until
from serving import await_state

GATED = (
    "echo before; touch ready; until [ -s end ]; do sleep 0.05; done; echo after; exit $(cat end)"
)


def test_a_detached_job_runs_on_and_wait_reports_its_end(covey: Covey) -> None:
    job = covey.detach("--", GATED)
    await_state(covey, job, "Running")
    assert "is still Running" in covey("wait", job, "--timeout", "0.2s", code=124).err
    covey.write("end", "0")
    assert covey("wait", job, "--json").json["state"] == "Succeeded"
    covey.await_no_processes()


def test_detaching_lets_go_of_the_callers_pipes(covey: Covey) -> None:
    reader, writer = os.pipe()
    covey("run", "--detach", "--", "sleep", 600, stdout=writer, stderr=writer)
    os.close(writer)
    os.set_blocking(reader, False)

    def at_end() -> bool:
        try:
            return not os.read(reader, 4096)
        except BlockingIOError:
            return False

    wait_until(at_end, "the end of the pipe")
    os.close(reader)


@pytest.mark.parametrize(("exit_code", "expected"), [(0, 0), (7, 1)])
def test_attach_shows_everything_and_exits_as_run_would(
    covey: Covey, exit_code: int, expected: int
) -> None:
    job = covey.detach("--", GATED)
    covey.await_file("ready")
    attached = covey.start("attach", job)
    attached.await_output("before")
    covey.write("end", str(exit_code))
    assert attached.finish(expected).texts == ["before", "after"]
    covey("wait", job, code=expected)


def test_ctrl_c_in_attach_leaves_the_job_running(covey: Covey) -> None:
    job = covey.detach("--", GATED)
    attached = covey.start("attach", job)
    attached.await_output("before")
    attached.press_ctrl_c()
    assert attached.finish(None).code in (130, -signal.SIGINT)
    covey.write("end", "0")
    covey("wait", job)


def test_cancel_gives_the_grace_period_and_may_be_repeated(covey: Covey) -> None:
    script = "trap 'echo saved; exit' TERM; touch ready; while :; do sleep 0.05; done 2>/dev/null"
    job = covey.detach("--", script)
    covey.await_file("ready")
    for _ in range(2):
        assert covey("cancel", job, "--json").json["state"] == "Cancelled"
    assert covey("logs", job).texts == ["saved"]
    covey("wait", job, code=1)
    covey.await_no_processes()


def test_cancel_with_force_does_not_wait(covey: Covey) -> None:
    spec = "name: a\ngracePeriod: 10m\ncommand: trap '' TERM; touch ready; exec sleep 600"
    job = covey.detach(covey.job(spec))
    covey.await_file("ready")
    covey("cancel", "--force", job)
    covey.await_no_processes()


def test_rm_refuses_a_running_job_unless_forced(covey: Covey) -> None:
    job = covey.detach("--", "sleep", 600)
    await_state(covey, job, "Running")
    assert "still running" in covey("rm", job, code=2).err
    covey("rm", "--force", job)
    covey.await_no_processes()
    assert covey.jobs() == []


@pytest.mark.parametrize("flags", [(), ("--output",)], ids=["plain", "with-output"])
def test_rm_deletes_logs_but_checkpoints_only_when_asked(
    covey: Covey, flags: tuple[str, ...]
) -> None:
    covey("run", "--", 'echo hello; touch "$COVEY_OUTPUT/model"')
    status = covey.status()
    covey("rm", *flags, "last")
    assert not Path(status["logs"]).exists()
    assert Path(status["output"], "model").exists() == (not flags)
    assert "there is no job" in covey("status", status["id"], code=2).err


def test_rm_never_deletes_an_output_that_is_the_users_or_still_in_use(covey: Covey) -> None:
    covey.run("{name: own, command: touch $COVEY_OUTPUT/model, output: {path: results}}")
    covey("run", "--name", "first", "--", 'touch "$COVEY_OUTPUT/model"')
    covey("run", "--name", "heir", "--output", "first", "--", "true")
    covey("rm", "--output", "own", "first")
    assert (covey.cwd / "results/model").exists()
    assert Path(covey.status("heir")["output"], "model").exists()


def test_a_job_is_found_by_id_prefix_name_or_last(covey: Covey) -> None:
    ids = [
        covey("run", "--json", "--name", name, "--", "true").json["id"]
        for name in ("resnet", "resnet", "bert")
    ]
    assert [job["id"] for job in covey.jobs()] == ids[::-1]
    for reference, index in ((ids[0], 0), (ids[0][:6], 0), ("resnet", 1), ("last", 2)):
        assert covey.status(reference)["id"] == ids[index]
    assert "did you mean 'resnet'?" in covey("status", "resent", code=2).err
    covey("rm", "bert", "resent", code=2)
    assert len(covey.jobs()) == 3


def test_ls_and_status_tell_people_and_programs_the_same(covey: Covey) -> None:
    covey("run", "--name", "good", "--", "true")
    covey("run", "--name", "bad", "--", "exit 3", code=1)
    [job] = covey.jobs("--state", "failed")
    assert (job["name"], job["state"], job["attempt"]) == ("bad", "Failed", 1)
    assert "exited with code 3" in job["reason"]
    for text in (covey("ls").lines[1], covey("status", "bad").out):
        assert all(job[key] in text for key in ("id", "name", "state", "reason"))
