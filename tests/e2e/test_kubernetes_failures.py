"""What pods hide, `status` and `why` say."""

import json
import os
import shutil
import signal
from pathlib import Path

import pytest
from harness import files_in, wait_until
from kube import COVEY_IMAGE, IMAGE, Kube
from manifests import core_object


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ("roles: {worker: {resources: {example.com/tpu: 2}}}", "Insufficient example.com/tpu"),
        ("roles: {worker: {pod: {spec: {schedulerName: absent}}}}", "for the scheduler absent"),
        ("image: localhost:5000/absent:1", "cannot pull the image localhost:5000/absent:1"),
        ("env: {KEY: {secret: absent/key}}", 'secret "absent" not found'),
        (
            "roles: {worker: {pod: {spec: {volumes: [{name: v, configMap: {name: absent}}], "
            "containers: [{volumeMounts: [{name: v, mountPath: /v}]}]}}}}",
            'configmap "absent" not found',
        ),
    ],
    ids=["unschedulable", "scheduler", "image", "secret", "volume"],
)
def test_why_says_what_keeps_a_job_from_starting(kube: Kube, fields: str, said: str) -> None:
    job = kube.start(f"command: 'true'\n{fields}")
    job.await_output(said)
    assert said in kube.covey("why", "last").out
    assert said in kube.covey("status", "last").out
    kube.covey("cancel", "last")
    job.finish(1)
    assert kube.leftovers() == []


def test_a_reason_from_events_gives_way_to_a_later_one(kube: Kube) -> None:
    volumes = [{"name": name, "configMap": {"name": name}} for name in ("one", "two")]
    mounts = [{"name": name, "mountPath": f"/{name}"} for name in ("one", "two")]
    pod = {"spec": {"volumes": volumes, "containers": [{"volumeMounts": mounts}]}}
    job = kube.start(json.dumps({"command": "true", "roles": {"worker": {"pod": pod}}}))
    job.await_output('" not found', patience=120)
    is_one = 'configmap "one"' in job.err_file.read_text()
    said, other = ("one", "two") if is_one else ("two", "one")
    kube("create", "configmap", said)
    # The kubelet tries again ever more rarely.
    wait_until(lambda: f'configmap "{other}"' in kube.covey("why", "last").out, "the other", 180)


def test_start_timeout_fails_a_job_and_says_why(kube: Kube) -> None:
    kube.set_target(supervisor="client")
    spec = "command: 'true'\nstartTimeout: 15s\nroles: {worker: {resources: {gpu: 9}}}"
    assert "Insufficient nvidia.com/gpu" in kube.run(spec, code=1).err.splitlines()[-1]
    assert kube.covey.status()["cause"] == "start-failed"
    assert kube.leftovers() == []


def test_a_failure_names_its_rank_and_memory_its_limit(kube: Kube) -> None:
    result = kube.run(
        """
        retries: 1
        command: |
          [ $COVEY_REPLICA = 1 ] || exec sleep 600
          [ $COVEY_ATTEMPT = 2 ] || { echo bad shard; exit 7; }
          exec tail /dev/zero
        roles: {worker: {replicas: 2, resources: {memory: 64Mi}}}
        """,
        code=1,
    )
    assert "(worker-1) exited with code 7" in result.err
    assert kube.covey.status()["cause"] == "out-of-memory"
    assert "memory" in kube.covey("why", "last").out


def test_an_eviction_is_not_the_programs_failure_nor_its_success(kube: Kube) -> None:
    job = kube.start(
        """
        retries: {max: 0, infrastructure: 1}
        command: trap 'exit 0' TERM; echo attempt=$COVEY_ATTEMPT; sleep 600 & wait
        """
    )
    for attempt in (1, 2):
        job.await_output(f"attempt={attempt}")
        [name] = kube.names("pods", "-l", f"covey.dev/attempt={attempt}")
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
        path = f"/api/v1/namespaces/{kube.namespace}/pods/{name}/eviction"
        kube("create", "--raw", path, "-f", "-", text=json.dumps(eviction))
    job.finish(1)
    assert kube.covey.status()["cause"] == "node-lost"
    assert "evicted" in kube.covey("why", "last").out


def test_a_lost_node_is_named(kube: Kube) -> None:
    node = kube.namespace
    kube.apply(core_object("Node", node, spec={"unschedulable": True}))
    try:
        job = kube.start(
            f"command: 'true'\nroles: {{worker: {{pod: {{spec: {{nodeName: {node}}}}}}}}}"
        )
        wait_until(kube.replica_pods, "its pod")
        wait_until(lambda: kube.covey.status()["attempt"] == 1, "its supervisor")
        kube("taint", "node", node, "broken:NoExecute")
        job.finish(1, 120)
    finally:
        kube("delete", "node", node)
    assert kube.covey.status()["cause"] == "node-lost"
    assert f"its node {node} is gone or unusable" in kube.covey("why", "last").out
    assert kube.leftovers() == []


