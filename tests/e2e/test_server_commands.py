"""What a user does with submitted jobs, through the store and through COVEY_SERVER."""

import json
import os
import signal
from pathlib import Path

import pytest
from harness import EXAMPLES, Covey, bytes_in, open_files_of, read_proc, wait_until
from queueing import SLOW_TO_STOP, Bench, until_exists
from serving import Server, submit


@pytest.fixture(params=["store", "remote"])
def one_cpu(request: pytest.FixtureRequest, bench: Bench) -> Bench:
    """A server with room for one job, reached in each of the two ways."""
    server = Server(bench.covey, "--capacity", "cpu=1")
    if request.param == "remote":
        server.use_remotely()
    return bench


def servers_of(covey: Covey) -> list[int]:
    return [pid for pid in covey.processes() if b"server" in read_proc(pid, "cmdline")[-20:]]


def test_submit_starts_a_private_server_that_stop_ends(covey: Covey) -> None:
    assert "no server is running" in covey("server", "status", code=3).err
    result = covey("submit", "--", "echo", "hello")
    [job] = result.lines
    assert f"covey attach {job}" in result.err
    covey("wait", job)
    server = covey("server", "status", "--json").json
    assert server["addresses"] == [f"unix:{covey.store}/server.sock"]
    assert covey("server", "start", "--json").json["pid"] == server["pid"]
    covey("server", "stop")
    covey.await_no_processes()
    assert "no server is running" in covey("server", "stop").err


def test_20_submits_at_once_start_one_server(covey: Covey) -> None:
    submits = [covey.start("submit", "--", "true") for _ in range(20)]
    ids = {running.finish().out.strip() for running in submits}
    assert len(ids) == 20
    covey("wait", *ids)
    assert servers_of(covey) == [covey("server", "status", "--json").json["pid"]]
    assert (covey.store / "server.log").read_text().count("listening on") == 1


def test_a_job_that_would_start_the_server_is_warned(covey: Covey) -> None:
    nested = ("run", "--", covey.binary, "submit", "--", "true")
    assert "ends with that job" in covey(*nested).err
    covey("server", "start")
    assert "ends with that job" not in covey(*nested).err


def test_looking_at_jobs_needs_no_server_and_starts_none(covey: Covey, bench: Bench) -> None:
    bench.serve("cpu=1")
    bench.run("first", after="echo done")
    bench.submit("second")
    covey("server", "stop")
    assert bench.states() == {"first": "Running", "second": "Queued"}
    assert "covey server start" in covey.status("second")["reason"]
    bench.finish("first")
    assert covey("logs", "first").texts == ["done"]
    covey("server", "status", code=3)


def test_wait_starts_the_server_when_it_comes_to_a_queued_job(covey: Covey, bench: Bench) -> None:
    bench.serve("cpu=1")
    bench.run("ended")
    bench.finish("ended")
    bench.run("first")
    bench.submit("second")
    covey("server", "stop")
    waiting = covey.start("wait", "ended", "first", "second")
    waiting.await_output("succeeded")
    bench.release("first", "second")
    waiting.finish()
    assert bench.server()["capacity"]["cpu"] == 1


def test_wait_leaves_a_stopped_server_stopped_and_says_so(covey: Covey, bench: Bench) -> None:
    bench.serve("cpu=1")
    bench.run("first")
    bench.submit("second")
    bench.release("second")
    waiting = covey.start("wait", "second")
    wait_until(
        lambda: any(file.name.startswith("socket:") for file in open_files_of(waiting.process.pid)),
        "wait to connect",
    )
    covey("server", "stop")
    waiting.await_output("the server has stopped")
    covey("server", "status", code=3)
    covey("server", "start")
    bench.release("first")
    waiting.finish()


def test_a_foreground_server_takes_over_from_a_private_one(covey: Covey, bench: Bench) -> None:
    bench.run("job")
    server = Server(covey, "--capacity", "cpu=7")
    assert bench.server()["pid"] == server.running.process.pid
    assert (bench.server()["capacity"]["cpu"], bench.server()["used"]["cpu"]) == (7, 1)
    assert "already running" in covey("server", code=3).err
    assert "already running" in covey("server", "start", "--capacity", "cpu=1", code=3).err
    bench.finish("job")
    server.running.press_ctrl_c()
    server.running.finish()


