"""What a job records of its code, and running the same code again."""

import json
import platform
import shutil
import subprocess
import time
from importlib.metadata import version

import pytest
from harness import Covey, wait_until
from queueing import Bench, until_exists
from serving import Server, submit

# A folder that is made within the tick in which the job is would look like the user's.
SAVES = (
    "sleep 0.02; mkdir -p runs/$COVEY_JOB; cp train.sh runs/$COVEY_JOB; date +%N > model; echo {}\n"
)


def again(covey: Covey, job: str, *flags: str) -> list[str]:
    return covey("attach", covey("rerun", job, *flags).out.strip()).texts


def head_of(covey: Covey, directory=None) -> str:
    words = ["git", "rev-parse", "HEAD"]
    return subprocess.check_output(words, cwd=directory or covey.cwd, text=True).strip()


def test_a_job_records_its_command_commit_and_python(bench: Bench) -> None:
    covey = bench.covey
    covey.write("train.py", "open('model', 'w')")
    covey("run", "--", "true")
    assert covey.status()["provenance"] == dict.fromkeys(
        ("gitCommit", "gitDirty", "python", "packages")
    ) | {"command": "true"}
    covey.commit(covey.cwd, "one")
    for words, is_dirty in ((["run"], False), (["submit"], False), (["run", "-d"], True)):
        if is_dirty:
            covey.write("train.py", "pass")
        covey(*words, "--", "python", "train.py", "a b")
        covey("wait", "last")
        found = covey.status()["provenance"]
        assert found["command"] == "python train.py 'a b'"
        assert (found["gitCommit"], found["gitDirty"]) == (head_of(covey), is_dirty)
        assert found["python"] == platform.python_version()
        assert found["packages"]["pytest-xdist"] == version("pytest-xdist")


def test_a_submitted_job_runs_again_from_its_snapshot(bench: Bench) -> None:
    covey = bench.covey
    covey.write("train.sh", 'echo old "$1"')
    spec = "command: sh train.sh ${{ x }}\nparams: {x: 1}"
    job = submit(covey, spec, "--set", "x=a b")
    grid = covey.status(submit(covey, spec, "--sweep", "x=2,3").split()[0])["group"]
    covey("wait", job, grid)
    covey.write("train.sh", 'echo new "$1"')
    assert again(covey, job) == ["old a b"]
    assert again(covey, job, "--current-code") == ["new a b"]
    ids = covey("rerun", grid).lines
    assert [covey("attach", it).texts for it in ids] == [["old 2"], ["old 3"]]


def test_a_job_that_carried_on_does_so_again(bench: Bench) -> None:
    covey = bench.covey
    first = submit(covey, "command: echo 1 > model; echo 2 > $COVEY_OUTPUT/model")
    covey("wait", first)
    second = submit(covey, "command: cat model $COVEY_OUTPUT/model; rm model", "--output", first)
    covey("wait", second)
    assert again(covey, second) == again(covey, "last") == ["1", "2"]
    covey("rm", first)
    assert f"job {first}, which has been removed" in covey("rerun", second, code=2).err


def test_a_trial_and_a_step_run_again_in_a_folder_of_their_own(bench: Bench) -> None:
    covey = bench.covey
    trials = {"sweep": {"params": {"x": [1]}, "goal": {"minimize": "loss"}}}
    command = "echo covey-metrics loss=$(ls $COVEY_OUTPUT | wc -l); touch $COVEY_OUTPUT/model"
    covey.run(json.dumps({"output": "out", "command": command, "steps": {"a": {}, "b": trials}}))
    step, sweep = (it["id"] for it in covey.status()["steps"])
    assert again(covey, step) == ["covey-metrics loss=0"]
    trial = covey.status(sweep)["best"]["id"]
    assert again(covey, trial) == again(covey, "last") == ["covey-metrics loss=0"]
    assert [len(list(covey.cwd.glob(f"out/{name}/*/model"))) for name in "ab"] == [2, 3]


def test_a_job_that_ran_in_place_is_refused_once_its_directory_has_changed(bench: Bench) -> None:
    covey = bench.covey
    server = Server(covey)
    covey.write("train.sh", SAVES.format("old"))
    covey.write("labels.txt", "cat")
    job = covey("run", "--json", "--", "sh", "train.sh").json["id"]
    assert again(covey, job) == again(covey, job) == ["old"]

    covey.write("train.sh", SAVES.format("new"))
    assert "has changed since: train.sh;" in covey("rerun", job, code=2).err
    assert server.request("POST", f"/api/v1/jobs/{job}/rerun").status == 409
    assert len(covey.jobs()) == 3
    assert again(covey, job, "--current-code") == ["new"]


