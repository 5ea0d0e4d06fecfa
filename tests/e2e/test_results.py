"""What a job writes is kept: its results, `cp`, `rm` and `--output JOB`, on one machine."""

import contextlib
import io
import os
import random
import shutil
import sqlite3
import tarfile
from collections.abc import Iterator
from pathlib import Path

import pytest
from harness import FIXTURES, Covey, files_in, wait_until
from queueing import Bench, tidy_bench
from rest import serve
from serving import Server

SAVE = "mkdir -p ckpt; echo w >ckpt/m.pt"
SAVED = {"workdir/ckpt/m.pt": "w\n"}


@pytest.fixture(autouse=True)
def bench(covey: Covey) -> Iterator[Bench]:
    covey.write("train.py", "code")
    covey.write("lib/model.py", "code")
    yield from tidy_bench(covey)


def finish(covey: Covey, script: str, *words: str) -> str:
    job = covey("submit", *words, "--", "sh", "-c", script).out.strip()
    covey("wait", job)
    return job


def workdir_of(covey: Covey, job: str) -> Path:
    return covey.store / "jobs" / job / "code"


@pytest.mark.parametrize("code", ["snapshot", "git", "remote"])
def test_what_a_job_makes_or_changes_is_shown_copied_and_outlives_rm(covey, code) -> None:
    covey.write(".gitignore", "ckpt/")
    script = f"{SAVE}; printf CODE >train.py; echo o >$COVEY_OUTPUT/log; git status"
    made = {"ckpt/m.pt": "w\n", "train.py": "CODE"}
    if code == "git":
        covey.commit(covey.cwd, "v1")
        covey.run(f"command: {script}\ncode: {{git: {covey.cwd}}}")
        job = covey.status()["id"]
    else:
        if code == "remote":
            Server(covey).use_remotely()
        job = finish(covey, script.removesuffix("git status"))
    results = covey.status(job)["workdir"]
    assert (results["names"], results["files"], results["bytes"]) == (list(made), 2, 6)
    assert "ckpt/m.pt" in covey("status", job).out
    assert files_in(workdir_of(covey, job)) == made  # The unchanged copies have gone.
    assert covey.fetch(job) == {"log": "o\n"} | {f"workdir/{k}": v for k, v in made.items()}
    for part in ("workdir/ckpt", "workdir/ckpt/m.pt", "ckpt/"):
        assert covey.fetch(f"{job}:{part}") == {"m.pt": "w\n"}
    assert "lib" in covey("cp", f"{job}:workdir/lib", "none", code=2).err
    assert not (covey.cwd / "none").exists()

    kept = covey.store / "workdirs" / job
    assert str(kept) in covey("rm", job).err
    assert files_in(kept) == made


def test_only_rm_with_output_deletes_results_and_retention_does_not(covey, bench) -> None:
    bench.serve("cpu=1")
    gone, idle, expired = (finish(covey, script) for script in (SAVE, "true", SAVE))
    assert covey.status(idle)["workdir"] is None
    assert covey("rm", "--output", gone).err == covey("rm", idle).err == ""
    covey("server", "stop")
    bench.serve("cpu=1", "--retention", "1s")
    wait_until(lambda: not covey.jobs(), "the job to expire")
    assert files_in(covey.store / "workdirs") == {f"{expired}/ckpt/m.pt": "w\n"}


def test_a_change_is_seen_whatever_its_size_and_time(covey) -> None:
    job = finish(covey, "cp -p train.py t; printf CODE >train.py; touch -r t train.py; rm t")
    assert covey.fetch(job) == {"workdir/train.py": "CODE"}


def test_caches_are_no_results(covey) -> None:
    covey.write(".coveyignore", "cache/")
    job = finish(covey, f"{SAVE}; mkdir cache __pycache__; touch cache/a __pycache__/a.pyc")
    assert covey.fetch(job) == SAVED
    covey("rm", job)
    assert files_in(covey.store / "workdirs" / job) == {"ckpt/m.pt": "w\n"}


def test_a_later_job_starts_with_the_results_their_times_and_new_code(covey) -> None:
    first = finish(covey, 'touch -d @1000.5 b; touch -d @1000.25 c; ln -s "$PWD/b" last')
    covey.write("train.py", "new")
    look = "cat train.py; echo; ls -t b c; readlink last; echo more >last"
    second = finish(covey, look, "--output", first)
    assert covey("logs", second).texts == ["new", "b", "c", "b"]
    assert covey.fetch(first) == {"workdir/b": "", "workdir/c": "", "workdir/last": ""}
    assert covey.fetch(second)["workdir/b"] == "more\n"
    assert covey.status(second)["workdir"]["names"] == ["b", "c", "last"]


def test_an_edit_wins_over_an_earlier_jobs_change_to_the_same_file(covey) -> None:
    first = finish(covey, "chmod +x train.py; printf 2 >>lib/model.py")
    covey.write("train.py", "edit")
    second = finish(covey, "cat train.py lib/model.py", "--output", first)
    assert covey("logs", second).texts == ["editcode2"]