@pytest.mark.parametrize(
    "flag", ["--capacity=cpu=lots", "--policy=luck", "--retention=soon", "--snapshot-limit=0"]
)
def test_a_bad_server_flag_leaves_the_running_server_alone(covey: Covey, flag: str) -> None:
    pid = covey("server", "start", "--json").json["pid"]
    assert flag.partition("=")[0] in covey("server", "start", flag, code=2).err
    assert covey("server", "status", "--json").json["pid"] == pid


def test_stop_does_not_claim_that_a_remote_server_is_not_running(covey: Covey) -> None:
    Server(covey).use_remotely()
    covey.env["COVEY_HOME"] = str(covey.root / "laptop")
    assert "only on its own machine" in covey("server", "stop", code=2).err
    covey("server", "status")


def test_wait_exits_as_the_job_did(covey: Covey, one_cpu: Bench) -> None:
    one_cpu.run("bad", after="echo diverged >&2; exit 7")
    assert "still Running" in covey("wait", "bad", "--timeout", "0.1s", code=124).err
    one_cpu.release("bad")
    assert "diverged" in covey("wait", "bad", code=1).err
    why = covey("why", "bad", "--json").json
    assert (why["exitCode"], why["lines"]) == (7, ["diverged"])
    one_cpu.submit("good")
    one_cpu.release("good")
    assert covey("wait", "last", "--json").json["state"] == "Succeeded"
    covey("wait", "bad", "good", code=1)
    assert "did you mean 'good'" in covey("wait", "goood", code=2).err


def test_cancel_returns_once_the_processes_are_gone(covey: Covey, one_cpu: Bench) -> None:
    one_cpu.run("slow", before=SLOW_TO_STOP)
    cancelling = covey.start("cancel", "slow", "--json")
    one_cpu.await_file("warned")
    assert one_cpu.server()["used"]["cpu"] == 1
    assert "being cancelled" in covey("suspend", "slow", code=3).err
    assert cancelling.process.poll() is None
    one_cpu.touch("leave")
    assert cancelling.finish().json["state"] == "Cancelled"
    assert one_cpu.job_processes() == []
    covey("wait", "slow", code=1)
    assert covey("cancel", "slow", "--json").json["state"] == "Cancelled"


def test_cancel_force_cuts_a_grace_period_short(covey: Covey, one_cpu: Bench) -> None:
    one_cpu.run("slow", before=SLOW_TO_STOP)
    patient = covey.start("cancel", "slow")
    one_cpu.await_file("warned")
    covey("cancel", "--force", "slow")
    patient.finish()
    assert one_cpu.job_processes() == []


def test_queued_and_suspended_jobs_can_be_cancelled(covey: Covey, one_cpu: Bench) -> None:
    one_cpu.run("parked")
    covey("suspend", "parked")
    one_cpu.run("running")
    one_cpu.submit("queued")
    assert "before it started" in covey("cancel", "queued", "parked").err
    assert "already ended" in covey("resume", "parked", code=2).err
    one_cpu.finish("running")
    assert one_cpu.order() == ["parked", "running"]
    assert one_cpu.states() == {
        "parked": "Cancelled",
        "running": "Succeeded",
        "queued": "Cancelled",
    }


@pytest.mark.parametrize("action", ["cancel", "suspend"])
def test_a_slow_git_fetch_can_be_interrupted(covey: Covey, bench: Bench, action: str) -> None:
    covey.write("repo/train.sh", "echo trained")
    covey.commit(covey.cwd / "repo", "v1")
    covey.install("git", '#!/bin/sh\ntouch "$E2E_SANDBOX/fetching"; exec sleep 600')
    job = submit(covey, "{name: a, code: {git: repo, ref: v1}, command: sh train.sh}")
    bench.await_file("fetching")
    assert covey.status(job)["state"] == "Starting"
    stopped = covey(action, job, "--json").json
    assert bench.job_processes() == []
    assert stopped["state"] == {"cancel": "Cancelled", "suspend": "Suspended"}[action]
    if action == "suspend":
        (covey.bin / "git").unlink()
        covey("resume", job)
        assert covey("attach", job).texts == ["trained"]


def test_suspend_frees_resources_and_spends_no_retry(covey: Covey, one_cpu: Bench) -> None:
    one_cpu.run("job", retries=1, after='[ "$COVEY_ATTEMPT" = 3 ]')
    assert covey("suspend", "job", "--json").json["state"] == "Suspended"
    assert one_cpu.job_processes() == []
    assert "covey resume" in covey("why", "job").out
    covey("suspend", "job")
    one_cpu.run("other")
    assert covey("resume", "job", "--json").json["state"] == "Queued"
    one_cpu.finish("other", "job")
    status = covey.status("job")
    assert (status["attempt"], [f["attempt"] for f in status["failures"]]) == (3, [2])


