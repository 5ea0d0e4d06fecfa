"""A secret reaches the process, and appears nowhere else."""

import json
import re
from pathlib import Path
from typing import Any

import pytest
from harness import Covey, bytes_in, wait_until
from kube import IMAGE, Kube
from manifests import container, core_object
from sites import Site
from test_kubernetes_access import LEAST, sign_in, token_of_a_user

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
    places += bytes_in(covey.store).values()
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


TOKEN = "hf_Qx7-2024-a1b2c3d4e5f6g7h8"


def holders_of(text: str, directory: Path) -> list[Path]:
    files = bytes_in(directory).items()
    return [path for path, content in files if text.encode() in without_colours(content)]


def without_colours(output: bytes) -> bytes:
    return re.sub(rb"\x1b\[[0-9;]*[A-Za-z]", b"", output)


def test_a_secret_is_masked_as_grep_and_rich_print_it(covey: Covey) -> None:
    pytest.importorskip("rich")
    covey.env["KEY"] = TOKEN
    covey.write(
        "show.py",
        """
        import os
        from rich.console import Console
        from rich.panel import Panel
        from rich.table import Table

        key = os.environ["KEY"]
        Console(force_terminal=True).print(f"rich {key}")
        narrow = Console(force_terminal=True, width=24)
        narrow.print(Panel(key))
        table = Table("key")
        table.add_row(key)
        narrow.print(table)
        """,
    )
    script = "echo grep $KEY | grep --color=always a1b2; python show.py"
    bare = covey.start_program(Path("/bin/sh"), "-c", script).finish().out_bytes
    assert TOKEN.encode() not in bare
    assert without_colours(bare).count(TOKEN[:16].encode()) == 4

    covey.run(json.dumps({"command": script, "env": {"KEY": {"fromEnv": "KEY"}}}))
    shown = without_colours(covey("logs", "last", "--raw").out_bytes).decode()
    assert "grep ***\nrich ***\n" in shown
    assert shown.count("***") == 4
    assert holders_of(TOKEN[:8], covey.store) == holders_of(TOKEN[-6:], covey.store) == []


def test_a_token_is_masked_wherever_it_is_folded_and_as_python_escapes_it(covey: Covey) -> None:
    pytest.importorskip("rich")
    token = "hf_FAKEabcdefghijklmnopqrstuvwxyz01234"
    covey.env |= {"HF_TOKEN": token, "PGPASSWORD": "q7'z\"é\\w4"}
    covey.write(
        "show.py",
        """
        import json, os
        from rich.console import Console
        from rich.panel import Panel
        from rich.table import Column, Table

        key = os.environ["HF_TOKEN"]
        for width in range(40, 80):
            console = Console(force_terminal=width % 2 == 0, width=width)
            console.print("x" * 70 + key, f"https://host/{'x' * 20}?key={key}")
            console.print(Panel(json.dumps({"x" * 20: key}, separators=",:")))
            table = Table(*(Column(overflow="fold") for _ in range(3)))
            table.add_row("1 " * 30, key, "x" * 60)
            console.print(table)
        print(repr(os.environ["PGPASSWORD"]), json.dumps(os.environ["PGPASSWORD"]))
        """,
    )
    assert covey("run", "--", "python", "show.py").texts[-1] == "'***' \"***\""
    shown = without_colours(covey("logs", "last", "--raw").out_bytes).decode()
    assert shown.count("***") >= 160
    assert not [at for at in range(len(token) - 7) if token[at : at + 8] in shown]


def test_a_stopped_server_keeps_no_secret_of_an_ended_job(covey: Covey) -> None:
    covey.env["HF_TOKEN"] = TOKEN
    covey("wait", covey("submit", "--", "true").out.strip())
    covey("server", "stop")
    assert holders_of(TOKEN, covey.store) == []


@pytest.mark.parametrize(
    ("script", "said"),
    [
        ("raise type(key, (Exception,), {})()", "raised ***"),
        ("exec(compile(f'def {key}(): time.sleep(600)\\n{key}()', key, 'exec'))", "in ***"),
    ],
    ids=["class", "stack"],
)
def test_a_secret_as_a_name_in_python_reaches_no_diagnosis(
    covey: Covey, script: str, said: str
) -> None:
    covey.env["HF_TOKEN"] = "hf_w1x2y3z4v5"
    covey.write("train.py", f"import os, time\nkey = os.environ['HF_TOKEN']\nprint('up')\n{script}")
    job = covey.detach("--", "python", "-u", "train.py")
    if "sleep" in script:
        wait_until(lambda: "up" in covey("logs", job).out, "the script to start")
        wait_until(lambda: said in covey("stacks", job).out, "its stack")
        assert "w1x2y3" not in covey("stacks", job, "--json").out
        covey("cancel", job)
    else:
        covey("wait", job, code=1)
        assert said in covey.status(job)["reason"]
    assert holders_of("w1x2y3", covey.store) == []


def test_short_secrets_leave_metrics_whole_and_none_gets_out_as_one(covey: Covey) -> None:
    values = {"ONE": "1", "PORT": "5432", "NAME": "training", "ACCOUNT": "73920174655"}
    covey.env |= values
    spec = {
        "env": {name: {"fromEnv": name} for name in values},
        "metrics": r"training (?P<step>\d+): acc=(?P<acc>\S+)",
        "command": """
            echo covey-metrics step=1 training_loss=0.15432 port=$PORT account=$ACCOUNT
            printf 'covey-metrics coloured=7392\\033[1m0174655\\n'
            echo training 5432: acc=1 user=$NAME; echo pin $PORT""",
    }
    assert covey.run(json.dumps(spec)).texts[-2:] == ["training 5432: acc=1 user=***", "pin ***"]
    latest = covey.status()["metrics"]
    found = {name: (one["step"], one["value"]) for name, one in latest.items()}
    assert found == {"training_loss": (1, 0.15432), "port": (1, 5432), "acc": (5432, 1)}
    assert holders_of(values["ACCOUNT"], covey.store) == []


