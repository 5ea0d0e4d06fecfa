"""Volcano's phases, gangs, queues and commands under the operator."""

import itertools
import signal

import pytest
from harness import wait_until
from kube import IMAGE
from manifests import core_object
from operating import (
    FOREVER,
    NOWHERE,
    await_pods,
    await_state,
    create,
    events_of,
    install_crd,
    job_object,
    patch,
    pods_of,
    start_operator,
    template,
    uids,
)

SCHEDULING = "scheduling.volcano.sh/v1beta1"
BUS = "bus.volcano.sh/v1alpha1"
QUEUES = "queues.scheduling.volcano.sh"
GROUPS = "podgroups.scheduling.volcano.sh"
# Such a pod finds a node only while there is an anchor.
ANCHORED = {
    "affinity": {
        "podAffinity": {
            "requiredDuringSchedulingIgnoredDuringExecution": [
                {
                    "labelSelector": {"matchLabels": {"anchor": "yes"}},
                    "topologyKey": "kubernetes.io/hostname",
                }
            ]
        }
    }
}


@pytest.fixture
def operator(kube):
    for version, plural in ((SCHEDULING, "queues"), (SCHEDULING, "podgroups"), (BUS, "commands")):
        install_crd(kube, version, plural)
    yield start_operator(kube, ["VolcanoJob"])
    kube("delete", QUEUES, "-l", f"test={kube.namespace}", "--wait=false")


def task(name, script=FOREVER, replicas=1, cpu=None, pod=None, **more):
    made = template(script, restartPolicy="Never", **(pod or {}))
    if cpu:
        made["spec"]["containers"][0]["resources"] = {"requests": {"cpu": cpu}}
    return {"name": name, "replicas": replicas, "template": made, **more}


def job(name, *tasks, on=None, **spec):
    """`on` has an action for each event."""
    policies = [{"event": event, "action": action} for event, action in (on or {}).items()]
    return job_object("VolcanoJob", name, {"tasks": list(tasks), "policies": policies, **spec})


def add_queue(kube, suffix, **spec):
    metadata = {"name": f"{kube.namespace}-{suffix}", "labels": {"test": kube.namespace}}
    create(kube, {"apiVersion": SCHEDULING, "kind": "Queue", "metadata": metadata, "spec": spec})
    return metadata["name"]


def add_anchor(kube):
    main = {"name": "main", "image": IMAGE, "command": ["sh", "-c", FOREVER]}
    anchor = core_object("Pod", "anchor", spec={"containers": [main]})
    anchor["metadata"]["labels"] = {"anchor": "yes"}
    create(kube, anchor)


def command(kube, action, name, kind="Job", uid=""):
    """As vcctl does. Returns once the operator has taken it."""
    version = SCHEDULING if kind == "Queue" else "batch.volcano.sh/v1alpha1"
    target = {"apiVersion": version, "kind": kind, "name": name, "uid": uid}
    head = {"apiVersion": BUS, "kind": "Command", "metadata": {"generateName": "do-"}}
    create(kube, {**head, "action": action, "target": target})
    wait_until(lambda: not kube.names("commands"), f"{action} to be taken")


def status_of(kube, name, kind="vcjob"):
    return kube.get(kind, name).get("status", {})


def await_message(kube, name, words):
    def says_so():
        return words in status_of(kube, name).get("state", {}).get("message", "")

    wait_until(says_so, f"{name} to say: {words}")


def history(kube, events, name):
    """Return every status that a job has had until it ended."""

    def statuses():
        versions = [each["object"] for each in events if each["object"]["metadata"]["name"] == name]
        return [version["status"] for version in versions if "status" in version]

    wait_until(lambda: statuses()[-1:] == [status_of(kube, name)], f"the history of {name}")
    return statuses()


def phases(statuses):
    all_phases = [status["state"]["phase"] for status in statuses]
    return [
        now for before, now in zip(["", *all_phases], all_phases, strict=False) if now != before
    ]


