"""What a failure does to the rest of the gang, and what the user is told."""

import pytest
from harness import Covey


def test_one_failure_stops_the_peers_and_the_closing_message_names_it(covey: Covey) -> None:
    result = covey.run(
        """
        name: doomed
        gracePeriod: 10m
        command: |
          if [ $COVEY_RANK = 3 ]; then echo loading; echo bad shard >&2; exit 7; fi
          exec sleep 600
        roles: {worker: {replicas: 2, processes: 2}}
        """,
        code=1,
    )
    status = covey.status()
    assert f"doomed ({status['id']}) failed after" in result.err
    assert "rank 3 (worker-1) exited with code 7" in result.err
    assert "  | loading\n" in result.err
    assert "  | bad shard\n" in result.err
    failure = status["failure"]
    assert (status["state"], failure["rank"], failure["exitCode"]) == ("Failed", 3, 7)
    assert covey.processes() == {}

    suggested = result.err.split("All of its output: covey ")[1].split()
    assert sorted(covey(*suggested).texts) == ["bad shard", "loading"]


def test_peers_that_fail_while_being_stopped_are_not_blamed(covey: Covey) -> None:
    result = covey.run(
        """
        name: a
        command: |
          if [ $COVEY_RANK = 1 ]; then until [ -e ready ]; do sleep 0.02; done; exit 7; fi
          trap 'exit 99' TERM; touch ready
          while :; do sleep 0.05; done
        roles: {worker: {replicas: 2}}
        """,
        code=1,
    )
    assert "rank 1 (worker-1) exited with code 7" in result.err
    assert [failure["rank"] for failure in covey.status()["failures"]] == [1]


@pytest.mark.parametrize(
    ("command", "explanation"),
    [
        ("kill -SEGV $$", "killed by signal 11 (SIGSEGV, segmentation fault)"),
        ("kill -KILL $$", "killed by signal 9 (SIGKILL, often sent when memory runs out)"),
        ("python -c 'import os; os.abort()'", "killed by signal 6 (SIGABRT"),
        ("no-such-program --flag", "exited with code 127 (command not found)"),
        ("[no-such-program]", "could not start: no-such-program: command not found"),
        ("[./job.yaml]", "(is it executable?)"),
    ],
)
def test_an_exit_status_is_decoded(covey: Covey, command: str, explanation: str) -> None:
    assert explanation in covey.run(f"name: a\ncommand: {command}\n", code=1).err


def test_a_retry_restarts_the_whole_gang_on_a_fresh_port(covey: Covey) -> None:
    result = covey.run(
        """
        name: a
        framework: pytorch
        retries: 3
        command: |
          echo attempt=$COVEY_ATTEMPT port=$MASTER_PORT
          [ $COVEY_ATTEMPT = 3 ] && exit 0
          touch "$COVEY_OUTPUT/$COVEY_ATTEMPT.$RANK"
          [ $RANK = 0 ] && exec sleep 600
          until [ -e "$COVEY_OUTPUT/$COVEY_ATTEMPT.0" ]; do sleep 0.02; done
          exit 1
        roles: {worker: {replicas: 2}}
        """
    )
    assert result.values("attempt") == ["1", "1", "2", "2", "3", "3"]
    ports = {(record["attempt"], record["port"]) for record in result.records("port")}
    assert len(ports) == 3
    assert len({port for _, port in ports}) > 1
    assert "restarting the job (retry 1 of 3)" in result.err
    assert covey.status()["attempt"] == 3


def test_all_ranks_draw_on_one_budget_of_retries(covey: Covey) -> None:
    result = covey.run(
        """
        name: a
        retries: {max: 2, backoff: 0}
        command: "[ $COVEY_RANK = $COVEY_ATTEMPT ] && exit 5; exec sleep 600"
        roles: {worker: {replicas: 4}}
        """,
        code=1,
    )
    assert "3 attempts" in result.err
    assert "no retries are left" in result.err
    assert [failure["rank"] for failure in covey.status()["failures"]] == [1, 2, 3]


def test_a_retry_of_one_replica_leaves_the_others_running(covey: Covey) -> None:
    result = covey.run(
        """
        name: a
        retries: {max: 1, scope: replica}
        command: |
          echo run=$COVEY_REPLICA.$COVEY_ATTEMPT
          case $COVEY_REPLICA.$COVEY_ATTEMPT in
            1.1) exit 1;;
            1.2) touch healed;;
            *) until [ -e healed ]; do sleep 0.02; done;;
          esac
        roles: {worker: {replicas: 2}}
        """
    )
    assert result.values("run") == ["0.1", "1.1", "1.2"]


def test_only_the_listed_exit_codes_are_retried(covey: Covey) -> None:
    result = covey.run(
        """
        name: a
        retries: {max: 9, onExitCodes: [75, 128-255], backoff: 0}
        command: case $COVEY_ATTEMPT in 1) exit 75;; 2) kill -9 $$;; *) exit 3;; esac
        """,
        code=1,
    )
    assert "retries.onExitCodes does not list that code" in result.err
    assert covey.status()["attempt"] == 3


def test_a_timeout_fails_the_job_and_is_not_retried(covey: Covey) -> None:
    result = covey.run("{name: a, command: sleep 600, timeout: 1s, retries: 3}", code=1)
    assert "ran past its timeout of 1s" in result.err
    assert covey.status()["attempt"] == 1
    assert covey.processes() == {}


def test_a_timeout_counts_over_all_attempts(covey: Covey) -> None:
    spec = """
        name: a
        command: sleep 0.3; exit 1
        timeout: 2s
        retries: {max: unlimited, backoff: 0}
        """
    assert "ran past its timeout" in covey.run(spec, code=1).err
