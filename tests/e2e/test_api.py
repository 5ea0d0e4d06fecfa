"""The REST API does what its OpenAPI document says. `Api` checks each answer's schema."""

import ctypes.util
import gzip
import io
import json
import re
import shutil
import subprocess
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pytest
import yaml
from harness import REPOSITORY, Covey
from manifests import Document, await_file, container, one_pod, replicas, shared_path, volcano
from rest import FOREVER, NOTHING, SUBMISSION, Api, entry, read_to_end, serve, statuses, tar, texts

GREETING = "name: greet\nparams: {who: world, mark: '!'}\ncommand: echo ${{ who }}${{ mark }}\n"
NATIVE = "name: demo\ncommand: echo héllo\n"
JSONNET = "local word = 'llo'; {name: 'demo', command: 'echo hé' + word}"
SUBMARINE = {
    "meta": {"name": "demo", "framework": "PyTorch", "cmd": "echo héllo"},
    "environment": {"image": "localhost/trainer"},
    "spec": {"Master": {"replicas": 1, "resources": "cpu=1,memory=256M"}},
}
needs_jsonnet = pytest.mark.skipif(not ctypes.util.find_library("jsonnet"), reason="no libjsonnet")
needs_curl = pytest.mark.skipif(not shutil.which("curl"), reason="no curl")


@pytest.fixture
def api(covey: Covey) -> Iterator[Api]:
    with serve(covey) as client:
        yield client


def test_the_served_document_is_the_one_in_the_docs(api: Api) -> None:
    documented = yaml.safe_load((REPOSITORY / "docs/openapi.yaml").read_text())
    targets = ["local", "kubernetes", "slurm", "ssh"]
    documented["components"]["schemas"]["Target"] = {"enum": targets}
    assert api.document == documented


def test_every_documented_operation_exists(api: Api) -> None:
    assert "no such route" in api("GET", "nothing", status=404)["error"]
    for method, pattern in api.operations():
        if pattern != "/api/v1/events":
            reply = api.send(method, re.sub(r"{\w+}", "absent", pattern))
            refusals = (401,) if pattern.endswith("/session") else ()
            assert reply.status in (200, 400, 404, *refusals), (method, pattern)
            assert b"no such route" not in reply.body, (method, pattern)


def test_a_wrong_method_is_told_the_right_ones(api: Api) -> None:
    reply = api.send("PUT", "jobs")
    assert (reply.status, reply.headers["Allow"]) == (405, "GET, POST")


def test_no_route_ignores_a_query_that_it_does_not_know(api: Api) -> None:
    job = api.post(NOTHING, "name=it")
    api("PUT", "templates/it", NOTHING)
    for method, pattern in api.operations():
        operation = api.document["paths"][pattern][method.lower()]
        if "healthz" not in pattern and not operation["summary"].startswith("Submarine"):
            body = NOTHING if (method, pattern) == ("POST", "/api/v1/jobs") else None
            answer = api(method, re.sub(r"{\w+}", "it", pattern) + "?colour=red", body, 400)
            assert "colour: unknown field" in answer["error"], (method, pattern)
    assert "'state' twice" in api("GET", "jobs?state=Failed&state=Queued", status=400)["error"]
    assert [each["id"] for each in api.jobs()] == [job["id"]]


@pytest.mark.parametrize(
    "body",
    [
        pytest.param(NATIVE, id="yaml"),
        pytest.param(json.dumps(yaml.safe_load(NATIVE)), id="json"),
        pytest.param(NATIVE.replace("\n", "\r\n").encode("utf-8-sig"), id="bom-crlf"),
        pytest.param(NATIVE.encode("utf-16"), id="utf-16"),
        pytest.param(yaml.safe_dump(one_pod(container("echo héllo"))), id="kubeflow"),
        pytest.param(json.dumps(volcano({"a": replicas(container("echo héllo"))})), id="volcano"),
        pytest.param(json.dumps(SUBMARINE), id="submarine"),
        pytest.param(JSONNET, id="jsonnet", marks=needs_jsonnet),
        pytest.param(JSONNET.encode("utf-16"), id="jsonnet-utf-16", marks=needs_jsonnet),
    ],
)
def test_a_job_in_any_format_runs(api: Api, body: str | bytes) -> None:
    job = api.post(body)
    assert (job["name"], job["ids"]) == ("demo", [job["id"]])
    assert api.finish(job) == ["héllo"]
    assert api("GET", "jobs/demo/spec")["name"] == "demo"


