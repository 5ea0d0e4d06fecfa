"""Nobody gets in: tokens, TLS, users, and what a job or a request can reach."""

import contextlib
import ctypes.util
import gzip
import http.client
import json
import os
import pwd
import random
import re
import resource
import shutil
import socket
import sqlite3
import stat
import subprocess
import tarfile
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest
from harness import Covey, bytes_in, paths_in, wait_until
from manifests import await_file, container, core_object, one_pod
from rest import FOREVER, NOTHING, SUBMISSION, Api, entry, read_to_end, serve, statuses, tar
from test_api_submarine import experiment, template

CANARY = "canary-7c1f09e2"
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")


@pytest.fixture
def public(covey: Covey) -> Iterator[Path]:
    """A directory that other users can reach, which pytest's own are not. The store is in it."""
    with tempfile.TemporaryDirectory(prefix="covey-test-") as directory:
        Path(directory).chmod(0o755)
        covey.env["COVEY_HOME"] = f"{directory}/store"
        yield Path(directory)
        covey.close()


@pytest.fixture
def api(covey: Covey, public: Path) -> Iterator[Api]:
    covey.env["SERVERS_OWN"] = CANARY
    with serve(covey, "--snapshot-limit", "1Mi") as client:
        yield client


@pytest.fixture
def alice(api: Api) -> Api:
    return api.as_user("alice", "--unix-user", "nobody")


@pytest.fixture
def bob(api: Api) -> Api:
    return api.as_user("bob", "--unix-user", "daemon")


def shell(script: str, **fields: Any) -> str:
    return json.dumps({"command": script, **fields})


def files_with(text: str, directory: Path) -> list[str]:
    return [path.name for path, content in bytes_in(directory).items() if text.encode() in content]


def test_every_route_but_healthz_needs_a_token_or_a_link(api: Api) -> None:
    for token in ("", "covey_" + "0" * 64, api.token[:-1], api.token.upper()):
        stranger = replace(api, token=token)
        for method, pattern in [*api.operations(), ("GET", "/absent"), ("PUT", "/healthz")]:
            reply = stranger.send(method, re.sub(r"{\w+}", "x", pattern), "{}")
            if method == "GET" and pattern.endswith("/healthz"):
                assert (reply.status, reply.body) == (200, b"ok\n")
            else:
                assert (reply.status, reply.headers["WWW-Authenticate"]) == (401, "Bearer"), pattern
    for path in ("/healthz/../metrics", "/healthz/%2e%2e/metrics", f"/metrics?token={api.token}"):
        assert api.server.request("GET", path, token="").status == 401
    assert api.jobs() == []


def test_the_first_token_is_private_and_survives_a_restart(api: Api) -> None:
    file = api.covey.store / "token"
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    file.chmod(0o644)
    api.server.kill()
    api.server.start()
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert api("GET", "server")["admin"]
    assert files_with(api.token, api.covey.store) == ["token"]


def test_tokens_are_issued_listed_and_revoked(api: Api, alice: Api, bob: Api) -> None:
    second = api.covey("server", "token", "create", "alice", "--json").json
    assert (alice("GET", "server")["user"], alice("GET", "server")["admin"]) == ("alice", False)
    listed = api.covey("server", "token", "list", "--json")
    assert [each["user"] for each in listed.json].count("alice") == 2
    assert alice.token not in listed.out
    assert files_with(alice.token.removeprefix("covey_"), api.covey.store) == []

    api.covey("server", "token", "revoke", second["id"])
    replace(api, token=second["token"])("GET", "server", status=401)
    kept_open = alice.connect(alice.head("HEAD /api/v1/server HTTP/1.1"))
    assert statuses(kept_open.recv(4096)) == [200]
    api.covey("server", "token", "revoke", "alice")
    kept_open.sendall(alice.head("GET /api/v1/server HTTP/1.1", "Connection: close"))
    assert statuses(read_to_end(kept_open)) == [401]
    assert bob("GET", "server")["user"] == "bob"
    api.covey("server", "token", "revoke", "alice", code=2)


