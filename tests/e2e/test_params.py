"""Parameters, `--set` and the command line's other overrides."""

import json

import pytest
from harness import Covey

AWKWARD = [
    "two  words",
    'it\'s "x"',
    "$HOME `id` $(id); *",
    "{a: [1]} #",
    "007",
    "",
    "${{ v }}",
    "a\\\nb",
]


@pytest.mark.parametrize(
    "command",
    [
        "python show.py ${{ v }} x${{ v }}",
        "python show.py \"${{ v }}\" 'x${{ v }}'",
        "[python, show.py, '${{ v }}', 'x${{ v }}']",
    ],
    ids=["bare", "quoted", "list"],
)
def test_a_value_reaches_the_program_as_exactly_that_text(covey: Covey, command: str) -> None:
    covey.write("show.py", "import json, os, sys; print(json.dumps([*sys.argv, os.environ['V']]))")
    spec = "name: a\nparams: {v: default}\nenv: {V: '${{ v }}'}\ncommand: " + command
    for value in AWKWARD:
        [text] = covey.run(spec, "--set", f"v={value}").texts
        assert json.loads(text) == ["show.py", value, f"x{value}", value]


def test_a_parameter_can_size_the_job_and_dollars_stay_the_shells(covey: Covey) -> None:
    covey.env["INHERITED"] = "mine"
    spec = """
        name: a
        params: {n: 1, lr: 0.10}
        command: echo ${{ lr }} $INHERITED ${COVEY_RANK}
        roles:
          worker:
            replicas: ${{ n }}
        """
    assert sorted(covey.run(spec, "--set", "n=2").texts) == ["0.10 mine 0", "0.10 mine 1"]


def test_a_mistyped_parameter_gets_a_suggestion(covey: Covey) -> None:
    spec = "name: a\nparams: {epochs: 1}\ncommand: echo ${{ %s }}"
    assert "did you mean 'epochs'?" in covey.run(spec % "epoch", code=2).err
    assert "did you mean 'epochs'?" in covey.run(spec % "epochs", "--set", "epoch=2", code=2).err


def test_flags_override_the_file(covey: Covey) -> None:
    spec = "{name: a, command: echo $A $WORLD_SIZE, env: {A: file}}"
    result = covey.run(spec, "-f", "pytorch", "--replicas", 2, "-n", 2, "-e", "A=flag")
    assert result.texts == ["flag 4"] * 4


def test_words_after_the_dashes_are_the_programs_own(covey: Covey) -> None:
    words = ["--help", "-n", "a b", "$HOME", "${{ x }}", "--"]
    assert covey("run", "--", "printf", r"%s\n", *words).texts == words


def test_every_rank_shares_one_output_directory_that_a_later_run_can_reuse(covey: Covey) -> None:
    covey("run", "-n", 2, "--", 'touch "$COVEY_OUTPUT/$COVEY_RANK"')
    listing = ("--", 'ls "$COVEY_OUTPUT"')
    assert covey("run", "--output", "last", *listing).texts == ["0", "1"]
    assert covey("run", *listing).texts == []
    covey.write("kept/model", "")
    assert covey("run", "--output", "kept", *listing).texts == ["model"]


def test_an_output_that_names_no_job_or_directory_is_pointed_out(covey: Covey) -> None:
    covey("run", "--name", "resnet", "--", "true")
    assert "no job or directory 'resent'" in covey("run", "--output", "resent", "--", "true").err
