"""The testbed's Kubernetes, with a namespace for each test."""

import json
import os
import subprocess
import uuid
from pathlib import Path
from typing import Any

import pytest
import yaml
from harness import (
    CACHE,
    CONDA_ENVS,
    PATIENCE,
    REPOSITORY,
    Covey,
    Result,
    Running,
    Word,
    wait_until,
)
from kube_api import Api
from manifests import core_object

SCRIPT = REPOSITORY / "testbed/kube.sh"
DIRECTORY = os.environ.get("KUBE_TESTBED_DIR", "")
TOOLS = os.environ.get("KUBE_TESTBED_TOOLS") or CACHE / "covey/kubernetes-1.34"
IMAGE = "localhost/base:1"
# The base image with Covey in it, as deploy/Dockerfile would build it.
COVEY_IMAGE = "localhost/covey:1"
SUPERVISOR_PODS = ("-l", "covey.dev/job,!covey.dev/role")


def need_testbed() -> None:
    if not DIRECTORY:
        pytest.skip(os.environ.get("NO_KUBE_TESTBED") or "`make test` starts the cluster")


def run_testbed(directory: str, *words: str) -> None:
    env = os.environ | {"KUBE_TESTBED_DIR": directory}
    subprocess.run(["bash", SCRIPT, *words], env=env, check=True)


class Kube:
    """Makes a sandbox's `covey` a client of the cluster, as its administrator."""

    def __init__(self, covey: Covey, directory: str = DIRECTORY) -> None:
        need_testbed()
        self.directory = directory
        self.covey = covey
        self.namespace = f"test-{uuid.uuid4().hex[:8]}"
        # The sandbox has another home, where the script would not find its programs.
        settings = (f"KUBE_TESTBED_DIR={directory}", f"KUBE_TESTBED_TOOLS={TOOLS}")
        self.enter = ("env", *settings, "bash", str(SCRIPT), "exec")
        self.api = Api(Path(directory, "run/api.sock"), self.namespace)
        self.config = yaml.safe_load(Path(directory, "run/admin.conf").read_text())
        self.config["contexts"][0]["context"]["namespace"] = self.namespace
        self.api.json("POST", "/api/v1/namespaces", body=core_object("Namespace", self.namespace))
        self.use_config(self.config)
        self.set_target()
        # No pod is admitted before the controller has made this.
        wait_until(lambda: self.names("serviceaccounts"), "the default service account")

    def __call__(self, *words: str, text: str | None = None, check: bool = True) -> str:
        """Run kubectl in the test's namespace. Without `check`, a failure returns its message."""
        done = subprocess.run(
            [*self.enter, "kubectl", "-n", self.namespace, *words],
            input=text,
            capture_output=True,
            text=True,
            timeout=3 * PATIENCE,
            check=False,
        )
        assert done.returncode == 0 or not check, done.stderr
        return done.stdout if done.returncode == 0 else done.stdout + done.stderr

    def testbed(self, *words: str) -> None:
        run_testbed(self.directory, *words)

    def use_config(self, config: dict[str, Any]) -> Path:
        path = self.covey.root / "kubeconfig"
        path.write_text(json.dumps(config))
        self.covey.wrapper = (*self.enter, f"KUBECONFIG={path}")
        return path

    def set_target(self, profile: str = "kubernetes", **options: Any) -> None:
        self.covey.set_profile(profile, {"type": "kubernetes", "image": IMAGE, **options})

    def start(self, spec: str, *words: Word) -> Running:
        return self.covey.start("run", self.covey.job(spec), "--on", "kubernetes", *words)

    def run(self, spec: str, *words: Word, code: int = 0) -> Result:
        return self.start(spec, *words).finish(code, self.covey.patience)

    def leftovers(self) -> list[str]:
        """Return the names of all that Covey has made and not removed."""
        kinds = "pods,services,configmaps,secrets,serviceaccounts,roles,rolebindings"
        return self.names(kinds, "-l", "covey.dev/job")

    def replica_pods(self) -> list[dict[str, Any]]:
        return self.items("pods", "-l", "covey.dev/role")

    def add_claim(self, name: str) -> Path:
        """Make a claim, and return the directory that is behind it."""
        directory = self.covey.root / f"claim-{name}"
        directory.mkdir()
        volume = f"{self.namespace}-{name}"
        both = {"accessModes": ["ReadWriteMany"], "storageClassName": volume}
        size = {"storage": "1Gi"}
        offered = {**both, "capacity": size, "hostPath": {"path": str(directory)}}
        asked = {**both, "resources": {"requests": size}}
        self.apply(
            core_object("PersistentVolume", volume, spec=offered),
            core_object("PersistentVolumeClaim", name, spec=asked),
        )
        return directory

    def apply(self, *objects: dict[str, Any] | str) -> None:
        documents = [item if isinstance(item, str) else json.dumps(item) for item in objects]
        self("apply", "-f", "-", text="\n---\n".join(documents))

    def get(self, kind: str, name: str) -> dict[str, Any]:
        return dict(self.api.json("GET", f"{self.api.path_of(kind)}/{name}"))

    def items(self, kinds: str, *selectors: str) -> list[dict[str, Any]]:
        return [item for kind in kinds.split(",") for item in self.api.items(kind, *selectors)]

    def names(self, kinds: str, *selectors: str) -> list[str]:
        return sorted(item["metadata"]["name"] for item in self.items(kinds, *selectors))

    def conda_pod(self, name: str) -> dict[str, Any]:
        """Return a pod template in which a conda environment is first on PATH, or skip the test."""
        self.covey.use_conda_env(name)
        path = str(CONDA_ENVS / name)
        env = {"PATH": f"{path}/bin:/usr/bin:/bin", "NO_GCE_CHECK": "true", "USER": "root"}
        env["OMP_WAIT_POLICY"] = self.covey.env["OMP_WAIT_POLICY"]
        container = {
            "env": [{"name": key, "value": value} for key, value in env.items()],
            "volumeMounts": [{"name": "conda", "mountPath": path, "readOnly": True}],
        }
        volume = {"name": "conda", "hostPath": {"path": path}}
        return {"spec": {"containers": [container], "volumes": [volume]}}

    def close(self) -> None:
        self.api.end_watches()
        # A supervisor would replace the other pods.
        self.api.request("DELETE", self.api.path_of("rolebindings"))
        self.api.request("DELETE", self.api.path_of("pods"), {"gracePeriodSeconds": 0})
        self.api.request("DELETE", f"/api/v1/namespaces/{self.namespace}")