def test_revoking_ends_what_is_under_way(api: Api) -> None:
    leaver = api.as_user("leaver", "--admin")
    job = api.fill_capacity()["id"]
    waiting = leaver.connect(leaver.head(f"GET /api/v1/jobs/{job}?wait=600 HTTP/1.0"))
    length = f"Content-Length: {len(NOTHING)}"
    post = leaver.head("POST /api/v1/jobs HTTP/1.1", length, "Expect: 100-continue")
    posting = leaver.connect(post)
    assert statuses(posting.recv(4096)) == [100]
    with leaver.stream("events") as events, leaver.stream(f"jobs/{job}/logs?follow") as logs:
        api.covey("server", "token", "revoke", "leaver")
        with posting:
            posting.sendall(NOTHING.encode())
            assert statuses(posting.recv(4096)) == [401]
        for stream in (events, logs):
            with pytest.raises(http.client.IncompleteRead):
                stream.read()
    assert statuses(read_to_end(waiting)) == [401]
    assert len(api.jobs()) == 1


@pytest.mark.parametrize("address", ["0.0.0.0:0", ":0", "[::]:0"])
def test_plain_http_off_loopback_is_refused(covey: Covey, address: str) -> None:
    covey.isolate_network()
    assert "--tls-cert" in covey("server", "--listen", address, code=2).err
    assert not covey.store.exists()


def test_tls_can_be_waived(covey: Covey) -> None:
    covey.isolate_network(required=True)
    covey.start("server", "--listen", "0.0.0.0:0", "--no-tls").await_output("on http://0.0.0.0:")
    covey("server", "stop")


def make_certificate(covey: Covey, name: str) -> tuple[Path, Path]:
    if not shutil.which("openssl"):
        pytest.skip("there is no openssl")
    certificate, key = covey.cwd / f"{name}.pem", covey.cwd / f"{name}.key"
    words = "openssl req -x509 -newkey ed25519 -nodes -days 1 -addext subjectAltName=IP:127.0.0.1"
    files = ["-subj", f"/CN={name}", "-out", str(certificate), "-keyout", str(key)]
    subprocess.run([*words.split(), *files], check=True, capture_output=True)
    return certificate, key


def test_the_cli_talks_tls_to_a_server_that_it_trusts_and_no_other(covey: Covey) -> None:
    (certificate, key), (other, other_key) = (make_certificate(covey, name) for name in "ab")
    flags = ("server", "--listen", "127.0.0.1:0", "--tls-cert", certificate, "--tls-key")
    assert "--tls-key" in covey(*flags, other_key, code=2).err
    server = covey.start(*flags, key)
    server.await_output("listening on https://")
    [port] = re.findall(r"https://127\.0\.0\.1:(\d+)", server.err_file.read_text())
    covey.env["COVEY_TOKEN"] = (covey.store / "token").read_text().strip()
    for address, trusted, words in [
        ("https://127.0.0.1", "", "is not trusted"),
        ("https://127.0.0.1", other, "is not trusted"),
        ("https://localhost", certificate, "hostname mismatch"),
        ("http://127.0.0.1", certificate, "https://"),
    ]:
        covey.env |= {"COVEY_SERVER": f"{address}:{port}", "COVEY_CA_FILE": str(trusted)}
        assert words in covey("ls", code=3).err
    covey.env["COVEY_SERVER"] = f"https://127.0.0.1:{port}"
    job = covey("submit", covey.job("command: seq 50000")).out.strip()
    assert covey("logs", "-f", job).texts == [str(number + 1) for number in range(50000)]


