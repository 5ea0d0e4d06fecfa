"""Output arrives in whole labelled lines, and is kept per process and attempt."""

import json

import pytest
from harness import Covey


@pytest.fixture
def retried(covey: Covey) -> Covey:
    """A finished job in which each of two ranks and a helper spoke in each of two attempts."""
    covey.run(
        """
        name: a
        framework: pytorch
        retries: 1
        command: |
          me=$COVEY_ROLE$COVEY_REPLICA
          echo $me try$COVEY_ATTEMPT; touch said.$COVEY_ATTEMPT.$me
          until [ $(ls said.$COVEY_ATTEMPT.* | wc -l) = 3 ]; do sleep 0.02; done
          [ $COVEY_ATTEMPT = 2 ]
        roles: {worker: {replicas: 2}, board: {}}
        """
    )
    return covey


def test_stdout_has_only_what_the_ranks_wrote_to_theirs(covey: Covey) -> None:
    result = covey("run", "--", "echo data; echo noise >&2; printf unfinished")
    assert result.out == "[worker:0] data\n[worker:0] unfinished\n"
    assert "[worker:0] noise\n" in result.err
    assert "\x1b" not in result.err


def test_lines_stay_whole_when_ranks_write_them_in_interleaved_pieces(covey: Covey) -> None:
    covey.write(
        "pieces.py",
        """
        import os, time
        rank = os.environ["COVEY_RANK"]
        for piece in (rank + "<", "caf\\xc3", "\\xa9>" + rank + "\\n") * 30:
            os.write(1, piece.encode("latin-1"))
            time.sleep(0.002)
        """,
    )
    shown = covey("run", "--replicas", 2, "-n", 2, "--", "python", "pieces.py").lines
    assert sorted(shown) == sorted([f"[worker:{n}] {n}<café>{n}" for n in range(4)] * 30)
    assert covey("logs", "last").lines == shown


def test_no_line_of_a_flood_is_lost_or_reordered(covey: Covey) -> None:
    lines = covey("run", "-n", 2, "--", "seq", 100_000).lines
    for label in ("[worker:0]", "[worker:1]"):
        own = [int(line.split()[1]) for line in lines if line.startswith(label)]
        assert own == list(range(1, 100_001))


def test_logs_are_filtered_by_role_rank_and_attempt(retried: Covey) -> None:
    def texts(*flags: str | int) -> list[str]:
        return sorted(retried("logs", "last", *flags).texts)

    assert len(texts()) == 6
    assert texts("--rank", 1) == ["worker1 try1", "worker1 try2"]
    assert texts("--role", "board") == ["board0 try1", "board0 try2"]
    assert texts("--attempt", 1) == ["board0 try1", "worker0 try1", "worker1 try1"]
    assert texts("--role", "worker", "--replica", 0, "--attempt", 2) == ["worker0 try2"]
    assert texts("--rank", 0, "--tail", 1) == ["worker0 try2"]


def test_a_filter_that_can_match_nothing_is_refused(retried: Covey) -> None:
    assert "did you mean 'board'?" in retried("logs", "last", "--role", "bord", code=2).err
    assert "from 0 to 1" in retried("logs", "last", "--rank", 2, code=2).err
    assert "from 1 to 2" in retried("logs", "last", "--attempt", 3, code=2).err


def test_json_logs_say_who_wrote_each_line(retried: Covey) -> None:
    lines = map(json.loads, retried("logs", "last", "--json", "--rank", 1).lines)
    keys = ("role", "replica", "rank", "attempt", "stream", "text")
    assert [[line[key] for key in keys] for line in lines] == [
        ["worker", 1, 1, attempt, "stdout", f"worker1 try{attempt}"] for attempt in (1, 2)
    ]


@pytest.mark.parametrize("count", [0, 3, 20_000, 99_999])
def test_tail_prints_exactly_the_last_lines(covey: Covey, count: int) -> None:
    covey("run", "--", "seq", 50_000)
    expected = [str(n) for n in range(max(50_000 - count, 0) + 1, 50_001)]
    assert covey("logs", "last", "--tail", count).texts == expected


def test_follow_prints_lines_as_they_come_and_ends_with_the_job(covey: Covey) -> None:
    job = covey.detach("--", "echo one; until [ -e go ]; do sleep 0.02; done; echo two; exit 1")
    following = covey.start("logs", "-f", job)
    following.await_output("one")
    covey.write("go", "")
    assert following.finish().texts == ["one", "two"]


def test_python_output_is_not_held_back_in_a_buffer(covey: Covey) -> None:
    run = covey.start("run", "--", "python", "-c", "import time; print('ep' * 2); time.sleep(600)")
    run.await_output("epep")


def test_binary_output_is_kept_exactly_and_still_makes_valid_json(covey: Covey) -> None:
    data = bytes(range(256)) * 1000
    (covey.cwd / "blob").write_bytes(data)
    shown = covey("run", "--", "cat", "blob").lines
    assert all(line.startswith("[worker:0] ") for line in shown)
    assert covey("logs", "last", "--raw").out_bytes == data
    lines = covey("logs", "last", "--json").out_bytes.splitlines()
    assert len([json.loads(line) for line in lines]) == 1001


def test_a_progress_bar_leaves_its_last_state_in_a_file(covey: Covey) -> None:
    result = covey("run", "--", r"printf '10%%\r50%%\r100%%\ndos\r\n'")
    assert result.out == "[worker:0] 100%\n[worker:0] dos\n"


def test_only_rank_0_reads_standard_input(covey: Covey) -> None:
    with covey.write("input", "typed\n").open() as stdin:
        assert covey("run", "-n", 3, "--", "cat", stdin=stdin).lines == ["[worker:0] typed"]