@needs_jsonnet
@pytest.mark.parametrize("root", ["app/", "./app/", "/home/me/app/"])
def test_a_ksonnet_component_finds_its_app_among_the_files(api: Api, root: str) -> None:
    files = {
        f"{root}components/params.libsonnet": "{components: {train: {count: 1, word: 'hi'}}}",
        f"{root}lib/job.libsonnet": "function(p) {command: 'echo %s %d' % [p.word, p.count]}",
    }
    spec = "(import 'job.libsonnet')(std.extVar('__ksonnet/params').components.train)"
    job = api.submit(
        spec, fileName=f"{root}components/train.jsonnet", files=files, set={"count": 3}
    )
    assert (job["name"], api.finish(job)) == ("train", ["hi 3"])


def test_every_published_manifest_that_check_takes_reaches_the_queue(api: Api) -> None:
    corpus = shared_path("corpus")
    paths = [path for path in corpus.glob("*/*") if path.suffix in (".yaml", ".json")]
    reports = api.covey("check", "--json", *paths, code=None).json
    runtimes = [path.read_text() for path in corpus.glob("trainer-v2/*runtime*.yaml")]
    api("PATCH", "queues/default", {"state": "closed"})
    reached = 0
    for path, report in zip(paths, reports, strict=True):
        body = {"spec": path.read_text(), "container": True, "on": "local", "queue": "default"}
        body["runtimes"] = runtimes if "TrainJob" in path.read_text() else []
        reply = api.send("POST", "jobs", body, headers=SUBMISSION)
        reached += reply.status == 409
        if reply.status == 409:
            assert "queue default is closed" in reply.json["error"]
        elif not any(each["severity"] == "error" for each in report["diagnostics"]):
            assert re.search("pick one with|under `environment`", reply.json["error"]), path
    assert reached > len(paths) * 0.75
    assert api.jobs() == []


def test_every_mistake_is_located_and_nothing_is_queued(api: Api) -> None:
    answer = api.post("command: x\nretrys: 2\ntimeout: soon\n", "fileName=my.yaml", 400)
    assert [(p["file"], p["line"], p["column"], p["field"]) for p in answer["problems"]] == [
        ("my.yaml", 2, 1, "retrys"),
        ("my.yaml", 3, 10, "timeout"),
    ]
    assert "did you mean 'retries'?" in answer["error"]
    assert api.jobs() == []


def test_a_submission_that_cannot_be_taken_is_told_why(api: Api) -> None:
    cases: list[tuple[Document, int, str]] = [
        ({"spec": None}, 400, "spec: expected the text of a job file"),
        ({"spec": {"command": "true"}}, 400, "spec: expected the text of a job file"),
        ({"spec": [NOTHING, NOTHING]}, 400, "spec: expected the text of a job file"),
        ({"spec": ""}, 400, "the file is empty"),
        ({"specs": [NOTHING]}, 400, "does not go with `specs`"),
        ({"spec": None, "specs": []}, 400, "specs: is empty"),
        ({"priority": "high"}, 400, "priority: expected a whole number"),
        ({"lables": {}}, 400, "did you mean 'labels'?"),
        ({"output": "here"}, 400, "expected an absolute path"),
        ({"environment": {"A=B": "c"}}, 400, "is not the name of a variable"),
        ({"set": {"lr": 1}}, 400, "lr"),
        ({"snapshot": "0" * 64}, 400, "has not been uploaded"),
        ({"on": "yarn"}, 400, "YARN is not a target"),
        ({"queue": "absent"}, 422, "there is no queue 'absent'"),
        ({"spec": NOTHING + "\nroles: {w: {resources: {cpu: 5}}}"}, 422, "can never fit"),
    ]
    for fields, status, words in cases:
        answer = api("POST", "jobs", {"spec": NOTHING} | fields, status, headers=SUBMISSION)
        assert words in answer["error"], fields
    assert api.jobs() == []


