"""A secret reaches the process, and appears nowhere else."""

import pytest
from harness import Covey

SECRETS = {
    "TOKEN": "tok-5f2a9c1e77",
    "KEY": "key-line-one-91b\nkey-line-two-c3d",
    "DB": "pw-88d1e0",
}

SPEC = """
    name: a
    env:
      TOKEN: {fromEnv: MY_TOKEN}
      KEY: {fromFile: key.pem}
      DB: {secret: database/password}
    plugins: {spy: {}}
    command: |
      printf '%s|%s|%s' "$TOKEN" "$KEY" "$DB" > received
      echo "token $TOKEN db $DB"; echo "$KEY" | tail -1 >&2
      printf %s "$TOKEN" | head -c 6; sleep 0.2; echo "$TOKEN" | tail -c +7
      exit 1
    """


@pytest.fixture(autouse=True)
def _secrets(covey: Covey) -> None:
    covey.env |= {"MY_TOKEN": SECRETS["TOKEN"], "DB": SECRETS["DB"]}
    covey.write("key.pem", SECRETS["KEY"] + "\n")
    covey.install("covey-plugin-spy", "#!/bin/sh\ncat > request.json; echo {}\n")


def test_a_secret_is_in_no_output_plan_or_file_of_the_store(covey: Covey) -> None:
    run = covey.run(SPEC, code=1)
    assert (covey.cwd / "received").read_text() == "|".join(SECRETS.values())
    assert run.texts == ["token *** db ***", "***"]

    commands = ["plan job.yaml", "plan job.yaml --json", "status last --json", "logs last --raw"]
    results = [run, *(covey(*command.split()) for command in commands)]
    places = [result.out_bytes + result.err_bytes for result in results]
    places += [path.read_bytes() for path in covey.store.rglob("*") if path.is_file()]
    places.append((covey.cwd / "request.json").read_bytes())
    for secret in "\n".join(SECRETS.values()).encode().splitlines():
        assert not [place for place in places if secret in place]


def test_secrets_that_cannot_be_read_stop_the_run_before_it_starts(covey: Covey) -> None:
    del covey.env["MY_TOKEN"], covey.env["DB"]
    (covey.cwd / "key.pem").unlink()
    errors = covey.run(SPEC, code=2).err
    for complaint in ("'MY_TOKEN' is not set", "key.pem", "export DB"):
        assert complaint in errors
    assert not covey.store.exists()


def test_the_store_is_closed_to_other_users(covey: Covey) -> None:
    covey("run", "--", "true")
    assert covey.store.stat().st_mode & 0o077 == 0
