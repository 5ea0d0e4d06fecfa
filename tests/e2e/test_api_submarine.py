"""Submarine's clients find their routes, their envelope and their fields."""

import contextlib
import json
import os
import re
import shutil
import sqlite3
from collections.abc import Iterator
from typing import Any

import pytest
import yaml
from harness import FIXTURES, Covey, wait_until
from manifests import Document, run
from rest import NOTHING, Api, serve

JOBS = "/submarine/api/v1/jobs"


@pytest.fixture
def api(covey: Covey) -> Iterator[Api]:
    with serve(covey) as client:
        yield client


def result(api: Api, method: str, path: str, body: Any = None) -> Any:
    answer = api(method, path, body)
    envelope = {"status": "OK", "code": 200, "success": True, "message": None, "attributes": {}}
    assert answer == envelope | {"result": answer["result"]}
    return answer["result"]


def refusal(api: Api, method: str, path: str, body: Any = None, status: int = 400) -> str:
    answer = api(method, path, body, status)
    assert (answer["code"], answer["success"], answer["result"]) == (status, None, None)
    return f"{answer['status']}: {answer['message']}"


def experiment(cmd: str, **meta: Any) -> Document:
    """With a null for each field that is not set, as Submarine's own answers have."""
    task = dict.fromkeys(("name", "image", "cmd", "envVars", "resourceMap"))
    task |= {"replicas": 1, "resources": "cpu=1,memory=256M"}
    return {
        "meta": dict.fromkeys(("experimentId", "namespace", "envVars", "tags"))
        | {"name": "Ranker", "framework": "PyTorch", "cmd": cmd, **meta},
        "environment": dict.fromkeys(("name", "dockerImage", "kernelSpec", "description"))
        | {"image": "localhost/trainer"},
        "spec": {"Worker": task, "Master": dict(task)},
        "code": None,
        "experimentHandlerSpec": None,
    }


def await_status(api: Api, path: str, status: str) -> Document:
    wait_until(lambda: result(api, "GET", path)["status"] == status, f"the status {status}")
    return dict(result(api, "GET", path))


def master_log(api: Api, id_: str) -> list[str]:
    await_status(api, f"experiment/{id_}", "Succeeded")
    return list(result(api, "GET", f"experiment/logs/{id_}")["logContent"][0]["podLog"])


@pytest.mark.parametrize("base", ["/api/v1/experiment", "/submarine/api/v1/experiment"])
def test_an_experiment_is_created_read_listed_and_deleted(api: Api, base: str) -> None:
    assert result(api, "GET", f"{base}/ping") == "Pong"
    api.post(NOTHING)
    spec = experiment("printenv RANK")
    id_ = result(api, "POST", base, spec)["experimentId"]
    ended = await_status(api, f"{base}/{id_}", "Succeeded")
    times = [ended[f"{step}Time"] for step in ("accepted", "created", "running", "finished")]
    assert times == sorted(times)
    spec["meta"] |= {"experimentId": id_, "name": "ranker", "envVars": {}, "tags": []}
    for task in spec["spec"].values():
        task["resourceMap"] = {"cpu": "1", "memory": "256M"}
    assert ended["spec"] == spec
    assert "name" not in ended
    assert result(api, "GET", f"{base}/") == [ended]
    assert result(api, "GET", f"{base}/logs/{id_}") == {
        "experimentId": id_,
        "logContent": [
            {"podName": f"{id_}-master-0", "podLog": ["0"]},
            {"podName": f"{id_}-worker-0", "podLog": ["1"]},
        ],
    }
    [listed] = result(api, "GET", f"{base}/logs?status=Succeeded")
    assert [pod["podLog"] for pod in listed["logContent"]] == [[], []]
    assert result(api, "DELETE", f"{base}/{id_}")["status"] == "Deleted"
    for method, path in (("GET", ""), ("DELETE", ""), ("GET", "/logs"), ("GET", "/artifacts")):
        message = refusal(api, method, f"{base}{path}/{id_}", status=404)
        assert message == "NOT_FOUND: Not found experiment."


def test_the_shortest_spec_is_answered_with_every_field(api: Api) -> None:
    spec = {
        "meta": {"name": "short", "framework": "PyTorch", "cmd": "true", "tags": 7},
        "environment": {"image": "localhost/trainer"},
        "spec": {"Master": {"resources": "cpu=1, memory=1Gi"}},
    }
    created = result(api, "POST", "experiment", spec)
    assert (created["status"], created["createdTime"]) == ("Accepted", created["acceptedTime"])
    whole = experiment("true", name="short", experimentId=created["uid"], envVars={}, tags=["7"])
    task = {"resources": "cpu=1, memory=1Gi", "resourceMap": {"cpu": "1", "memory": "1Gi"}}
    whole["spec"] = {"Master": whole["spec"]["Master"] | task}
    assert created["spec"] == whole


