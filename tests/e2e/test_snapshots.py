"""A submitted job runs in a copy of its workdir as it was at submission."""

import json
import os
import random
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import Covey, Word, unshare
from queueing import Bench, until_exists
from serving import Server, submit
from test_terminal import Terminal

LIST_FILES = (
    "import json, os; "
    "print(json.dumps([os.path.join(d, f)[2:] for d, _, files in os.walk('.') for f in files]))"
)


def files_seen(covey: Covey, *words: Word) -> set[str]:
    """Submit a job, and return the files that it finds in its working directory."""
    covey("submit", *words, "--", "python", "-S", "-c", LIST_FILES)
    return set(json.loads(covey("attach", "last").texts[0]))


def touch(covey: Covey, *names: str) -> None:
    for name in names:
        covey.write(name, "")


def git(covey: Covey, directory: Path, *words: str) -> str:
    command = ["git", "-C", str(directory), *words]
    return subprocess.run(command, env=covey.env, capture_output=True, check=True).stdout.decode()


@pytest.mark.parametrize(("flags", "seen"), [([], "old"), (["--no-snapshot"], "new")])
def test_later_edits_reach_a_queued_job_only_in_place(
    covey: Covey, bench: Bench, flags: list[str], seen: str
) -> None:
    bench.serve("cpu=1")
    bench.run("blocker")
    covey.write("data", "old\n")
    job = submit(covey, "{name: a, command: cat data; touch written}", *flags)
    covey.write("data", "new\n")
    bench.release("blocker")
    assert covey("attach", job).texts == [seen]
    assert (covey.cwd / "written").exists() == bool(flags)


def test_status_says_where_the_copy_is(covey: Covey) -> None:
    covey("wait", submit(covey, "{name: a, command: touch model.pt}"))
    [line] = [line for line in covey("status", "a").lines if line.startswith("Workdir:")]
    assert Path(line.split()[-1], "model.pt").exists()


def test_each_job_has_its_own_copy_and_keeps_it_across_attempts(covey: Covey, bench: Bench) -> None:
    for name in ("first", "second"):
        covey.write("code/count", "")
        bench.run(name, workdir="../code", before="echo >> count; wc -l < count")
        covey("suspend", name)
        covey("resume", name)
        bench.release(name)
        assert covey("attach", name).texts == ["1", "2"]


NAMES = ("a", "b", "ab", "a.py", "b.pyc", ".a", "a b", "#a", "!a", "[a]", "A", "é", "a ")
STEPS = (*NAMES, "*", "**", "?", "*.py", "*.py?", "a*", "*b", "[ab]", "[!a]", "[a-b]*", ".*")
ESCAPED_STEPS = (r"\#a", r"\!a", r"\[a\]", r"a\ ", r"a\ b", "[[:upper:]]", "***", "[^a]", "a\\")


def random_rules(rng: random.Random) -> bytes:
    lines = [
        rng.choice(("", "", "", "!"))
        + rng.choice(("", "", "", "/"))
        + "/".join(rng.choices(STEPS + ESCAPED_STEPS, k=rng.choice((1, 1, 1, 2, 2, 3))))
        + rng.choice(("", "", "", "/", "  "))
        for _ in range(rng.randint(1, 6))
    ]
    return (rng.choice(("", "\ufeff")) + rng.choice(("\n", "\r\n")).join(lines)).encode()


def grow_tree(rng: random.Random, directory: Path, depth: int) -> None:
    directory.mkdir()
    if depth == 0 or rng.random() < 0.3:
        (directory / ".gitignore").write_bytes(random_rules(rng))
    for name in rng.sample(NAMES, 5):
        if depth < 3 and rng.random() < 0.35:
            grow_tree(rng, directory / name, depth + 1)
        else:
            (directory / name).touch()


