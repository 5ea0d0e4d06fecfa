"""Plugins can be tuned, dropped and added, and `plan` says which one set what."""

import json

import pytest
from harness import EXAMPLES, Covey


def test_the_example_plugin_gives_each_rank_its_seed(covey: Covey) -> None:
    covey.env["PATH"] += f":{EXAMPLES / 'plugin'}"
    job = EXAMPLES / "plugin/job.yaml"
    assert sorted(covey("run", job).lines) == [
        f"[worker:{rank}] seed={100 + rank} of [100, 101, 102, 103]" for rank in range(4)
    ]
    assert covey("plan", job, "--json").json["processes"][0]["setBy"]["SEED"] == "seed"


def test_a_plugin_sees_the_plan_so_far_and_may_wrap_the_command(covey: Covey) -> None:
    covey.install(
        "covey-plugin-wrap",
        """
        #!/usr/bin/env python3
        import json, sys
        request = json.load(sys.stdin)
        for process in request["processes"]:
            words = [request["options"]["word"], process["env"]["RANK"]]
            process["command"] = ["echo", *words, *process["command"]]
        json.dump({"processes": request["processes"]}, sys.stdout)
        """,
    )
    result = covey.run(
        "{name: a, framework: pytorch, command: [train], plugins: {wrap: {word: hi}}}", "-n", 2
    )
    assert sorted(result.texts) == ["hi 0 train", "hi 1 train"]


def test_a_plugin_that_sends_the_plan_back_changes_nothing(covey: Covey) -> None:
    covey.install(
        "covey-plugin-same",
        """
        #!/usr/bin/env python3
        import json, sys
        json.dump({"processes": json.load(sys.stdin)["processes"]}, sys.stdout)
        """,
    )
    covey.env["TOKEN"] = "secret"
    spec = "name: a\nframework: xgboost\ncommand: train --fast\nenv: {T: {fromEnv: TOKEN}}\n"
    without = covey("plan", covey.job(spec), "-n", 2).lines
    assert covey("plan", covey.job(spec + "plugins: {same: {}}"), "-n", 2).lines[1:] == without[1:]


@pytest.mark.parametrize(
    ("script", "complaint"),
    [
        ("echo no licence >&2; exit 3", "covey-plugin-mine exited with code 3\n  no licence"),
        ("echo not json", "covey-plugin-mine must print a JSON object"),
        ("""echo '{"evn": {}}'""", "did you mean 'env'?"),
        ("""echo '{"env": {"COVEY_RANK": "9"}}'""", "not a variable that a plugin may set"),
        ("""echo '{"files": {"../x": ""}}'""", "must be a relative path"),
    ],
    ids=["fails", "not-json", "unknown-key", "reserved-variable", "file-outside"],
)
def test_a_broken_plugin_is_named_and_nothing_starts(
    covey: Covey, script: str, complaint: str
) -> None:
    covey.install("covey-plugin-mine", f"#!/bin/sh\n{script}\n")
    result = covey.run("{name: a, command: touch ran, plugins: {mine: {}}}", code=2)
    assert complaint in result.err
    assert not (covey.cwd / "ran").exists()
    assert covey.jobs() == []


def test_a_missing_plugin_is_located_with_a_suggestion(covey: Covey) -> None:
    result = covey.run("name: a\ncommand: 'true'\nplugins:\n  pytroch: {}\n", code=2)
    assert "job.yaml:4:3" in result.err
    assert "no covey-plugin-pytroch on PATH" in result.err
    assert "did you mean 'pytorch'?" in result.err


def test_a_built_in_plugin_can_be_tuned_or_dropped(covey: Covey) -> None:
    [usual] = covey.plan("{name: a, framework: pytorch, command: x}")
    [tuned] = covey.plan(
        "{name: a, framework: pytorch, command: x, plugins: {pytorch: {port: 29400}, svc: false}}"
    )
    assert tuned["env"]["MASTER_PORT"] == "29400" != usual["env"]["MASTER_PORT"]
    assert "svc" in usual["setBy"].values()
    assert "svc" not in tuned["setBy"].values()


def test_plan_shows_what_set_each_variable_and_starts_nothing(covey: Covey) -> None:
    job = covey.job("{name: a, framework: pytorch, command: touch ran, env: {DATA: /data}}")
    rows = [line.split() for line in covey("plan", job, "-n", 2).lines]
    for row in (
        ["pytorch", "RANK=1"],
        ["covey", "COVEY_RANK=1"],
        ["svc", "VC_WORKER_NUM=1"],
        ["env", "VC_TASK_INDEX=0"],
        ["spec", "DATA=/data"],
    ):
        assert row in rows
    assert not covey.store.exists()
    assert not (covey.cwd / "ran").exists()


def test_a_process_gets_what_plan_promised(covey: Covey) -> None:
    spec = """
        name: a
        framework: pytorch
        command: [python, -c, "import json, os; print(json.dumps(dict(os.environ)))"]
        roles: {master: {}, worker: {replicas: 2}}
        """
    actual = {env["RANK"]: env for env in map(json.loads, covey.run(spec).texts)}
    job, planned = covey.status()["id"], covey.plan(spec)
    assert len(planned) == 3
    for process in planned:
        promised = {k: v.replace("JOB", job) for k, v in process["env"].items()}
        del promised["MASTER_PORT"]
        assert promised.items() <= actual[promised["RANK"]].items()


def test_ssh_runs_a_command_in_a_replica_with_no_sshd(covey: Covey) -> None:
    covey.isolate_network()
    covey.install("ssh", "#!/bin/sh\necho the system ssh was used; exit 255\n")
    result = covey.run(
        """
        name: a
        plugins: {ssh: true}
        roles:
          boss:
            command: |
              echo input | ssh -o BatchMode=yes worker-1 'echo $COVEY_ROLE $COVEY_REPLICA $(cat)'
              ssh worker-0 exit 9 || echo status $?
          worker: {replicas: 2, command: sleep 600, completion: service}
        """
    )
    assert result.texts == ["worker 1 input", "status 9"]
    assert covey.processes() == {}
