"""The operator benchmark's load. It runs on the testbed's network, and prints JSON.

It plays the kubelet of the fake Nodes. Requests are counted by the API server, through
FlowSchemas that match only the operator's service account.
"""

import base64
import http.client
import json
import re
import ssl
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from bench import proc

Document = dict[str, Any]

JOBS = "/apis/kubeflow.org/v1/namespaces/{}/pytorchjobs"
PODS = "/api/v1/namespaces/{}/pods"
PODS_PER_NODE = 100
IDLE_SECONDS = 15
PATIENCE_SECONDS = 900


def kubectl(*words: str) -> str:
    return subprocess.check_output(["kubectl", *words], text=True)


def wait_until(condition: Callable[[], object]) -> None:
    give_up = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        if time.monotonic() > give_up:
            raise TimeoutError("the operator did not get there")
        time.sleep(1)


class Api:
    def __init__(self, scratch: Path) -> None:
        self.config = json.loads(kubectl("config", "view", "--raw", "-o", "json"))
        cluster, user = self.config["clusters"][0]["cluster"], self.config["users"][0]["user"]
        identity = scratch / "admin.pem"
        parts = (user["client-certificate-data"], user["client-key-data"])
        identity.write_bytes(b"".join(map(base64.b64decode, parts)))
        authority = base64.b64decode(cluster["certificate-authority-data"]).decode()
        context = ssl.create_default_context(cadata=authority)
        context.load_cert_chain(identity)
        host = cluster["server"].removeprefix("https://")
        self.connection = http.client.HTTPSConnection(host, context=context)

    def send(self, method: str, path: str, body: Document | None = None) -> bytes:
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        sent = json.dumps(body) if body else None
        self.connection.request(method, path, sent, {"Content-Type": kind})
        answer = self.connection.getresponse()
        text = answer.read()
        if answer.status >= 300:
            raise RuntimeError(f"{method} {path}: {text!r}")
        return text

    def items(self, path: str, fields: str = "") -> list[Document]:
        query = f"?resourceVersion=0&fieldSelector={fields}"
        return json.loads(self.send("GET", path + query))["items"]

    def requests(self, schema: str = "covey") -> int:
        name = "apiserver_flowcontrol_dispatched_requests_total"
        metrics = self.send("GET", "/metrics").decode()
        found = re.search(rf'^{name}{{flow_schema="{schema}",.*}} (\S+)$', metrics, re.MULTILINE)
        return int(float(found[1])) if found else 0

    def requests_once_quiet(self) -> int:
        before = -1
        while before != (count := self.requests()):
            before = count
            time.sleep(3)
        return count