def test_a_job_passes_through_each_phase_and_ends_after_its_pods(kube, operator):
    events = kube.api.watch("vcjob")
    # Each of these two ends when the test says so, with the code that it is given.
    obedient = "until test -s /tmp/code; do sleep 0.1; done; exit `cat /tmp/code`"
    both = (task("lead", obedient), task("idle"))
    ends = {
        "terminated": ("PodFailed", "TerminateJob", 3, ["Terminating", "Terminated"]),
        "aborted": ("PodFailed", "AbortJob", 3, ["Aborting", "Aborted"]),
        "completed": ("TaskCompleted", "CompleteJob", 0, ["Completing", "Completed"]),
    }
    for name, (event, action, _, _) in ends.items():
        # With both of the actions that stop a job, only the event tells which it was.
        other = "AbortJob" if action == "TerminateJob" else "TerminateJob"
        create(kube, job(name, *both, on={"PodEvicted": other, event: action}))
    create(kube, job("retried", *both, on={"PodFailed": "RestartJob"}, maxRetry=2))

    def end_lead(name, code):
        kube("exec", f"{name}-lead-0", "--", "sh", "-c", f"echo {code} >/tmp/code", check=False)

    for name, (_, _, code, _) in ends.items():
        await_state(kube, "vcjob", name, "Running")
        end_lead(name, code)
    for retries in (0, 1):

        def runs_again(retries=retries):
            status = status_of(kube, "retried")
            return (status.get("retryCount", 0), status.get("running")) == (retries, 2)

        wait_until(runs_again, "its pods")
        await_state(kube, "vcjob", "retried", "Running")
        end_lead("retried", 1)

    for name, (_, action, _, last) in ends.items():
        await_state(kube, "vcjob", name, last[-1])
        assert [*pods_of(kube, name)] == [f"{name}-lead-0"]
        statuses = history(kube, events, name)
        assert phases(statuses) == ["Pending", "Running", *last]
        assert next(one for one in statuses if one["state"]["phase"] == last[0])["terminating"] == 1
        assert "terminating" not in statuses[-1]
        assert action in events_of(kube, name)["ExecuteAction"]
    assert await_state(kube, "vcjob", "retried", "Failed")["status"]["retryCount"] == 2
    assert phases(history(kube, events, "retried")) == [
        *["Pending", "Running", "Restarting"] * 2,
        "Failed",
    ]
    assert [*pods_of(kube, "retried")] == ["retried-lead-0"]
    assert not kube.names(GROUPS)


def test_commands_abort_resume_restart_and_end_a_job(kube, operator):
    create(kube, job("steered", task("a"), maxRetry=1, ttlSecondsAfterFinished=600))
    await_state(kube, "vcjob", "steered", "Running")
    command(kube, "AbortJob", "nobody")
    command(kube, "AbortJob", "steered", uid="of-an-earlier-job")
    command(kube, "ResumeJob", "steered")
    assert status_of(kube, "steered")["state"]["phase"] == "Running"
    command(kube, "AbortJob", "steered")
    await_state(kube, "vcjob", "steered", "Aborted")
    assert not pods_of(kube)

    operator.send(signal.SIGTERM)
    operator.finish()
    start_operator(kube, ["VolcanoJob"])
    command(kube, "ResumeJob", "steered")
    assert await_state(kube, "vcjob", "steered", "Running")["status"]["retryCount"] == 1
    before = uids(pods_of(kube))
    command(kube, "RestartJob", "steered")
    assert await_state(kube, "vcjob", "steered", "Running")["status"]["retryCount"] == 2
    assert uids(pods_of(kube)) != before
    command(kube, "TerminateJob", "steered")
    await_state(kube, "vcjob", "steered", "Terminated")
    command(kube, "ResumeJob", "steered")
    assert status_of(kube, "steered")["state"]["phase"] == "Terminated"
    assert not pods_of(kube)


def test_a_gang_starts_whole_or_gives_its_nodes_back(kube, operator, tmp_path):
    marks = {"volumes": [{"name": "marks", "hostPath": {"path": str(tmp_path)}}]}
    free = task("free", f"echo ran >>/marks/free; {FOREVER}", pod=marks)
    free["template"]["spec"]["containers"][0]["volumeMounts"] = [
        {"name": "marks", "mountPath": "/marks"}
    ]
    bound = task("bound", pod=ANCHORED)
    create(
        kube,
        job("whole", free, bound, on={"Unknown": "AbortJob"}),
        job("half", task("free"), bound, minAvailable=1),
    )
    await_state(kube, "vcjob", "half", "Running")
    await_message(kube, "whole", "whole-bound-0 cannot be scheduled")
    group = "whole-" + kube.get("vcjob", "whole")["metadata"]["uid"]
    wait_until(lambda: "Unschedulable" in events_of(kube, group), "the group's event")
    assert status_of(kube, group, GROUPS)["phase"] == "Pending"
    wait_until(lambda: "GangRolledBack" in events_of(kube, "whole"), "the rollback")
    assert not (tmp_path / "free").exists()

    add_anchor(kube)
    assert "retryCount" not in await_state(kube, "vcjob", "whole", "Running")["status"]
    wait_until((tmp_path / "free").exists, "its mark")
    wait_until(lambda: (tmp_path / "free").read_text() == "ran\n", "one run")
    kube("delete", "pod", "anchor")
    kube("delete", "pod", "whole-bound-0", "--wait=false")
    aborted = await_state(kube, "vcjob", "whole", "Aborted")["status"]
    assert "cannot be scheduled" in aborted["state"]["message"]