def test_resources_win_over_the_map_that_was_made_from_them(api: Api) -> None:
    def resources(spec: Document) -> Document:
        id_ = result(api, "POST", "experiment", spec)["uid"]
        return dict(api("GET", f"jobs/{id_}/spec")["roles"]["master"]["resources"])

    spec = result(api, "POST", "experiment", experiment("true"))["spec"]
    spec["spec"]["Master"]["resources"] = "cpu=2"
    assert resources(spec) == {"cpu": 2}
    spec["spec"]["Master"]["resources"] = None
    assert resources(spec) == {"cpu": 1, "memory": "256M"}
    spec["spec"]["Master"] = {"cpu": "3", "memory": "1Gi"}
    assert resources(spec) == {"cpu": 3, "memory": "1Gi"}


def test_job_id_is_the_experiments_id_also_after_a_patch(api: Api) -> None:
    spec = experiment("printenv JOB_ID", envVars={"JOB_ID": "stale"}, experimentId="stale")
    spec["spec"]["Master"]["envVars"] = {"OWN": "1"}
    id_ = result(api, "POST", "experiment", spec)["experimentId"]
    assert api.finish({"id": id_}) == [id_, id_]
    assert api.finish({"id": result(api, "PATCH", f"experiment/{id_}", spec)["uid"]}) == [id_, id_]


def test_an_experiment_from_a_file_gets_its_id_and_a_place_for_logs(covey: Covey) -> None:
    spec = experiment("printenv JOB_ID SUBMARINE_TENSORBOARD_LOG_DIR")
    del spec["spec"]["Worker"]
    texts = run(covey, spec).texts
    assert texts == [covey.status()["id"], covey.status()["output"] + "/tensorboard"]


def test_artifacts_are_what_is_in_the_output(api: Api) -> None:
    script = api.covey.write("save.sh", "cd $COVEY_OUTPUT; mkdir -p model; touch model/w notes")
    id_ = result(api, "POST", "experiment", experiment(f"sh {script}"))["experimentId"]
    api.finish({"id": id_})
    assert result(api, "GET", f"experiment/artifacts/{id_}") == ["model/", "notes"]
    refusal(api.as_user("stranger"), "GET", f"experiment/artifacts/{id_}", status=403)
    for service in ("tensorboard", "mlflow"):
        assert result(api, "GET", f"experiment/{service}") == {"available": False, "url": None}


def test_a_generic_job_in_yaml_keeps_its_text_as_typed(api: Api) -> None:
    spec = """
        name: ranker
        librarySpec:
          name: TensorFlow
          version: 2.10
          image: localhost/trainer
          cmd: printenv CODE ANSWER replicas
          envVars: {CODE: 007, ANSWER: no, replicas: 010}
        submitterSpec: {type: k8s, configPath: null, namespace: research}
        taskSpecs:
          Worker: {name: tensorflow, replicas: 1, resources: "cpu=1,memory=256M"}
        """
    assert result(api, "GET", f"{JOBS}/ping") == "Pong"
    id_ = result(api, "POST", JOBS, spec)["jobId"]
    job = await_status(api, f"{JOBS}/{id_}", "Succeeded")
    library = job["spec"]["librarySpec"]
    assert (job["name"], library["version"], library["envVars"]["CODE"]) == (
        "ranker",
        "2.10",
        "007",
    )
    [pod] = result(api, "GET", f"{JOBS}/logs/{id_}")["logContent"]
    assert pod["podLog"] == ["007", "no", "010"]
    assert result(api, "GET", f"{JOBS}?status=SUCCEEDED") == [job]
    assert result(api, "GET", f"{JOBS}?status=running") == []
    assert result(api, "GET", "experiment") == []


def test_a_waiting_experiment_is_accepted_and_a_cancelled_one_failed(api: Api) -> None:
    filler = api.fill_capacity()
    waiting = result(api, "POST", "experiment", experiment("sleep 600"))
    assert (waiting["status"], waiting["runningTime"]) == ("Accepted", None)
    id_ = waiting["experimentId"]
    assert result(api, "GET", f"experiment/logs/{id_}")["logContent"][0]["podLog"] == []
    api("POST", f"jobs/{filler['id']}/cancel")
    await_status(api, f"experiment/{id_}", "Running")
    api("POST", f"jobs/{id_}/cancel")
    await_status(api, f"experiment/{id_}", "Failed")


