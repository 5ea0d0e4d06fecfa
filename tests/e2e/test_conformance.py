"""The same specs on every target: each must give the same ranks, outcomes and attempts."""

from dataclasses import dataclass, field

import pytest
from harness import Covey

WHO = "echo who=$COVEY_ROLE-$COVEY_REPLICA/${COVEY_RANK:-none}@$COVEY_ATTEMPT"


@dataclass(frozen=True)
class Case:
    spec: str
    state: str
    attempt: int
    lines: list[str]  # All that must be printed. A process that is stopped prints nothing.
    why: dict[str, object] = field(default_factory=dict)


CASES = {
    "ranks": Case(
        """
        framework: pytorch
        command: echo $COVEY_ROLE $RANK/$WORLD_SIZE $LOCAL_RANK/$LOCAL_WORLD_SIZE $GROUP_RANK
        roles: {master: {processes: 2}, worker: {replicas: 2, processes: 2}}
        """,
        "Succeeded",
        1,
        [f"{'worker' if r > 1 else 'master'} {r}/6 {r % 2}/2 {r // 2}" for r in range(6)],
    ),
    "a service is stopped, and a role waits for another": Case(
        f"""
        command: {WHO}
        roles:
          cache: {{command: sleep 600, completion: service}}
          first: {{}}
          second: {{dependsOn: {{first: succeeded}}}}
        """,
        "Succeeded",
        1,
        ["who=first-0/1@1", "who=second-0/2@1"],
    ),
    "the gang restarts": Case(
        f"""
        retries: 2
        command: >
          case $COVEY_ATTEMPT$COVEY_RANK in 10) sleep 600;; 11) exit 3;; esac; {WHO}
        roles: {{worker: {{replicas: 2}}}}
        """,
        "Succeeded",
        2,
        ["who=worker-0/0@2", "who=worker-1/1@2"],
    ),
    "one replica restarts": Case(
        f"""
        retries: {{max: 1, scope: replica}}
        command: {WHO}; test $COVEY_ATTEMPT$COVEY_RANK != 11
        roles: {{worker: {{replicas: 2}}}}
        """,
        "Succeeded",
        2,
        ["who=worker-0/0@1", "who=worker-1/1@1", "who=worker-1/1@2"],
    ),
    "retries run out": Case(
        f"""
        retries: 1
        command: test $COVEY_RANK = 1 || sleep 600; {WHO}; kill -SEGV $$
        roles: {{worker: {{replicas: 2}}}}
        """,
        "Failed",
        2,
        ["who=worker-1/1@1", "who=worker-1/1@2"],
        {"cause": "signal", "rank": 1, "signal": "SIGSEGV"},
    ),
    "a code that is not retried": Case(
        "retries: {max: 3, onExitCodes: [75]}\ncommand: exit 9",
        "Failed",
        1,
        [],
        {"cause": "exit", "rank": 0, "exitCode": 9},
    ),
    "a missing program": Case(
        "command: [no-such-program]", "Failed", 1, [], {"cause": "start-failed", "exitCode": 127}
    ),
    "the timeout": Case("command: sleep 600\ntimeout: 1s", "Failed", 1, [], {"cause": "timeout"}),
}


@pytest.mark.parametrize("target", ["local", "kubernetes", "slurm"])
def test_every_target_agrees(covey: Covey, request: pytest.FixtureRequest, target: str) -> None:
    if target != "local":
        request.getfixturevalue("kube" if target == "kubernetes" else target)
    started = {
        name: covey.detach(covey.job(case.spec), "--on", target) for name, case in CASES.items()
    }
    covey.patience *= 3
    for name, case in CASES.items():
        covey("wait", started[name], code=0 if case.state == "Succeeded" else 1)
        status = covey.status(started[name])
        assert (status["target"], status["state"]) == (target, case.state), name
        assert status["attempt"] == case.attempt, name
        assert sorted(covey("logs", started[name]).texts) == case.lines, name
        why = covey("why", started[name], "--json").json
        assert {key: why[key] for key in case.why} == case.why, name
