"""Replaying traces through the scheduler."""

import gzip
import os
from pathlib import Path
from typing import Any

import pytest
from harness import REPOSITORY, Covey

SHARED = Path(os.environ.get("COVEY_SHARED") or REPOSITORY.parent / "shared")
ITP_TRACE = SHARED / "traces/itp-2021.csv.gz"
HOUR = 3600

# On one node of 4 GPUs, first in, first out, these wait 0, 90 and 130 seconds.
TRACE = """\
job,submit_s,duration_s,gpus,cluster
1,0,100,2,vision
2,10,50,4,speech
3,20,30,1,vision
"""


def simulate(covey: Covey, trace: str | bytes, *words: str | int) -> dict[str, Any]:
    (covey.cwd / "t.csv").write_bytes(trace.encode() if isinstance(trace, str) else trace)
    return dict(covey("simulate", "t.csv", "--json", *words).json)


def waits_by_queue(result: dict[str, Any]) -> dict[str, float]:
    return {row["queue"]: row["meanWaitSeconds"] for row in result["byQueue"]}


def test_waits_and_utilisation_are_reported_by_queue_and_size(covey: Covey) -> None:
    cluster = ("--nodes", "1", "--gpus", "4", "--policy", "fifo")
    result = simulate(covey, TRACE, *cluster)
    assert (result["jobs"], result["maxWaitSeconds"], result["makespanSeconds"]) == (3, 130, 180)
    assert result["meanWaitSeconds"] == pytest.approx(220 / 3)
    assert result["utilisation"] == pytest.approx(430 / (4 * 180))
    assert waits_by_queue(result) == {"speech": 90, "vision": 65}
    assert [(row["gpus"], row["maxWaitSeconds"]) for row in result["bySize"]] == [
        (1, 130),
        (2, 0),
        (4, 90),
    ]
    table = [" ".join(line.split()) for line in covey("simulate", "t.csv", *cluster).lines]
    assert "speech 1 1m30s 1m30s 1m30s 1m30s 0 27.8%" in table


def test_a_job_larger_than_a_node_takes_whole_nodes(covey: Covey) -> None:
    trace = "submit_s,duration_s,gpus\n0,100,5\n1,10,1\n"
    assert simulate(covey, trace, "--nodes", 2, "--gpus", 4)["maxWaitSeconds"] == 99


def test_a_preemption_costs_ten_minutes_and_time_requeued_is_waiting(covey: Covey) -> None:
    trace = "submit_s,duration_s,gpus,priority\n0,2000,8,0\n1000,50,8,1\n"
    result = simulate(covey, trace, "--nodes", 1)
    assert (result["preemptions"], result["maxWaitSeconds"]) == (1, 50)
    assert result["makespanSeconds"] == 2000 + 50 + 600
    assert result["resumable"]
    assert "Every job is taken as resumable" in covey("simulate", "t.csv", "--nodes", 1).out
    result = simulate(covey, trace, "--nodes", 1, "--resumable", "no")
    assert (result["resumable"], result["preemptions"], result["maxWaitSeconds"]) == (
        False,
        0,
        1000,
    )


def test_the_scheduler_does_not_see_how_short_a_job_is(covey: Covey) -> None:
    trace = "submit_s,duration_s,gpus\n0,1000,4\n1,100,8\n2,1,1\n"
    assert simulate(covey, trace, "--nodes", 1)["maxWaitSeconds"] == 1098