def test_the_query_adds_to_a_submission(api: Api) -> None:
    body = {"spec": GREETING, "set": {"who": "you"}, "labels": {"a": "1"}, "priority": 1}
    job = api("POST", "jobs?set=mark=%3F&label=b=2&priority=7", body, 201, headers=SUBMISSION)
    assert (job["labels"], job["priority"]) == ({"a": "1", "b": "2"}, 7)
    assert api.finish(job) == ["you?"]


def test_a_sweep_is_taken_whole_or_not_at_all(api: Api) -> None:
    sized = "params: {n: 1}\ncommand: x\nroles: {w: {resources: {cpu: '${{ n }}'}}}"
    api.post(sized, "sweep=n=1,many", 400)
    api.post(sized, "sweep=n=1,5", 422)
    assert api.jobs() == []
    first = api.post(GREETING + "sweep: {params: {who: [a, b]}}", "sweep=mark=1,2&parallel=2")
    assert [api.finish({"id": id_}) for id_ in first["ids"]] == [["a1"], ["a2"], ["b1"], ["b2"]]
    assert [job["id"] for job in api.jobs(f"group={first['group']}")] == first["ids"][::-1]


def test_a_job_runs_in_the_snapshot_that_was_uploaded(api: Api) -> None:
    archive = gzip.compress(tar(entry("bin/go", b"#!/bin/sh\necho packed\n", mode=0o755)))
    digest = api.upload(archive)["digest"]
    assert api("GET", f"snapshots/{digest}") == {"digest": digest}
    assert api.finish(api.post("command: bin/go", f"snapshot={digest}")) == ["packed"]
    assert "SHA-256" in api("PUT", f"snapshots/{'0' * 64}", archive, 400)["error"]
    api("GET", f"snapshots/{'0' * 64}", status=404)


def test_a_job_is_suspended_resumed_cancelled_and_removed(api: Api) -> None:
    path = f"jobs/{api.fill_capacity()['id']}"
    waiting = f"jobs/{api.post(FOREVER)['id']}"
    assert api("GET", f"{waiting}/why")["waiting"]["free"]["cpu"] == 0
    assert api("POST", f"{waiting}/cancel")["state"] == "Cancelled"
    assert api("POST", f"{path}/suspend?wait=50")["state"] == "Suspended"
    assert api("POST", f"{path}/resume")["state"] != "Suspended"
    assert "cancel it first" in api("DELETE", path, status=409)["error"]
    assert api("POST", f"{path}/cancel?wait=50")["state"] == "Cancelled"
    assert "already ended" in api("POST", f"{path}/resume", status=409)["error"]
    api("DELETE", path)
    api("GET", path, status=404)


def test_why_gives_a_failure(api: Api) -> None:
    api.finish(api.post("command: echo broken >&2; exit 3"), "Failed")
    why = api("GET", "jobs/last/why")
    assert (why["exitCode"], why["role"], why["lines"]) == (3, "worker", ["broken"])


def test_a_key_gives_one_job_however_often_it_is_sent(api: Api) -> None:
    key = {"Idempotency-Key": "once"}
    api.post("command: [", status=400, headers=key)
    with ThreadPoolExecutor(8) as pool:
        replies = list(
            pool.map(lambda _: api.send("POST", "jobs", NOTHING, headers=key), range(16))
        )
    assert sorted(reply.status for reply in replies) == [200] * 15 + [201]
    [job] = {reply.json["id"] for reply in replies}
    api.server.kill()
    api.server.start()
    assert api.post(NOTHING, status=200, headers=key)["id"] == job
    assert "different request" in api.post(FOREVER, status=409, headers=key)["error"]
    api.post(NOTHING, "name=other", 409, headers=key)
    api.post(NOTHING, status=400, headers={"Idempotency-Key": "k" * 256})
    assert [each["id"] for each in api.jobs()] == [job]
    assert api.as_user("another-admin", "--admin").post(NOTHING, headers=key)["id"] != job


