"""Logs never take the room that checkpoints need, and whoever reads them is told of a gap."""

import json
import os
import shutil
import subprocess
from collections.abc import Iterator
from itertools import pairwise

import pytest
from disks import Disk, small_store
from harness import Covey, wait_until
from queueing import until_exists

MB = 10**6
GAP = "gap in the logs: "


def flood(megabytes: float) -> str:
    """Return shell text that prints numbered lines of 1,000 bytes."""
    return f"seq -f %0999.0f {int(megabytes * 1000)}"


def checkpoint(megabytes: int) -> str:
    return f'head -c {megabytes * MB} /dev/zero > "$COVEY_OUTPUT/model.pt"'


def skips_in(texts: list[str], last: int) -> int:
    """Check that lines of a flood are whole, in order and reach both ends. Count the jumps."""
    assert {len(text) for text in texts} == {999}
    numbers = [int(text) for text in texts]
    assert (numbers[0], numbers[-1]) == (1, last)
    assert all(one < other for one, other in pairwise(numbers))
    return sum(one + 1 != other for one, other in pairwise(numbers))


def room_of_logs(disk: Disk) -> int:
    files = [file for file in disk.path.glob("jobs/*/logs/**/*") if file.suffix != ".tmp"]
    return sum(512 * file.stat().st_blocks for file in files)


@pytest.fixture
def disk(covey: Covey) -> Iterator[Disk]:
    with small_store(covey, "100m") as small:
        yield small


def test_a_flood_leaves_room_for_checkpoints_and_for_a_quiet_jobs_logs(
    covey: Covey, disk: Disk
) -> None:
    covey("server", "start", "--capacity", "cpu=4")
    submit = ("submit", "--no-snapshot", "--name")
    calm = f"{flood(0.1)}; {until_exists('flooded')}; {checkpoint(40)}; echo saved"
    covey(*submit, "quiet", "--", calm)
    report = "echo covey-metrics step={0} loss={0} >&2"
    steps = (report.format(1), flood(120), checkpoint(45), 'touch "$E2E_SANDBOX/flooded"')
    covey(*submit, "loud", "--", " && ".join((*steps, report.format(2))))
    covey("wait", "quiet", "loud")
    assert sorted(file.stat().st_size for file in disk.path.glob("outputs/*/model.pt")) == [
        40 * MB,
        45 * MB,
    ]
    # On so full a disk, ended logs may be cut again between two of the readings below.
    covey("server", "stop")
    wait_until(lambda: not covey.supervisors(), "the supervisors to end")
    for file in disk.path.glob("outputs/*/model.pt"):
        file.unlink()
    covey("server", "start")
    quiet = covey("logs", "quiet")
    assert (skips_in(quiet.texts[:-1], 100), quiet.texts[-1], quiet.err) == (0, "saved", "")
    assert covey.status("quiet")["logGap"] is None

    for server in ("", f"unix:{covey.store}/server.sock"):
        covey.env["COVEY_SERVER"] = server
        shown = covey("logs", "loud")
        texts = [text for text in shown.texts if "covey-metrics" not in text]
        assert (skips_in(texts, 120_000), shown.err.count(GAP)) == (1, 1)
        status = covey.status("loud")
        assert abs(status["logGap"]["bytes"] + 1000 * len(texts) - 120 * MB) < 2000
        assert "Log gap:" in covey("status", "loud").out
        assert covey("logs", "loud", "--tail", 3).lines == shown.lines[-3:]
        for flags in (("--tail", 10**6), ("--follow",), ("--replica", 0, "--attempt", 1)):
            again = covey("logs", "loud", *flags)
            assert (again.out, again.err) == (shown.out, shown.err)
        raw = covey("logs", "loud", "--raw")
        assert GAP in raw.err and "\0" not in raw.out
        lines = [json.loads(line) for line in covey("logs", "loud", "--json").lines]
        assert [line["stream"] for line in lines if GAP in line["text"]] == ["covey"]
        # They are stored apart from the output, and are small.
        metrics = covey("metrics", "loud", "--json")
        assert ([row["step"] for row in metrics.json], metrics.err) == ([1, 2], "")


@pytest.mark.parametrize("makes_holes", [True, False], ids=["tmpfs", "like-nfs-3"])
def test_a_follower_that_a_cut_overtakes_is_told_and_holds_no_room(
    covey: Covey, disk: Disk, makes_holes: bool
) -> None:
    plain = covey.wrapper
    if not makes_holes:
        if not shutil.which("strace"):
            pytest.skip("there is no strace")
        fault = ("-e", "trace=fallocate", "-e", "inject=fallocate:error=EOPNOTSUPP")
        covey.wrapper += ("strace", "-f", "--seccomp-bpf", "-o", os.devnull, *fault)
    script = f"{flood(1)}; {until_exists('go')}; {flood(30)} | tail -n +1001"
    run = covey.start("run", "--", script, stdout=subprocess.PIPE)
    assert run.process.stdout
    first = run.process.stdout.readline()
    covey.wrapper = plain
    (covey.root / "go").touch()
    covey("wait", "last")
    assert disk.used() < 5 * MB
    lines = (first + run.process.stdout.read()).decode().splitlines()
    assert skips_in([line.partition("] ")[2] for line in lines], 30_000) == 1
    assert run.finish().err.count(GAP) == 1


def test_the_logs_of_a_job_that_has_gone_quiet_give_way_to_another_jobs_files(
    covey: Covey, disk: Disk
) -> None:
    loud = covey.detach("--", f"{flood(5)}; {until_exists('go')}")
    wait_until(lambda: covey("logs", loud, "--tail", 1).out.endswith("5000\n"), "all of it")
    assert covey.status(loud)["logGap"] is None
    covey("run", "--", checkpoint(70))
    wait_until(lambda: disk.used() < 72 * MB, "the logs to shrink")
    assert skips_in(covey("logs", loud).texts, 5000) == 1