def test_a_user_sees_that_anothers_job_exists_and_no_more(api: Api, bob: Api) -> None:
    failed = api.post(f"name: theirs\ncommand: echo covey-metrics {CANARY}=1 >&2; exit 1")
    api.finish(failed, "Failed")
    assert CANARY in api.jobs("metrics")[0]["metrics"]
    id_ = api("POST", "experiment", experiment("sleep 600"))["result"]["uid"]
    for method, path in [
        *(("POST", f"jobs/{id_}/{verb}") for verb in ("cancel", "suspend", "resume", "rerun")),
        *(("GET", f"jobs/{id_}/{part}") for part in ("logs", "logs?follow", "spec")),
        *(("GET", f"jobs/{id_}/{part}") for part in ("metrics", "curves", "usage", "environment")),
        ("GET", "pools"),
        ("GET", "pools/localhost:1/logs?actor=x"),
        ("DELETE", f"jobs/{id_}?force"),
        ("DELETE", f"jobs/{failed['id']}"),
        ("DELETE", f"experiment/{id_}"),
        ("PATCH", f"experiment/{id_}"),
        ("GET", f"experiment/logs/{id_}"),
    ]:
        bob(method, path, status=403)
    seen = [
        bob.jobs("metrics"),
        bob("GET", f"jobs/{failed['id']}"),
        bob("GET", f"jobs/{failed['id']}/why"),
    ]
    assert CANARY not in json.dumps(seen)
    assert bob("GET", f"experiment/{id_}")["result"]["spec"] is None
    assert bob("GET", "experiment")["result"] == []
    for name in ("theirs", "last"):
        bob("GET", f"jobs/{name}", status=404)
    wait_until(lambda: api("GET", f"jobs/{id_}")["state"] == "Running", "the job to run on")


def test_queues_are_for_admins_and_templates_for_their_owners(alice: Api, bob: Api) -> None:
    alice("POST", "queues", {"name": "mine"}, 403)
    alice("PATCH", "queues/default", {"state": "closed"}, 403)
    alice("DELETE", "queues/default", status=403)
    assert [queue["state"] for queue in alice("GET", "queues")["queues"]] == ["open"]
    alice("POST", "template", template())
    before = bob("GET", "templates/greeter")
    bob("PUT", "templates/greeter", NOTHING, 403)
    bob("PATCH", "template/greeter", template(), 403)
    bob("DELETE", "templates/greeter", status=403)
    assert alice("DELETE", "templates/greeter") == before


def test_a_token_limits_the_namespaces_of_its_jobs(api: Api) -> None:
    limited = api.as_user("limited", "--admin", "--namespace", "research")
    manifest = one_pod(container("true"))
    manifest["metadata"]["namespace"] = "payroll"
    assert "only research" in limited.post(json.dumps(manifest), status=403)["error"]
    limited("POST", "experiment", experiment("true", namespace="payroll"), 403)
    assert api.jobs() == []
    manifest["metadata"]["namespace"] = "research"
    limited.finish(limited.post(json.dumps(manifest)))


def test_a_job_that_has_no_unix_user_of_its_own_is_refused(api: Api) -> None:
    own = pwd.getpwuid(os.geteuid()).pw_name
    api("PUT", "templates/plain", NOTHING)
    for name, words in [("no-such-user", "not exist"), ("", "not exist"), (own, "server's own")]:
        user = api.as_user("carol", "--unix-user", name)
        assert words in user.post(NOTHING, status=403)["error"]
        user("POST", "templates/plain/jobs", status=403)
        user("POST", "experiment", experiment("true"), 403)
        user.upload(tar(), 403)
    assert api.jobs() == []


def test_a_server_that_is_not_root_runs_nobody_elses_job(covey: Covey, public: Path) -> None:
    if os.geteuid() == 0:
        account = pwd.getpwnam("nobody")
        covey.binary = Path(shutil.copy(covey.binary, public))
        covey.cwd = public
        ids = (f"--reuid={account.pw_uid}", f"--regid={account.pw_gid}")
        covey.wrapper = ("setpriv", *ids, "--clear-groups")
        os.chown(public, account.pw_uid, account.pw_gid)
    with serve(covey) as api:
        refusal = api.as_user("bob", "--unix-user", "daemon").post(NOTHING, status=403)
        assert "not root cannot become" in refusal["error"]
        assert api.finish(api.post("command: id -u")) == [str(covey.store.stat().st_uid)]


