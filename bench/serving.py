"""A Covey server to measure, and a client that keeps its connection to it."""

import http.client
import json
import re
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from bench.harness import BenchError


class Server:
    def __init__(self, binary: Path, home: Path, pid: int, port: int) -> None:
        self.binary = binary
        self.pid = pid
        self.token = (home / "token").read_text().strip()
        self.env = {"COVEY_HOME": str(home), "PATH": "/usr/bin:/bin"}
        self.connection = http.client.HTTPConnection("127.0.0.1", port)

    def request(self, method: str, path: str, body: str | bytes = "", kind: str = "") -> bytes:
        headers = {"Authorization": f"Bearer {self.token}"}
        if kind:
            headers["Content-Type"] = kind
        data = body.encode() if isinstance(body, str) else body
        self.connection.request(method, f"/api/v1{path}", data, headers)
        response = self.connection.getresponse()
        answer = response.read()
        if response.status >= 300:
            raise BenchError(f"{method} {path} gave {response.status}: {answer!r}")
        return answer

    def call(self, method: str, path: str, body: str = "") -> Any:
        return json.loads(self.request(method, path, body))

    def metric(self, name: str) -> float:
        found = re.search(
            rf"^{re.escape(name)} (\S+)", self.request("GET", "/metrics").decode(), re.M
        )
        if not found:
            raise BenchError(f"the server has no metric {name}")
        return float(found[1])

    def command(self, *words: str, cwd: Path) -> None:
        result = subprocess.run([self.binary, *words], env=self.env, cwd=cwd, capture_output=True)
        if result.returncode != 0:
            raise BenchError(f"covey {words[0]} failed: {result.stderr.decode()}")


@contextmanager
def serving(binary: Path, home: Path, capacity: str) -> Iterator[Server]:
    log = home.with_suffix(".log")
    command = [str(binary), "server", "--listen", "127.0.0.1:0", "--capacity", capacity]
    with (
        log.open("w") as errors,
        subprocess.Popen(command, env={"COVEY_HOME": str(home)}, stderr=errors) as process,
    ):
        try:
            while not (found := re.search(r"127\.0\.0\.1:(\d+)\n", log.read_text())):
                if process.poll() is not None:
                    raise BenchError(f"the server did not start: {log.read_text()}")
                time.sleep(0.01)
            yield Server(binary, home, process.pid, int(found[1]))
        finally:
            process.terminate()