def test_a_removed_job_is_not_taken_for_a_new_directory(covey) -> None:
    job = finish(covey, SAVE)
    covey("rm", job)
    assert f"workdirs/{job}" in covey("submit", "--output", job, "--", "true", code=2).err


def test_results_wait_for_a_queued_job_and_pass_over_one_that_never_ran(covey, bench) -> None:
    bench.serve("cpu=1")
    first = finish(covey, SAVE)
    bench.run("blocker")
    covey("cancel", covey("submit", "--output", first, "--", "true").out.strip())
    heir = covey("submit", "--output", "last", "--", "cat", "ckpt/m.pt").out.strip()
    assert f"which job {heir} uses" in covey("rm", "--output", first).err
    bench.finish("blocker")
    assert covey("attach", heir).texts == ["w"]


def test_a_run_in_place_gains_the_results_and_loses_no_file(covey) -> None:
    first = finish(covey, SAVE)
    mine = covey.write("ckpt/m.pt", "mine")
    assert "ckpt/m.pt" in covey("run", "--output", first, "--", "true", code=2).err
    assert (mine.read_text(), len(covey.jobs())) == ("mine", 1)
    mine.unlink()
    assert covey("run", "--output", first, "--", "cat", "ckpt/m.pt").texts == ["w"]


def test_cp_replaces_only_its_own_copies(covey) -> None:
    job = finish(covey, "cd $COVEY_OUTPUT; echo theirs >train.py; echo new >other")
    before = files_in(covey.cwd)
    assert "train.py" in covey("cp", job, ".", code=2).err
    assert files_in(covey.cwd) == before
    covey("cp", "--force", job, ".")
    covey("cp", job, ".")
    assert files_in(covey.cwd) == before | {"train.py": "theirs\n", "other": "new\n"}

    if not os.listxattr(covey.cwd / "other"):
        pytest.skip("this file system has no extended attributes")
    Path(covey.status(job)["output"], "other").write_text("newer")
    covey("cp", job, ".")
    assert (covey.cwd / "other").read_text() == "newer"
    another = finish(covey, "echo different >$COVEY_OUTPUT/other")
    covey("cp", another, ".", code=2)
    covey.write("other", "edited")
    covey("cp", job, ".", code=2)


def test_an_output_with_a_workdir_of_its_own_is_copied_whole(covey) -> None:
    job = finish(covey, f"{SAVE}; cd $COVEY_OUTPUT; mkdir workdir; echo o >workdir/o")
    assert covey.fetch(job) == SAVED | {"workdir.from-output/o": "o\n"}


def test_a_word_that_may_be_a_path_is_not_taken_for_a_job(covey) -> None:
    covey("run", "--name", "exp", "--", "sh", "-c", "echo good >$COVEY_OUTPUT/m")
    job = covey.status()["id"]
    spoil = ("--", "sh", "-c", "echo bad >$COVEY_OUTPUT/m")
    assert f"./{job[:3]}" in covey("run", "--output", job[:3], *spoil, code=2).err
    for name in (job[:3], "exp"):
        (covey.cwd / name).mkdir()
    covey("run", "--output", job[:3], *spoil)
    assert "./exp" in covey("submit", "--output", "exp", *spoil, code=2).err
    assert (covey.fetch(job), files_in(covey.cwd / job[:3])) == ({"m": "good\n"}, {"m": "bad\n"})


@pytest.mark.parametrize("command", ["run", "submit"])
def test_rm_spares_another_jobs_output_that_lies_inside(covey, command) -> None:
    outer = finish(covey, "true")
    inside = Path(covey.status(outer)["output"], "stage-2")
    covey(command, "--output", inside, "--", "sh", "-c", "echo good >$COVEY_OUTPUT/m")
    covey("wait", "last")
    assert "which job" in covey("rm", "--output", outer).err
    assert covey.fetch() == {"m": "good\n"}


def test_rm_spares_another_jobs_output_among_the_results(covey) -> None:
    outer = finish(covey, SAVE)
    inner = finish(covey, "echo b >$COVEY_OUTPUT/b", "--output", f"{workdir_of(covey, outer)}/ckpt")
    assert inner in covey("rm", "--output", outer, code=2).err
    assert covey.fetch(inner) == {"b": "b\n", "m.pt": "w\n"}


def test_the_api_gives_plain_archives_to_the_owner_alone(covey) -> None:
    with serve(covey) as api:
        job = api.post(f"command: {SAVE}")
        api.finish(job)
        path = f"/api/v1/jobs/{job['id']}/workdir"
        with tarfile.open(fileobj=io.BytesIO(api.server.request("GET", path).body)) as archive:
            assert archive.getnames() == ["ckpt", "ckpt/m.pt"]
        api("GET", f"{path}?path=../journal", status=400)
        api("GET", f"{path}?path=absent", status=404)
        if os.geteuid() != 0:
            return
        stranger = api.as_user("eve", "--unix-user", "nobody")
        stranger("GET", path, status=403)
        stranger.submit("command: ['true']", 403, workdirFrom=job["id"])