def test_a_job_that_is_resumed_while_it_stops_runs_again(covey: Covey, bench: Bench) -> None:
    bench.run("job", before=SLOW_TO_STOP)
    suspending = covey.start("suspend", "job")
    bench.await_file("warned")
    covey("resume", "job")
    bench.touch("leave")
    bench.await_start("job", 2)
    assert "was resumed" in suspending.finish(3).err
    bench.finish("job")


def test_a_timeout_does_not_count_time_parked(covey: Covey, bench: Bench) -> None:
    bench.serve("cpu=1")
    bench.run("job", timeout="10s")
    used = covey("suspend", "job", "--json").json["elapsedSeconds"]
    # This one's timeout is the clock: once it has failed, more than ten seconds have passed.
    bench.submit("clock", timeout="10s")
    assert "past its timeout" in covey("wait", "clock", code=1).err
    assert covey.status("job")["elapsedSeconds"] == used
    bench.release("job")
    covey("resume", "job")
    covey("wait", "job")


def test_logs_and_attach_follow_a_job_from_the_queue_on(covey: Covey, one_cpu: Bench) -> None:
    one_cpu.run("blocker")
    one_cpu.submit("job", before='echo "start $COVEY_ATTEMPT"', after="echo end; exit 4")
    assert covey("logs", "job").out == ""
    logs, attached, left = (
        covey.start(*words, "job") for words in (["logs", "-f"], ["attach"], ["attach"])
    )
    attached.await_output("it is queued: it needs 1 CPU")
    one_cpu.release("blocker")
    left.await_output("start 1")
    left.press_ctrl_c()
    assert left.finish(None).code in (130, -signal.SIGINT)
    covey("suspend", "job")
    covey("resume", "job")
    logs.await_output("start 2")
    one_cpu.release("job")
    assert logs.finish().texts == attached.finish(1).texts == ["start 1", "start 2", "end"]
    assert covey("logs", "job", "--attempt", 1).texts == ["start 1"]
    assert covey("logs", "job", "--tail", 1).texts == ["end"]


def test_ls_filters_jobs_of_both_run_and_submit(covey: Covey, one_cpu: Bench) -> None:
    covey("queue", "create", "lab")
    covey.run("{name: direct, labels: {team: red}, command: 'true'}")
    one_cpu.run("first", labels={"team": "red"})
    one_cpu.submit("second", queue="lab", labels={"team": "blue"})
    covey("run", "--name", "first", "--", "false", code=1)

    def names(*words: str | int) -> list[str]:
        return [job["name"] for job in covey.jobs(*words)]

    assert names() == ["first", "second", "first", "direct"]
    assert names("--limit", 2) == ["first", "second"]
    assert names("--state", "queued") == names("--queue", "lab") == ["second"]
    assert names("--state", "succeeded") == ["direct"]
    assert names("--label", "team=red") == ["first", "direct"]
    assert names("--owner", one_cpu.server()["user"]) == ["second", "first"]
    assert [job["state"] for job in covey.jobs("--name", "first")] == ["Failed", "Running"]
    assert names("--state", "running", "--queue", "lab") == []
    assert "QUEUE" in covey("ls").lines[0]
    assert "covey run" in covey("suspend", "direct", code=2).err


def test_rm_needs_force_for_an_open_job_and_keeps_output(covey: Covey, one_cpu: Bench) -> None:
    running = one_cpu.run("running", before=f'touch "$COVEY_OUTPUT/model"; {SLOW_TO_STOP}')
    one_cpu.submit("queued")
    output = Path(covey.status(running)["output"])
    assert "still running" in covey("rm", running, code=2).err
    assert "still queued" in covey("rm", "queued", code=2).err
    assert "kept the output" in covey("rm", "-f", "queued", running).err
    assert (covey.jobs(), one_cpu.job_processes()) == ([], [])
    assert (output / "model").exists()
    assert not (covey.store / "jobs" / running).exists()

    job = covey("submit", "--json", "--", 'touch "$COVEY_OUTPUT/model"').json
    covey("wait", job["id"])
    covey("rm", "--output", job["id"])
    assert not Path(job["output"]).exists()