@pytest.mark.parametrize("seed", [1, 2])
def test_random_ignore_rules_leave_out_what_git_does(covey: Covey, seed: int) -> None:
    rng = random.Random(seed)
    for number in range(100):
        grow_tree(rng, covey.cwd / str(number), 0)
    git(covey, covey.cwd, "init")
    listed = git(covey, covey.cwd, "ls-files", "-z", "--others", "--exclude-standard")
    expected = set(listed.split("\0")[:-1])
    assert len(git(covey, covey.cwd, "ls-files", "-oi", "--exclude-standard").splitlines()) > 100
    assert files_seen(covey) == expected

    for rules in list(covey.cwd.rglob(".gitignore")):
        rules.rename(rules.with_name(".coveyignore"))
    expected = {name.replace(".gitignore", "") for name in expected if ".gitignore" not in name}
    assert {name for name in files_seen(covey) if ".coveyignore" not in name} == expected


def test_coveyignore_has_the_last_word(covey: Covey) -> None:
    touch(covey, "notes.md", "built.so", "sub/built.so", "sub/other.o", "sub/kept.md")
    covey.write(".gitignore", "*.so\n.*ignore\n")
    covey.write("sub/.gitignore", "*.so\n*.o\n!*.md\n")
    (covey.cwd / ".coveyignore").write_bytes(b"\xef\xbb\xbf*.md\r\n!*.so\r\n")
    assert files_seen(covey) == {"built.so", "sub/built.so"}


def commit_all(covey: Covey, directory: Path, *names: str) -> None:
    git(covey, directory, "init")
    git(covey, directory, "add", "--force", *names)
    git(covey, directory, "-c", "user.name=T", "-c", "user.email=t@example.com", "commit", "-m.")


