"""Credentials, rights, and an API server that has bad moments."""

import base64
import copy
import json
import os
import signal
import subprocess
import sys

from harness import FIXTURES, wait_until
from kube import Kube

# The least that docs/kubernetes.md asks for.
LEAST = {
    "pods": "create,delete,get,list,watch",
    "pods/exec": "create,get",
    "pods/log": "get",
    "events": "list",
    "services": "create,get",
    "configmaps": "create,delete",
    "secrets": "create",
}


def token_of_a_user(kube: Kube, name: str, rights: dict[str, str] | str) -> str:
    """`rights` are verbs by resource, or the name of a ClusterRole."""
    kube("create", "serviceaccount", name)
    if not isinstance(rights, str):
        rules = [
            {"apiGroups": [""], "resources": [resource], "verbs": verbs.split(",")}
            for resource, verbs in rights.items()
        ]
        heading = {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role"}
        kube.apply({**heading, "metadata": {"name": name}, "rules": rules})
    role = f"--clusterrole={rights}" if isinstance(rights, str) else f"--role={name}"
    kube("create", "rolebinding", name, role, f"--serviceaccount={kube.namespace}:{name}")
    return kube("create", "token", name).strip()


def sign_in(kube: Kube, **user: object) -> None:
    kube.use_config(kube.config | {"users": [{"name": "admin", "user": user}]})


def test_rights_in_one_namespace_are_enough(kube: Kube) -> None:
    sign_in(kube, token=token_of_a_user(kube, "owner", "admin"))
    assert "this machine supervises" not in kube.run("command: 'true'").err

    sign_in(kube, token=token_of_a_user(kube, "least", LEAST))
    job = kube.start("command: echo up; until [ -e /tmp/go ]; do sleep 0.1; done; echo down")
    job.await_output("this machine supervises the job")
    job.await_output("] up")
    kube.covey.close()
    kube("exec", *kube.names("pods"), "--", "touch", "/tmp/go")
    assert kube.covey("attach", "last").texts == ["up", "down"]
    wait_until(lambda: not kube.leftovers(), "the job's objects to go")

    sign_in(kube, token=token_of_a_user(kube, "viewer", "view"))
    assert "you may not: create pods, delete pods" in kube.run("command: 'true'", code=3).err
    assert len(kube.covey.jobs()) == 2


def test_a_kubeconfig_is_read_as_kubectl_reads_it(kube: Kube) -> None:
    covey = kube.covey
    # The cluster's refusal of this pod shows that it was reached, and starts nothing.
    spec = "command: 'true'\nroles: {worker: {pod: {spec: {priorityClassName: absent}}}}"

    def outcome(*files: dict) -> str:
        paths = [covey.write(f"kube/{i}.json", json.dumps(file)) for i, file in enumerate(files)]
        covey.wrapper = (*kube.enter, "KUBECONFIG=/absent:" + ":".join(map(str, paths)))
        said = kube.start(spec).finish(None).err
        return "reached" if "no PriorityClass" in said else said

    def as_user(**user: object) -> str:
        return outcome({"users": [{"name": "admin", "user": user}]}, kube.config)

    admin = kube.config["users"][0]["user"]
    for name in ("certificate", "key"):
        covey.write(f"kube/{name}", base64.b64decode(admin[f"client-{name}-data"]).decode())
    assert as_user(**{"client-certificate": "certificate", "client-key": "key"}) == "reached"
    token = token_of_a_user(kube, "editor", "edit")
    covey.write("kube/token", token + "\n")
    assert as_user(tokenFile="token") == "reached"
    refused = as_user(token="a-wrong-token")
    assert ("sign in again" in refused, "a-wrong-token" in refused) == (True, False)

    covey.install("login", '#!/bin/sh\necho "{\\"status\\": {\\"token\\": \\"$1$REST\\"}}"')
    plugin = {
        "command": "login",
        "args": [token[:9]],
        "env": [{"name": "REST", "value": token[9:]}],
    }
    assert as_user(exec=plugin) == "reached"
    assert "get it here" in as_user(exec={"command": "absent", "installHint": "get it here"})

    assert "no context 'other'" in outcome({"current-context": "other"}, kube.config)
    kube.set_target(context="testbed")
    assert outcome({"current-context": "other"}, kube.config) == "reached"
    stranger = copy.deepcopy(kube.config)
    stranger["clusters"][0]["cluster"]["certificate-authority-data"] = admin[
        "client-certificate-data"
    ]
    assert "certificate" in outcome(stranger)
    assert covey.jobs() == []


def test_a_job_outlasts_throttling_expiry_lost_answers_and_a_new_token(kube: Kube) -> None:
    covey = kube.covey
    token = covey.root / "token"
    token.write_text("first")
    command = [*kube.enter, sys.executable, FIXTURES / "faulty_api.py"]
    with subprocess.Popen(command, cwd=covey.root) as proxy:
        try:
            port = covey.root / "port"
            server = "http://127.0.0.1:" + wait_until(
                lambda: port.exists() and port.read_text(), "the proxy"
            )
            kube.config["clusters"][0]["cluster"] = {"server": server}
            sign_in(kube, tokenFile=str(token))
            kube.set_target(supervisor="client")
            job = kube.start(
                """
                command: trap exit USR1; echo up; sleep 600 & wait
                roles: {worker: {replicas: 3}}
                """
            )
            job.await_output("] up", 3)
            token.write_text("second")
            os.kill(job.process.pid, signal.SIGUSR1)
            job.finish(None)
        finally:
            proxy.kill()
    assert covey.status()["attempt"] == 1
    assert kube.leftovers() == []
    assert sorted((covey.root / "faults").read_text().splitlines()) == [
        "answer lost",
        "page expired",
        "throttled",
        "token refused",
        "watch expired",
    ]


def test_jobs_lose_no_line_while_the_api_server_restarts(own_cluster: Kube) -> None:
    kube, covey = own_cluster, own_cluster.covey
    shared = kube.add_claim("shared")
    spec = """
        output: {claim: shared}
        command: until [ -e $COVEY_OUTPUT/go ]; do echo n=$((n += 1)); sleep 0.1; done; echo end
        """
    jobs = []
    for supervisor in ("cluster", "client"):
        kube.set_target(supervisor=supervisor)
        jobs.append(kube.start(spec))
        jobs[-1].await_output("n=1")
    kube.testbed("restart-api")
    (shared / "go").touch()
    for job in jobs:
        texts = job.finish().texts
        assert texts == [*(f"n={n}" for n in range(1, len(texts))), "end"]
    assert [job["attempt"] for job in covey.jobs()] == [1, 1]
    assert kube.leftovers() == []