def test_the_logs_of_ended_jobs_do_not_add_up_and_the_largest_give_way(
    covey: Covey, disk: Disk
) -> None:
    for number, size in enumerate((0.7, 4, 4, 4, 4, 4)):
        covey("wait", covey.detach("--name", f"job-{number}", "--", flood(size)))
    wait_until(lambda: disk.used() < 8 * MB, "the logs to shrink")
    assert skips_in(covey("logs", "job-0").texts, 700) == 0
    assert skips_in(covey("logs", "job-1").texts, 4000) == 1


def test_many_small_logs_of_ended_jobs_keep_to_one_share(covey: Covey) -> None:
    with small_store(covey, "16m") as disk:
        jobs = [covey.detach("--", flood(0.4)) for _ in range(12)]
        covey("wait", *jobs)
        wait_until(lambda: room_of_logs(disk) < 1.85 * MB, "the logs to shrink")
        for job in jobs:
            assert skips_in(covey("logs", job).texts, 400) <= 1


def test_logs_that_are_cut_to_the_least_leave_a_new_job_its_metrics(covey: Covey) -> None:
    with small_store(covey, "8m"):
        for _ in range(16):
            covey("run", "--", flood(0.6))
        covey("run", "--", "seq -f 'covey-metrics step=%.0f loss=1' 600")
        covey("run", "--", flood(0.6))
        job = covey("ls", "--json").json[1]["id"]
        assert covey.status(job)["metricGap"] is None


def test_running_jobs_share_one_allowance(covey: Covey, disk: Disk) -> None:
    jobs = [covey.detach("--", f"{flood(4.5)}; {until_exists('go')}") for _ in range(4)]
    for job in jobs:
        wait_until(lambda job=job: covey("logs", job, "--tail", 1).out.endswith("4500\n"), "all")
    wait_until(lambda: room_of_logs(disk) < 6.6 * MB, "the logs to shrink")
    covey("run", "--", checkpoint(90))
    for job in jobs:
        assert skips_in(covey("logs", job).texts, 4500) <= 1


def test_a_noisy_rank_does_not_erase_a_quiet_ranks_log(covey: Covey, disk: Disk) -> None:
    def mark(name: str) -> str:
        return f'touch "$E2E_SANDBOX/{name}"'

    quiet = f"{until_exists('half')}; seq 20; echo Traceback >&2; {mark('said')}"
    noisy = f"{flood(10)}; {mark('half')}; {until_exists('said')}; {flood(20)}"
    script = f"if [ $COVEY_RANK = 0 ]; then {quiet}; else {noisy}; fi"
    covey("wait", covey.detach("-n", 2, "--", script))
    shown = covey("logs", "last", "--rank", 0)
    assert sorted(shown.texts) == sorted([*map(str, range(1, 21)), "Traceback"])
    assert GAP not in shown.err
    assert GAP in covey("logs", "last", "--rank", 1).err


def test_a_flood_of_metrics_keeps_its_ends_and_the_latest_of_every_name(covey: Covey) -> None:
    with small_store(covey, "16m") as disk:
        first = "seq -f 'covey-metrics step=%.0f loss=1' 15000; echo covey-metrics rare=7"
        script = f"{first}; seq -f 'covey-metrics step=%.0f loss=1' 15001 40000"
        covey("wait", covey.detach("--", script))
        assert disk.used() < 2 * MB
        exported = covey("metrics", "last", "--json")
        steps = [row["step"] for row in exported.json]
        assert (steps[0], steps[-1]) == (1, 40_000) and len(steps) < 30_000
        assert "gap in the metrics: " in exported.err
        status = covey.status()
        assert status["metricGap"] and status["metrics"]["rare"]["value"] == 7


def test_on_a_disk_that_something_else_has_filled_a_job_keeps_its_last_lines(covey: Covey) -> None:
    with small_store(covey, "4m"):
        fill = 'cat /dev/zero > "$COVEY_OUTPUT/hog" 2> /dev/null || true'
        script = f"{flood(0.001)}; {until_exists('go')}; {fill}; {flood(3)} | tail -n +2"
        run = covey.start("run", "--", script)
        run.await_output("001\n")
        (covey.root / "go").touch()
        assert skips_in(run.finish().texts, 3000) == 0
        kept = covey("logs", "last")
        assert (skips_in(kept.texts, 3000), kept.err.count(GAP)) == (1, 1)
        assert covey.status()["logGap"]["bytes"] > 2 * MB
        assert "gap in the metrics: " in covey("metrics", "last").err


def test_a_flood_on_slurm_gives_way_in_the_spool_and_in_the_store(
    covey: Covey, request: pytest.FixtureRequest
) -> None:
    # Not in a namespace, since the nodes have to see it.
    covey.store.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=50m", "none", str(covey.store)]
    if subprocess.run(mount, capture_output=True, check=False).returncode != 0:
        pytest.skip("this user cannot mount a tmpfs")
    request.addfinalizer(lambda: subprocess.run(["umount", "--lazy", covey.store], check=True))
    slurm = request.getfixturevalue("slurm")
    covey("wait", slurm.detach(json.dumps({"command": f"{flood(60)} && {checkpoint(40)}"})))
    kept = covey("logs", "last")
    gaps = skips_in(kept.texts, 60_000)
    assert 1 <= gaps <= kept.err.count(GAP)
    missing = covey.status()["logGap"]["bytes"]
    assert abs(missing + 1000 * len(kept.texts) - 60 * MB) < MB / 10
