"""Which jobs are `resumable`, and what becomes of one that is not."""

import contextlib
import json
import sqlite3
from typing import Any

import pytest
from harness import Covey, Word
from manifests import container, kubeflow, replicas, volcano, write
from queueing import Bench
from schemas import validator_of_jobs
from serving import await_state


def native(**fields: Any) -> dict[str, Any]:
    return {"command": "true", **fields}


def tfjob(worker: str, ps: str) -> dict[str, Any]:
    policies = {"Worker": worker, "PS": ps}
    roles = {name: replicas(container("true"), restart=policy) for name, policy in policies.items()}
    return kubeflow("TFJob", roles)


def volcano_job(**spec: Any) -> dict[str, Any]:
    return volcano({"worker": replicas(container("true"))}, **spec)


@pytest.mark.parametrize(
    ("job", "words", "expected"),
    [
        (native(), (), False),
        (native(resumable=True), (), True),
        (native(retries=1), (), True),
        (native(retries={"infrastructure": 1}), (), True),
        (native(retries=1, resumable=False), (), False),
        (native(rules=[{"when": "failed", "then": "restartJob", "max": 2}]), (), True),
        (native(rules=[{"when": "failed", "then": "ignore"}]), (), False),
        (native(roles={"worker": {"elastic": {"min": 1, "max": 2}}}), (), True),
        (native(), ("--retries", 2), True),
        (tfjob("OnFailure", "Never"), (), True),
        (tfjob("OnFailure", "Never"), ("--retries", 0), False),
        (tfjob("Never", "Always"), (), False),
        (volcano_job(), (), False),
        (volcano_job(policies=[{"event": "PodEvicted", "action": "RestartJob"}]), (), True),
    ],
)
def test_a_job_is_resumable_if_it_says_so_or_asks_for_restarts(
    covey: Covey, job: dict[str, Any], words: tuple[Word, ...], expected: bool
) -> None:
    # What is stored, or converted, has to mean the same.
    converted = covey("convert", write(covey, job), "--to", "covey").out
    for file in (write(covey, job), covey.write("converted.yaml", converted)):
        covey("run", file, *words)
        record = covey.store / "jobs" / covey.status()["id"] / "job.json"
        assert json.loads(record.read_text())["charter"]["resumable"] == expected


def test_the_field_is_checked_and_its_loss_is_noted(covey: Covey) -> None:
    validator_of_jobs(covey).validate(native(resumable=True))
    assert "true or false" in covey("check", write(covey, native(resumable="maybe")), code=2).err
    elastic = native(resumable=False, roles={"worker": {"elastic": {"min": 1, "max": 2}}})
    assert "worker is elastic" in covey("check", write(covey, elastic), code=2).err
    for retries, is_lost in ((0, True), (1, False)):
        job = native(resumable=True, retries=retries, framework="pytorch", image="x")
        notes = covey("convert", write(covey, job), "--to", "kubeflow").err
        assert ("cannot say resumable" in notes) == is_lost


def test_jobs_that_were_queued_without_the_field_get_its_default(
    covey: Covey, bench: Bench
) -> None:
    bench.serve("cpu=2")
    bench.run("plain", resumable=True)
    bench.run("retries", retries=1)
    bench.run("urgent", "cpu=2", priority=1)
    bench.kill_server()
    # As a release that preempted any job left them.
    with contextlib.closing(sqlite3.connect(covey.store / "server.db")) as database, database:
        database.execute(
            "UPDATE jobs SET claim = json_remove(claim, '$.resumable'),"
            " record = json_remove(record, '$.charter.resumable'),"
            " spec = json_remove(spec, '$.resumable')"
        )
    covey("server", "start")
    bench.finish("urgent", "retries")
    assert "it waits for `covey resume`" in await_state(covey, "plain", "Suspended")["reason"]
    assert bench.order() == ["plain", "retries", "urgent", "retries"]
