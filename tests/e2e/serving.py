"""A real server in a test's sandbox, and a plain HTTP client for it."""

import http.client
import json
import re
import signal
from dataclasses import dataclass
from typing import Any

from harness import Covey, Running, Word, wait_until


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self) -> Any:
        return json.loads(self.body)


class Server:
    """`covey server` in the foreground, on a loopback port that it keeps across restarts."""

    def __init__(self, covey: Covey, *flags: Word) -> None:
        self.covey = covey
        self.flags = flags
        self.port = 0
        self.start()
        self.token = (covey.store / "token").read_text().strip()

    def start(self) -> None:
        listen = f"127.0.0.1:{self.port}"
        self.running: Running = self.covey.start("server", "--listen", listen, *self.flags)
        self.running.await_output("listening on http")
        found = re.search(r"127\.0\.0\.1:(\d+)", self.running.err_file.read_text())
        assert found
        self.port = int(found[1])

    def kill(self) -> None:
        self.running.send(signal.SIGKILL)
        self.running.finish(None)

    def use_remotely(self, token: str | None = None) -> None:
        """Make the sandbox's later commands go over TCP."""
        self.covey.env["COVEY_SERVER"] = f"http://127.0.0.1:{self.port}"
        self.covey.env["COVEY_TOKEN"] = token or self.token

    def request(
        self,
        method: str,
        path: str,
        body: str | bytes | None = None,
        *,
        token: str | None = None,
        headers: dict[str, str] | None = None,
    ) -> Reply:
        """Send one request with the first token, or another. An empty `token` sends none."""
        token = self.token if token is None else token
        sent = ({"Authorization": f"Bearer {token}"} if token else {}) | (headers or {})
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=self.covey.patience)
        try:
            connection.request(method, path, body.encode() if isinstance(body, str) else body, sent)
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read())
        finally:
            connection.close()


def submit(covey: Covey, spec: str, *words: Word) -> str:
    """Submit a spec and return its id."""
    return covey("submit", covey.job(spec), *words).out.strip()


def await_state(covey: Covey, job: str, state: str) -> dict[str, Any]:
    def reached() -> dict[str, Any]:
        status = covey.status(job)
        return status if status["state"] == state else {}

    return wait_until(reached, f"job {job} to be {state}")