def test_a_queue_from_creation_to_deletion(covey: Covey, one_cpu: Bench) -> None:
    covey("queue", "create", "lab", "--weight", 3, "--guarantee", "cpu=0.5")
    assert "already" in covey("queue", "create", "lab", code=3).err
    covey("queue", "set", "lab", "--ceiling", "cpu=1")
    [default, lab] = covey("queue", "list", "--json").json
    assert (default["name"], lab["weight"], lab["guarantee"]["cpu"]) == ("default", 3, 0.5)
    assert lab["ceiling"] == {"cpu": 1, "memory": None, "gpu": None}
    assert (
        covey("queue", "set", "lab", "--ceiling", "none", "--json").json["ceiling"]["cpu"] is None
    )

    one_cpu.run("first", queue="lab")
    one_cpu.submit("second", queue="lab")
    covey("queue", "close", "lab")
    assert " ".join(covey("queue").lines[2].split()) == "lab closed local 3 cpu=0.5 - cpu=1 1 1"
    assert "is closed" in covey("submit", "-q", "lab", "--", "true", code=3).err
    assert "still has 2 jobs" in covey("queue", "delete", "lab", code=3).err
    one_cpu.finish("first", "second")
    covey("queue", "open", "lab")
    covey("wait", covey("submit", "-q", "lab", "--", "true").out.strip())
    covey("queue", "delete", "lab")
    assert "there is no queue 'lab'" in covey("submit", "-q", "lab", "--", "true", code=2).err


def test_a_bad_queue_command_changes_nothing(covey: Covey, bench: Bench) -> None:
    bench.serve("cpu=4,gpu=2")
    covey("queue", "create", "lab", "--guarantee", "gpu=2")
    before = covey("queue", "--json").json
    for words, complaint in {
        "create new --weight 0": "weight",
        "create new --weight nan": "weight",
        "create new --guarantee gpu=1": "would be guaranteed 3 GPUs",
        "create new --ceiling tpu=1": "tpu",
        "create new --target yarn": "YARN",
        "create a/b": "cannot name a queue",
        "set lab --weight 2 --ceiling gpu=1": "more than the queue can have",
        "set lba --weight 2": "did you mean 'lab'",
        "set lab": "say what to change",
        "close": "say which",
    }.items():
        assert complaint in covey("queue", *words.split(), code=2).err
    covey("queue", "delete", "default", code=3)
    assert covey("queue", "--json").json == before


def test_a_template_is_saved_submitted_and_deleted(covey: Covey, one_cpu: Bench) -> None:
    spec = covey.job("name: greet\nparams: {who: world}\ncommand: echo ${{ who }}\n")
    covey("template", "save", "greet", spec)
    assert "who=world" in covey("template").out
    assert covey("template", "show", "greet").out == spec.read_text()
    covey("submit", "--template", "greet", "--set", "who=a; b")
    assert covey("attach", "last").texts == ["a; b"]
    ids = covey("submit", "--template", "greet", "--sweep", "who=x,y").lines
    assert [covey("attach", job).texts for job in ids] == [["x"], ["y"]]
    assert "whom" in covey("submit", "--template", "greet", "--set", "whom=x", code=2).err
    covey("template", "delete", "greet")
    covey("submit", "--template", "greet", code=2)
    assert len(covey.jobs()) == 3


def test_a_job_has_its_submitters_environment_and_not_the_servers(covey: Covey) -> None:
    covey.env["OF_SERVER"] = "1"
    Server(covey).use_remotely()
    del covey.env["OF_SERVER"]
    odd = 'two\nlines = "ü" ${{ x }} $HOME'
    covey.env |= {"ODD": odd, "EMPTY": "", "PWD": str(covey.cwd)}
    dump = "import json, os; print(json.dumps([os.getcwd(), dict(os.environ)]))"
    job = covey("submit", "--", "python", "-c", dump).out.strip()
    directory, seen = json.loads(covey("attach", job).texts[0])
    assert (seen["ODD"], seen["EMPTY"], seen["COVEY_JOB"], seen["PWD"]) == (odd, "", job, directory)
    assert not {"OF_SERVER", "COVEY_TOKEN"} & set(seen)


