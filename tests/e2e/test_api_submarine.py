"""Submarine's clients find their routes, their envelope and their fields."""

import json
from collections.abc import Iterator
from typing import Any

import pytest
import yaml
from harness import Covey, wait_until
from manifests import Document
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
    spec["meta"]["experimentId"] = id_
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
    assert refusal(api, "GET", f"{base}/{id_}", status=404).startswith("NOT_FOUND")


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
    id_ = result(api, "POST", "experiment", experiment("seq 30000"))["experimentId"]
    assert master_log(api, id_) == [str(number) for number in range(20001, 30001)]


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
    run = result(api, "POST", "experiment/greeter", {"name": "greeter", "params": params})
    assert run["spec"]["spec"]["Worker"]["replicas"] == 2
    assert master_log(api, run["experimentId"]) == ["007 0.5"]

    changed = template() | {"experimentSpec": experiment("echo {{rate}} {{word}}")}
    result(api, "PATCH", "template/greeter", yaml.safe_dump(changed))
    assert api.finish(api("POST", "templates/greeter/jobs?set=word=x", status=201))[0] == "0.5 x"
    result(api, "DELETE", "template/greeter")
    refusal(api, "POST", "experiment/greeter", {"params": params}, 404)
    refusal(api, "PATCH", "template/greeter", changed, 404)


def test_a_template_in_another_format_is_left_alone(api: Api) -> None:
    api("PUT", "templates/greeter", NOTHING)
    assert result(api, "GET", "template") == []
    for method, body in (("GET", None), ("PATCH", template()), ("DELETE", None)):
        refusal(api, method, "template/greeter", body, 404)
    assert api("GET", "templates/greeter")["text"] == NOTHING


def test_an_environment_gives_an_experiment_its_image(api: Api) -> None:
    kernel = {"name": "py", "channels": [], "condaDependencies": [], "pipDependencies": None}
    environment = {"name": "base", "dockerImage": "localhost/one", "kernelSpec": kernel}
    spec = experiment("true") | {"environment": {"name": "base", "image": None}}
    assert "no environment 'base'" in refusal(api, "POST", "experiment", spec, 404)
    assert result(api, "POST", "environment", environment)["environmentSpec"] == environment
    changed = result(api, "PATCH", "environment/base", {"dockerImage": "localhost/two"})
    assert changed["environmentSpec"]["name"] == "base"
    assert result(api, "GET", "environment") == [changed]
    id_ = result(api, "POST", "experiment", spec)["experimentId"]
    assert api("GET", f"jobs/{id_}/spec")["image"] == "localhost/two"
    assert result(api, "DELETE", "environment/base") == changed
    refusal(api, "GET", "environment/base", status=404)
    refusal(api, "POST", "environment", {"name": None, "dockerImage": "localhost/nameless"})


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