def test_a_gang_that_has_evicted_others_is_not_rolled_back(kube, operator):
    # A pod that repels another gets its node only by preempting it.
    repels = {"podAntiAffinity": ANCHORED["affinity"]["podAffinity"]}
    urgent = f"{kube.namespace}-urgent"
    kube("create", "priorityclass", urgent, "--value=5")
    add_anchor(kube)
    wait_until(lambda: kube.get("pod", "anchor")["status"]["phase"] == "Running", "the anchor")
    stuck = task("stuck", pod=NOWHERE)
    create(kube, job("high", task("a", pod={"affinity": repels}), stuck, priorityClassName=urgent))
    wait_until(lambda: "anchor" not in kube.names("pods"), "the eviction")
    wait_until(lambda: kube.get("pod", "high-a-0")["spec"].get("nodeName"), "its node")
    create(kube, job("low", task("a"), stuck))
    wait_until(lambda: "GangRolledBack" in events_of(kube, "low"), "a later gang's rollback")
    assert "GangRolledBack" not in events_of(kube, "high")
    kube("delete", "priorityclass", urgent)


def test_gangs_that_come_together_create_their_pods_one_gang_at_a_time(kube, operator):
    names = ("one", "two", "three")
    events = kube.api.watch("pods")
    operator.send(signal.SIGSTOP)
    tasks = (task("a", replicas=3, pod=NOWHERE, minAvailable=1), task("b", pod=NOWHERE))
    create(kube, *(job(name, *tasks) for name in names))
    operator.send(signal.SIGCONT)
    wait_until(lambda: len(pods_of(kube)) == 12, "every pod")

    def new_pods():
        return [event["object"] for event in events if event["type"] == "ADDED"]

    wait_until(lambda: len(new_pods()) == 12, "the event of every pod")
    added = new_pods()
    owners = [pod["metadata"]["labels"]["volcano.sh/job-name"] for pod in added]
    assert sorted(name for name, _ in itertools.groupby(owners)) == sorted(names)
    # Pods that a gang can do without come last, or they could take its room.
    order = [pod["metadata"]["name"].partition("-")[2] for pod in added[:4]]
    assert order == ["a-0", "b-0", "a-1", "a-2"]


def test_a_queue_holds_jobs_to_its_capability(kube, operator):
    queue = add_queue(kube, "small", capability={"cpu": "30m"})
    urgent = {"name": f"{kube.namespace}-urgent"}
    kube("create", "priorityclass", urgent["name"], "--value=5", "--preemption-policy=Never")

    def sized(name, replicas, **spec):
        return job(name, task("a", replicas=replicas, cpu="10m"), **{"queue": queue} | spec)

    create(kube, sized("first", 2))
    await_state(kube, "vcjob", "first", "Running")
    create(
        kube,
        sized("huge", 4),
        sized("second", 2),
        sized("third", 2, priorityClassName=urgent["name"]),
        sized("astray", 1, queue="no-such-queue"),
    )
    await_message(kube, "huge", f"it needs cpu 40m, and the capability of queue {queue} is cpu 30m")
    await_message(kube, "astray", "its queue no-such-queue does not exist")
    for name in ("second", "third"):
        await_message(kube, name, "waits for its turn")

    def counts():
        status = status_of(kube, queue, QUEUES)
        return status.get("running"), status.get("pending"), status.get("allocated", {}).get("cpu")

    wait_until(lambda: counts() == (1, 3, "20m"), "the queue's counts")

    # A successor learns what is held before it grants anything.
    operator.send(signal.SIGTERM)
    operator.finish()
    start_operator(kube, ["VolcanoJob"])
    command(kube, "ResumeJob", "third")
    assert [*pods_of(kube)] == ["first-a-0", "first-a-1"]
    command(kube, "TerminateJob", "first")
    await_state(kube, "vcjob", "third", "Running")
    assert [*pods_of(kube)] == ["third-a-0", "third-a-1"]

    # Beyond its minimum, a job gets the pods that there is room for.
    kube("delete", "vcjob", "second", "huge", "third")
    create(kube, sized("wide", 5, minAvailable=2))
    await_pods(kube, "wide", "a-0", "a-1", "a-2")
    wait_until(lambda: "QueueFull" in events_of(kube, "wide"), "a word about the others")
    patch(kube, QUEUES, queue, {"capability": {"cpu": "40m"}})
    await_pods(kube, "wide", "a-0", "a-1", "a-2", "a-3")
    kube("delete", "priorityclass", urgent["name"])


