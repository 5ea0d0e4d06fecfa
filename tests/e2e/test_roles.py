"""`dependsOn` and `completion`: when a role starts, and what its end means."""

from harness import Covey


def test_a_role_waits_until_its_dependency_has_succeeded(covey: Covey) -> None:
    result = covey.run(
        """
        name: a
        roles:
          train: {command: cat data, dependsOn: {fetch: succeeded}}
          fetch: {command: sleep 0.3; echo rows > data}
        """
    )
    assert result.texts == ["rows"]


def test_a_role_never_starts_if_its_dependency_fails(covey: Covey) -> None:
    result = covey.run(
        """
        name: a
        roles:
          fetch: {command: exit 4}
          train: {command: touch ran, dependsOn: {fetch: succeeded}}
        """,
        code=1,
    )
    assert "(fetch-0) exited with code 4" in result.err
    assert not (covey.cwd / "ran").exists()


def test_a_service_only_has_to_start_and_is_stopped_at_the_end(covey: Covey) -> None:
    covey.run(
        """
        name: a
        gracePeriod: 10m
        roles:
          cache: {command: sleep 600, completion: service}
          train: {command: "true", dependsOn: {cache: started}}
        """
    )
    assert covey.processes() == {}


def test_a_service_that_crashes_fails_the_job(covey: Covey) -> None:
    spec = """
        name: a
        framework: tensorflow
        roles: {ps: {command: exit 3}, worker: {command: sleep 600}}
        """
    assert "ps-0 exited with code 3" in covey.run(spec, code=1).err


def test_an_evaluator_may_finish_after_the_workers(covey: Covey) -> None:
    result = covey.run(
        """
        name: a
        framework: tensorflow
        gracePeriod: 10m
        roles:
          worker: {command: touch model}
          evaluator:
            command: until [ -e model ]; do sleep 0.02; done; sleep 0.5; echo evaluated
        """
    )
    assert result.lines == ["[evaluator-0] evaluated"]


def test_a_role_that_does_not_finish_in_time_is_stopped_and_the_job_succeeds(covey: Covey) -> None:
    result = covey.run(
        """
        name: a
        gracePeriod: 1s
        roles:
          train: {command: "true"}
          report: {command: sleep 600, completion: finish}
        """
    )
    assert "did not finish within the grace period" in result.err


def test_a_role_overrides_command_and_workdir_and_adds_to_env(covey: Covey) -> None:
    covey.write("jobs/where", "beside the file\n")
    covey.write("jobs/sub/where", "below it\n")
    job = covey.write(
        "jobs/job.yaml",
        """
        name: a
        command: echo $A $B $(cat where)
        env: {A: a, B: b}
        roles:
          plain: {}
          own: {command: echo own $A $B $(cat where), workdir: sub, env: {B: c}}
        """,
    )
    assert sorted(covey("run", job).texts) == ["a b beside the file", "own a c below it"]
