"""`--after` a job that works in the user's own directory, and so leaves no results."""

import json
import subprocess
from pathlib import Path

import pytest
from harness import Covey, wait_until
from queueing import Bench, until_exists
from serving import await_state, submit


def shown_after(covey: Covey, job: str, command: str) -> list[str]:
    return covey("attach", submit(covey, f"command: {command}", "--after", job)).texts


@pytest.mark.parametrize(
    "words",
    [("run", "-d"), ("submit", "--no-snapshot"), ("submit", "--no-snapshot", "--sweep", "x=1,2")],
)
def test_its_files_replace_those_of_a_snapshot_that_came_too_early(bench: Bench, words) -> None:
    covey = bench.covey
    bench.serve("cpu=4")
    for name, text in {"model": "stale", "old/ckpt": "", ".gitignore": "*.bin"}.items():
        covey.write(name, text + "\n")
    covey.write("show.sh", "cat model data/x.bin; ls -d old 2>/dev/null || true")
    write = "echo new > model; rm -rf old; mkdir -p data; echo ignored > data/x.bin"
    covey(*words, covey.job(f"params: {{x: 1}}\ncommand: {until_exists('go')}; {write}"))
    later = covey("submit", "--after", "last", "--", "sh", "show.sh").out.strip()
    covey.write("show.sh", "echo edited")
    bench.touch("go")
    assert covey("attach", later).texts == ["new", "ignored"]
    assert covey("attach", covey("rerun", later).out.strip()).texts == ["new", "ignored"]


def test_trials_after_it_keep_their_files_apart(bench: Bench) -> None:
    covey = bench.covey
    covey.write(".gitignore", "data")
    covey("run", "--", "sh", "-c", "echo 0 > data")
    search = {
        "command": "echo $(cat data)${{ x }} > model; echo covey-metrics loss=${{ x }}",
        "sweep": {"params": {"x": [2, 1, 3]}, "goal": {"minimize": "loss"}, "parallel": 1},
    }
    covey("submit", covey.job(json.dumps(search)), "--after", "last")
    sweep = covey.status()["id"]
    assert shown_after(covey, "last", "cat model") == ["01"]
    assert not (covey.cwd / "model").exists()
    covey.write("data", "9\n")
    covey("rerun", sweep)
    assert shown_after(covey, "last", "cat model") == ["01"]


def test_all_steps_of_a_pipeline_count(bench: Bench) -> None:
    covey = bench.covey
    covey.write(".gitignore", "a\nb")
    steps = {
        "a": {"command": "echo 1 > a; sleep 0.05"},
        "b": {"after": ["a"], "command": "echo 2 > b"},
    }
    covey("submit", "--no-snapshot", covey.job(json.dumps({"steps": steps})))
    assert shown_after(covey, "last", "cat a b") == ["1", "2"]


def test_its_files_keep_their_place_in_a_wider_directory_and_reach_another(bench: Bench) -> None:
    covey, project = bench.covey, bench.covey.cwd
    covey.write(".gitignore", "*.bin")
    covey.cwd = covey.write("data/prepare.sh", "echo made > x.bin").parent
    covey("run", "--name", "prepare", "--", "sh", "prepare.sh")
    covey.cwd = project
    assert shown_after(covey, "prepare", "cat data/x.bin") == ["made"]
    covey.cwd = covey.write("other/empty", "").parent
    assert shown_after(covey, "prepare", "cat x.bin") == ["made"]


def test_edits_meanwhile_are_not_its_files(bench: Bench) -> None:
    covey = bench.covey
    covey.write("eval.json", "0\n")
    subprocess.run("git init -q && git add eval.json", shell=True, cwd=covey.cwd, check=True)
    train = covey.detach("--", "sh", "-c", until_exists("go"))
    await_state(covey, train, "Running")
    later = []
    for value in "12":
        for name in ("eval.json", "eval.yaml"):
            covey.write(name, value + "\n")
        later.append(submit(covey, "command: cat eval.json eval.yaml", "--after", train))
    covey.write("notes", "begun\n")
    bench.touch("go")
    assert [covey("attach", job).texts for job in later] == [["1", "1"], ["2", "2"]]
    covey.write("notes", "edited\n")
    assert shown_after(covey, train, "cat notes") == ["edited"]


def test_a_folder_that_it_has_renamed_is_passed_on(bench: Bench) -> None:
    covey = bench.covey
    covey.write(".gitignore", "data")
    covey.write("data/download/part/x", "old\n")
    covey("run", "--", "sleep", "0.05")
    covey("run", "--", "mv", "data/download", "data/train")
    assert shown_after(covey, "last", "cat data/train/part/x") == ["old"]


def test_all_trials_and_reruns_share_one_copy(bench: Bench) -> None:
    covey = bench.covey
    bench.serve("cpu=1")
    covey.write(".gitignore", "model")
    covey("run", "--", "sh", "-c", "echo first > model; truncate -s 2M model")
    trial = f"params: {{x: 1}}\ncommand: head -n 1 model; {until_exists('go')}"
    trials = covey(
        "submit", covey.job(trial), "--sweep=x=1,2", "--parallel=1", "--after=last"
    ).lines
    await_state(covey, trials[0], "Running")
    covey.write("model", "second\n")
    bench.touch("go")
    covey("wait", *trials)
    trials.append(covey("rerun", trials[0]).out.strip())
    assert [covey("attach", job).texts for job in trials] == [["first"]] * 3
    models = [Path(covey.status(job)["workdir"]["path"], "model") for job in trials]
    wait_until(lambda: len({model.stat().st_ino for model in models}) == 1, "one copy")


def test_a_file_that_another_run_has_overwritten_is_named(bench: Bench) -> None:
    covey = bench.covey
    covey.write(".gitignore", "*.log")
    loop = f"{until_exists('go')}; while sleep 0.02; do echo >> b.log; done"
    beside = covey.detach("--", "sh", "-c", loop)
    await_state(covey, beside, "Running")
    first = "sleep 0.05; echo 1 > model; touch $E2E_SANDBOX/go; until [ -e b.log ]; do :; done"
    covey("run", "--name", "first", "--", "sh", "-c", first)
    assert shown_after(covey, "first", "cat model") == ["1"]
    covey("cancel", beside)
    covey("run", "--", "sh", "-c", "sleep 0.02; echo 2 > model")
    status = await_state(covey, submit(covey, "command: cat model", "--after", "first"), "Failed")
    assert f"model in {covey.cwd} appeared while" in status["reason"]