def test_a_queue_counts_pods_as_they_are_and_keeps_no_room_for_refused_ones(kube, operator):
    queue = add_queue(kube, "true", capability={"cpu": "20m"})
    limits = [{"type": "Container", "defaultRequest": {"cpu": "10m"}}]
    create(kube, core_object("LimitRange", "usual", spec={"limits": limits}))
    nobody = {"serviceAccountName": "nobody"}
    create(kube, job("refused", task("a", cpu="20m", pod=nobody), queue=queue))
    await_message(kube, "refused", 'serviceaccount "nobody" not found')
    create(kube, job("plain", task("a", replicas=2), queue=queue))
    await_state(kube, "vcjob", "plain", "Running")
    patch(kube, "vcjob", "plain", {"tasks": [task("a", replicas=2, cpu="1m")]})
    create(kube, job("next", task("a"), queue=queue))
    await_message(kube, "next", "waits for its turn")
    assert [*pods_of(kube)] == ["plain-a-0", "plain-a-1"]

    # Pods that outlive their job still count.
    kube("delete", "vcjob", "plain", "--cascade=orphan")
    create(kube, job("last", task("a"), queue=queue))
    await_message(kube, "last", "waits for its turn")
    kube("delete", "pod", "plain-a-0", "plain-a-1")
    await_state(kube, "vcjob", "next", "Running")


def test_a_closed_queue_starts_nothing_and_closes_when_it_is_empty(kube, operator):
    parent = add_queue(kube, "parent", weight=1)
    child = add_queue(kube, "child", parent=parent)

    def await_queue(name, state):
        wait_until(lambda: status_of(kube, name, QUEUES).get("state") == state, f"{name} {state}")

    create(kube, job("early", task("a"), queue=child))
    await_state(kube, "vcjob", "early", "Running")
    await_queue(child, "Open")
    command(kube, "CloseQueue", parent, "Queue")
    await_queue(child, "Closing")
    create(kube, job("late", task("a"), queue=child))
    await_message(kube, "late", "is closed")
    command(kube, "OpenQueue", parent, "Queue")
    await_queue(child, "Open")
    await_state(kube, "vcjob", "late", "Running")
    command(kube, "CloseQueue", child, "Queue")
    await_queue(child, "Closing")
    kube("delete", "vcjob", "--all")
    await_queue(child, "Closed")
    assert {"default", "root"} <= {*kube.names(QUEUES)}


def test_a_job_scales_to_zero_and_back_and_mounts_its_plugins_volumes(kube, operator):
    only = task("a", f"cat /hosts/a.host; echo; ls /keys/.ssh; {FOREVER}", replicas=2)
    only["template"]["spec"]["containers"][0]["volumeMounts"] = [
        {"name": "zero-svc", "mountPath": "/hosts"},
        {"name": "zero-ssh", "mountPath": "/keys"},
    ]
    create(kube, job("zero", only, plugins={"svc": [], "ssh": []}))
    await_state(kube, "vcjob", "zero", "Running")
    wait_until(lambda: "id_rsa.pub" in kube("logs", "zero-a-1"), "its output")
    assert kube("logs", "zero-a-1").split()[:2] == ["zero-a-0.zero", "zero-a-1.zero"]
    patch(kube, "vcjob", "zero", {"minAvailable": 0, "tasks": [only | {"replicas": 0}]})
    await_pods(kube, "zero")
    assert kube.get("configmap", "zero-svc")["data"]["VC_A_NUM"] == "0"
    assert status_of(kube, "zero")["state"]["phase"] == "Running"
    patch(kube, "vcjob", "zero", {"tasks": [only | {"replicas": 1}]})
    await_pods(kube, "zero", "a-0")
    wait_until(lambda: status_of(kube, "zero").get("running") == 1, "it to run again")
