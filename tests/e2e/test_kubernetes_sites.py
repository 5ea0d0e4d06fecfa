"""Jobs run under the rules that real clusters have, and outlive a node."""

import json
import signal
from collections.abc import Iterator
from typing import Any

import pytest
from gangs import SEAT, kueue
from harness import Running, wait_until
from kube import COVEY_IMAGE, IMAGE, SUPERVISOR_PODS, Kube
from manifests import core_object

RESTRICTED = {
    "securityContext": {
        "runAsNonRoot": True,
        "runAsUser": 1000680000,
        "seccompProfile": {"type": "RuntimeDefault"},
    },
    "containers": [
        {
            "securityContext": {
                "allowPrivilegeEscalation": False,
                "capabilities": {"drop": ["ALL"]},
                "readOnlyRootFilesystem": True,
            }
        }
    ],
}
# Left as they are, Covey's own pods would break the minimum, the maximum and the ratio.
LIMITS = {
    "type": "Container",
    "min": {"cpu": "20m", "memory": "64Mi"},
    "max": {"cpu": "900m", "memory": "250Mi", "ephemeral-storage": "200Mi"},
    "defaultRequest": {"cpu": "30m", "memory": "128Mi"},
    "maxLimitRequestRatio": {"cpu": "30", "memory": "2"},
}
RESUMES = """
retries: {max: 1, backoff: 0}
command: |
  echo user=$(id -u) attempt=$COVEY_ATTEMPT found=$(cat checkpoints/last 2>/dev/null)
  mktemp >/dev/null
  mkdir -p checkpoints; echo step$COVEY_ATTEMPT >checkpoints/last
  echo model >$COVEY_OUTPUT/model
  [ $COVEY_ATTEMPT = 2 ]
"""


def restrict(kube: Kube, **options: Any) -> None:
    kube("label", "namespace", kube.namespace, "pod-security.kubernetes.io/enforce=restricted")
    hard = {"pods": 4, "limits.cpu": 4, "limits.memory": "1Gi", "requests.ephemeral-storage": "1Gi"}
    kube.apply(
        core_object("LimitRange", "limits", spec={"limits": [LIMITS]}),
        core_object("ResourceQuota", "quota", spec={"hard": hard}),
    )
    wait_until(lambda: kube.get("quota", "quota")["status"], "the quota to count")
    kube.set_target(pod={"spec": RESTRICTED}, supervisor="cluster", **options)


def test_an_attached_job_resumes_in_a_strict_namespace(kube: Kube) -> None:
    restrict(kube)
    kube.covey.write("checkpoints/README", "shipped")
    result = kube.run(RESUMES)
    assert result.values("user") == ["1000680000"] * 2
    assert result.values("found") == ["", "step1"]
    assert kube.covey.fetch() == {"model": "model\n", "workdir/checkpoints/last": "step2\n"}
    assert kube.leftovers() == []


def test_a_detached_job_resumes_in_a_strict_namespace(kube: Kube) -> None:
    covey = kube.covey
    restrict(kube, agentImage=COVEY_IMAGE)
    claim = kube.add_claim("out")
    claim.chmod(0o777)
    pod = "{spec: {containers: [{workingDir: /srv/app}]}}"
    kube.run(f"{RESUMES}output: {{claim: out}}\nroles: {{worker: {{pod: {pod}}}}}", "--detach")
    covey.close()
    wait_until(lambda: '\\"Succeeded' in json.dumps(kube.items("configmaps")), "its end")
    assert covey("attach", "last").values("found") == ["", "step1"]
    assert covey.fetch() == {"model": "model\n", "workdir/checkpoints/last": "step2\n"}
    assert kube.leftovers() == []


def test_logs_give_way_before_the_supervisors_pod_passes_its_disk_limit(kube: Kube) -> None:
    kube.set_target(
        supervisorPod={
            "spec": {"containers": [{"resources": {"limits": {"ephemeral-storage": "48Mi"}}}]}
        }
    )
    job = kube.start("command: yes $(printf %09999d 0) | head -n 1600 || :; echo done; sleep 600")
    job.await_output("] done")
    [pod] = kube.names("pods", *SUPERVISOR_PODS)
    assert int(kube("exec", pod, "--", "du", "-sm", "/covey/job/logs").split()[0]) <= 13


def test_helper_pods_go_where_the_job_does_and_can_pull_its_image(kube: Kube) -> None:
    node, device = kube.namespace, f"example.com/{kube.namespace}"
    room = {"cpu": 1, "memory": "1Gi", "ephemeral-storage": "9Gi", "pods": 9, device: 1}
    status = {"capacity": room, "conditions": [{"type": "Ready", "status": "True"}]}
    taints = [{"key": device, "value": "present", "effect": "NoSchedule"}]
    kube.apply(
        core_object("Node", node, spec={"taints": taints}, status=status),
        core_object("ServiceAccount", "trainer", imagePullSecrets=[{"name": "registry"}]),
    )
    try:
        kube("label", "node", node, f"pool={node}")
        kube.add_claim("out")
        pod = {"spec": {"nodeSelector": {"pool": node}, "serviceAccountName": "trainer"}}
        roles = {"worker": {"resources": {device: 1}, "pod": pod}}
        kube.start(json.dumps({"command": "true", "output": {"claim": "out"}, "roles": roles}))
        placed = ("pods", "--field-selector", f"spec.nodeName={node}", "-l", "!covey.dev/role")
        [supervisor] = wait_until(lambda: kube.items(*placed), "the supervisor to be placed")
        requests = supervisor["spec"]["containers"][0]["resources"]["requests"]
        assert requests["ephemeral-storage"] == "1Gi"

        kube.covey.start("cp", "last", "home")
        wait_until(lambda: len(kube.items(*placed)) == 2, "the pod of `cp` to be placed")
        secrets = [each["spec"]["imagePullSecrets"] for each in kube.items(*placed)]
        assert secrets == [[{"name": "registry"}]] * 2
    finally:
        kube("delete", "node", node)