def test_a_value_that_is_not_utf_8_is_never_silently_changed(covey: Covey) -> None:
    covey.env["LEGACY"] = os.fsdecode(b"caf\xe9")
    result = covey("submit", "--", 'echo "${LEGACY-unset}"')
    assert "LEGACY is not UTF-8" in result.err
    assert covey("attach", "last").texts == ["unset"]
    (covey.cwd / "key").write_bytes(b"\xff\xfe-key")
    for source in ("fromEnv: LEGACY", "fromFile: key"):
        spec = covey.job(f"{{name: a, env: {{KEY: {{{source}}}}}, command: 'true'}}")
        assert "not UTF-8" in covey("submit", spec, code=2).err
    legacy = covey.env.pop("LEGACY")
    for words in (["--", "cat", legacy], ["--output", f"./{legacy}", "--", "true"]):
        assert "not UTF-8" in covey("submit", *words, code=2).err
    assert len(covey.jobs()) == 1


def test_secrets_are_read_at_submission_and_masked(covey: Covey, one_cpu: Bench) -> None:
    covey.env["MY_TOKEN"] = "tok-5f2a9c1e77"
    key = covey.write("key.pem", "key-91bc3d\n")
    one_cpu.run("blocker")
    spec = """
        name: a
        env: {TOKEN: {fromEnv: MY_TOKEN}, KEY: {fromFile: key.pem}}
        command: echo "$TOKEN $KEY" | tee "$E2E_SANDBOX/received"; exit 1
        """
    job = submit(covey, spec)
    key.unlink()
    one_cpu.release("blocker")
    shown = covey("attach", job, code=1)
    assert (covey.root / "received").read_text() == "tok-5f2a9c1e77 key-91bc3d\n"
    assert shown.texts == ["*** ***"]
    covey("server", "stop")
    covey.env.pop("COVEY_SERVER", None)
    assert covey("why", job, "--json").json["lines"] == ["*** ***"]
    for path, content in bytes_in(covey.store).items():
        assert b"tok-5f2a9c1e77" not in content and b"key-91bc3d" not in content, path
    assert "key.pem" in covey("submit", "job.yaml", code=2).err


def test_a_running_server_forgets_an_ended_jobs_environment(covey: Covey, bench: Bench) -> None:
    bench.serve("cpu=1", "--retention", "1s")  # For frequent housekeeping.
    covey.env["MY_TOKEN"] = "tok-5f2a9c1e77"
    bench.run("job")

    def is_stored() -> bool:
        # The log first, since pages move from it to the database.
        files = ("server.db-wal", "server.db")
        return any(b"tok-5f2a9c1e77" in (covey.store / name).read_bytes() for name in files)

    assert is_stored()
    bench.release("job")
    wait_until(lambda: not is_stored(), "the secret to be erased")


@pytest.mark.frameworks
def test_the_pytorch_example_trains_through_submit(covey: Covey) -> None:
    covey.use_conda_env("torch")
    covey.isolate_network()
    covey.env["CUDA_VISIBLE_DEVICES"] = ""
    covey("submit", EXAMPLES / "pytorch/job.yaml", "-n", 1)
    ranks = covey("attach", "last").records("checksum")
    assert len(ranks) == 2
    assert ranks[0]["checksum"] == ranks[1]["checksum"]
    assert float(ranks[0]["last_loss"]) < float(ranks[0]["first_loss"]) / 2


def test_an_imported_manifest_runs_through_submit(covey: Covey, one_cpu: Bench) -> None:
    covey.write("train.sh", 'echo "rank=$RANK world=$WORLD_SIZE mode=$MODE"')
    manifest = """
        apiVersion: v1
        kind: ConfigMap
        metadata: {name: settings}
        data: {MODE: fast}
        ---
        apiVersion: kubeflow.org/v1
        kind: PyTorchJob
        metadata: {name: ddp}
        spec:
          pytorchReplicaSpecs:
            Master: &replica
              template:
                spec:
                  containers:
                    - name: pytorch
                      image: pytorch/pytorch
                      command: [sh, train.sh]
                      envFrom: [{configMapRef: {name: settings}}]
            Worker: *replica
        """
    submit(covey, manifest)
    (covey.cwd / "train.sh").unlink()
    assert "rank=0 world=2 mode=fast" in covey("attach", "ddp").texts


SWEEP = """
    name: tune
    params: {lr: 1, seed: 0}
    sweep: {params: {lr: [0.1, 0.010]}}
    command: echo ${{ lr }} ${{ seed }}
    """