@needs_root
def test_a_job_its_plugin_and_its_checkout_run_as_the_tokens_user(alice: Api, public: Path) -> None:
    covey, account = alice.covey, pwd.getpwnam("nobody")
    repository = covey.write(str(public / "repository/file"), "tracked").parent
    covey.commit(repository, "v1")
    notes = public / "notes"
    notes.mkdir()
    subprocess.run(["chown", "-R", "nobody", repository, notes], check=True)
    for name, then in {
        "covey-plugin-note": "cat >/dev/null; echo {}",
        "git": f'exec {shutil.which("git", path=os.defpath)} "$@"',
    }.items():
        covey.install(str(public / name), f"#!/bin/sh\nid -u > {notes}/{name}; {then}\n")
    script = "id -u; id -G; echo $USER; stat -c %U file; grep CapPrm /proc/self/status"
    spec = shell(script, code={"git": str(repository)}, plugins={"note": {}})
    job = alice.submit(spec, environment={"PATH": f"{public}:{os.defpath}", "USER": "root"})
    uid, gid = str(account.pw_uid), str(account.pw_gid)
    assert alice.finish(job) == [uid, gid, "nobody", "nobody", "CapPrm:\t" + "0" * 16]
    assert [path.read_text().strip() for path in notes.iterdir()] == [uid, uid]


@needs_root
def test_a_job_can_touch_nothing_in_the_store_but_its_own(api: Api, alice: Api, bob: Api) -> None:
    api.covey.run(NOTHING)
    digest = bob.upload(tar(entry("code.txt", b"private")))["digest"]
    for user in (api, bob):
        script = shell("echo private | tee $COVEY_OUTPUT/model; exit 1")
        user.finish(user.submit(script, snapshot=digest if user is bob else None), "Failed")
    running = bob.post(shell("echo up; sleep 600"))
    bob.await_line(running, "up")
    assert "not been uploaded" in alice.submit(NOTHING, 400, snapshot=digest)["error"]
    paths = " ".join(str(path) for path in [api.covey.store, *paths_in(api.covey.store)])
    # To connect to a socket is to write to it.
    reachable = "[ -w $p ] || { [ -r $p ] && [ ! -S $p ]; }"
    probe = f"id -un; for p in {paths}; do if {reachable}; then echo $p; fi; done"
    # Every job locks this file, to say how large its logs are.
    room = api.covey.store / "log-room"
    assert alice.finish(alice.post(shell(probe))) == ["nobody", str(room)]
    assert room.stat().st_mode & 0o022 == 0


@needs_root
def test_a_job_writes_only_where_its_user_may(alice: Api, public: Path) -> None:
    for field in ("output", "directory"):
        job = alice.submit("command: touch made", **{field: str(alice.covey.store / "jobs")})
        alice.finish(job, "Failed")
    alice.finish(alice.submit(NOTHING, output=str(public / "new")), "Failed")
    assert not (public / "new").exists()
    assert not (alice.covey.store / "jobs/made").exists()


@needs_root
@pytest.mark.parametrize("link", ["file", "directory"])
def test_links_left_by_a_job_lead_the_server_nowhere(covey: Covey, public: Path, link: str) -> None:
    # Readable by a group of the server's, which is not enough to change the file system user for.
    covey.wrapper = ("setpriv", "--groups=0")
    with serve(covey) as api:
        alice = api.as_user("alice", "--unix-user", "nobody")
        gate = await_file(str(public / "gate"))
        job = alice.post(shell(f"echo {'x' * len(CANARY)}; {gate}; . {public}/gate"))
        alice.await_line(job, "x" * len(CANARY))
        [log] = Path(alice("GET", "jobs/last")["logs"]).glob("*/worker*out")
        canary = covey.write(str(public / "private" / log.name), CANARY + "\n")
        canary.chmod(0o640)
        old, new = (log, canary) if link == "file" else (log.parent, canary.parent)
        script = f"rm -r {old}; ln -s {new} {old}; ln -s {canary.parent} $COVEY_OUTPUT/link"
        covey.write(str(public / "draft"), script).rename(public / "gate")
        assert alice.finish(job) == []
        assert old.is_symlink()
        assert CANARY not in json.dumps(alice("GET", f"experiment/logs/{job['id']}"))
        alice("DELETE", "jobs/last?output")
        assert canary.exists()