def test_a_node_of_another_architecture_is_refused(kube: Kube) -> None:
    uname = kube.covey.write("uname", "#!/bin/sh\necho s390x\n")
    uname.chmod(0o755)
    image = f"localhost/{kube.namespace}:1"
    # BusyBox's shell would use its own uname.
    kube.testbed("image", image, f"{uname}:/usr/local/bin/uname", "/bin/bash:/usr/local/bin/sh")
    assert "its node is s390x" in kube.run(f"command: 'true'\nimage: {image}", code=1).err
    assert kube.leftovers() == []


@pytest.mark.parametrize("dd", ["dd", "false"], ids=["of-coreutils", "that-cannot-count-bytes"])
def test_the_agent_arrives_with_a_dd(kube: Kube, dd: str) -> None:
    image = f"localhost/{kube.namespace}:1"
    programs = {"sh": "bash", "ls": "ls", "dd": dd}
    kube.testbed(
        "image", image, *(f"/bin/{own}:/usr/local/bin/{name}" for name, own in programs.items())
    )
    assert kube.run(f"command: echo ran\nimage: {image}").texts == ["ran"]


def test_an_image_without_a_shell_needs_the_agent_image(kube: Kube) -> None:
    spec = "image: localhost/pause:1\ncommand: [/pause, --version]"
    assert "set `agentImage`" in kube.run(spec, code=1).err
    kube.set_target(agentImage=COVEY_IMAGE)
    assert "tini" in kube.run(spec).out


def test_a_namespaces_rules_are_met_or_named(kube: Kube) -> None:
    kube("label", "namespace", kube.namespace, "pod-security.kubernetes.io/enforce=restricted")
    spec = "command: echo user=$(id -u) > $COVEY_OUTPUT/who; cat $COVEY_OUTPUT/who job.yaml"
    assert "violates PodSecurity" in kube.run(spec, code=3).err
    assert kube.covey.jobs() == []

    own = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
    every = {"runAsNonRoot": True, "runAsUser": 4321, "seccompProfile": {"type": "RuntimeDefault"}}
    containers = [{"image": IMAGE, "securityContext": own | {"readOnlyRootFilesystem": True}}]
    kube.set_target(pod={"spec": {"securityContext": every, "containers": containers}})
    assert kube.run(spec).texts[0] == "user=4321"


def test_a_quota_without_room_for_a_supervisor_holds_the_job_up(kube: Kube) -> None:
    kube("create", "quota", "none", "--hard=pods=0")
    wait_until(lambda: kube.get("quota", "none")["status"], "the quota to count")
    job = kube.start("command: 'true'")
    job.await_output("no room for a supervisor's pod")
    job.await_output("exceeded quota")
    kube("delete", "quota", "none")
    job.finish()


def test_output_is_added_to_what_is_there_as_far_as_it_can_be_read(kube: Kube) -> None:
    covey = kube.covey
    covey.write("results/latest/old", "kept")
    kube.set_target(pod={"spec": {"securityContext": {"runAsUser": 4321}}})
    script = "cd $COVEY_OUTPUT; rm -r latest; mkdir e1; echo good >e1/new; ln -s e1 latest"
    script += "; umask 777; :>lock"
    assert "lock cannot be read" in kube.run(f"command: {script}", "--output", "results").err
    for _ in range(2):
        covey("cp", "last", "home")
    assert (covey.cwd / "home/latest/new").read_text() == "good\n"
    assert {path.read_text() for path in covey.cwd.glob("results/*/old")} == {"kept"}


@pytest.mark.parametrize("supervisor", ["cluster", "client"])
def test_a_job_whose_output_does_not_get_home_has_failed(kube: Kube, supervisor: str) -> None:
    covey = kube.covey
    kube.set_target(supervisor=supervisor)
    script = "echo good > $COVEY_OUTPUT/model; trap 'exit 0' USR1; echo up; sleep 600 & wait"
    job = kube.start(f"command: {script}", "--output", "disk/results")
    job.await_output("] up")
    shutil.rmtree(covey.cwd / "disk", ignore_errors=True)
    obstacle = covey.write("disk", "")
    job.send(signal.SIGUSR1)
    assert "its processes succeeded, but" in job.finish(1).err
    if supervisor == "cluster":
        assert "has left something" in covey("rm", "last", code=3).err
        assert covey.fetch() == {"model": "good\n"}
        obstacle.unlink()
        assert covey.fetch() == files_in(covey.cwd / "disk/results") == {"model": "good\n"}
    assert kube.leftovers() == []


def test_a_cancel_that_cannot_reach_the_cluster_is_finished_later(kube: Kube) -> None:
    covey = kube.covey
    kube.run("command: sleep 600", "--detach")
    covey.close()
    (covey.root / "kubeconfig").unlink()
    covey("cancel", "--force", "last", code=3)
    assert "may still be there" in covey.status()["reason"]
    assert kube.leftovers()
    kube.use_config(kube.config)

    # Nor does one user act on the notes of another, which name a kubeconfig.
    notes = Path(covey.status()["logs"]).with_name("files")
    os.chown(notes, 4321, 4321)
    assert "run this as user 4321" in covey("cp", "last", code=3).err
    os.chown(notes, 0, 0)
    covey("cancel", "last")
    assert kube.leftovers() == []
