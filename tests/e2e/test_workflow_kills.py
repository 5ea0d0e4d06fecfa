"""No step, trial or scheduled run is lost or doubled, whenever the server dies."""

import collections
import json
import random
import time

from harness import wait_until
from queueing import Bench
from serving import Server, submit

KILLS, STEPS, TRIALS = 200, 30, 30


def test_two_hundred_kills_lose_and_double_nothing(bench: Bench) -> None:
    covey = bench.covey
    chance = random.Random(19)
    server = Server(covey, "--capacity", "cpu=4")
    note = 'echo $COVEY_JOB >> "$E2E_SANDBOX/ran"'
    steps = {}
    for n in range(STEPS):
        after = [f"s{it}" for it in chance.sample(range(n), min(n, 2))]
        steps[f"s{n}"] = {
            "after": after,
            "command": f"{note}; cat /dev/null {' '.join(after)}; : > s{n}",
        }
    steps["search"] = {
        "after": ["s3"],
        "command": f"{note}; echo covey-metrics step=1 loss=${{{{ x }}}}",
        "sweep": {
            "params": {"x": {"uniform": [0, 1]}},
            "trials": TRIALS,
            "goal": {"minimize": "loss"},
        },
    }
    steps["last"] = {
        "after": ["search"],
        "command": f"{note}; echo ${{{{ steps.search.params.x }}}}",
    }
    schedule = submit(covey, f"command: '{note}'\nschedule: {{cron: '@every 1s', overlap: allow}}")

    # There is always a pipeline for a kill to fall into.
    pipelines = []
    for kill in range(KILLS):
        if kill % 5 == 0 and (not pipelines or covey.status(pipelines[-1])["endedAt"]):
            pipelines.append(submit(covey, json.dumps({"steps": steps})))
        time.sleep(chance.random() * 0.03)
        server.kill()
        server.start()
    covey("schedule", "pause", schedule)
    covey("wait", *pipelines)
    wait_until(lambda: all(job["endedAt"] for job in covey.jobs()), "the last scheduled run")

    jobs = covey.jobs()
    assert {job["state"] for job in jobs} == {"Succeeded"}
    assert sorted((covey.root / "ran").read_text().split()) == sorted(job["id"] for job in jobs)
    sizes = collections.Counter(job["group"] for job in jobs)
    for pipeline in pipelines:
        named = {step["name"]: step for step in covey.status(pipeline)["steps"]}
        points = {job["params"]["x"] for job in jobs if job["group"] == named["search"]["id"]}
        assert (sizes[pipeline], sizes[named["search"]["id"]], len(points)) == (
            STEPS + 1,
            TRIALS,
            TRIALS,
        )
        assert covey("logs", named["last"]["id"]).texts == [min(points, key=float)]

    times = sorted(
        int(job["labels"]["covey.dev/scheduled-for"]) for job in jobs if not job["group"]
    )
    assert len(set(times)) == len(times) > 0
    [listed] = covey("schedule", "list", "--json").json
    assert listed["lastRun"]["id"] in {job["id"] for job in jobs}
