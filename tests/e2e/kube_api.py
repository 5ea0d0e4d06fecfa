"""Plain requests to the testbed's API server, for what tests ask too often to start kubectl."""

import contextlib
import http.client
import json
import socket
import threading
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from harness import PATIENCE

DISCOVERY = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"
SELECTORS = {"-l": "labelSelector", "--field-selector": "fieldSelector"}


class Api:
    """Acts as the administrator, and names kinds and selectors as kubectl does."""

    def __init__(self, proxy: Path, namespace: str) -> None:
        self._proxy = proxy
        self._namespace = namespace
        self._paths: dict[str, str] = {}
        self._watches: list[socket.socket] = []

    def _connect(self) -> http.client.HTTPConnection:
        connection = http.client.HTTPConnection("localhost")
        connection.sock = socket.socket(socket.AF_UNIX)
        connection.sock.connect(str(self._proxy))
        return connection

    def request(
        self, method: str, path: str, body: Any = None, accept: str = "application/json"
    ) -> tuple[int, str]:
        with contextlib.closing(self._connect()) as connection:
            connection.sock.settimeout(3 * PATIENCE)
            headers = {"Accept": accept, "Content-Type": "application/json"}
            connection.request(method, path, body and json.dumps(body), headers)
            with connection.getresponse() as response:
                return response.status, response.read().decode()

    def json(self, method: str, path: str, **options: Any) -> Any:
        status, text = self.request(method, path, **options)
        assert status < 300, f"{method} {path}: {text}"
        return json.loads(text)

    def path_of(self, kind: str) -> str:
        if kind not in self._paths:
            self._discover()
        return self._paths[kind]

    def items(self, kind: str, *selectors: str) -> list[dict[str, Any]]:
        pairs = zip(selectors[::2], selectors[1::2], strict=True)
        query = urlencode({SELECTORS[flag]: value for flag, value in pairs})
        return list(self.json("GET", f"{self.path_of(kind)}?{query}")["items"])

    def watch(self, kind: str) -> list[dict[str, Any]]:
        """Return a list that grows by each event of a kind from now on.

        To ask for them afterwards will not do: the server may have kept only the last hundred.
        """
        path = self.path_of(kind)
        # With no version, the server first waits for its cache, and gives up if the kind is quiet.
        since = self.json("GET", path)["metadata"]["resourceVersion"]
        connection = self._connect()
        self._watches.append(connection.sock)
        connection.request("GET", f"{path}?watch=1&resourceVersion={since}")
        response = connection.getresponse()
        assert response.status == 200, response.read()
        events: list[dict[str, Any]] = []

        def record() -> None:
            # `end_watches` can cut a line short.
            cut_short = contextlib.suppress(http.client.IncompleteRead, json.JSONDecodeError)
            with contextlib.closing(connection), cut_short:
                for line in response:
                    events.append(json.loads(line))

        threading.Thread(target=record, daemon=True).start()
        return events

    def end_watches(self) -> None:
        for stream in self._watches:
            with contextlib.suppress(OSError):
                stream.shutdown(socket.SHUT_RDWR)

    def _discover(self) -> None:
        """Groups and versions come in order of preference, so the first with a name keeps it."""
        for root in ("/api", "/apis"):
            for group in self.json("GET", root, accept=DISCOVERY)["items"]:
                name = group["metadata"].get("name", "")
                for version in group["versions"]:
                    prefix = "/".join(filter(None, (root, name, version["version"])))
                    for resource in version.get("resources", []):
                        self._add(resource, name, prefix)

    def _add(self, resource: dict[str, Any], group: str, prefix: str) -> None:
        plural = resource["resource"]
        if resource["scope"] == "Namespaced":
            prefix += f"/namespaces/{self._namespace}"
        others = (resource["singularResource"], *resource.get("shortNames", []))
        for name in (plural, f"{plural}.{group}", *others):
            self._paths.setdefault(name, f"{prefix}/{plural}")