@pytest.mark.skipif(not ctypes.util.find_library("jsonnet"), reason="no libjsonnet")
def test_jsonnet_imports_none_of_the_servers_files(api: Api) -> None:
    canary = api.covey.write("components/params.libsonnet", f"'{CANARY}'")
    beside = str(canary.with_name("job.jsonnet"))
    for path in (canary, f"../../../../../..{canary}", canary.name, "/proc/self/environ"):
        for keyword in ("import", "importstr"):
            spec = f"local text = {keyword} '{path}'; error text"
            answer = api.submit(spec, 400, fileName=beside, directory=str(canary.parent))
            assert CANARY not in answer["error"]
    # An error names a place, whose line is then quoted.
    forged = api.submit(f"local a = 1; error 'x\\n\\t{canary}:1:1\\tobject'", 400)
    assert CANARY not in json.dumps(forged)
    assert CANARY not in api.submit("std.extVar('SERVERS_OWN')", 400)["error"]
    api.submit("std.trace('traced', {command: 'true'})")
    assert "traced" not in api.server.running.err_file.read_text()


def test_secrets_come_from_the_request_and_never_from_the_server(api: Api) -> None:
    canary = api.covey.write("canary", CANARY)
    for source, words in [
        ({"fromFile": str(canary)}, "none of its own files"),
        ({"fromFile": "canary"}, "none of its own files"),
        ({"fromEnv": "SERVERS_OWN"}, "is not set"),
        ({"secret": "a/b"}, "is not in this file"),
    ]:
        spec = shell("true", env={"SERVERS_OWN": source})
        assert words in api.submit(spec, 400, directory=str(api.covey.cwd))["error"]
    assert api.jobs() == []


def test_a_job_inherits_no_variable_or_descriptor_of_the_server(api: Api) -> None:
    with api.stream("events"):
        assert api.finish(api.post("command: [ls, /proc/self/fd]")) == ["0", "1", "2", "3"]
    lines = api.finish(api.submit("command: [env]", environment={"SENT": "along"}))
    names = {line.partition("=")[0] for line in lines}
    assert "SENT=along" in lines
    assert names & api.covey.env.keys() == {"PATH", "HOME"}
    assert str(api.covey.root) not in "".join(lines)


def test_secrets_are_kept_only_until_the_job_has_ended(api: Api) -> None:
    secrets = {name: f"secret-{name}-5e1d" for name in ("variable", "file", "object", "unused")}
    pod = container('echo "$C" | rev; echo "$C"; exit 1', envFrom=[{"secretRef": {"name": "s"}}])
    objects = [core_object("Secret", "s", stringData={"C": secrets["object"]}), one_pod(pod)]
    filler = api.fill_capacity()
    jobs = [
        api.submit(
            shell(
                'echo "$A$B" | rev; echo "$A $B"; exit 1',
                env={"A": {"fromEnv": "MINE"}, "B": {"fromFile": "key"}},
            ),
            environment={"MINE": secrets["variable"], "OTHER": secrets["unused"]},
            files={"key": secrets["file"]},
        ),
        api.post("\n---\n".join(map(json.dumps, objects))),
    ]
    shown = [api("GET", f"jobs/{job['id']}/spec") for job in jobs]
    api("POST", f"jobs/{filler['id']}/cancel")
    outputs = [api.finish(job, "Failed") for job in jobs]
    received = [lines[0][::-1] for lines in outputs]
    assert received == [secrets["variable"] + secrets["file"], secrets["object"]]
    shown += [outputs, api.server.running.err_file.read_text()]
    shown += [api("GET", f"jobs/{job['id']}") for job in jobs]
    with contextlib.closing(sqlite3.connect(api.covey.store / "server.db")) as database:
        shown += database.iterdump()
    assert "secret-" not in json.dumps(shown)
    # Old pages stay in SQLite's log until the server's next round of housekeeping.
    assert set(files_with("secret-", api.covey.store)) <= {"server.db-wal"}


def test_an_archive_cannot_reach_outside_or_outgrow_the_limit(api: Api, public: Path) -> None:
    link = entry("link", type=tarfile.SYMTYPE, linkname=str(public))
    zeros = bytes(8 << 20)
    padded = [entry(f"{i}", pax_headers={"comment": "x" * 900_000}) for i in range(20)]
    for archive, words in [
        (tar(entry("a/../../escaped")), "leads out"),
        (tar(entry(f"{public}/escaped")), "leads out"),
        (tar(link, entry("link/escaped")), "through an earlier link"),
        (tar(link, entry("./link")), "through an earlier link"),
        (tar(entry("hard", type=tarfile.LNKTYPE, linkname="../../token")), "is not a file"),
        (tar(entry("device", type=tarfile.CHRTYPE)), "is not a file"),
        (gzip.compress(tar(entry("bomb", zeros))), "more than the limit"),
        (gzip.compress(gzip.compress(tar(entry(".", zeros)))), "has no name"),
        (gzip.compress(tar(*padded)), "more than the limit"),
        (tar(entry("cut", bytes(9000)))[:5000], "cannot read"),
        (b"plain text" * 100, "not a tar"),
    ]:
        assert words in api.upload(archive, 400)["error"]
    api.upload(tar(entry("large", bytes(3 << 20))), 413)
    assert list((api.covey.store / "snapshots").iterdir()) == []
    assert [path.name for path in public.iterdir()] == ["store"]


