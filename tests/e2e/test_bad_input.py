"""Bad input is located and explained, all at once, and starts nothing."""

import pytest
from harness import EXAMPLES, Covey

THREE_MISTAKES = """
    name: a
    framework: pytroch
    command: touch ran
    timeout: soon
    roles:
      worker:
        replcas: 2
    """

LAUGHS = "x0: &x0 [a, a, a, a, a, a, a, a, a, a]\n" + "".join(
    f"x{n}: &x{n} [{', '.join([f'*x{n - 1}'] * 10)}]\n" for n in range(1, 12)
)


@pytest.mark.parametrize("command", ["run", "check", "plan"])
def test_every_mistake_gets_its_place_a_caret_and_a_suggestion(covey: Covey, command: str) -> None:
    covey.job(THREE_MISTAKES)
    result = covey(command, "job.yaml", code=2)
    lines = result.err.splitlines()
    for place, field, culprit in (
        ("2:12", "framework", "pytroch"),
        ("4:10", "timeout", "soon"),
        ("7:5", "roles.worker", "replcas"),
    ):
        [at] = [n for n, line in enumerate(lines) if line.startswith(f"job.yaml:{place}: error")]
        assert field in lines[at]
        assert lines[at + 2].index("^") == lines[at + 1].index(culprit)
    assert "did you mean 'pytorch'?" in result.err
    assert "did you mean 'replicas'?" in result.err
    assert result.out == ""
    assert not covey.store.exists()
    assert not (covey.cwd / "ran").exists()


def test_check_reports_on_every_file_in_json(covey: Covey) -> None:
    covey.job(THREE_MISTAKES)
    good = EXAMPLES / "pytorch/job.yaml"
    reports = covey("check", "--json", "job.yaml", "missing.yaml", good, code=2).json
    assert [report["valid"] for report in reports] == [False, False, True]
    places = [(mistake["line"], mistake["column"]) for mistake in reports[0]["diagnostics"]]
    assert places == [(2, 12), (4, 10), (7, 5)]


MISTAKES = {
    "duplicate-key": ("retries: 1\nretries: 2", "job.yaml:4:1"),
    "syntax": ("env: {A: [}", "job.yaml:3:"),
    "tab": ("env:\n\tA: b", "tab"),
    "negative": ("roles: {worker: {replicas: -1}}", "roles.worker.replicas"),
    "quantity": ("roles: {worker: {resources: {memory: lots}}}", "resources.memory"),
    "two-masters": ("framework: pytorch\nroles: {master: {replicas: 2}}", "roles.master.replicas"),
    "chief-and-master": ("framework: tensorflow\nroles: {chief: {}, master: {}}", "not both"),
    "only-a-ps": ("framework: tensorflow\nroles: {ps: {}}", "worker"),
    "only-services": ("roles: {a: {completion: service}}", "no role is `required`"),
    "unknown-dependency": ("roles: {fetch: {}, b: {dependsOn: {fech: started}}}", "'fetch'?"),
    "cycle": ("roles: {a: {dependsOn: {b: started}}, b: {dependsOn: {a: started}}}", "dependsOn"),
    "no-workdir": ("workdir: nowhere", "there is no directory"),
    "newer-version": ("version: 2", "version"),
    "too-large": ("#" + "x" * (4 << 20), "4 MiB"),
    "too-deep": ("env: " + "[" * 100_000 + "]" * 100_000, "64"),
    "too-many-nodes": (LAUGHS, "100,000"),
    "too-many-processes": ("roles: {worker: {replicas: 1000, processes: 101}}", "100,000"),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_bad_spec_is_refused_with_its_reason(covey: Covey, mistake: str) -> None:
    text, reason = MISTAKES[mistake]
    errors = covey.run(f"name: a\ncommand: 'true'\n{text}\n", code=2).err
    assert "job.yaml" in errors
    assert reason in errors
    assert len(errors) < 2000
    assert not covey.store.exists()


@pytest.mark.parametrize(
    "content",
    [b"", b"- a list", b"import torch\nprint(1)\n", bytes(range(256))],
    ids=["empty", "list", "python", "binary"],
)
def test_a_file_that_is_no_spec_is_refused(covey: Covey, content: bytes) -> None:
    (covey.cwd / "thing").write_bytes(content)
    assert "thing" in covey("run", "thing", code=2).err
