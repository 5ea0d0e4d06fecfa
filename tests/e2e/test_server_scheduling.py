"""The server's decisions, seen in real processes on GPUs that are only declared."""

import os
import pwd
from pathlib import Path

import pytest
from harness import Covey, wait_until
from queueing import SLOW_TO_STOP, Bench
from serving import Server, await_state, submit


def test_a_gang_gets_all_of_its_gpus_or_none(covey: Covey, bench: Bench) -> None:
    bench.serve("cpu=8,gpu=4")
    bench.run("pair", "gpu=2")
    bench.submit("gang", "gpu=1", replicas=3)
    assert bench.waiting("gang")["short"]["gpu"] == 1
    assert (bench.order(), bench.server()["used"]["gpu"]) == (["pair"], 2)
    bench.finish("pair")
    bench.await_start("gang", replicas=3)
    assert len(set(bench.gpus_of("gang"))) == 3


def test_jobs_see_distinct_gpus_whatever_their_submitter_sees(covey: Covey, bench: Bench) -> None:
    bench.serve("cpu=8,gpu=4")
    covey.env["CUDA_VISIBLE_DEVICES"] = "7"
    for name, resources in {"a": "gpu=1", "b": "gpu=2", "c": "gpu=1", "none": "cpu=1"}.items():
        bench.run(name, resources)
    assert [bench.gpus_of(name) for name in "abc"] == [["0"], ["1", "2"], ["3"]]
    assert bench.gpus_of("none") == []
    bench.finish("a", "c")
    bench.run("d", "gpu=2")
    assert bench.gpus_of("d") == ["0", "3"]


def test_higher_priority_goes_first_and_then_the_older(covey: Covey, bench: Bench) -> None:
    bench.serve("cpu=1")
    bench.run("blocker", priority=100)
    priorities = {"low": -1, "plain": 0, "high": 5, "later": 5}
    for name, priority in priorities.items():
        covey("submit", bench.spec(name), f"--priority={priority}")
    bench.finish(*priorities, "blocker")
    assert bench.order() == ["blocker", "high", "later", "plain", "low"]


def test_fifo_ignores_priority(covey: Covey, bench: Bench) -> None:
    bench.serve("cpu=1", "--policy", "fifo")
    bench.run("first")
    bench.submit("second")
    bench.submit("urgent", priority=9)
    bench.finish("urgent", "second", "first")
    assert bench.order() == ["first", "second", "urgent"]


def test_preemption_stops_a_whole_gang_with_grace_and_no_retry(covey: Covey, bench: Bench) -> None:
    bench.serve("cpu=8,gpu=2")
    bench.submit("victim", "gpu=1", replicas=2, before=SLOW_TO_STOP, resumable=True)
    bench.await_start("victim", replicas=2)
    urgent = bench.submit("urgent", "gpu=1", priority=5)
    bench.await_file("warned")
    assert bench.waiting(urgent)["obstacle"] == "preempting"
    bench.touch("leave")
    bench.await_start("urgent")
    why = covey("why", "victim", "--json").json
    assert (why["state"], why["cause"]) == ("Queued", "preempted")
    assert f"preempted for job {urgent}" in why["reason"]
    bench.finish("urgent", "victim")
    status = covey.status("victim")
    assert (status["attempt"], status["preemptions"], status["failures"]) == (2, 1, [])
    assert bench.order() == ["victim", "victim", "urgent", "victim", "victim"]


def test_a_victim_that_outstays_its_grace_is_killed(covey: Covey, bench: Bench) -> None:
    bench.serve("cpu=1")
    bench.run("victim", before="trap '' TERM", gracePeriod="0.2s", retries=1)
    bench.run("urgent", priority=1)
    bench.finish("urgent", "victim")
    assert covey.status("victim")["failures"] == []


def test_a_victim_that_exits_0_on_sigterm_has_not_finished(covey: Covey, bench: Bench) -> None:
    bench.serve("cpu=1")
    bench.run("victim", before="trap 'exit 0' TERM", resumable=True)
    bench.run("urgent", priority=1)
    bench.finish("urgent", "victim")
    assert bench.order() == ["victim", "urgent", "victim"]


def test_a_queue_takes_back_its_guarantee_and_no_more(covey: Covey, bench: Bench) -> None:
    bench.serve("cpu=8,gpu=3")
    covey("queue", "create", "lab", "--guarantee", "gpu=1")
    for name in ("oldest", "older", "youngest"):
        bench.run(name, "gpu=1", priority=9, resumable=True)
    bench.run("owner", "gpu=1", queue="lab")
    bench.submit("extra", "gpu=1", queue="lab")
    assert bench.waiting("extra")["obstacle"] == "resources"
    assert [job["name"] for job in covey.jobs() if job["preemptions"]] == ["youngest"]
    assert bench.gpus_of("owner") == bench.gpus_of("youngest")