def test_oversized_and_malformed_requests_get_a_4xx(api: Api) -> None:
    post, chunked = "POST /api/v1/jobs HTTP/1.1", "Transfer-Encoding: chunked"
    for request, status in [
        (b"hello\r\n\r\n", 400),
        (b"\x16\x03\x01" + bytes(100) + b"\r\n\r\n", 400),
        (b"GET /healthz HTTP/9.9\r\n\r\n", 400),
        (b"GET /healthz HTTP/1.1\r\nHost", 400),
        (api.head("GET /api/v1/jobs/%zz HTTP/1.1"), 400),
        (api.head("GET /api/v1/jobs/%00 HTTP/1.1"), 400),
        (api.head(f"GET /{'a' * 50_000} HTTP/1.1"), 431),
        (api.head(post, *["Filler: " + "a" * 100] * 500), 431),
        (b"GET /healthz HTTP/1.1\r\n" + b"Filler: a\r\n" * 500_000 + b"\r\n", 431),
        (api.head(post, "Content-Length: -1"), 400),
        (api.head(post, "Content-Length: 1", "Content-Length: 2") + b"ab", 400),
        (api.head(post, "Content-Length: 1", chunked) + b"0\r\n\r\n", 400),
        (api.head(post, "Transfer-Encoding: gzip") + b"GET /healthz HTTP/1.1\r\n\r\n", 400),
        (api.head(post, "Content-Encoding: gzip", "Content-Length: 1") + b"a", 415),
        (api.head(post, "Content-Length: 100") + NOTHING.encode(), 400),
        (api.head(post, f"Content-Length: {1 << 40}", "Expect: 100-continue"), 413),
        (api.head(post, chunked) + b"zz\r\n", 400),
        (api.head(post, chunked) + b"f\r\n%b\r\n" % NOTHING.encode()[:15], 400),
        (api.head(post, chunked) + b"500000\r\n" + bytes(5 << 20), 413),
    ]:
        connection = api.connect(request)
        connection.shutdown(socket.SHUT_WR)
        assert statuses(read_to_end(connection)) == [status], request[:200]
    laughs = "a0: &a0 [x]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(40))
    for body in (laughs, "a: " + "[" * 100_000):
        for method, path in [("POST", "jobs"), ("POST", "experiment"), ("PUT", "templates/t")]:
            assert "limit" in json.dumps(api(method, path, body, 400))
    api("POST", "jobs", '{"spec":' + "[" * 100_000, 413, headers=SUBMISSION)
    axes = "&".join(f"sweep={name}={','.join('0123456789')}" for name in "abcdef")
    assert "100,000 jobs" in api.post(NOTHING, axes, 400)["error"]
    assert api.jobs() == []


def test_slow_clients_time_out_and_hold_up_nobody(api: Api) -> None:
    starts = [b"GET /heal", api.head("POST /api/v1/jobs HTTP/1.1", "Content-Length: 99") + b"co"]
    slow = [api.connect(start) for start in starts * 20]
    silent = api.connect()
    assert api.finish(api.post("command: echo meanwhile")) == ["meanwhile"]
    assert [statuses(read_to_end(connection)) for connection in slow] == [[408]] * 40
    assert read_to_end(silent) == b""