def test_credentials_that_nobody_declared_are_masked(site: Site, request) -> None:
    credentials = {
        "HF_TOKEN": TOKEN,
        "WANDB_API_KEY": "0123abcd" * 5,
        "AWS_SECRET_ACCESS_KEY": "/Jalr+XUtnFEMI/K7MDENG",
    }
    variables = credentials | {"TOKENIZERS_PARALLELISM": "false", "MAX_TOKENS": "20000000"}
    if site.target == "kubernetes":
        # A pod inherits nothing from this machine, but the site's template may give it some.
        env = [{"name": name, "value": value} for name, value in variables.items()]
        target = {
            "type": "kubernetes",
            "image": IMAGE,
            "pod": {"spec": {"containers": [{"env": env}]}},
        }
        site.covey.set_profile("kubernetes", target)
    elif site.target == "ssh":
        # Nor does a host, but its user's start-up files may.
        exports = "".join(f"export {name}={value}\n" for name, value in variables.items())
        for box in request.getfixturevalue("hosts"):
            box.write(".bashrc", exports)
    else:
        site.covey.env |= variables
    result = site.run(code=1, command=f"echo ${' $'.join(variables)}; exit 1")
    assert result.texts == ["*** *** *** false 20000000"]
    for value in credentials.values():
        assert value not in result.err + site.covey("status", "last", "--json").out


def test_a_plugin_that_fails_shows_no_inherited_credential(covey: Covey) -> None:
    covey.env["HF_TOKEN"] = TOKEN
    covey.install("covey-plugin-spy", '#!/bin/sh\necho "refused $HF_TOKEN" >&2; exit 1\n')
    assert "refused ***" in covey.run(SPEC, code=2).err


def pod_with_secrets(kube: Kube) -> str:
    """Its main container waits for the sidecar, which waits for nothing."""
    for name in ("main", "init", "side", "file"):
        kube.apply(core_object("Secret", name, stringData={"VALUE": f"{name}-q4w5z6", "N": "1"}))
    kube.apply(core_object("ConfigMap", "plain", data={"TOKEN": "map-q4w5z6", "DATA": "imagenet"}))
    shared = {"name": "shared", "mountPath": "/shared"}

    def companion(name: str, script: str, **fields: Any) -> dict[str, Any]:
        return container(script, name, image=IMAGE, **fields)

    reference = {"secretKeyRef": {"name": "side", "key": "VALUE"}}
    side = companion(
        "side",
        "echo side=$VALUE file=$(cat /keys/VALUE) map=$A_TOKEN,$A_DATA; touch /shared/said",
        envFrom=[{"configMapRef": {"name": "plain"}, "prefix": "A_"}],
        env=[{"name": "VALUE", "valueFrom": reference}],
        volumeMounts=[shared, {"name": "keys", "mountPath": "/keys"}],
    )
    sources = [{"secretRef": {"name": "main"}}, {"secretRef": {"name": "no", "optional": True}}]
    pod = {
        "initContainers": [
            companion("init", "echo init=$VALUE", envFrom=[{"secretRef": {"name": "init"}}])
        ],
        "containers": [{"name": "main", "envFrom": sources, "volumeMounts": [shared]}, side],
        "volumes": [
            {"name": "shared", "emptyDir": {}},
            {"name": "keys", "secret": {"secretName": "file"}},
        ],
    }
    command = """
        until [ -e /shared/said ]; do sleep 0.1; done
        echo main=$VALUE copies=$(env | grep -c $VALUE); echo covey-metrics step=$N loss=0.1"""
    return json.dumps({"command": command, "roles": {"worker": {"pod": {"spec": pod}}}})


def test_every_container_of_a_pod_has_its_secrets_masked(kube: Kube) -> None:
    sign_in(kube, token=token_of_a_user(kube, "owner", "admin"))
    result = kube.run(pod_with_secrets(kube))
    assert "this machine supervises" not in result.err
    assert [result.values(name) for name in ("init", "side", "file", "main")] == [["***"]] * 4
    assert result.values("copies") == ["1"]
    assert result.values("map") == ["***,imagenet"]
    assert kube.covey.status()["metrics"]["loss"]["value"] == 0.1
    assert holders_of("q4w5z6", kube.covey.store) == []


def test_a_log_whose_secrets_cannot_be_read_is_left_out(kube: Kube) -> None:
    sign_in(kube, token=token_of_a_user(kube, "least", LEAST))
    result = kube.run(pod_with_secrets(kube))
    assert result.values("main") == ["***"]
    assert result.out.count("this log is left out") == 2
    assert holders_of("q4w5z6", kube.covey.store) == []


def test_an_images_entry_point_has_its_secrets_masked(kube: Kube) -> None:
    kube.covey.env["KEY"] = TOKEN
    pod = {"spec": {"containers": [{"args": ["sh", "-c", "echo key=$KEY; exit 1"]}]}}
    spec = {"env": {"KEY": {"fromEnv": "KEY"}}, "roles": {"worker": {"pod": pod}}}
    assert kube.run(json.dumps(spec), code=1).values("key") == ["***"]
    assert holders_of(TOKEN, kube.covey.store) == []
