"""Links and sessions: how a browser gets in, and how nothing else does."""

import json
import stat
from collections.abc import Iterator
from urllib.parse import urlsplit

import pytest
from browsing import new_link
from harness import Covey, wait_until
from rest import NOTHING, Api, serve
from serving import Reply


@pytest.fixture
def api(covey: Covey) -> Iterator[Api]:
    with serve(covey) as client:
        yield client


class Visitor:
    """Sends what the dashboard's own page would, unless it is told otherwise."""

    def __init__(self, api: Api, link: str) -> None:
        self.api = api
        self.code = link.rpartition("/")[2]
        self.headers = {"Origin": f"http://{urlsplit(link).netloc}"}

    def send(self, method: str, path: str, body: str | None = None, **changes: str) -> Reply:
        headers = {name: value for name, value in (self.headers | changes).items() if value}
        return self.api.server.request(method, f"/api/v1/{path}", body, token="", headers=headers)

    def enter(self, **changes: str) -> Reply:
        reply = self.send("POST", "session", json.dumps({"code": self.code}), **changes)
        if reply.status == 201:
            self.headers["Cookie"] = "other=1; " + reply.headers["Set-Cookie"].partition(";")[0]
            self.headers["Covey-Session-Key"] = reply.json["key"]
        return reply


def test_a_session_takes_its_cookie_its_key_and_its_own_page(api: Api) -> None:
    visitor = Visitor(api, new_link(api.covey))
    assert visitor.enter(Origin="http://example.com").status == 403
    cookie = visitor.enter().headers["Set-Cookie"]
    assert {"HttpOnly", "SameSite=Strict"} <= set(cookie.split("; "))
    assert visitor.enter().status == 401
    assert visitor.send("GET", "server").json["admin"]
    for changes, status in [
        ({"Cookie": ""}, 401),
        ({"Covey-Session-Key": ""}, 401),
        ({"Covey-Session-Key": "0" * 64}, 401),
        ({"Origin": ""}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
        ({"Host": "example.com", "Origin": "http://example.com"}, 403),
        ({"Host": "localhost.example.com", "Origin": "http://localhost.example.com"}, 403),
    ]:
        assert visitor.send("POST", "jobs", NOTHING, **changes).status == status, changes
    assert api.jobs() == []
    tunnel = {"Host": "localhost:9000", "Origin": "http://localhost:9000"}
    assert visitor.send("POST", "jobs", NOTHING, **tunnel).status == 201
    assert visitor.send("POST", "links", "{}").status == 403

    secrets = [visitor.code, visitor.headers["Covey-Session-Key"], visitor.headers["Cookie"][-64:]]
    stored = b"".join(path.read_bytes() for path in api.covey.store.glob("*") if path.is_file())
    assert not any(secret.encode() in stored for secret in secrets)
    assert visitor.send("DELETE", "session").status == 200
    assert visitor.send("GET", "server").status == 401


def test_a_session_is_its_tokens_user_and_ends_with_that_token(api: Api) -> None:
    alice = api.as_user("alice", "--unix-user", "nobody")
    api.server.use_remotely(alice.token)
    visitor = Visitor(api, new_link(api.covey))
    assert visitor.enter(Host="localhost").status == 403
    assert visitor.enter().status == 201
    assert visitor.send("GET", "server").json["user"] == "alice"
    assert visitor.send("GET", "pools").status == 403
    api.covey("server", "token", "revoke", "alice")
    assert visitor.send("GET", "server").status == 401


def test_the_page_is_strict_and_only_for_names_that_a_link_has(api: Api) -> None:
    def page(host: str) -> Reply:
        return api.server.request("GET", "/", token="", headers={"Host": host})

    policy = page("localhost:1").headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
    assert "unsafe" not in policy
    assert page("covey.example.com").status == 403

    # As `covey ui` asks through a proxy that ends TLS.
    asked = {"address": "https://covey.example.com:443/under"}
    link = api("POST", "links", asked, 201, headers={"Host": "covey.example.com:443"})["url"]
    assert link.startswith("https://covey.example.com/under/#/enter/")
    assert page("covey.example.com").status == 200
    entered = Visitor(api, link).enter(Host="covey.example.com", Origin="https://covey.example.com")
    assert entered.headers["Set-Cookie"].endswith("; Secure")


def test_a_private_server_opens_its_port_again_after_a_restart(covey: Covey) -> None:
    address = new_link(covey, "--port", 0).partition("#")[0]
    covey("server", "stop")
    covey("server", "start")
    fetch = f"import urllib.request as r; print(r.urlopen('{address}').read().decode())"
    assert "<title>Covey</title>" in covey.python(fetch).out
    assert covey("ui", "--json").json["url"].startswith(address)


def test_a_desktops_browser_gets_the_link_through_a_private_file(covey: Covey) -> None:
    covey.install("xdg-open", '#!/bin/sh\necho "$1" >opening && mv opening opened')
    covey.env["DISPLAY"] = ":0"
    link = covey("ui", "--port", 0).out.strip()
    wait_until((covey.cwd / "opened").exists, "the browser")
    file = covey.store / "dashboard.html"
    assert (covey.cwd / "opened").read_text() == f"{file}\n"
    assert link in file.read_text()
    assert stat.S_IMODE(file.stat().st_mode) == 0o600


def test_a_port_that_is_taken_is_an_error(api: Api) -> None:
    api.covey.env["COVEY_HOME"] += "-other"
    assert "cannot listen" in api.covey("ui", "--port", api.server.port, code=2).err