def test_nobody_can_take_all_the_connections(covey: Covey) -> None:
    # The server seats one connection for each ten descriptors.
    covey.wrapper = ("prlimit", f"--nofile={min(400, *resource.getrlimit(resource.RLIMIT_NOFILE))}")
    with serve(covey) as api, contextlib.ExitStack() as held:
        greedy = api.as_user("greedy")
        answers = []
        for _ in range(60):
            connection = held.enter_context(
                greedy.connect(greedy.head("GET /api/v1/events HTTP/1.1"))
            )
            answers += statuses(connection.recv(4096))
        assert answers == [200] * 20 + [429] * 40
        for _ in range(100):
            held.enter_context(api.connect(b"GET /"))
        assert api.finish(api.post("command: echo seated")) == ["seated"]


ODD_VALUES = [None, True, -1, 2**63, 1e308, "", "..", "a\0b", "é\n", "${{ x }}", "{{", [], [[]], {}]
ODD_VALUES += [{"": None}, ["a", 1], "x" * 300]


def reshaped(value: Any, chance: random.Random) -> Any:
    """Return a copy with one value, at any depth, replaced by an odd one."""
    if not isinstance(value, dict | list) or not value or chance.random() < 0.15:
        return chance.choice(ODD_VALUES)
    key = chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
    copy = value.copy()
    copy[key] = reshaped(value[key], chance)
    return copy


def test_mutated_requests_never_give_a_5xx(api: Api) -> None:
    api.finish(api.post("name: done\ncommand: seq 3"))
    api("POST", "template", template())
    api("POST", "environment", {"name": "base", "dockerImage": "localhost/one"})
    api("POST", "queues", {"name": "side", "state": "closed"}, 201)
    # Whatever a mutation makes of a command, it is never run.
    api("PATCH", "queues/default", {"state": "closed"})
    submission = dict.fromkeys(("name", "job", "fileName", "file", "command", "snapshot", "output"))
    submission |= {"set": {"a": 1}, "sweep": {"b": [1]}, "labels": {"a": "b"}, "files": {"a": ""}}
    submission |= {"environment": {"A": "b"}, "runtimes": [], "volumes": {}, "parallel": 1}
    code = {"code": {"git": {"url": "/absent", "password": "p"}}, "environment": {"name": "base"}}
    seeds: list[tuple[str, Any]] = [
        ("POST jobs?priority=1", submission | {"spec": "params: {a: 1, b: 2}\n" + FOREVER}),
        ("POST experiment", experiment("true") | code),
        ("PATCH experiment/done", experiment("true")),
        ("POST experiment/greeter", {"params": {"word": "a", "spec.Worker.replicas": 2}}),
        ("POST templates/greeter/jobs", {"set": {"word": "a"}, "sweep": {"rate": [1, 2]}}),
        ("PATCH template/greeter", template()),
        ("PUT templates/greeter", template()),
        ("PATCH environment/base", {"name": "base", "dockerImage": "localhost/one"}),
        ("PATCH queues/side", {"weight": 1, "ceiling": {"cpu": 2}, "guarantee": "cpu=1"}),
        ("GET jobs?limit=2&cursor=99999999999999999_a&label=a=b&state=Queued", None),
        ("GET jobs/done/logs?offset=1&tail=2&format=json&rank=0", None),
        ("GET jobs/done?wait=1s", None),
        ("GET template", None),
        ("GET experiment/logs/done", None),
    ]
    chance, seen = random.Random(4), set()
    for _ in range(int(os.environ.get("COVEY_MUTATIONS", "1500"))):
        line, body = chance.choice(seeds)
        data = b"" if body is None else json.dumps(reshaped(body, chance)).encode()
        headers = (f"Content-Length: {len(data)}", f"Content-Type: {SUBMISSION['Content-Type']}")
        request = bytearray(api.head(line.replace(" ", " /api/v1/") + " HTTP/1.1", *headers) + data)
        for _ in range(chance.choice([0, 0, 0, 1, 3] if body else [1, 2])):
            reach = chance.choice([len(line) + 8, len(request)])
            request[chance.randrange(reach)] = chance.choice(b'%&=/?-09 \r\n\0\xff{["')
        connection = api.connect(bytes(request))
        connection.shutdown(socket.SHUT_WR)
        answers = statuses(read_to_end(connection))
        assert answers, request
        assert max(answers) < 500, (request, api.server.running.err_file.read_text())
        seen.update(answers)
    assert seen >= {200, 400, 401, 404, 409}
    assert len(api.jobs()) == 1