def test_results_of_a_job_in_format_1_are_kept(covey) -> None:
    shutil.copytree(FIXTURES / "server-store-1", covey.store)
    dump = (covey.store / "server.sql").read_text().replace("/var/lib/covey", str(covey.store))
    dump = dump.replace('"uid":0,"gid":0', f'"uid":{os.geteuid()},"gid":{os.getegid()}')
    with contextlib.closing(sqlite3.connect(covey.store / "server.db")) as database:
        database.executescript(dump)
    (workdir_of(covey, "uy2bw4vd") / "m.pt").write_text("w")
    # Then, this only kept checkpoints out of the snapshot.
    (workdir_of(covey, "uy2bw4vd") / ".coveyignore").write_text("*.pt")
    assert covey.status("parked")["workdir"]["names"] == [".coveyignore", "m.pt"]
    assert covey.fetch("parked")["workdir/m.pt"] == "w"
    covey("rm", "--force", "parked")
    assert files_in(covey.store / "workdirs")["uy2bw4vd/m.pt"] == "w"


def test_results_in_a_checkout_without_a_mark_are_told_from_the_commit(covey) -> None:
    covey.commit(covey.cwd, "v1")
    spec = f"command: {SAVE}; echo more >>train.py; cp -a . $E2E_SANDBOX/whole"
    covey.run(f"{spec}\ncode: {{git: {covey.cwd}}}")
    # As format 1 left it.
    code = workdir_of(covey, covey.status()["id"])
    shutil.copytree(covey.root / "whole", code, dirs_exist_ok=True)
    shutil.copy(code / ".git/HEAD", code / ".git/FETCH_HEAD")
    code.with_name("files").joinpath("baseline").unlink()
    assert covey.fetch() == SAVED | {"workdir/train.py": "codemore\n"}


@pytest.mark.parametrize("seed", range(4))
def test_the_last_version_of_every_file_survives_any_history(covey, seed) -> None:
    dice = random.Random(seed)
    names = ["train.py", "lib/model.py", "best.pt", "ckpt/1/m.pt", "a b", "$COVEY_OUTPUT/m"]
    outputs: dict[Path, dict[str, str]] = {}
    jobs: dict[str, tuple[Path, dict[str, str]]] = {}
    removed: dict[Path, dict[str, str]] = {}

    def run() -> None:
        earlier = dice.choice([None, *jobs])
        files = dict(jobs[earlier][1]) if earlier else {}
        attempts, written = dice.randint(1, 3), {}
        script = "set -e; mkdir -p ckpt/1; case $COVEY_ATTEMPT in"
        for attempt in range(1, attempts + 1):
            script += f" {attempt})"
            for name in dice.sample(names, dice.randint(0, 3)):
                # As long as what the code's own files hold.
                written[name] = text = f"{dice.randrange(10_000):04}"
                renames = dice.random() < 0.5 and "$" not in name
                script += f' printf {text} >t; mv t "{name}";' if renames else ""
                script += "" if renames else f' printf {text} >"{name}";'
            script += f" exit {attempts - attempt};;"
        words = ("--output", earlier) if earlier else ()
        job = finish(covey, f"{script} esac", "--retries", "2", *words)
        output = Path(covey.status(job)["output"])
        outputs.setdefault(output, {})
        if text := written.pop("$COVEY_OUTPUT/m", ""):
            outputs[output]["m"] = text
        jobs[job] = (output, files | written)

    for _ in range(14):
        step = dice.choice(["run", "run", "cp", "rm", "rm --output"]) if jobs else "run"
        job = dice.choice(list(jobs)) if jobs else ""
        if step == "run":
            run()
        elif step == "cp":
            output, files = jobs[job]
            assert covey.fetch(job) == outputs[output] | {f"workdir/{k}": files[k] for k in files}
        else:
            covey(*step.split(), job)
            output, files = jobs.pop(job)
            removed[covey.store / "workdirs" / job] = files if step == "rm" else {}
            is_shared = any(output == other for other, _ in jobs.values())
            if step != "rm" and output.name == job and not is_shared:
                outputs[output] = {}
        alive = {workdir_of(covey, job): files for job, (_, files) in jobs.items()}
        for directory, files in (outputs | removed | alive).items():
            assert files_in(directory) == files, step


def test_a_run_in_the_users_directory_finds_an_earlier_jobs_files_beside_it(covey: Covey) -> None:
    job = covey("submit", "--", "mkdir ../up; echo w >../up/m.pt").out.strip()
    covey("wait", job)
    assert covey("run", "--output", job, "--", "cat ../up/m.pt").texts == ["w"]
    assert not (covey.cwd / "parent-directory").exists()
    covey("run", "--", "echo mine >../up/m.pt")
    assert "left up/m.pt" in covey("run", "--output", job, "--", "true", code=2).err
