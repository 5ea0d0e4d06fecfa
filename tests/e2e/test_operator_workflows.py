"""Volcano's JobFlow, JobTemplate and CronJob under the operator."""

import signal
from datetime import datetime

import pytest
from harness import wait_until
from operating import (
    NOWHERE,
    await_state,
    conditions,
    create,
    cron_job,
    events_of,
    install_crd,
    job_flow,
    job_object,
    job_template,
    one_task_spec,
    patch,
    start_operator,
)

FLOW = "flow.volcano.sh/v1alpha1"
SCHEDULED = "volcano.sh/cronjob-scheduled-timestamp"


def start(kube, lease="first"):
    """With a lease of its own, an operator need not wait for that of one that was killed."""
    install_crd(kube, FLOW, "jobtemplates")
    kinds = ["VolcanoJob", "JobFlow", "VolcanoCronJob"]
    return start_operator(kube, kinds, "--lease", lease)


def kill(operator):
    operator.send(signal.SIGKILL)
    assert "internal fault" not in operator.finish(None).err


def status_of(kube, kind, name):
    return kube.get(kind, name).get("status", {})


class JobHistory:
    """What becomes of the namespace's jobs from now on, from the API server's own record."""

    def __init__(self, kube):
        self.events = kube.api.watch("vcjob")

    def until(self, is_whole):
        """Return each change as its type, the job's name and the job."""

        def whole():
            seen = [(e["type"], e["object"]["metadata"]["name"], e["object"]) for e in self.events]
            return seen if is_whole(seen) else None

        return wait_until(whole, "the history of the jobs")


def names(changes, change):
    return [name for kind, name, _ in changes if kind == change]


def test_a_flow_runs_each_step_once_in_order_though_the_operator_is_killed(kube):
    operator = start(kube)
    history = JobHistory(kube)
    passes = [{"template": {"spec": {"containers": [{"name": "main", "command": ["true"]}]}}}]
    flow = job_flow(
        "f", {"a": [], "b": ["a"], "c": ["a"], "d": ["b", "c"]}, jobRetainPolicy="delete"
    )
    flow["spec"]["flows"][2]["patch"] = {"jobSpec": {"tasks": passes}}
    create(kube, flow)
    wait_until(lambda: "MissingTemplate" in events_of(kube, "f"), "the flow to wait")
    create(
        kube,
        job_template("a", "true", ttlSecondsAfterFinished=0),
        job_template("b", "true", ttlSecondsAfterFinished=0),
        job_template("c", "false", maxRetry=5),
        job_template("d", "true"),
    )
    for index, step in enumerate("abd"):
        wait_until(
            lambda step=step: f"f-{step}" in status_of(kube, "jf", "f").get("conditions", {}), step
        )
        kill(operator)
        operator = start(kube, f"next-{index}")

    status = await_state(kube, "jf", "f", "Succeed")["status"]
    changes = history.until(lambda seen: len(names(seen, "DELETED")) >= 4)
    assert (
        sorted(names(changes, "ADDED")) == status["completedJobs"] == ["f-a", "f-b", "f-c", "f-d"]
    )
    order = [
        (name, job.get("status", {}).get("state", {}).get("phase")) for _, name, job in changes
    ]
    for earlier, later in ("ab", "ac", "bd", "cd"):
        assert order.index((f"f-{earlier}", "Completed")) < order.index((f"f-{later}", None))
    job = next(job for _, name, job in changes if name == "f-c")
    assert job["spec"]["maxRetry"] == 5
    assert job["metadata"]["labels"] == {
        "volcano.sh/createdByJobFlow": f"{kube.namespace}.f",
        "volcano.sh/createdByJobTemplate": f"{kube.namespace}.c",
    }
    [owner] = job["metadata"]["ownerReferences"]
    assert (owner["kind"], owner["name"], owner["controller"]) == ("JobFlow", "f", True)
    assert status["jobStatusList"][0]["runningHistories"][-1]["state"] == "Completed"
    assert status_of(kube, "jt", "c") == {"jobDependsOnList": ["f-c"]}
    kill(operator)