def test_a_key_repeats_a_whole_sweep_and_does_not_revive_a_removed_job(api: Api) -> None:
    key = {"Idempotency-Key": "sweep"}
    ids = api.post(GREETING, "sweep=who=a,b", headers=key)["ids"]
    assert api.post(GREETING, "sweep=who%3Da%2Cb", 200, headers=key)["ids"] == ids
    api("DELETE", f"jobs/{ids[0]}?force")
    assert "has been removed" in api.post(GREETING, "sweep=who=a,b", 404, headers=key)["error"]
    assert [job["id"] for job in api.jobs()] == ids[1:]


def test_pages_skip_and_repeat_nothing_while_jobs_are_added(api: Api) -> None:
    api.fill_capacity()
    api("POST", "queues", {"name": "side"}, 201)
    made = [
        api.post(NOTHING, f"name=n{i % 3}&label=odd={i % 2}&queue={'side' * (i > 8)}")["id"]
        for i in range(14)
    ]
    for job in made[::5]:
        api("POST", f"jobs/{job}/cancel")
    for query, expected in {
        "label=odd=1": made[1::2],
        "name=n0": made[::3],
        "name=n0&label=odd=0": made[::6],
        "queue=side&state=queued": [made[9], *made[11:]],
        "state=Cancelled": made[::5],
        "owner=stranger": [],
    }.items():
        seen, cursor = [], ""
        while cursor is not None:
            page = api("GET", f"jobs?limit=2&{query}&cursor={cursor}")
            seen += [job["id"] for job in page["jobs"]]
            cursor = page["nextCursor"]
            api.post(NOTHING, "name=late")
        assert seen == expected[::-1], query
    for query in ("limit=0", "limit=1001", "cursor=x", "state=Busy", "label=odd"):
        api("GET", f"jobs?{query}", status=400)


def test_offsets_give_each_line_once_and_whole(api: Api) -> None:
    gate = api.covey.cwd / "gate"
    waits = [await_file(f"{gate}{step}") for step in (1, 2)]
    command = f"printf 'one\\ntw'; {waits[0]}; printf 'o\\nlast'; {waits[1]}"
    job = api.post(json.dumps({"command": command}))

    def poll(offset: str) -> tuple[list[str], str]:
        reply = api.send("GET", f"jobs/{job['id']}/logs?offset={offset}")
        return texts(reply.body), reply.headers["Covey-Next-Offset"]

    api.await_line(job, "one")
    first, offset = poll("0")
    api.covey.write("gate1", "")
    api.await_line(job, "two")
    second, offset = poll(offset)
    api.covey.write("gate2", "")
    api.finish(job)
    third, offset = poll(offset)
    assert (first, second, third) == (["one"], ["two"], ["last"])
    assert poll(offset) == ([], offset)


def test_logs_are_filtered_and_tailed(api: Api) -> None:
    job = api.post("command: seq -f $COVEY_ROLE%g 3\nroles: {a: {}, b: {replicas: 2}}")
    assert len(api.finish(job)) == 9
    assert api.lines(job, "role=a") == ["a1", "a2", "a3"]
    assert api.lines(job, "role=b&replica=1&tail=2") == ["b2", "b3"]
    assert api.lines(job, "tail=0") == api.lines(job, "attempt=2") == []
    body = api.send("GET", "jobs/last/logs?format=json&role=a&tail=1").body
    line, *_, mark = map(json.loads, body.splitlines())
    assert (line["role"], line["text"], mark["type"], mark["ended"]) == ("a", "a3", "offset", True)
    assert "no role 'c'" in api("GET", "jobs/last/logs?role=c", status=400)["error"]
    for query in ("offset=-1", "offset=x", "tail=-1", "format=xml"):
        api("GET", f"jobs/last/logs?{query}", status=400)