def test_a_job_that_is_not_resumable_is_stopped_only_for_a_guarantee(
    covey: Covey, bench: Bench
) -> None:
    bench.serve("cpu=8,gpu=2")
    covey("queue", "create", "lab", "--guarantee", "gpu=2")
    bench.run("saves", "gpu=1", resumable=True, priority=5)
    bench.run("plain", "gpu=1")
    urgent = bench.submit("urgent", "gpu=1", priority=5)
    bench.run("beside")
    assert bench.waiting(urgent)["obstacle"] == "resources"
    covey("cancel", urgent)

    bench.run("first", "gpu=1", queue="lab")
    assert [bench.states()[name] for name in ("saves", "plain")] == ["Queued", "Running"]
    bench.run("second", "gpu=1", queue="lab")
    reason = await_state(covey, "plain", "Suspended")["reason"]
    assert "lab takes back its guarantee; it is not `resumable`" in reason
    bench.kill_server()
    covey("server", "start")
    bench.finish("first", "second", "saves")
    assert (bench.states()["plain"], bench.order().count("plain")) == ("Suspended", 1)
    covey("resume", "plain")
    bench.finish("plain")


def test_owners_share_a_queue_and_an_admin_lets_priorities_pass_them(
    covey: Covey, bench: Bench
) -> None:
    server = Server(covey, "--capacity", "cpu=1")
    user = ("--admin", "--unix-user", pwd.getpwuid(os.geteuid()).pw_name)
    alice, bob = (covey("server", "token", "create", name, *user).out.strip() for name in "ab")
    server.use_remotely(alice)
    bench.run("a0", resumable=True)
    bench.submit("a1")
    last = bench.submit("a2", resumable=True)
    server.use_remotely(bob)
    bench.submit("b0")
    assert bench.waiting("b0")["aheadCount"] == 0
    bench.submit("b1", priority=9)
    assert {job["name"] for job in bench.waiting("b0")["ahead"]} == {"b1", "a1"}
    server.use_remotely()
    assert covey("queue", "list", "--json").json[0]["priorityScope"] == "owner"
    bench.release("a0", "b1", "a1", "b0")
    bench.await_start("a2")
    assert bench.order() == ["a0", "b1", "a1", "b0", "a2"]

    assert "owner" in covey("queue", "set", "default", "--priority-scope", "any", code=2).err
    covey("queue", "set", "default", "--priority-scope", "all")
    server.use_remotely(bob)
    bench.run("urgent", priority=1)
    assert covey.status(last)["preemptions"] == 1
    bench.release("urgent", "a2")
    covey("wait", last)
    covey.env.pop("COVEY_TOKEN")


def test_a_ceiling_holds_on_an_idle_server_until_it_is_raised(covey: Covey, bench: Bench) -> None:
    bench.serve("cpu=8,gpu=4")
    covey("queue", "create", "lab", "--ceiling", "gpu=1")
    bench.run("first", "gpu=1", queue="lab")
    bench.submit("second", "gpu=1", queue="lab")
    bench.run("outsider", "gpu=1")
    assert "under its ceiling of 1 GPU" in bench.waiting("second")["message"]
    covey("queue", "set", "lab", "--ceiling", "gpu=2")
    bench.await_start("second")


def test_weights_divide_what_is_contended(covey: Covey, bench: Bench) -> None:
    bench.serve("cpu=8,gpu=4")
    bench.run("blocker", "gpu=4")
    for name, weight in {"light": 1, "heavy": 3}.items():
        covey("queue", "create", name, "--weight", weight)
        spec = bench.spec(name, "gpu=1", queue=name, params={"n": 0}, env={"N": "${{ n }}"})
        covey("submit", spec, "--sweep", "n=1,2,3,4")
    bench.finish("blocker")
    wait_until(lambda: len(bench.order()) == 5, "four jobs to start")
    assert sorted(bench.order()[1:]) == ["heavy", "heavy", "heavy", "light"]


def test_only_jobs_that_cannot_delay_the_head_pass_it(covey: Covey, bench: Bench) -> None:
    bench.serve("cpu=8,gpu=4")
    bench.run("running", "gpu=2", timeout="10h")
    head = bench.submit("head", "gpu=4")
    bench.submit("endless", "gpu=1")
    bench.submit("long", "gpu=1", timeout="11h")
    bench.run("short", "gpu=1", timeout="1h")
    bench.run("cpu-only")
    for name in ("endless", "long"):
        waiting = bench.waiting(name)
        assert (waiting["obstacle"], waiting["reservedFor"]["id"]) == ("reservation", head)
    assert f"Reserved for:  {head} (head" in covey("why", "endless").out
    bench.finish("running", "short")
    bench.await_start("head")
    assert bench.order() == ["running", "short", "cpu-only", "head"]