def test_an_edit_while_the_job_runs_counts_and_one_that_is_undone_does_not(bench: Bench) -> None:
    covey = bench.covey
    covey.write("conf/model.yaml", "width: 1")
    job = covey.detach("--", "sh", "-c", f"touch $E2E_SANDBOX/up; {until_exists('go')}")
    bench.await_file("up")
    covey.write("conf/model.yaml", "width: 2")
    bench.touch("go")
    covey("wait", job)
    assert "conf/model.yaml" in covey("rerun", job, code=2).err

    covey.commit(covey.cwd, "one")
    job = covey("run", "--json", "--", "cat", "conf/model.yaml").json["id"]
    (covey.cwd / "conf/model.yaml").unlink()
    assert "conf/model.yaml" in covey("rerun", job, code=2).err
    covey.write("conf/model.yaml", "width: 2")
    assert again(covey, job) == ["width: 2"]


def test_deleted_and_ignored_code_counts_and_what_jobs_write_does_not(bench: Bench) -> None:
    covey = bench.covey
    covey.write(".gitignore", "local.yaml\n.env\nlogs/")
    covey.write("out/.keep", "")
    covey.commit(covey.cwd, "one")
    for name in ("conf/extra.yaml", "conf/local.yaml", ".env", "more/model.yaml"):
        covey.write(name, "a: 1")
    for name in ("lightning_logs/version_0/hparams.yaml", "logs/copy.py"):
        covey.write(name, "a: 1")
    # The directory is listed beside the job's start, and a shell is quicker than Python.
    listed = until_exists("store/jobs/$COVEY_JOB/files/code-names")
    script = f"{listed}; echo 'a: 1' > out/hparams.yaml; echo ran"
    job = covey("run", "--json", "--", "sh", "-c", script).json["id"]
    for folder in ("lightning_logs", "logs"):
        shutil.rmtree(covey.cwd / folder)
    covey.write("multirun/today/multirun.yaml", "by: hand")
    assert again(covey, job) == ["ran"]

    def refusal() -> str:
        return covey("rerun", job, code=2).err

    covey.write("conf/local.yaml", "a: 2")
    assert "since: conf/local.yaml;" in refusal()
    (covey.cwd / "conf/extra.yaml").unlink()
    shutil.rmtree(covey.cwd / "more")
    assert "since: conf/extra.yaml, conf/local.yaml, more/model.yaml;" in refusal()
    covey.write(".env", "a=2")
    assert "since: .env, " in refusal()


def test_a_folder_that_has_taken_the_place_of_another_counts(bench: Bench) -> None:
    covey = bench.covey
    data, other = (covey.write(f"{name}/rows", name).parent for name in ("data", "other"))
    job = covey("run", "--json", "--", "cat", "data/rows").json["id"]
    time.sleep(0.02)  # A file's time is that of the kernel's last tick.
    shutil.rmtree(data)
    other.rename(data)
    assert "has changed since: data/;" in covey("rerun", job, code=2).err


def test_an_edit_while_the_rerun_waits_keeps_it_from_starting(bench: Bench) -> None:
    covey = bench.covey
    covey.write("train.sh", "echo old")
    job = covey("run", "--json", "--", "sh", "train.sh").json["id"]
    bench.serve("cpu=1")
    script = f"touch $E2E_SANDBOX/up; {until_exists('go')}; date > model"
    covey("submit", "--no-snapshot", "--", "sh", "-c", script)
    bench.await_file("up")
    same, current = (covey("rerun", job, *flags).out.strip() for flags in ([], ["--current-code"]))
    time.sleep(0.02)  # A file's time is that of the kernel's last tick.
    covey.write("train.sh", "echo new")
    bench.touch("go")
    assert covey("attach", current).texts == ["new"]
    covey("wait", same, code=1)
    assert "has changed while this rerun waited: train.sh;" in covey.status(same)["reason"]
    assert covey("logs", same).texts == []