def test_an_experiment_keeps_its_id_through_patches(api: Api) -> None:
    id_ = result(api, "POST", "experiment", experiment("sleep 600"))["experimentId"]
    path = f"experiment/{id_}"
    refusal(api, "PATCH", path, experiment("true", framework="Caffe"))
    await_status(api, path, "Running")
    for word in ("second", "third"):
        assert result(api, "PATCH", path, experiment(f"echo {word}"))["experimentId"] == id_
        assert master_log(api, id_) == [word]
    [only] = result(api, "GET", "experiment")
    assert (only["experimentId"], [only["uid"]]) == (id_, [job["id"] for job in api.jobs()])
    result(api, "DELETE", path)
    assert api.jobs() == []


def test_a_long_log_is_cut_to_its_last_lines(api: Api) -> None:
    spec = experiment("seq 210000")
    del spec["spec"]["Worker"]
    id_ = result(api, "POST", "experiment", spec)["experimentId"]
    assert master_log(api, id_) == [str(number) for number in range(10001, 210001)]


def test_every_refusal_comes_in_the_envelope(api: Api) -> None:
    bad_role = experiment("true") | {"spec": {"Boss": {"replicas": 1}}}
    assert "no such role" in refusal(api, "POST", "experiment", bad_role)
    assert "not a Submarine" in refusal(api, "POST", "experiment", NOTHING)
    for body in ("", "null", "{", "[]"):
        assert refusal(api, "POST", JOBS, body).startswith("BAD_REQUEST")
    assert refusal(api, "PUT", "experiment", status=405).startswith("METHOD_NOT_ALLOWED")
    assert "no such route" in refusal(api, "GET", "/submarine/api/v1/notebook", status=404)
    stranger = Api(api.server, api.document, "")
    assert refusal(stranger, "GET", "experiment/ping", status=401).startswith("UNAUTHORIZED")
    assert api.jobs() == []


def template() -> Document:
    return {
        "name": "greeter",
        "author": "someone",
        "description": None,
        "parameters": [
            {"name": "word", "value": None, "required": True, "description": "What to say"},
            {"name": "rate", "value": 0.5, "required": False, "description": None},
        ],
        "experimentSpec": experiment("echo {{word}} {{rate}}"),
    }


def test_a_template_is_stored_run_changed_and_deleted(api: Api) -> None:
    stored = result(api, "POST", "template", template())
    rate = stored["experimentTemplateSpec"]["parameters"][1]
    assert (rate["value"], rate["required"]) == ("0.5", "false")
    assert result(api, "GET", "template") == [result(api, "GET", "template/greeter")] == [stored]
    refusal(api, "POST", "template", template(), 409)
    assert "is required" in refusal(api, "POST", "experiment/greeter", {"params": {}})
    typo = {"params": {"word": "a", "rat": "1"}}
    assert "did you mean 'rate'?" in refusal(api, "POST", "experiment/greeter", typo)
    params = {"word": "007", "spec.Worker.replicas": "2"}
    started = result(api, "POST", "experiment/greeter", {"name": "greeter", "params": params})
    assert started["spec"]["spec"]["Worker"]["replicas"] == 2
    assert master_log(api, started["experimentId"]) == ["007 0.5"]

    changed = template() | {"experimentSpec": experiment("echo {{rate}} {{word}}")}
    result(api, "PATCH", "template/greeter", yaml.safe_dump(changed))
    assert api.finish(api("POST", "templates/greeter/jobs?set=word=x", status=201))[0] == "0.5 x"
    result(api, "DELETE", "template/greeter")
    missing = "NOT_FOUND: ExperimentTemplate not found."
    assert refusal(api, "POST", "experiment/greeter", {"params": params}, 404) == missing
    assert refusal(api, "PATCH", "template/greeter", changed, 404) == missing


def test_a_template_lists_and_takes_each_roles_size(api: Api) -> None:
    spec = template()
    spec["experimentTemplateParamSpec"] = spec.pop("parameters")
    spec["experimentSpec"]["spec"] = {"Master": {"resources": "vcores=1,memory={{rate}}Gi"}}
    stored = result(api, "POST", "template", spec)
    assert set(stored["experimentTemplateId"]) == {"id", "serverTimestamp"}
    listed = stored["experimentTemplateSpec"]
    assert [(each["name"], each["value"]) for each in listed["parameters"]] == [
        ("word", None),
        ("rate", "0.5"),
        ("spec.Master.replicas", "1"),
        ("spec.Master.resourceMap.cpu", "1"),
    ]
    assert result(api, "PATCH", "template/greeter", listed) == stored
    params = "params: {word: 1.10, rate: null, spec.Master.resourceMap.cpu: 2}"
    started = result(api, "POST", "experiment/greeter", params)
    assert started["spec"]["spec"]["Master"]["resources"] == "cpu=2,memory=0.5Gi"
    assert master_log(api, started["experimentId"]) == ["1.10 0.5"]


def test_a_template_in_another_format_is_left_alone(api: Api) -> None:
    api("PUT", "templates/greeter", NOTHING)
    assert result(api, "GET", "template") == []
    for method, body in (("GET", None), ("PATCH", template()), ("DELETE", None)):
        refusal(api, method, "template/greeter", body, 404)
    assert api("GET", "templates/greeter")["text"] == NOTHING