def test_a_quota_without_disk_still_has_room_for_a_supervisor(kube: Kube) -> None:
    kube("create", "quota", "disk", "--hard=requests.ephemeral-storage=100Mi")
    wait_until(lambda: kube.get("quota", "disk")["status"], "the quota to count")
    kube.set_target(supervisor="cluster")
    assert kube.run("command: echo ran").texts == ["ran"]


@pytest.fixture
def two_nodes(request: pytest.FixtureRequest, monkeypatch: pytest.MonkeyPatch) -> Iterator[Kube]:
    """A cluster that is quick to notice a silent node."""
    monkeypatch.setenv("KUBE_TESTBED_GRACE", "16")
    kube = request.getfixturevalue("own_cluster")
    kube.testbed("add-node", "node2")
    with kueue(kube, seats=2):
        yield kube


def on_node2(*more: dict[str, Any]) -> dict[str, Any]:
    """Return a template for a pod that goes there while it can, and has `more` tolerations."""
    there = {"key": "kubernetes.io/hostname", "operator": "In", "values": ["node2"]}
    wish = [{"weight": 100, "preference": {"matchExpressions": [there]}}]
    tolerations = [{"key": "testbed", "operator": "Exists"}, *more]
    affinity = {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": wish}}
    return {"spec": {"affinity": affinity, "tolerations": tolerations}}


ACROSS_NODES = """
echo found=$(cat saved-$COVEY_ROLE 2>/dev/null); echo it >saved-$COVEY_ROLE
until ping -c 1 far-0 >/tmp/answer; do sleep 0.2; done
peer=$(awk -F '[()]' 'NR == 1 {print $2}' /tmp/answer)
trap 'exit 0' USR1; echo up=$COVEY_ATTEMPT
if [ "$FAILS_OF_PEER $COVEY_ROLE $COVEY_ATTEMPT" = "yes near 1" ]; then
  while ping -c 2 -W 3 $peer >/dev/null; do :; done
  echo "RuntimeError: [gloo/transport/tcp/pair.cc:534] Connection closed by peer" >&2; exit 1
fi
sleep 600 & wait
"""


def test_jobs_outlive_a_node_that_had_a_rank_or_the_supervisor_or_both(two_nodes: Kube) -> None:
    kube, covey = two_nodes, two_nodes.covey
    # Evicted at once, which saves the two minutes that Covey would give the rank's agent.
    hasty = on_node2(
        {
            "key": "node.kubernetes.io/unreachable",
            "operator": "Exists",
            "effect": "NoExecute",
            "tolerationSeconds": 0,
        }
    )

    def start(name: str, far: dict[str, Any], **target: Any) -> Running:
        spec = {
            "name": name,
            "command": ACROSS_NODES,
            "env": {"FAILS_OF_PEER": "yes" if name == "rank" else "no"},
            "gracePeriod": "1s",
            "retries": {"max": 0, "infrastructure": 1, "backoff": 0},
            "roles": {"near": {"resources": SEAT}, "far": {"resources": SEAT, "pod": far}},
            "target": {"type": "kubernetes", "image": IMAGE, **target},
        }
        return covey.start("run", covey.write(f"{name}.yaml", json.dumps(spec)))

    jobs = {
        "rank": start("rank", on_node2(), gang="kueue", queue=kube.namespace),
        "supervisor": start("supervisor", {}, supervisorPod=on_node2()),
        "both": start("both", hasty, supervisorPod=on_node2()),
    }
    for job in jobs.values():
        job.await_output("] up=1", 2, patience=120)
    ids = {job["name"]: job["id"] for job in covey.jobs()}
    assert len(kube.names("pods", "--field-selector", "spec.nodeName=node2")) == 4
    wait_until(lambda: all(len(covey.fetch(each)) == 2 for each in ids.values()), "the checkpoints")

    kube.testbed("lose-node", "node2")
    for name in ("rank", "both"):
        jobs[name].await_output("] up=2", 2, patience=180)
    jobs["supervisor"].await_output("copied here: its node node2 stopped answering")
    for job in jobs.values():
        job.send(signal.SIGUSR1)
    found = {name: job.finish().values("found") for name, job in jobs.items()}
    assert found["supervisor"] == ["", ""]
    assert found["rank"] == found["both"] == ["", "", "it", "it"]
    for name in ("rank", "both"):
        assert "its node node2 stopped answering" in covey("why", ids[name]).out
    assert kube.leftovers() == []