def test_a_job_that_can_never_fit_is_refused(covey: Covey, bench: Bench) -> None:
    bench.serve("cpu=4,memory=1Gi,gpu=2")
    covey("queue", "create", "lab", "--ceiling", "gpu=1")
    covey("queue", "create", "cpus", "--ceiling", "gpu=0")
    for spec, complaint in {
        bench.spec("a", "gpu=1", replicas=3): "needs 3 GPUs, and the capacity is 2 GPUs",
        bench.spec("b", "cpu=4.5"): "the capacity is 4 CPUs",
        bench.spec("c", "memory=2Gi"): "the capacity is 1Gi of memory",
        bench.spec("d", "gpu=2", queue="lab"): "the ceiling of queue lab is 1 GPU",
        bench.spec("e", "gpu=1", queue="cpus"): "the ceiling of queue cpus is 0 GPUs",
    }.items():
        assert complaint in covey("submit", spec, code=2).err
    assert covey.jobs() == []


def test_a_job_that_no_longer_fits_says_so_and_blocks_nobody(covey: Covey, bench: Bench) -> None:
    bench.serve("cpu=2")
    bench.run("blocker", "cpu=2")
    bench.submit("large", "cpu=2")
    covey("queue", "set", "default", "--ceiling", "cpu=1")
    bench.finish("blocker")
    bench.run("small")
    assert "the ceiling of queue default is 1 CPU" in bench.waiting("large")["message"]
    covey("queue", "set", "default", "--ceiling", "none")
    bench.finish("small", "large")


def test_why_says_what_is_short_what_is_free_and_what_is_ahead(covey: Covey, bench: Bench) -> None:
    bench.serve("cpu=8,memory=4Gi,gpu=4")
    bench.run("running", "cpu=1,memory=1Gi,gpu=3")
    ahead = bench.submit("ahead", "gpu=2")
    job = bench.submit("job", "cpu=1,memory=512Mi,gpu=2", replicas=2)
    waiting = bench.waiting(job)
    assert waiting["needs"] == {"cpu": 2, "memory": 1 << 30, "gpu": 4}
    assert waiting["free"] == {"cpu": 7, "memory": 3 << 30, "gpu": 1}
    assert waiting["short"] == {"cpu": 0, "memory": 0, "gpu": 3}
    assert (waiting["aheadCount"], [other["id"] for other in waiting["ahead"]]) == (1, [ahead])
    text = " ".join(covey("why", job).out.split())
    assert f"Free: cpu=7,memory=3Gi,gpu=1 Short: gpu=3 Ahead: 1 job {ahead}" in text
    assert "short of 3 GPUs" in covey.status(job)["reason"]


def require_enforcement(bench: Bench, resource: str) -> None:
    bench.serve("cpu=2,memory=1Gi")
    if not bench.server()["enforces"][resource]:
        pytest.skip(f"cgroups do not let this user limit {resource}")


def test_a_replica_past_its_memory_is_killed_and_why_says_so(covey: Covey, bench: Bench) -> None:
    require_enforcement(bench, "memory")
    spec = """
        name: a
        params: {mib: 1}
        command: [python, -c, "b'x' * (${{ mib }} << 20)"]
        roles: {worker: {resources: {memory: 64Mi}}}
        """
    covey("wait", submit(covey, spec))
    assert "memory" in covey("wait", submit(covey, spec, "--set", "mib=200"), code=1).err
    assert covey("why", "last", "--json").json["cause"] == "out-of-memory"


def test_a_replica_gets_no_more_cpu_than_it_asked_for(covey: Covey, bench: Bench) -> None:
    require_enforcement(bench, "cpu")
    spin = """
        import time
        wall, cpu = time.monotonic(), time.process_time()
        while time.process_time() - cpu < 0.1:
            pass
        print((time.process_time() - cpu) / (time.monotonic() - wall))
        """
    covey.write("spin.py", spin)
    submit(covey, "{name: a, command: python -S spin.py, roles: {worker: {resources: cpu=0.1}}}")
    # A busy machine can only lower the share.
    assert float(covey("attach", "last").texts[0]) < 0.2


@pytest.mark.parametrize("ending", ["success", "cancel", "suspend", "server-killed"])
def test_no_cgroup_is_left_behind(covey: Covey, bench: Bench, ending: str) -> None:
    require_enforcement(bench, "memory")
    job = bench.submit("job", "cpu=1,memory=64Mi", replicas=2)
    bench.await_start("job", replicas=2)
    await_state(covey, job, "Running")
    # Unlike a glob, os.walk passes over the groups that other tests remove meanwhile.
    found = (Path(directory) for directory, _, _ in os.walk("/sys/fs/cgroup"))
    groups = [group for group in found if group.name.startswith(f"covey-{job}-")]
    assert len(groups) >= 2
    if ending == "server-killed":
        bench.kill_server()
    if ending in ("cancel", "suspend"):
        covey(ending, job)
    else:
        bench.finish("job")
    covey("server", "start")
    wait_until(lambda: bench.server()["used"]["cpu"] == 0, "the server to see the end")
    assert [group for group in groups if group.exists()] == []
