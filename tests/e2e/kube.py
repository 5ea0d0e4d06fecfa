"""The testbed's Kubernetes, with a namespace for each test."""

import json
import os
import subprocess
import uuid
from pathlib import Path
from typing import Any

import pytest
from harness import CONDA_ENVS, PATIENCE, REPOSITORY, Covey, wait_until

SCRIPT = REPOSITORY / "testbed/kube.sh"
DIRECTORY = os.environ.get("KUBE_TESTBED_DIR", "")
IMAGE = "localhost/base:1"
# The base image with Covey in it, as deploy/Dockerfile would build it.
COVEY_IMAGE = "localhost/covey:1"


class Kube:
    """Makes a sandbox's `covey` a client of the cluster, as its administrator."""

    def __init__(self, covey: Covey) -> None:
        if not DIRECTORY:
            pytest.skip(os.environ.get("NO_KUBE_TESTBED") or "`make test` starts the cluster")
        self.covey = covey
        self.namespace = f"test-{uuid.uuid4().hex[:8]}"
        self.enter = ("env", f"KUBE_TESTBED_DIR={DIRECTORY}", "bash", str(SCRIPT), "exec")
        self.config = json.loads(self._kubectl("config", "view", "--raw", "-o", "json"))
        self.config["contexts"][0]["context"]["namespace"] = self.namespace
        self._kubectl("create", "namespace", self.namespace)
        self.use_config(self.config)
        # No pod is admitted before the controller has made this.
        wait_until(lambda: self.names("serviceaccounts"), "the default service account")

    def _kubectl(self, *words: str, text: str | None = None, check: bool = True) -> str:
        done = subprocess.run(
            [*self.enter, "kubectl", *words],
            input=text,
            capture_output=True,
            text=True,
            timeout=3 * PATIENCE,
            check=False,
        )
        assert done.returncode == 0 or not check, done.stderr
        return done.stdout if done.returncode == 0 else done.stdout + done.stderr

    def __call__(self, *words: str, text: str | None = None, check: bool = True) -> str:
        """Run kubectl in the test's namespace. Without `check`, a failure returns its message."""
        return self._kubectl("-n", self.namespace, *words, text=text, check=check)

    def use_config(self, config: dict[str, Any]) -> Path:
        path = self.covey.root / "kubeconfig"
        path.write_text(json.dumps(config))
        self.covey.wrapper = (*self.enter, f"KUBECONFIG={path}")
        return path

    def apply(self, *objects: dict[str, Any] | str) -> None:
        documents = [item if isinstance(item, str) else json.dumps(item) for item in objects]
        self("apply", "-f", "-", text="\n---\n".join(documents))

    def get(self, kind: str, name: str) -> dict[str, Any]:
        return dict(json.loads(self("get", kind, name, "-o", "json")))

    def items(self, kind: str, *words: str) -> list[dict[str, Any]]:
        return list(json.loads(self("get", kind, "-o", "json", *words))["items"])

    def names(self, kind: str, *words: str) -> list[str]:
        return sorted(item["metadata"]["name"] for item in self.items(kind, *words))

    def conda_pod(self, name: str) -> dict[str, Any]:
        """Return a pod template in which a conda environment is first on PATH, or skip the test."""
        self.covey.use_conda_env(name)
        path = str(CONDA_ENVS / name)
        env = {"PATH": f"{path}/bin:/usr/bin:/bin", "NO_GCE_CHECK": "true", "USER": "root"}
        container = {
            "env": [{"name": key, "value": value} for key, value in env.items()],
            "volumeMounts": [{"name": "conda", "mountPath": path, "readOnly": True}],
        }
        volume = {"name": "conda", "hostPath": {"path": path}}
        return {"spec": {"containers": [container], "volumes": [volume]}}

    def close(self) -> None:
        self("delete", "pods", "--all", "--force", "--grace-period=0", "--wait=false", check=False)
        self._kubectl("delete", "namespace", self.namespace, "--wait=false", check=False)