def prepare_cluster(api: Api, pods: int) -> None:
    kubectl("create", "-f", "deploy/crds")
    kubectl("apply", "-f", "deploy/operator.yaml", "-f", "deploy/rbac.yaml")
    # The operator runs outside, where its memory can be read, but with the same account.
    kubectl("delete", "deployment", "-n", "covey-system", "covey-operator")
    account = {"name": "covey-operator", "namespace": "covey-system"}
    for name, precedence, resources in (("covey-lease", 500, "leases"), ("covey", 501, "*")):
        scope = {"clusterScope": True, "namespaces": ["*"]}
        rule = {
            "subjects": [{"kind": "ServiceAccount", "serviceAccount": account}],
            "resourceRules": [
                {"verbs": ["*"], "apiGroups": ["*"], "resources": [resources]} | scope
            ],
        }
        level = {"name": "workload-high"}
        spec = {"matchingPrecedence": precedence, "priorityLevelConfiguration": level}
        schema = {"metadata": {"name": name}, "spec": spec | {"rules": [rule]}}
        api.send("POST", "/apis/flowcontrol.apiserver.k8s.io/v1/flowschemas", schema)
    size = {"cpu": "64", "memory": "512Gi", "pods": str(PODS_PER_NODE)}
    ready = [{"type": "Ready", "status": "True"}]
    for index in range(pods // PODS_PER_NODE + 1):
        metadata = {"name": f"fake-{index}", "labels": {"fake": "yes"}}
        status = {"capacity": size, "allocatable": size, "conditions": ready}
        spec = {"taints": [{"key": "fake", "effect": "NoSchedule"}]}
        api.send("POST", "/api/v1/nodes", {"metadata": metadata, "spec": spec, "status": status})


@contextmanager
def operator(api: Api, binary: str, scratch: Path, peaks: list[int]) -> Iterator[None]:
    token = kubectl("create", "token", "-n", "covey-system", "covey-operator").strip()
    config = scratch / "kubeconfig"
    config.write_text(
        json.dumps(api.config | {"users": [{"name": "admin", "user": {"token": token}}]})
    )
    command = [binary, "operator", f"--kubeconfig={config}", "--lease-namespace=covey-system"]
    log = scratch / "operator.log"
    with log.open("w") as errors, subprocess.Popen(command, stderr=errors) as process:
        try:
            wait_until(lambda: "leading" in log.read_text() or process.poll() is not None)
            yield
            if process.poll() is not None:
                raise RuntimeError(log.read_text()[-2000:])
            peaks.append(proc.peak_bytes(process.pid))
        finally:
            process.terminate()


class Load:
    """PyTorchJobs of one size, in a namespace of their own."""

    def __init__(self, api: Api, jobs: int, size: int) -> None:
        self.api, self.jobs, self.size = api, jobs, size
        self.namespace = f"load-{jobs}-of-{size}"
        self.pods = PODS.format(self.namespace)
        self.requests = 0

    def start(self) -> None:
        self.api.send("POST", "/api/v1/namespaces", {"metadata": {"name": self.namespace}})
        wait_until(lambda: self.api.items(f"/api/v1/namespaces/{self.namespace}/serviceaccounts"))
        main = {"name": "pytorch", "image": "localhost/base:1", "command": ["python", "train.py"]}
        place = {"nodeSelector": {"fake": "yes"}, "tolerations": [{"key": "fake"}]}
        template = {"spec": {"containers": [main], **place}}
        counts = {"Master": 1, "Worker": self.size - 1}
        roles = {role: {"replicas": n, "template": template} for role, n in counts.items()}
        with self.counting():
            for index in range(self.jobs):
                job = {"apiVersion": "kubeflow.org/v1", "kind": "PyTorchJob"}
                rest = {"metadata": {"name": f"j{index}"}, "spec": {"pytorchReplicaSpecs": roles}}
                self.api.send("POST", JOBS.format(self.namespace), job | rest)
            self.move_pods("Pending", "Running", {"running": {}}, "active")

    def finish(self) -> None:
        with self.counting():
            self.move_pods("Running", "Succeeded", {"terminated": {"exitCode": 0}}, "succeeded")

    def move_pods(self, old: str, new: str, state: Document, counter: str) -> None:
        status = {"phase": new, "containerStatuses": [{"name": "pytorch", "state": state}]}
        moved: set[str] = set()

        def move_those_bound() -> bool:
            pods = self.api.items(self.pods, f"status.phase={old},spec.nodeName!=")
            # The masters go last, since each ends its job.
            for name in sorted({pod["metadata"]["name"] for pod in pods} - moved, reverse=True):
                self.api.send("PATCH", f"{self.pods}/{name}/status", {"status": status})
                moved.add(name)
            return len(moved) == self.jobs * self.size

        wait_until(move_those_bound)
        wait_until(lambda: self.counted(counter) == len(moved))

    def counted(self, counter: str) -> int:
        jobs = self.api.items(JOBS.format(self.namespace))
        roles = [job.get("status", {}).get("replicaStatuses", {}).values() for job in jobs]
        return sum(role.get(counter, 0) for each in roles for role in each)

    def state_size(self) -> int:
        [job] = self.api.items(JOBS.format(self.namespace))
        return len(job["metadata"]["annotations"]["covey.dev/state"])

    def uids(self) -> set[str]:
        return {pod["metadata"]["uid"] for pod in self.api.items(self.pods)}

    @contextmanager
    def counting(self) -> Iterator[None]:
        before = self.api.requests()
        yield
        self.requests += self.api.requests_once_quiet() - before


def main() -> None:
    binary, scratch, few, many = sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]), int(sys.argv[4])
    api = Api(scratch)
    prepare_cluster(api, 3 * many)
    large = [Load(api, 1, few), Load(api, 1, many)]
    small = [Load(api, few, 2), Load(api, many, 2)]
    peaks: list[int] = []
    with operator(api, binary, scratch, peaks):
        api.requests_once_quiet()
        large[0].start()
        state = [large[0].state_size()]
        large[0].finish()
        small[0].start()
        small[0].finish()
        large[1].start()
        state.append(large[1].state_size())
        small[1].start()
        before = [api.requests(), api.requests("covey-lease")]
        time.sleep(IDLE_SECONDS)
        idle = [api.requests() - before[0], api.requests("covey-lease") - before[1]]
    pods = large[1].uids() | small[1].uids()
    handed_over = api.requests()
    with operator(api, binary, scratch, peaks):
        time.sleep(5)
        takeover = api.requests_once_quiet() - handed_over
        large[1].finish()
        small[1].finish()
    if large[1].uids() | small[1].uids() != pods:
        raise RuntimeError("pods were replaced when another operator took over")
    loads = {"large": large, "small": small}
    requests = {key: [load.requests for load in each] for key, each in loads.items()}
    figures = {"requests": requests, "idle": idle, "takeover": takeover}
    print(json.dumps(figures | {"peaks": peaks, "state": state}))


if __name__ == "__main__":
    main()