def test_a_flow_ends_at_a_failure_and_takes_no_job_of_anothers(kube):
    operator = start(kube)
    create(
        kube,
        job_object("VolcanoJob", "taken-bad", one_task_spec("true", NOWHERE)),
        job_template("bad", "false"),
        job_template("next", "true"),
        job_flow("f", {"bad": [], "next": ["bad"]}),
        job_flow("taken", {"bad": []}),
        job_flow("round", {"bad": ["next"], "next": ["bad"]}),
    )
    assert await_state(kube, "jf", "f", "Failed")["status"]["failedJobs"] == ["f-bad"]
    await_state(kube, "jf", "round", "Failed")
    said = wait_until(lambda: events_of(kube, "round").get("FailedValidation"), "the reason")
    assert "spec.flows[1].dependsOn.targets[0]: the steps form a cycle" in said
    wait_until(lambda: "ForeignJob" in events_of(kube, "taken"), "the name to be taken")
    assert kube.names("vcjob") == ["f-bad", "taken-bad"]
    status = wait_until(lambda: status_of(kube, "jf", "taken"), "its status")
    assert status == {"state": {"phase": "Pending"}}
    kill(operator)


def test_a_cron_job_runs_no_time_twice_and_keeps_its_history_short(kube):
    operator = start(kube)
    history = JobHistory(kube)
    spec = {"timeZone": "Asia/Kolkata", "successfulJobsHistoryLimit": 1}
    create(kube, cron_job("tick", "@every 2s", one_task_spec("true"), **spec))
    for index in range(2):
        operator.await_output("SuccessfulCreate\n")
        kill(operator)
        operator = start(kube, f"next-{index}")
    operator.await_output("SuccessfulCreate\n")
    patch(kube, "cronvj", "tick", {"suspend": True})

    def is_at_rest():
        status = status_of(kube, "cronvj", "tick")
        jobs = kube.names("vcjob")
        return (status, jobs) if "active" not in status and len(jobs) == 1 else None

    status, kept = wait_until(is_at_rest, "the history to be cut")

    def shows_the_rest(seen):
        added = names(seen, "ADDED")
        return kept[0] in added and len(added) == len(names(seen, "DELETED")) + 1

    changes = history.until(shows_the_rest)
    added = names(changes, "ADDED")
    assert (added, len(added) >= 3, kept) == (sorted(set(added)), True, added[-1:])
    stamp = kube.get("vcjob", kept[0])["metadata"]["annotations"][SCHEDULED]
    time = datetime.fromisoformat(stamp)
    assert (stamp[-6:], kept[0]) == ("+05:30", f"tick-{time.timestamp():.0f}")
    assert datetime.fromisoformat(status["lastScheduleTime"].replace("Z", "+00:00")) == time
    assert "lastSuccessfulTime" in status
    kill(operator)


def test_a_cron_job_waits_for_a_run_or_replaces_it(kube):
    operator = start(kube)
    history = JobHistory(kube)
    endless = one_task_spec("true", NOWHERE)
    create(
        kube,
        cron_job("one", "@every 1s", endless, concurrencyPolicy="Forbid"),
        cron_job("lost", "@every 1s", endless, timeZone="Mars/Olympus"),
    )
    wait_until(lambda: "ForbidConcurrent" in events_of(kube, "one"), "a run to be held up")
    [first] = kube.names("vcjob")
    assert [job["name"] for job in status_of(kube, "cronvj", "one")["active"]] == [first]
    said = wait_until(lambda: events_of(kube, "lost").get("FailedValidation"), "the reason")
    assert "spec.timeZone: there is no time zone" in said

    patch(kube, "cronvj", "one", {"concurrencyPolicy": "Replace"})
    changes = history.until(lambda seen: len(names(seen, "ADDED")) >= 3)
    turns = [kind for kind, _, _ in changes if kind != "MODIFIED"]
    assert turns[:5] == ["ADDED", "DELETED", "ADDED", "DELETED", "ADDED"]
    kill(operator)


def test_a_covey_job_is_one_job(kube):
    start_operator(kube, ["CoveyJob"])
    fields = {"steps": {"a": {}}, "schedule": "@daily", "after": ["other"]}
    create(kube, job_object("CoveyJob", "many", {"image": "i", "command": "true", **fields}))
    said = conditions(await_state(kube, "coveyjob", "many", "Failed"))["Failed"]["message"]
    assert [key for key in fields if f"spec.{key}: a CoveyJob cannot have this" not in said] == []


@pytest.mark.parametrize("kind", ["JobFlow", "cronjobs"])
def test_these_kinds_need_volcanos_jobs(covey, kind):
    assert "add VolcanoJob" in covey("operator", "--kinds", kind, code=2).err
