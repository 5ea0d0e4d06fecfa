"""All of a job's pods start, or none does."""

import json

import pytest
from gangs import volcano_webhook
from harness import wait_until
from kube import Kube
from manifests import shared_path
from operating import install_crd


def test_two_jobs_that_each_ask_for_all_gpus_at_once_both_finish(kube: Kube) -> None:
    covey = kube.covey
    kube.set_target(placementTimeout="1s")
    # No `second` fits until the pod `gate` exists, so each job is sure to get a half, in whatever
    # order the scheduler takes their pods.
    file = covey.job(
        """
        command: echo ran=$COVEY_ROLE
        roles:
          first: {resources: {gpu: 4}}
          second:
            resources: {gpu: 4}
            pod:
              spec:
                affinity:
                  podAffinity:
                    requiredDuringSchedulingIgnoredDuringExecution:
                      - labelSelector: {matchLabels: {run: gate}}
                        topologyKey: kubernetes.io/hostname
        """
    )
    jobs = [covey.start("run", file, "--on", "kubernetes") for _ in range(2)]
    for job in jobs:
        job.await_output("only 1 of 2 pods found room")
    kube("run", "gate", "--image=localhost/pause:1")
    results = [job.finish(patience=180) for job in jobs]
    assert [result.values("ran") for result in results] == [["first", "second"]] * 2
    assert [job["attempt"] for job in covey.jobs()] == [1, 1]


def test_the_supervisor_has_the_priority_of_its_ranks(kube: Kube) -> None:
    kube("create", "priorityclass", kube.namespace, "--value=7", "--preemption-policy=Never")
    pod = {"spec": {"priorityClassName": kube.namespace}}
    job = kube.start(json.dumps({"command": "sleep 600", "roles": {"worker": {"pod": pod}}}))
    wait_until(kube.replica_pods, "its pod")
    assert [each["spec"]["priority"] for each in kube.items("pods")] == [7, 7]
    job.press_ctrl_c()
    job.finish(130)
    kube("delete", "priorityclass", kube.namespace)


@pytest.mark.parametrize(
    ("gang", "api_version", "mark"),
    [
        ("volcano", "scheduling.volcano.sh/v1beta1", "scheduling.k8s.io/group-name"),
        ("coscheduling", "scheduling.x-k8s.io/v1alpha1", "scheduling.x-k8s.io/pod-group"),
        ("kueue", "", "kueue.x-k8s.io/queue-name"),
    ],
)
def test_pods_join_the_group_of_a_gang_scheduler(
    kube: Kube, gang: str, api_version: str, mark: str
) -> None:
    if api_version:
        shared_path("reference/crds")
        install_crd(kube, api_version, "podgroups")
    kube.set_target(gang=gang, **({} if gang == "coscheduling" else {"queue": "research"}))
    job = kube.start("command: sleep 600\nroles: {worker: {replicas: 2}}")
    wait_until(lambda: len(kube.replica_pods()) == 2, "its pods")
    marks = [
        pod["metadata"]["labels"] | pod["metadata"].get("annotations", {})
        for pod in kube.replica_pods()
    ]
    groups = f"podgroups.{api_version.partition('/')[0]}"
    if api_version:
        [group] = kube.items(groups)
        assert group["spec"]["minMember"] == 2
        assert [each[mark] for each in marks] == [group["metadata"]["name"]] * 2
    else:
        count = "kueue.x-k8s.io/pod-group-total-count"
        assert [(each[mark], each[count]) for each in marks] == [("research", "2")] * 2
    job.press_ctrl_c()
    job.finish(130)
    assert not api_version or kube.names(groups) == []
    assert kube.leftovers() == []


def test_volcano_is_not_asked_about_a_group_that_is_yet_to_be_made(kube: Kube) -> None:
    shared_path("reference/crds")
    install_crd(kube, "scheduling.volcano.sh/v1beta1", "podgroups")
    with volcano_webhook(kube):
        kube.set_target(gang="volcano", queue="closed")
        assert "the queue is not open" in kube.run("command: echo ran", code=2).err
        assert kube.covey.jobs() == []

        # Nothing here would place a pod for Volcano's scheduler.
        kube.set_target(gang="volcano", pod={"spec": {"schedulerName": "default-scheduler"}})
        assert kube.run("command: echo ran").texts == ["ran"]