@pytest.mark.parametrize("kind", ["pipeline", "grid", "search"])
def test_a_group_runs_one_commit_while_its_branch_moves(bench: Bench, kind: str) -> None:
    covey = bench.covey
    repository = covey.write("repository/word", "old\n").parent
    covey.commit(repository, "one")
    sweep = {"params": {"x": [1, 2]}, "parallel": 1}
    shape = {
        "pipeline": {"steps": {"a": {}, "b": {"after": "a", "sweep": {"params": {"x": [1]}}}}},
        "grid": {"sweep": sweep},
        "search": {"sweep": sweep | {"method": "random", "trials": 2}},
    }[kind]
    command = f"cat word; touch $E2E_SANDBOX/up; {until_exists('go')}"
    spec = json.dumps({"code": {"git": str(repository)}, "command": command} | shape)

    def words_of(*submission: str) -> list[str]:
        group = covey.status(covey(*submission).lines[0])["group"]
        return covey("attach", group).texts

    group = covey("submit", covey.job(spec), "--json").json["group"]
    bench.await_file("up")
    covey.write("repository/word", "new\n")
    covey.commit(repository, "two")
    bench.touch("go")
    assert covey("attach", group).texts == ["old", "old"]
    assert words_of("rerun", group) == ["old", "old"]
    assert words_of("rerun", group, "--current-code") == ["new", "new"]
    assert words_of("submit", "job.yaml") == ["new", "new"]

    covey("rm", group)
    covey("server", "stop")
    covey("rm", covey.status()["group"])
    covey("server", "start")
    wait_until(lambda: len(list((covey.store / "commits").iterdir())) == 2, "the unused to go")


def test_trials_that_fetch_at_once_agree_on_a_commit(bench: Bench) -> None:
    covey = bench.covey
    repository = covey.write("repository/word", "old\n").parent
    covey.commit(repository, "one")
    # The branch moves between the two fetches, and the earlier of them ends last.
    covey.install(
        "git",
        f"""
        #!/bin/sh
        if [ "$1" = fetch ] && mkdir $E2E_SANDBOX/first 2>/dev/null; then
          {shutil.which("git")} "$@"; touch $E2E_SANDBOX/fetched; {until_exists("ran")}; exit
        fi
        if [ "$1" = fetch ]; then {until_exists("moved")}; fi
        exec {shutil.which("git")} "$@"
        """,
    )
    spec = {"code": {"git": str(repository)}, "command": "cat word; touch $E2E_SANDBOX/ran"}
    bench.serve("cpu=2")
    file = covey.job(json.dumps(spec | {"sweep": {"params": {"x": [1, 2]}}}))
    group = covey("submit", file, "--json").json["group"]
    bench.await_file("fetched")
    covey.write("repository/word", "new\n")
    covey.commit(repository, "two")
    bench.touch("moved")
    assert covey("attach", group).texts == ["new", "new"]


def test_git_code_runs_again_at_the_commit_that_it_had(bench: Bench) -> None:
    covey = bench.covey
    repository = covey.write("repository/word", "old").parent
    covey.commit(repository, "one")
    first = head_of(covey, repository)
    job = submit(covey, f"command: cat word\ncode: {{git: '{repository}'}}")
    covey("wait", job)
    covey.write("repository/word", "new")
    covey.commit(repository, "two")
    assert covey.status(job)["provenance"]["gitCommit"] == first
    assert again(covey, job) == ["old"]
    assert again(covey, job, "--current-code") == ["new"]


def test_a_grid_of_one_point_runs_again_at_its_commit(bench: Bench) -> None:
    covey = bench.covey
    repository = covey.write("repository/word", "old").parent
    covey.commit(repository, "one")
    spec = {
        "command": "cat word",
        "code": {"git": str(repository)},
        "sweep": {"params": {"x": [1]}},
    }
    grid = covey.status(submit(covey, json.dumps(spec)))["group"]
    covey("wait", grid)
    covey.write("repository/word", "new")
    covey.commit(repository, "two")
    assert again(covey, grid) == ["old"]


def test_python_chains_reruns_and_schedules_jobs(bench: Bench) -> None:
    script = """
        import covey
        from covey import Job

        client = covey.Client()
        steps = {"a": Job(command="echo made > file"), "b": Job(command="true", after=["a"])}
        pipeline = client.submit(Job(steps=steps), on={"type": "local"})
        job = client.submit(Job(command="cat file"), after=pipeline)
        client.wait(job, check=True)
        again = client.wait(client.rerun(job), check=True)
        print(*client.logs(again), again.provenance.command)
        print(*(f"{step.name}={step.state}" for step in client.wait(pipeline).steps))

        nightly = client.submit(Job(command="true", schedule="@daily"))
        print(client.change_schedule(nightly, "pause").paused, client.schedules()[0].next_run_at)
    """
    lines = bench.covey.python(script).lines
    assert lines == ["made cat file", "a=Succeeded b=Succeeded", "True None"]
