"""The routes behind the dashboard: search, plans, running again, and a queue's history."""

import json
from collections.abc import Iterator

import pytest
from harness import EXAMPLES, Covey
from rest import FOREVER, NOTHING, Api, serve
from serving import submit


@pytest.fixture
def api(covey: Covey) -> Iterator[Api]:
    with serve(covey) as client:
        yield client


def test_a_search_finds_runs_and_submitted_jobs_alike(api: Api) -> None:
    api.covey.run(f"name: ResNet-run\nparams: {{lr: 1}}\n{NOTHING}")
    labelled = api.post(f"name: resnet-50%\nlabels: {{lr: '1'}}\n{NOTHING}")
    api.post(f"name: bert\nparams: {{lr: 10}}\n{NOTHING}")
    for search, names in {
        "resnet": ["resnet-50%", "ResNet-run"],
        "lr%3D1": ["resnet-50%", "ResNet-run"],
        "lr%3D1+RUN": ["ResNet-run"],
        "%25": ["resnet-50%"],
        labelled["id"][:6]: ["resnet-50%"],
        "default": ["bert", "resnet-50%"],
        "name%3Dbert": [],
        "'%22": [],
    }.items():
        assert [job["name"] for job in api.jobs(f"search={search}")] == names, search
    api("GET", "jobs?search=" + "+".join("x" * 17), status=400)


def test_a_plan_checks_all_that_a_submission_would_and_stores_nothing(api: Api) -> None:
    plan = api("POST", "plan", f"framework: jax\n{NOTHING}\nroles: {{worker: {{replicas: 2}}}}")
    assert [(one["rank"], one["env"]["COVEY_JOB"]) for one in plan["processes"]] == [
        (0, "JOB"),
        (1, "JOB"),
    ]
    [problem] = api("POST", "plan", "name: x\ncommand: true\nretrys: 1", 400)["problems"]
    assert problem["line"] == 3
    api("POST", "plan?queue=absent", NOTHING, 422)
    swept = api("POST", "plan?sweep=n=1,2,3", f"params: {{n: 0}}\n{NOTHING}")
    assert (swept["jobs"], swept["params"]) == (3, {"n": "1"})
    large = api("POST", "plan", f"{NOTHING}\nroles: {{w: {{replicas: 50, processes: 50}}}}")
    assert (large["worldSize"], len(large["processes"])) == (2500, 64)
    assert api.jobs() == []


def test_every_example_has_the_processes_that_covey_plan_gives_it(api: Api) -> None:
    def outline(plan: dict) -> list[tuple]:
        if plan.get("steps"):
            return [(step["name"], step["after"]) for step in plan["steps"]]
        return [(one["role"], one["replica"], one["rank"]) for one in plan["processes"]]

    files = [path for path in EXAMPLES.glob("*/job.yaml") if "plugin" not in path.parent.name]
    assert len(files) > 5
    for path in files:
        own = api.covey("plan", "--json", path).json
        assert outline(api("POST", "plan", path.read_text())) == outline(own), path


@pytest.mark.parametrize("command", ["run", "submit"])
def test_a_job_runs_again_with_its_code_and_path_and_not_its_secrets(
    api: Api, command: str
) -> None:
    covey = api.covey
    covey.env |= {"KEY": "hunter2-hunter2", "UNDECLARED": "private"}
    covey.install("show", '#!/bin/sh\necho "$(cat data) $1 $TOKEN ${UNDECLARED:-gone}"')
    covey.write("data", "code")
    spec = "params: {n: 1}\ncommand: show ${{ n }}\nenv: {TOKEN: {fromEnv: KEY}}\nlabels: {a: b}"
    covey(command, covey.job(spec), "--set", "n=2")
    [first] = api.jobs()
    assert api.finish(first) == ["code 2 *** private"]
    path = f"jobs/{first['id']}/rerun"
    assert "'KEY' is not set" in api("POST", path, status=400)["error"]
    again = api("POST", path, {"environment": {"KEY": "another-secret"}}, 201)
    assert api.finish(again) == ["code 2 *** gone"]
    assert (again["labels"], again["params"]) == ({"a": "b"}, {"n": "2"})
    assert again["output"] != first["output"]


def test_one_job_of_a_sweep_runs_again_alone(api: Api) -> None:
    spec = "command: echo ${{ n }}\nsweep: {params: {n: [1, 2]}}"
    second = submit(api.covey, spec).split()[1]
    again = api("POST", f"jobs/{second}/rerun", status=201)
    assert (len(again["ids"]), api.finish(again)) == (1, ["2"])


def test_running_again_refuses_what_a_stored_spec_has_lost(api: Api) -> None:
    job = api.post("params: {lr: 1}\ncommand: echo ${{ lr }}")
    assert "were filled in" in api("POST", f"jobs/{job['id']}/rerun?set=lr=2", status=400)["error"]
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}}
    job = api.post(
        json.dumps({"command": "true", "objects": [secret | {"stringData": {"k": "v"}}]})
    )
    assert "was not kept" in api("POST", f"jobs/{job['id']}/rerun", status=409)["error"]


def test_an_edited_spec_is_planned_as_it_would_run_again(api: Api) -> None:
    job = api.submit("image: trainer", command="echo entry")
    edited = "name: edited\nimage: trainer"
    api("POST", "plan", edited, 400)
    [process] = api("POST", f"plan?from={job['id']}", edited)["processes"]
    assert process["command"][-1] == "echo entry"
    assert api.finish(api("POST", f"jobs/{job['id']}/rerun", {"spec": edited}, 201)) == ["entry"]


def test_an_admin_does_not_run_anothers_code(api: Api) -> None:
    job = api.as_user("other", "--admin").post(NOTHING)
    api("POST", f"jobs/{job['id']}/rerun", status=403)


def test_a_queue_has_a_history_of_use_against_share_and_says_who_waits(api: Api) -> None:
    api("POST", "queues", {"name": "heavy", "weight": 3}, 201)

    def load(queue: str) -> list[tuple]:
        points = api("GET", f"queues/{queue}/history")["points"]
        return [(point["use"], point["share"], point["waiting"]) for point in points]

    assert load("default") == [(0, 1, 0)]
    api.fill_capacity()
    for number in range(12):
        api.post(f"name: n{number}\nqueue: heavy\n{FOREVER}")
    assert (load("default")[0], load("default")[-1]) == ((0, 1, 0), (1, 0.25, 0))
    assert load("heavy")[-1] == (0, 0.75, 12)
    waiting = api("GET", "queues/heavy/waiting")
    assert [job["name"] for job in waiting["jobs"]] == [f"n{number}" for number in range(10)]
    assert (waiting["total"], waiting["jobs"][0]["waiting"]["obstacle"]) == (12, "resources")
    for part in ("history", "waiting"):
        assert "no queue" in json.dumps(api("GET", f"queues/absent/{part}", status=404))