SAVED_AS: dict[str, str | bytes] = {
    "gzip": gzip.compress(TRACE.encode()),
    "joined gzip": gzip.compress(TRACE[:50].encode()) + gzip.compress(TRACE[50:].encode()),
    "an error in an unused cell": TRACE.replace("\n2,", "\n#N/A,"),
    "Windows": "\ufeff" + TRACE.replace("\n", "\r\n"),
    "UTF-16 with tabs": TRACE.replace(",", "\t").encode("utf-16"),
    "spreadsheet": "Jobs in March;;\n;;\n" + TRACE.replace(",", ";").replace("100", "100,0"),
    "by hand": (
        '# exported\nQueue, GPUs, "Duration (s)", note, submit_s\n'
        'vision, 1, 30, "two\nlines, ""quoted""", 20\n\n'
        '"vision", 2.0, 1e2, , 0,\n speech , 4, 50, , 10'
    ),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_trace_reads_the_same_however_it_was_saved(covey: Covey, form: str) -> None:
    result = simulate(covey, SAVED_AS[form], "--nodes", 1, "--gpus", 4, "--policy", "fifo")
    assert waits_by_queue(result) == {"speech": 90, "vision": 65}


@pytest.mark.parametrize(
    ("trace", "message"),
    [
        (b"", "t.csv:1: there is no column submit_s"),
        (b"\nsubmit_s,gpus\n0,1\n", "t.csv:2: there is no column duration_s"),
        (b"submit_s,duration_s,gpus,gpus\n", "t.csv:1: there are two columns called gpus"),
        (b"submit_s,duration_s,gpus\n", "t.csv:1: there are no jobs"),
        (TRACE.encode() + b"4,30,-5,1,x\n", "t.csv:5: duration_s expects a number of seconds"),
        (TRACE.encode() + b"4,nan,5,1,x\n", "t.csv:5: submit_s expects a number of seconds"),
        (TRACE.encode() + b"4,30,5,0.5,x\n", "t.csv:5: gpus expects a whole number"),
        (TRACE.encode() + b"4,30\n", "t.csv:5: duration_s expects"),
        (TRACE.encode() + b"4,30,1,500,1,x\n", "t.csv:5: this row has 6 cells"),
        (TRACE.encode() + b'4,30,"1,500",1,x\n', "t.csv:5: duration_s '1,500' could be thousands"),
        (TRACE.encode() + b'4,30,5,1,"x\n5,30,5,1,x\n', "t.csv:5: a quote is never closed"),
        (TRACE.encode() + b"4,30,5,9,x\n", "t.csv:5: this job can never run"),
        (gzip.compress(TRACE.encode(), mtime=0)[:-9], "t.csv: the gzip data is damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_trace_is_refused_with_its_line(covey: Covey, trace: bytes, message: str) -> None:
    (covey.cwd / "t.csv").write_bytes(trace)
    result = covey("simulate", "t.csv", "--nodes", 1, code=2)
    assert message in result.err
    assert result.out == ""


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        ("t.csv", "--nodes is required"),
        ("t.csv --nodes 0", "from 1 up"),
        ("t.csv --nodes 2000000000", "at most 100000"),
        ("t.csv --nodes 1 --policy fiffo", "did you mean 'fifo'?"),
        ("t.csv --nodes 1 --resumable some", "--resumable: expected true or false"),
        ("missing.csv --nodes 1", "missing.csv"),
    ],
)
def test_a_bad_option_gets_advice(covey: Covey, words: str, advice: str) -> None:
    covey.write("t.csv", TRACE)
    assert advice in covey("simulate", *words.split(), code=2).err


@pytest.mark.skipif(not ITP_TRACE.exists(), reason=f"there is no {ITP_TRACE}")
def test_on_a_real_trace_fifo_matches_the_reference_and_fair_beats_it(covey: Covey) -> None:
    def hours(nodes: int, gpus: int, policy: str) -> tuple[float, float]:
        options = ("--nodes", nodes, "--gpus", gpus, "--policy", policy, "--json")
        result = covey("simulate", ITP_TRACE, *options).json
        assert result["jobs"] == 69_351
        return result["meanWaitSeconds"] / HOUR, result["maxWaitSeconds"] / HOUR

    assert hours(1, 1280, "fifo") == pytest.approx((3.54, 30.2), rel=0.002)
    fifo_mean, fifo_longest = hours(160, 8, "fifo")
    assert (fifo_mean, fifo_longest) == pytest.approx((7.2, 39.6), rel=0.002)
    mean, longest = hours(160, 8, "fair")
    assert mean <= fifo_mean / 4
    assert longest <= fifo_longest * 1.1