def test_an_environment_gives_an_experiment_its_image(api: Api) -> None:
    kernel = {
        "name": "py",
        "channels": [],
        "condaDependencies": ["absent"],
        "pipDependencies": None,
    }
    environment = {"name": "base", "dockerImage": "localhost/one", "kernelSpec": kernel}
    spec = experiment("true") | {"environment": {"name": "base", "image": None}}
    missing = "NOT_FOUND: Environment not found."
    assert refusal(api, "POST", "experiment", spec, 404) == missing
    stored = result(api, "POST", "environment", environment)
    assert stored["environmentSpec"] == environment | {"description": None, "image": None}
    assert re.fullmatch(r"environment_\d+_\d{4,9}", stored["environmentId"])
    changed = result(api, "PATCH", "environment/base", {"dockerImage": "localhost/two"})
    assert changed["environmentSpec"]["name"] == "base"
    api.server.kill()
    api.server.start()
    stranger = api.as_user("stranger")
    assert result(stranger, "GET", "environment") == [changed]
    for method in ("PATCH", "DELETE"):
        refusal(stranger, method, "environment/base", environment, 403)
    for own, image in ((None, "localhost/two"), ("localhost/own", "localhost/own")):
        spec["environment"]["image"] = own
        created = result(api, "POST", "experiment", spec)
        assert created["spec"]["environment"]["image"] == own
        assert api("GET", f"jobs/{created['uid']}/spec")["image"] == image
    assert result(api, "DELETE", "environment/base") == changed
    assert refusal(api, "GET", "environment/base", status=404) == missing
    assert result(api, "POST", "experiment", spec)["spec"]["environment"]["name"] == "base"


def test_a_bad_environment_is_not_stored(api: Api) -> None:
    secret = "every user can read an environment"
    for fields, complaint in (
        ({"name": None}, "cannot name"),
        ({"dockerImage": ["a"]}, "dockerImage: expected text"),
        ({"kernelSpec": {"channels": "defaults"}}, "kernelSpec.channels: expected a list"),
        ({"kernelSpec": {"channels": ["https://localhost/t/hush/mine"]}}, secret),
        ({"kernelSpec": {"pipDependencies": ["a @ git+https://hush@localhost/a"]}}, secret),
    ):
        message = refusal(api, "POST", "environment", {"name": "bad"} | fields)
        assert complaint in message
    assert result(api, "GET", "environment") == []
    kernel = {"pipDependencies": ["a @ git+ssh://git@localhost/a@v1"]}
    result(api, "POST", "environment", {"name": "good", "kernelSpec": kernel})


def test_what_an_earlier_release_stored_is_served_in_full(covey: Covey) -> None:
    # The fixture stands for users' disks, so never regenerate it.
    shutil.copytree(FIXTURES / "submarine-store-1", covey.store)
    dump = (covey.store / "server.sql").read_text().replace("/var/lib/covey", str(covey.store))
    dump = dump.replace('"uid":0,"gid":0', f'"uid":{os.geteuid()},"gid":{os.getegid()}')
    dump = dump.replace('"directory":"/root"', f'"directory":"{covey.cwd}"')
    with contextlib.closing(sqlite3.connect(covey.store / "server.db")) as database:
        database.executescript(dump)
    with serve(covey) as api:
        base, odd = (each["environmentSpec"] for each in result(api, "GET", "environment"))
        assert base["kernelSpec"]["channels"] == ["defaults"]
        assert (odd["kernelSpec"], odd["colour"], odd["dockerImage"]) == (
            ["no", "map"],
            "red",
            None,
        )
        [old] = result(api, "GET", "experiment")
        assert (old["experimentId"], old["spec"]["meta"]["tags"]) == ("mk9nxz7c", [])
        api("POST", f"jobs/{old['uid']}/resume")
        assert master_log(api, "mk9nxz7c") == ["ranker"]
        id_ = result(api, "POST", "experiment/greeter")["experimentId"]
        assert master_log(api, id_) == ["hello"]


def test_git_credentials_are_never_shown_again(api: Api) -> None:
    api.fill_capacity()
    url = f"http://me:in-the-url@127.0.0.1:{api.server.port}/code.git"
    code = {"syncMode": "git", "git": {"url": url, "username": "me", "password": "in-the-field"}}
    spec = experiment("true") | {"code": code}
    job = result(api, "POST", "experiment", spec)
    stored = result(api, "POST", "template", {"name": "t", "experimentSpec": spec})
    shown = json.dumps([job, stored, api("GET", "templates/t"), api("GET", "jobs/last/spec")])
    assert shown.count("/code.git") == 4
    assert "in-the-" not in shown