def test_a_sweep_makes_every_combination_of_spec_and_flag(covey: Covey, one_cpu: Bench) -> None:
    answer = covey("submit", covey.job(SWEEP), "--sweep", "seed=1,2", "--json").json
    covey("wait", answer["group"])
    printed = [covey("logs", job).texts[0] for job in answer["ids"]]
    assert printed == ["0.1 1", "0.1 2", "0.010 1", "0.010 2"]
    assert len(covey("submit", "job.yaml", "--set", "lr=5").lines) == 1
    assert covey("ls", "-q", "--group", answer["group"]).lines == answer["ids"][::-1]
    assert "is a sweep" in covey("stacks", answer["group"], code=2).err
    covey("rm", answer["group"])
    assert len(covey.jobs()) == 1


def test_a_sweeps_cap_holds_and_its_id_stands_for_its_jobs(covey: Covey, bench: Bench) -> None:
    bench.serve("cpu=8")
    gate = until_exists("go-$N")
    spec = bench.spec("tune", params={"n": 0}, env={"N": "${{ n }}"}, after=gate)
    bench.release("tune")
    answer = covey("submit", spec, "--sweep", "n=1,2,3,4,5", "--parallel", 2, "--json").json
    ids, group = answer["ids"], answer["group"]
    bench.await_start("tune", replicas=2)
    bench.run("other")
    assert [bench.waiting(job)["obstacle"] for job in ids[2:]] == ["sweep"] * 3
    bench.touch("go-1")
    bench.await_start("tune", replicas=3)
    bench.kill_server()
    covey("server", "start")
    assert "at most 2 jobs at once" in bench.waiting(ids[3])["message"]

    covey("suspend", group)
    assert [covey.status(job)["state"] for job in ids] == ["Succeeded", *["Suspended"] * 4]
    covey("resume", group)
    bench.await_start("tune", 2, replicas=2)
    covey("cancel", group)
    assert [covey.status(job)["attempt"] for job in ids] == [1, 2, 2, 0, 0]


def test_a_bad_sweep_starts_nothing(covey: Covey, bench: Bench) -> None:
    bench.serve("cpu=2")
    covey.job("""
        name: tune
        params: {cpu: 1, a: 1, b: 1}
        command: echo ${{ a }} ${{ b }}
        roles: {worker: {resources: {cpu: "${{ cpu }}"}}}
        """)
    many = ",".join(map(str, range(400)))
    for words, complaint in {
        "--sweep cpu=1,lots": "lots",
        "--sweep cpu=1,2,3": "can never fit",
        "--sweep cpus=1,2": "did you mean 'cpu'",
        "--sweep a": "--sweep",
        "--sweep a=": "no values",
        "--sweep a=1,2,": "empty value",
        "--sweep a=1,2 --sweep a=3": "twice",
        "--sweep a=1,2 --set a=3": "twice",
        "--sweep a=1,2 --parallel 0": "--parallel",
        "--parallel 2": "is for a sweep",
        f"--sweep a={many} --sweep b={many}": "100,000",
    }.items():
        assert complaint in covey("submit", "job.yaml", *words.split(), code=2).err
    assert covey.jobs() == []


def test_a_sweep_whose_jobs_share_an_output_warns(covey: Covey) -> None:
    assert "overwrite" in covey("submit", covey.job(SWEEP), "--output", "./out").err
    own = covey.job(SWEEP + 'output: {path: "out-${{ lr }}"}')
    assert "overwrite" not in covey("submit", own).err


def test_retention_removes_ended_jobs_and_never_output(covey: Covey, bench: Bench) -> None:
    bench.serve("cpu=2", "--retention", "0.5s")
    bench.run("running")
    bench.run("parked")
    covey("suspend", "parked")
    job = covey("submit", "--json", "--", 'echo weights > "$COVEY_OUTPUT/model"').json
    submit(covey, "{name: a, output: {path: kept}, command: 'true'}")
    wait_until(lambda: len(covey.jobs()) == 2, "the ended jobs to be removed")
    assert bench.states() == {"running": "Running", "parked": "Suspended"}
    assert not (covey.store / "jobs" / job["id"]).exists()
    assert Path(job["output"], "model").read_text() == "weights\n"
    assert (covey.cwd / "kept").is_dir()


def test_a_servers_refusal_has_one_prefix(covey: Covey) -> None:
    said = covey("queue", "create", "large", "--guarantee", "gpu=9999", code=2).err
    assert said.startswith("covey: error: guarantee:")
