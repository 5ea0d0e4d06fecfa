"""`stallTimeout` and `covey stacks`."""

import pytest
from harness import Covey, wait_until
from serving import Server, submit
from sites import Site

# In the first attempt, rank 2 sleeps and the others wait for it.
ODD_ONE = """
import os, time
from pathlib import Path
output = Path(os.environ["COVEY_OUTPUT"])
def all_reduce():
    os.read(os.pipe()[0], 1)
def load_batch():
    time.sleep(600)
if os.environ["COVEY_ATTEMPT"] == "1":
    print("ready")
    if os.environ["COVEY_RANK"] == "2":
        load_batch()
    all_reduce()
"""
FOUR_RANKS = {"worker": {"replicas": 2, "processes": 2}}


def await_odd_one(covey: Covey, job: str) -> list[dict]:
    def groups() -> list[dict]:
        found = covey("stacks", job, "--json").json["groups"]
        return found if {one["where"] for one in found} == {"in time.sleep", "in os.read"} else []

    return wait_until(groups, "the ranks to settle")


def test_stacks_are_grouped_and_the_job_is_unharmed(site: Site) -> None:
    covey = site.covey
    covey.write("train.py", ODD_ONE)
    running = site.start(command="python train.py", roles=FOUR_RANKS)
    running.await_output("ready", 4)
    odd, rest = await_odd_one(covey, "last")
    assert (odd["who"], odd["odd"], odd["code"]) == (["rank 2"], True, "time.sleep(600)")
    assert (rest["who"], rest["odd"]) == (["rank 0", "rank 1", "rank 3"], False)
    assert odd["frames"][0].endswith("train.py:7 in load_batch")
    text = covey("stacks", "last").out
    assert "rank 2: in time.sleep  <- the odd one out" in text
    assert "ranks 0, 1, 3: in os.read" in text
    status = covey.status()
    assert (status["state"], status["attempt"]) == ("Running", 1)
    covey("cancel", "last")
    assert sorted(running.finish(1).texts) == ["ready"] * 4
    assert "is not running" in covey("stacks", "last", code=2).err


def test_a_stall_names_the_odd_one_and_restarts_the_job(site: Site) -> None:
    # A slow start must not count, so each rank shows life until all are there.
    gather = """
import os, time
from pathlib import Path
meeting = os.environ.get("MEETING") or os.environ["COVEY_OUTPUT"]
Path(meeting, os.environ["COVEY_RANK"]).touch()
while len(os.listdir(meeting)) < 4:
    print("waiting")
    time.sleep(0.1)
"""
    site.covey.write("train.py", gather + ODD_ONE)
    result = site.run(command="python train.py", stallTimeout="15s", retries=1, roles=FOUR_RANKS)
    said = "rank 2 (worker-1) stalled: nothing happened for 15s, and it was in time.sleep"
    assert said in result.err
    status = site.covey.status()
    assert [attempt["cause"] for attempt in status["attempts"]] == ["stalled", None]
    [failure] = status["failures"]
    assert (failure["rank"], failure["unclear"], failure["peers"][0]["count"]) == (2, False, 3)
    assert status["lostSeconds"] >= 15


def test_ranks_that_are_all_alike_fail_as_stalled_with_no_certain_culprit(covey: Covey) -> None:
    result = covey.run("command: sleep 600\nstallTimeout: 1s\nroles: {w: {replicas: 2}}", code=1)
    assert "It is unclear which process is to blame" in result.err
    assert covey.status()["cause"] == "stalled"
    assert covey.processes() == {}


def test_a_stopped_process_is_the_odd_one(covey: Covey) -> None:
    spec = """
        command: "[ $COVEY_RANK = 1 ] && kill -STOP $$; exec sleep 600"
        stallTimeout: 2s
        gracePeriod: 10m
        roles: {worker: {replicas: 2}}
        """
    assert "rank 1 (worker-1) stalled" in covey.run(spec, code=1).err
    assert not covey("why", "last", "--json").json["unclear"]


@pytest.mark.parametrize(
    "sign",
    [
        "echo step",
        r"printf '.\r' >&2",
        "mkdir -p $COVEY_OUTPUT/a; echo >>$COVEY_OUTPUT/a/weights",
        "mkdir -p logs/v0; echo >>logs/v0/metrics.csv",
    ],
    ids=["output", "progress-bar", "checkpoint", "working-directory"],
)
def test_one_ranks_sign_of_life_is_enough(covey: Covey, sign: str) -> None:
    covey.write("busy.sh", f"for i in $(seq 50); do {sign}; sleep 0.2; done; touch done")
    covey.run(
        """
        command: "[ $COVEY_RANK = 1 ] && exec sh busy.sh; until [ -e done ]; do sleep 0.1; done"
        stallTimeout: 6s
        roles: {worker: {replicas: 2}}
        """
    )


@pytest.mark.frameworks
def test_collectives_are_a_sign_of_life_until_they_stop(covey: Covey) -> None:
    covey.use_conda_env("torch")
    covey.write(
        "train.py",
        """
        import time, torch, torch.distributed as dist
        dist.init_process_group("gloo")
        for _ in range(50):
            dist.all_reduce(torch.ones(1))
            time.sleep(0.2)
        print("trained")
        time.sleep(600)
        """,
    )
    spec = "framework: pytorch\ncommand: python train.py\npreload: [torch]\nstallTimeout: 6s"
    assert covey.run(spec, "-n", 2, code=1).texts.count("trained") == 2
    assert covey.status()["cause"] == "stalled"


def test_a_stack_is_taken_inside_c_code(covey: Covey) -> None:
    covey.write("spin.py", "import itertools\nprint('ready')\nsum(itertools.repeat(0))")
    running = covey.start("run", "--", "python", "spin.py")
    running.await_output("ready")
    wait_until(lambda: "rank 0: in sum" in covey("stacks", "last").out, "its stack")


def test_stacks_come_through_a_server(covey: Covey) -> None:
    server = Server(covey)
    server.use_remotely()
    covey.write("train.py", ODD_ONE)
    job = submit(covey, "command: python train.py\nroles: {worker: {processes: 3}}")
    wait_until(lambda: covey("logs", job).out.count("ready") == 3, "the ranks")
    assert await_odd_one(covey, job)[0]["who"] == ["rank 2"]
    assert server.request("POST", f"/api/v1/jobs/{job}/stacks", token="").status == 401
    covey("cancel", job)