@pytest.mark.parametrize("seed", [3])
def test_what_git_tracks_is_shipped_whatever_it_ignores(covey: Covey, seed: int) -> None:
    rng = random.Random(seed)
    for number in range(40):
        grow_tree(rng, covey.cwd / str(number), 0)
    files = sorted(str(path) for path in covey.cwd.rglob("*") if path.is_file())
    covey.env["GIT_LITERAL_PATHSPECS"] = "1"
    commit_all(covey, covey.cwd, *rng.sample(files, len(files) // 3))
    assert len(git(covey, covey.cwd, "ls-files", "-ci", "--exclude-standard").splitlines()) > 20
    listed = git(covey, covey.cwd, "ls-files", "-zco", "--exclude-standard")
    assert files_seen(covey) == set(listed.split("\0")[:-1])


def test_submodules_and_worktrees_ship_what_they_track(covey: Covey) -> None:
    library = covey.root / "library"
    touch(covey, "../library/table.bin", "data/small.bin", "data/large.bin", "data/private.bin")
    commit_all(covey, library, ".")
    covey.write(".gitignore", "*.bin\ndata/\nvendor/\n.*\n")
    covey.write(".coveyignore", "private.bin\n")
    top, allow = covey.cwd, ("-c", "protocol.file.allow=always")
    git(covey, top, "init")
    git(covey, top, *allow, "submodule", "add", "--force", str(library), "vendor/library")
    commit_all(covey, top, ".gitignore", ".coveyignore", "data/small.bin", "data/private.bin")
    touch(covey, "vendor/library/built.o")
    rules = {".gitignore", ".coveyignore", ".gitmodules"}
    tracked = {"data/small.bin", "vendor/library/table.bin"}
    assert files_seen(covey) == rules | tracked

    covey.cwd = covey.root / "tree"
    git(covey, top, "worktree", "add", str(covey.cwd))
    git(covey, covey.cwd, *allow, "submodule", "update", "--init")
    (top / ".git/info").mkdir(exist_ok=True)
    (top / ".git/info/exclude").write_text("notes\n")
    touch(covey, "notes", "new.bin")
    assert files_seen(covey) == rules | tracked


def test_one_line_says_what_was_left_out(covey: Covey) -> None:
    covey.write(".gitignore", "*.bin\nout\n__pycache__\n")
    touch(covey, "__pycache__/a.pyc")
    assert "left out" not in covey("submit", "--", "true").err
    touch(covey, "out/a", "out/b", *(f"data/{number}.bin" for number in range(6)))
    [line] = [line for line in covey("submit", "--", "true").err.splitlines() if "left out" in line]
    assert "out/, data/0.bin, data/1.bin, data/2.bin, data/3.bin and 2 more" in line
    assert "!/out/ in .coveyignore" in line


def test_coveyignore_may_be_saved_as_windows_does(covey: Covey) -> None:
    touch(covey, "train.py", "clé")
    (covey.cwd / ".coveyignore").write_bytes("clé\r\n.coveyignore\r\n".encode("utf-16"))
    assert files_seen(covey) == {"train.py"}


def test_the_repositorys_rules_apply_to_a_workdir_inside_it(covey: Covey) -> None:
    touch(covey, "sub/train.py", "sub/x.log", "sub/data/big", "sub/private", "scratch/x.log")
    covey.write(".gitignore", "*.log\n/sub/data\n/scratch\n")
    top = covey.cwd
    covey.cwd = top / "sub"
    assert files_seen(covey) == {"train.py", "x.log", "data/big", "private"}
    git(covey, top, "init")
    (top / ".git/info").mkdir(exist_ok=True)
    (top / ".git/info/exclude").write_text("private\n")
    assert files_seen(covey) == {"train.py"}
    covey.cwd = top / "scratch"
    assert files_seen(covey) == {"x.log"}


def test_links_lead_into_the_copy_or_to_the_same_place_outside(covey: Covey, bench: Bench) -> None:
    bench.serve("cpu=1")
    bench.run("blocker")
    inner = covey.write("sub/inner", "old\n")
    outer = covey.write("../dataset/part", "old\n")
    (covey.root / "alias").symlink_to(covey.cwd)
    links: dict[str, str | Path] = {
        "plain": "sub/inner",
        "sub/up": "../plain",
        "absolute": inner,
        "roundabout": "../work/sub/inner",
        "aliased": covey.root / "alias/sub/inner",
        "out": "../dataset/part",
        "sub/out-absolute": outer,
    }
    for name, target in (links | {"dangling": "nowhere", "loop": "loop", "top": covey.cwd}).items():
        (covey.cwd / name).symlink_to(target)
    covey("submit", "--", f"cat top/plain {' '.join(links)}; readlink dangling loop")
    for path in (inner, outer):
        path.write_text("new\n")
    bench.release("blocker")
    assert covey("attach", "last").texts == [*["old"] * 6, "new", "new", "nowhere", "loop"]


def test_modes_and_empty_directories_survive(covey: Covey) -> None:
    covey.write("run.sh", "#!/bin/sh\ntest -d empty && test ! -x data && test ! -e pipe").chmod(
        0o700
    )
    covey.write("data", "").chmod(0o444)
    (covey.cwd / "empty").mkdir()
    os.mkfifo(covey.cwd / "pipe")
    covey("submit", "--", "./run.sh")
    assert "succeeded" in covey("wait", "last").err


def test_odd_names_survive(covey: Covey) -> None:
    deep = "/".join(["d" * 200] * 5)
    names = {"-rf", "a\nb", "a\\b", " ", "...", "日本語", os.fsdecode(b"caf\xe9"), "n" * 255, deep}
    touch(covey, *names)
    assert files_seen(covey) == names


def test_role_workdirs_are_in_the_copy_unless_they_lie_outside(covey: Covey) -> None:
    for name in ("code", "code/sub", "elsewhere"):
        covey.write(f"{name}/where", f"{name}\n")
    spec = f"""
        name: a
        workdir: code/
        command: cat where; touch "written-$COVEY_ROLE"
        roles:
          top: {{}}
          inner: {{workdir: code/sub}}
          absolute: {{workdir: {covey.cwd}/code/sub}}
          outer: {{workdir: elsewhere}}
        """
    assert "is used in place" in covey("submit", covey.job(spec)).err
    assert sorted(covey("attach", "a").texts) == ["code", "code/sub", "code/sub", "elsewhere"]
    assert [path.name for path in covey.cwd.rglob("written-*")] == ["written-outer"]


def test_a_role_workdir_that_is_ignored_is_refused_at_once(covey: Covey) -> None:
    touch(covey, "build/train")
    covey.write(".gitignore", "build\n")
    spec = covey.job("{name: a, command: ls, roles: {worker: {workdir: build}}}")
    assert "left out of the snapshot" in covey("submit", spec, code=2).err
    assert covey.jobs() == []


def test_output_the_store_and_git_data_are_left_out(covey: Covey) -> None:
    (covey.root / "alias").symlink_to(covey.cwd)
    covey.env["COVEY_HOME"] = str(covey.root / "alias/state")
    touch(covey, "train.py", "out/checkpoint", ".git/HEAD")
    assert files_seen(covey, "--output", "./out") == {"train.py"}
    submit(covey, "{name: a, output: {path: out/}, command: 'ls; ls $COVEY_OUTPUT'}")
    assert covey("attach", "a").texts == ["job.yaml", "train.py", "checkpoint"]


def test_a_server_on_another_machine_gets_the_code_and_secrets(covey: Covey) -> None:
    namespace = unshare("--uts", "hostname", "laptop")
    if not namespace:
        pytest.skip("this user cannot change the host name in a namespace")
    Server(covey).use_remotely()
    covey.wrapper = (*namespace, "sh", "-c", 'hostname laptop && exec "$@"', "sh")
    covey.env["COVEY_HOME"] = str(covey.root / "laptop")
    covey.write("sub/train.sh", f'{until_exists("deleted")}; echo "$KEY" | tr a-z A-Z')
    covey.write("key", "swordfish\n")
    spec = (
        "{name: a, env: {KEY: {fromFile: key}}, roles: {w: {workdir: sub, command: . ./train.sh}}}"
    )
    job = submit(covey, spec)
    shutil.rmtree(covey.cwd)
    covey.cwd = covey.root
    (covey.root / "deleted").touch()
    assert covey("attach", job).texts == ["SWORDFISH"]
    assert not covey.store.exists()


def test_equal_content_is_uploaded_once(covey: Covey) -> None:
    Server(covey).use_remotely()

    def stored_after_submit() -> set[int]:
        covey("submit", "--", "true")
        return {path.stat().st_ino for path in (covey.store / "snapshots").iterdir()}

    os.utime(covey.write("train.py", "one"), (1, 1))
    first = stored_after_submit()
    covey.cwd = shutil.copytree(covey.cwd, covey.root / "clone", copy_function=shutil.copy)
    assert len(first) == 1
    assert stored_after_submit() == first
    os.utime(covey.write("train.py", "two"), (1, 1))
    assert len(stored_after_submit()) == 2


def test_the_size_limit_names_the_culprit_and_the_ways_out(covey: Covey, bench: Bench) -> None:
    bench.serve("cpu=1", "--snapshot-limit", "1Mi")
    touch(covey, "train.py")
    os.truncate(covey.write("data/set.bin", ""), 3 << 20)
    complaint = covey("submit", "--", "true", code=2).err
    for part in ("limit of 1 MiB", "'data' has at least 3", ".coveyignore", "--no-snapshot"):
        assert part in complaint
    assert covey.jobs() == []
    assert files_seen(covey, "--no-snapshot") == {"train.py", "data/set.bin"}
    covey.write(".coveyignore", "data\n")
    assert files_seen(covey) == {"train.py", ".coveyignore"}


def test_a_progress_bar_shows_on_a_terminal_only_and_is_erased(covey: Covey) -> None:
    os.truncate(covey.write("weights", ""), 4 << 20)
    assert "\r" not in covey("submit", "--", "true").err
    touch(covey, "changed")
    with Terminal(covey) as terminal:
        covey("submit", "--", "true")
        terminal.await_text("follows it")
    assert b"packing [" in terminal.received
    assert b"uploading [#" in terminal.received
    assert terminal.received.rpartition(b"4 MiB")[2].startswith(b"\x1b[K\r\x1b[K")
