"""A client of the REST API that holds every answer against the server's OpenAPI document."""

import contextlib
import hashlib
import http.client
import io
import json
import re
import socket
import tarfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from harness import PATIENCE, Covey, Word, wait_until
from manifests import Document
from serving import Reply, Server

try:
    import jsonschema
except ImportError:
    jsonschema = None

SUBMISSION = {"Content-Type": "application/vnd.covey.submission+json"}
ENDED = ("Succeeded", "Failed", "Cancelled")
NOTHING = "command: ['true']"
FOREVER = "command: [sleep, '600']"


@dataclass
class Api:
    """Paths without a leading slash are under /api/v1."""

    server: Server
    document: Document
    token: str

    @property
    def covey(self) -> Covey:
        return self.server.covey

    def operations(self) -> list[tuple[str, str]]:
        return [
            (method.upper(), path)
            for path, item in self.document["paths"].items()
            for method in item
            if method != "parameters"
        ]

    def as_user(self, *words: Word) -> "Api":
        """Issue a token with `server token create`, and use that."""
        return replace(self, token=self.covey("server", "token", "create", *words).out.strip())

    def send(self, method: str, path: str, body: Any = None, **options: Any) -> Reply:
        path = path if path.startswith("/") else f"/api/v1/{path}"
        data = json.dumps(body) if isinstance(body, dict | list) else body
        reply = self.server.request(method, path, data, token=self.token, **options)
        self._check(method, path.partition("?")[0], reply)
        return reply

    def __call__(
        self, method: str, path: str, body: Any = None, status: int = 200, **options: Any
    ) -> Any:
        """Insist on a status, and return the answer's JSON."""
        reply = self.send(method, path, body, **options)
        assert reply.status == status, reply.body.decode()
        return reply.json

    def _check(self, method: str, path: str, reply: Reply) -> None:
        for verb, pattern in sorted(self.operations(), key=lambda each: "{" in each[1]):
            if verb != method or not re.fullmatch(re.sub(r"{\w+}", "[^/]+", pattern), path):
                continue
            responses = self.document["paths"][pattern][method.lower()]["responses"]
            content = (responses.get(str(reply.status)) or responses["default"])["content"]
            schema = content[reply.headers.get_content_type()].get("schema")
            if schema and jsonschema:
                whole = schema | {"components": self.document["components"]}
                jsonschema.Draft202012Validator(whole).validate(reply.json)
            return

    def post(self, spec: str | bytes, query: str = "", status: int = 201, **options: Any) -> Any:
        return self("POST", f"jobs?{query}", spec, status, **options)

    def submit(self, spec: str, status: int = 201, **fields: Any) -> Any:
        return self("POST", "jobs", {"spec": spec, **fields}, status, headers=SUBMISSION)

    def jobs(self, query: str = "") -> list[Document]:
        return list(self("GET", f"jobs?limit=1000&{query}")["jobs"])

    def lines(self, job: Document, query: str = "") -> list[str]:
        """Return the job's own output so far, without labels."""
        reply = self.send("GET", f"jobs/{job['id']}/logs?{query}")
        assert reply.status == 200, reply.body
        return texts(reply.body)

    def finish(self, job: Document, state: str = "Succeeded") -> list[str]:
        """Wait for the job's end, insist on its state, and return its output."""
        status = self("GET", f"jobs/{job['id']}?wait={PATIENCE - 5}")
        lines = self.lines(job)
        assert status["state"] == state, (status["reason"], lines)
        return lines

    def await_line(self, job: Document, line: str) -> None:
        wait_until(lambda: line in self.lines(job), f"the line {line!r}")

    def fill_capacity(self) -> Document:
        """Start a job that holds every CPU, so that later ones wait."""
        cpus = self("GET", "server")["capacity"]["cpu"]
        job = self.post(f"{FOREVER}\nroles: {{w: {{resources: {{cpu: {cpus}}}}}}}", "name=filler")
        wait_until(lambda: self("GET", f"jobs/{job['id']}")["state"] == "Running", "the filler")
        return dict(job)

    def upload(self, archive: bytes, status: int = 201) -> Any:
        return self("PUT", f"snapshots/{hashlib.sha256(archive).hexdigest()}", archive, status)

    @contextlib.contextmanager
    def stream(self, path: str, headers: Document | None = None) -> Iterator[io.BufferedIOBase]:
        connection = http.client.HTTPConnection("127.0.0.1", self.server.port, timeout=PATIENCE)
        with contextlib.closing(connection):
            sent = {"Authorization": f"Bearer {self.token}", **(headers or {})}
            connection.request("GET", f"/api/v1/{path}", headers=sent)
            response = connection.getresponse()
            assert response.status == 200, response.read()
            yield response

    def connect(self, data: bytes = b"") -> socket.socket:
        connection = socket.create_connection(("127.0.0.1", self.server.port), PATIENCE)
        connection.sendall(data)
        return connection

    def head(self, line: str, *headers: str) -> bytes:
        """Return the start of a request, for `connect`."""
        return "\r\n".join([line, f"Authorization: Bearer {self.token}", *headers, "", ""]).encode()


@contextlib.contextmanager
def serve(covey: Covey, *flags: Word) -> Iterator[Api]:
    server = Server(covey, "--capacity", "cpu=4,memory=8Gi", *flags)
    api = Api(server, server.request("GET", "/api/v1/openapi.json").json, server.token)
    try:
        yield api
    finally:
        # A job that comes over HTTP does not inherit the mark by which the sandbox would find it.
        for job in api.jobs():
            if job["state"] not in ENDED:
                server.request("POST", f"/api/v1/jobs/{job['id']}/cancel?force&wait=30")


def texts(output: bytes) -> list[str]:
    labelled = (line.partition("] ") for line in output.decode().splitlines())
    return [text for label, _, text in labelled if label.startswith("[") and label != "[covey"]


def read_to_end(connection: socket.socket) -> bytes:
    with connection, connection.makefile("rb") as stream:
        return stream.read()


def statuses(answers: bytes) -> list[int]:
    return [int(code) for code in re.findall(rb"^HTTP/1\.1 (\d+)", answers, re.MULTILINE)]


def entry(name: str, content: bytes = b"", **fields: Any) -> tuple[tarfile.TarInfo, bytes]:
    info = tarfile.TarInfo(name)
    info.size = len(content)
    for key, value in fields.items():
        setattr(info, key, value)
    return info, content


def tar(*entries: tuple[tarfile.TarInfo, bytes]) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for info, content in entries:
            archive.addfile(info, io.BytesIO(content))
    return packed.getvalue()
