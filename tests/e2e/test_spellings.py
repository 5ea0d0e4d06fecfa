"""Every reasonable way to write a spec just works."""

import codecs
import json

import pytest
from harness import Covey

YAML = "name: a\nenv:\n  WORD: café 🐦\ncommand: |\n  echo $WORD\n  true\n"
JSON = {"name": "a", "env": {"WORD": "café 🐦"}, "command": "echo $WORD"}
ENCODINGS = {
    "bom": codecs.BOM_UTF8 + YAML.encode(),
    "crlf": YAML.replace("\n", "\r\n").encode(),
    "utf-16-le": codecs.BOM_UTF16_LE + YAML.replace("\n", "\r\n").encode("utf-16-le"),
    "utf-16-be": codecs.BOM_UTF16_BE + YAML.encode("utf-16-be"),
    "json": json.dumps(JSON, separators=(",", ":")).encode(),
    "json-with-tabs": json.dumps(JSON, indent="\t").encode(),
}


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_spec_runs_in_any_common_encoding(covey: Covey, encoding: str) -> None:
    (covey.cwd / "job").write_bytes(ENCODINGS[encoding])
    assert covey("run", "job").texts == ["café 🐦"]


def test_a_spec_may_come_from_standard_input(covey: Covey) -> None:
    with covey.job(YAML).open() as stdin:
        assert covey("run", "-", stdin=stdin).texts == ["café 🐦"]


def test_anchors_merge_keys_quoted_numbers_and_capitals_work(covey: Covey) -> None:
    result = covey.run(
        """
        name: a
        framework: PyTorch
        roles:
          master: &base {replicas: "1", command: echo $RANK/$WORLD_SIZE}
          worker: {<<: *base, replicas: '2'}
        """
    )
    assert sorted(result.texts) == ["0/3", "1/3", "2/3"]


def test_env_values_are_kept_as_typed(covey: Covey) -> None:
    env = "{A: 1.10, B: 007, C: no, D: True, E: 1e3, F: 0x1F}"
    result = covey.run(f"name: a\ncommand: echo $A $B $C $D $E $F\nenv: {env}")
    assert result.texts == ["1.10 007 no True 1e3 0x1F"]
