"""Jobs and pipelines that the server submits by the clock."""

import json
import time
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from harness import EXAMPLES, Covey, wait_until
from queueing import Bench
from serving import Server, submit

FOR = "covey.dev/scheduled-for"


def runs_of(covey: Covey, schedule: str) -> list[dict]:
    return covey.jobs("--label", f"covey.dev/schedule={schedule}")[::-1]


def await_runs(covey: Covey, schedule: str, count: int) -> list[dict]:
    wait_until(lambda: len(runs_of(covey, schedule)) >= count, f"{count} runs")
    return runs_of(covey, schedule)


def first_run_after(covey: Covey, schedule: str, moment: float) -> dict:
    def later() -> list[dict]:
        return [run for run in runs_of(covey, schedule) if int(run["labels"][FOR]) > moment]

    return wait_until(later, "a later run")[0]


def test_the_example_runs_until_it_is_paused_or_deleted(bench: Bench) -> None:
    covey = bench.covey
    example = EXAMPLES / "hello/nightly.yaml"
    assert "runs it once" in covey("run", example).err
    nightly = covey("submit", example, "--name", "later", "--json").json
    berlin = datetime.fromisoformat(nightly["nextRunAt"]).astimezone(ZoneInfo("Europe/Berlin"))
    assert (berlin.hour, berlin.minute) == (2, 30) and berlin.weekday() < 5

    schedule = covey("submit", example, "--set", "when=@every 1s").out.strip()
    covey("wait", await_runs(covey, schedule, 2)[0]["id"])
    covey("schedule", "pause", "nightly")
    paused = time.time()
    bench.kill_server()
    listed = covey("schedule", "list", "--json").json
    assert [(it["name"], it["paused"]) for it in listed] == [("later", False), ("nightly", True)]
    time.sleep(1.5)
    resumed = time.time()
    covey("schedule", "resume", schedule)
    assert int(first_run_after(covey, schedule, paused)["labels"][FOR]) > resumed
    covey("schedule", "delete", schedule)
    assert [it["name"] for it in covey("schedule", "--json").json] == ["later"]
    assert "did you mean 'later'" in covey("schedule", "pause", "latr", code=2).err


def test_runs_that_were_missed_come_to_one_with_the_code_as_it_was(bench: Bench) -> None:
    covey = bench.covey
    covey.write("text", "old")
    steps = {"a": {"command": "cp text copy"}, "b": {"after": "a", "command": "cat copy"}}
    schedule = submit(
        covey, json.dumps({"schedule": {"cron": "@every 1s", "overlap": "allow"}, "steps": steps})
    )
    await_runs(covey, schedule, 2)
    covey("server", "stop")
    stopped = time.time()
    covey.write("text", "new")
    time.sleep(3.2)
    started = time.time()
    covey("server", "start")
    late = first_run_after(covey, schedule, stopped)
    covey("schedule", "delete", schedule)
    assert int(late["labels"][FOR]) > started - 1
    assert covey("attach", late["group"]).texts == ["old"]


@pytest.mark.parametrize("overlap", ["skip", "allow", "replace"])
def test_a_run_that_is_due_while_another_goes_on(bench: Bench, overlap: str) -> None:
    covey = bench.covey
    bench.serve("cpu=8")
    schedule = submit(
        covey, f"command: sleep 600\nschedule: {{cron: '@every 1s', overlap: {overlap}}}"
    )
    first = int(await_runs(covey, schedule, 1)[0]["labels"][FOR])

    def has_passed_two_more() -> bool:
        [listed] = covey("schedule", "list", "--json").json
        return datetime.fromisoformat(listed["nextRunAt"]).timestamp() > first + 2

    wait_until(has_passed_two_more, "two more times to pass")
    runs = await_runs(covey, schedule, 1 if overlap == "skip" else 2)
    covey("schedule", "delete", schedule)
    assert (len(runs) == 1) == (overlap == "skip")
    assert (runs[0]["state"] == "Cancelled") == (overlap == "replace")


def test_the_zone_is_the_users_and_a_refusal_is_shown(bench: Bench) -> None:
    covey = bench.covey
    covey("queue", "create", "shut")
    covey.env["TZ"] = "Asia/Kolkata"
    daily = covey("submit", covey.job("command: 'true'\nschedule: '@daily'"), "--json").json
    assert daily["timeZone"] == "Asia/Kolkata" and daily["nextRunAt"].endswith("18:30:00.000Z")
    submit(covey, "command: 'true'\nqueue: shut\nschedule: '@every 1s'")
    covey("queue", "close", "shut")
    wait_until(lambda: "queue shut is closed" in covey("schedule").out, "the refusal")


def test_a_second_schedule_of_one_name_is_pointed_out(bench: Bench) -> None:
    covey = bench.covey
    first = covey("submit", covey.job("command: 'true'\nschedule: '@daily'"))
    assert "another schedule" not in first.err
    assert f"`covey schedule delete {first.out.strip()}`" in covey("submit", "job.yaml").err


def test_a_schedule_runs_only_while_its_owner_has_a_token(bench: Bench) -> None:
    covey = bench.covey
    server = Server(covey)

    def new_token(*flags: str) -> str:
        return covey("server", "token", "create", "alice", *flags).out.strip()

    own = dict(covey.env)
    server.use_remotely(new_token("--admin"))
    schedule = submit(covey, "command: 'true'\nschedule: {cron: '@every 1s', overlap: allow}")
    covey.env = own
    await_runs(covey, schedule, 1)
    covey("server", "token", "revoke", "alice")
    new_token("--unix-user", "nobody")
    wait_until(lambda: "alice no longer has a token" in covey("schedule").out, "the refusal")
    count = len(runs_of(covey, schedule))
    time.sleep(1.2)
    assert len(runs_of(covey, schedule)) == count
    new_token("--admin")
    await_runs(covey, schedule, count + 1)


@pytest.mark.parametrize(
    ("schedule", "message"),
    [
        ("'61 * * * *'", "2:11: error: schedule: '61' is no minute"),
        ("'0 0 * * * *'", "five fields"),
        ("*/5 * * * *", "in quotes"),
        ("'0 0 30 2 *'", "no day of the year"),
        ("{cron: '@daily', timeZone: Europe/Berlim}", "2:38: error: schedule.timeZone"),
        ("{cron: '@daily', overlap: forbid}", "skip, allow"),
    ],
)
def test_a_schedule_that_cannot_work_is_refused(covey: Covey, schedule: str, message: str) -> None:
    assert message in covey("submit", covey.job(f"command: x\nschedule: {schedule}"), code=2).err
