"""Neither a flood of output nor having nowhere to put it harms training."""

import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from harness import BINARY, Covey, peak_memory_of, unshare, wait_until

MEGABYTE = 10**6


@pytest.mark.parametrize("ending", ["x", r"\r"], ids=["line", "progress-bar"])
def test_100_mb_without_a_newline_grows_no_process_of_covey(covey: Covey, ending: str) -> None:
    flood = f"yes 123456789 | head -c {100 * MEGABYTE} | tr '\\n' '{ending}'"
    run = covey.start("run", "--", f"{flood}; echo; echo done >&2; exec sleep 600")
    wait_until(lambda: b"] done" in run.err_file.read_bytes(), "the flood to pass")
    own = [pid for pid in covey.processes() if Path(f"/proc/{pid}/exe").resolve() == BINARY]
    assert len(own) >= 2
    assert max(map(peak_memory_of, own)) < 40 * MEGABYTE
    run.press_ctrl_c()
    shown = run.finish(130).out_bytes
    assert shown.startswith(b"[worker:0] 123456789")
    assert shown.count(b"x") == (10 * MEGABYTE if ending == "x" else 0)
    run.out_file.unlink()
    shutil.rmtree(covey.store)


def test_training_outlives_a_closed_stdout_and_its_logs_are_kept(covey: Covey) -> None:
    run = covey.start("run", "--", "seq", 200_000, stdout=subprocess.PIPE)
    assert run.process.stdout
    assert run.process.stdout.readline() == b"[worker:0] 1\n"
    run.process.stdout.close()
    assert "succeeded" in run.finish().err
    assert covey("logs", "last", "--tail", 1).texts == ["200000"]


def test_training_needs_no_standard_streams_at_all(covey: Covey) -> None:
    covey.wrapper = ("sh", "-c", 'exec "$@" <&- >&- 2>&-', "sh")
    covey("run", "--", "echo", "hello")
    covey.wrapper = ()
    assert covey("logs", "last").texts == ["hello"]


def test_training_does_not_wait_for_a_slow_reader_who_still_gets_every_line(covey: Covey) -> None:
    run = covey.start("run", "--", "seq", 1_000_000, stdout=subprocess.PIPE)
    wait_until(lambda: covey.jobs("--state", "succeeded"), "the job to succeed")
    assert run.process.communicate()[0].count(b"\n") == 1_000_000
    run.finish()


def test_a_run_whose_stdout_is_never_read_can_still_be_stopped(covey: Covey) -> None:
    run = covey.start(
        "run", "--", "seq 1000000; touch ready; exec sleep 600", stdout=subprocess.PIPE
    )
    covey.await_file("ready")
    run.send(signal.SIGTERM)
    run.finish(143)
    assert covey.processes() == {}


def test_training_outlives_a_stdout_with_no_space(covey: Covey) -> None:
    with Path("/dev/full").open("wb") as full:
        covey("run", "--", "seq", 100_000, stdout=full)


def test_training_outlives_a_full_disk_and_its_outcome_is_recorded(covey: Covey) -> None:
    covey.store.mkdir()
    mount = ("mount", "-t", "tmpfs", "-o", "size=1m", "none", str(covey.store))
    namespace = unshare("--mount", *mount)
    if not namespace:
        pytest.skip("this user cannot mount a tmpfs in a namespace")
    # The mount lasts as long as this shell, so `ls` has to run inside it too.
    script = 'mount -t tmpfs -o size=1m none "$COVEY_HOME" && "$@" && "$1" ls --json > listed'
    covey.wrapper = (*namespace, "sh", "-c", script, "sh")
    result = covey("run", "--", 'echo early; cat /dev/zero > "$COVEY_OUTPUT/hog" || seq 50000')
    assert "cannot store logs: No space left on device" in result.err
    assert result.texts == ["early", *map(str, range(1, 50_001))]
    assert '"state":"Succeeded"' in (covey.cwd / "listed").read_text()