def test_follow_starts_in_the_queue_and_ends_with_the_job(api: Api) -> None:
    filler = api.fill_capacity()
    job = api.post(f"command: echo one; {await_file(str(api.covey.cwd / 'gate'))}; echo two")
    with api.stream(f"jobs/{job['id']}/logs?follow&role=worker") as stream:
        api("POST", f"jobs/{filler['id']}/cancel")
        assert texts(stream.readline()) == ["one"]
        api.covey.write("gate", "")
        assert texts(stream.read()) == ["two"]


def test_follow_ends_cleanly_when_its_job_is_removed(api: Api) -> None:
    api.fill_capacity()
    job = api.post(NOTHING)
    with api.stream(f"jobs/{job['id']}/logs?follow") as stream:
        api("DELETE", f"jobs/{job['id']}?force")
        assert stream.read() == b""


def events_until(stream: io.BufferedIOBase, last: str) -> list[dict[str, Any]]:
    """Return events up to the one with this state or type."""
    events: list[dict[str, Any]] = []
    while not events or events[-1].get("state", events[-1]["event"]) != last:
        fields = dict(line.decode().strip().split(":", 1) for line in iter(stream.readline, b"\n"))
        if "data" in fields:
            data = json.loads(fields["data"])
            events.append(data | {"event": fields["event"].strip(), "number": fields["id"].strip()})
    return events


def test_events_tell_a_jobs_life_and_carry_on_after_an_id(api: Api) -> None:
    with api.stream("events") as stream:
        job = api.post(NOTHING, "name=told")
        events = events_until(stream, "Succeeded")
    assert [each["state"] for each in events] == ["Queued", "Starting", "Running", "Succeeded"]
    assert {(each["id"], each["name"]) for each in events} == {(job["id"], "told")}
    other = api.post(NOTHING)
    with api.stream("events", {"Last-Event-ID": events[1]["number"]}) as stream:
        assert events_until(stream, "Succeeded") == events[2:]
    with api.stream(f"events?after={events[0]['number']}&job={other['id']}") as stream:
        api("DELETE", f"jobs/{other['id']}?force")
        assert {each["id"] for each in events_until(stream, "Removed")} == {other["id"]}
    api("GET", "events?after=yesterday", status=400)
    api.server.kill()
    api.server.start()
    with api.stream("events", {"Last-Event-ID": events[-1]["number"]}) as stream:
        assert len(events_until(stream, "reset")) == 1


def test_a_queue_is_made_changed_closed_and_deleted(api: Api) -> None:
    queue = api("POST", "queues", {"name": "team", "weight": 2, "ceiling": "cpu=2"}, 201)
    assert (queue["weight"], queue["ceiling"]) == (2, {"cpu": 2, "memory": None, "gpu": None})
    api("POST", "queues", {"name": "team"}, 409)
    for bad in ({}, {"name": "a b"}, {"name": "x", "weight": 0}, {"name": "x", "size": 1}, []):
        api("POST", "queues", bad, 400)
    assert "cannot be changed" in api("PATCH", "queues/team", {"name": "crew"}, 400)["error"]
    job = api.post(FOREVER, "queue=team")
    assert api("PATCH", "queues/team", {"state": "closed"})["weight"] == 2
    api.post(NOTHING, "queue=team", 409)
    assert "still has 1 job" in api("DELETE", "queues/team", status=409)["error"]
    api("POST", f"jobs/{job['id']}/cancel?wait=50")
    api("DELETE", "queues/team")
    api("DELETE", "queues/default", status=409)
    assert [queue["name"] for queue in api("GET", "queues")["queues"]] == ["default"]


def test_a_template_is_stored_and_submitted_with_parameters(api: Api) -> None:
    stored = api("PUT", "templates/hello", "params: {who: null, n: 1}\ncommand: echo ${{ who }}")
    assert {p["name"]: p["default"] for p in stored["parameters"]} == {"who": None, "n": "1"}
    api.server.kill()
    api.server.start()
    assert api("GET", "templates/hello") == stored
    assert "who" in api("POST", "templates/hello/jobs", status=400)["error"]
    job = api("POST", "templates/hello/jobs?set=n=2", {"set": {"who": "$(id); 007"}}, 201)
    assert (job["name"], api.finish(job)) == ("hello", ["$(id); 007"])
    api("POST", "templates/hello/jobs?set=who=x", {"spec": NOTHING}, 400)
    assert api("PUT", "templates/bad", "comand: x", 400)["problems"][0]["line"] == 1
    api("PUT", "templates/a%20b", NOTHING, 400)
    assert [each["name"] for each in api("GET", "templates")["templates"]] == ["hello"]
    api("DELETE", "templates/hello")
    api("POST", "templates/hello/jobs", status=404)


def test_metrics_count_jobs(api: Api) -> None:
    api.finish(api.post("command: exit 1"), "Failed")
    api.fill_capacity()
    api.post(NOTHING)
    text = api.send("GET", "/metrics").body.decode()
    samples = dict(line.rsplit(" ", 1) for line in text.splitlines() if not line.startswith("#"))
    assert samples["covey_jobs_submitted_total"] == "3"
    assert samples['covey_jobs_ended_total{state="Failed"}'] == "1"
    assert samples['covey_jobs{queue="default",state="Queued"}'] == "1"
    assert samples['covey_allocated{queue="default",resource="cpu"}'] == "4"


def test_prometheus_can_parse_the_metrics(api: Api) -> None:
    parser = pytest.importorskip("prometheus_client.parser")
    families = parser.text_string_to_metric_families(api.send("GET", "/metrics").body.decode())
    types = {family.name: family.type for family in families}
    assert set(types.values()) == {"gauge", "counter"}
    assert types["covey_jobs_submitted"] == "counter"


@needs_curl
@pytest.mark.parametrize(
    "habit",
    [
        [],
        ["-H", "Transfer-Encoding: chunked"],
        ["-H", "Expect: 100-continue", "--expect100-timeout", "600"],
        ["--http1.0"],
        ["--http2"],
    ],
    ids=["form", "chunked", "expect", "http-1.0", "upgrade"],
)
def test_curl_submits_and_follows(api: Api, habit: list[str]) -> None:
    url = f"http://127.0.0.1:{api.server.port}/api/v1/jobs"

    def curl(*words: str) -> bytes:
        common = ["curl", "-sSf", "-m", "50", "-H", f"Authorization: Bearer {api.token}"]
        return subprocess.check_output([*common, *words], env=api.covey.env)

    file = api.covey.job("command: echo a+b%20c\n#" + "x" * 100_000)
    job = json.loads(curl(*habit, "--data-binary", f"@{file}", url))
    version = [word for word in habit if word.startswith("--http")]
    assert texts(curl(*version, f"{url}/{job['id']}/logs?follow")) == ["a+b%20c"]


def test_one_connection_carries_many_requests(api: Api) -> None:
    requests = [
        api.head("POST /api/v1/jobs HTTP/1.1", f"Content-Length: {len(NOTHING)}")
        + NOTHING.encode(),
        api.head("GET /api/v1/jobs/absent HTTP/1.1"),
        api.head("HEAD /api/v1/events HTTP/1.1"),
        api.head("GET http://127.0.0.1/api/v1/queues/ HTTP/1.1"),
        b"GET /api/v1/queues HTTP/1.1\r\n\r\n",
        b"HEAD /healthz HTTP/1.1\r\nConnection: close\r\n\r\n",
    ]
    answers = read_to_end(api.connect(b"".join(requests)))
    assert statuses(answers) == [201, 404, 200, 200, 401, 200]
    assert answers.endswith(b"Content-Length: 3\r\n\r\n")


@needs_curl
def test_the_examples_of_the_manual_run(api: Api) -> None:
    manual = (REPOSITORY / "docs/api.md").read_text()
    script = "".join(re.findall(r"^```sh\n(.*?)^```", manual, re.MULTILINE | re.DOTALL))
    api.server.use_remotely()
    output = subprocess.check_output(
        ["bash", "-euo", "pipefail", "-c", script], cwd=api.covey.cwd, env=api.covey.env, text=True
    )
    assert "] hello world\n" in output
    assert '"status":"Deleted"' in output
    assert len(api.jobs()) == 5
