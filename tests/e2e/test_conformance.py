"""The same specs on every target: each must give the same ranks, outcomes, attempts and files."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass, field

import pytest
import yaml
from harness import Covey, files_in
from kube import COVEY_IMAGE, IMAGE
from operating import await_state, create, job_object, start_operator
from queueing import tidy_bench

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


FIXTURE_OF = {"kubernetes": "kube", "slurm": "slurm", "slurm with login": "login", "ssh": "hosts"}


@pytest.mark.parametrize("place", ["local", *FIXTURE_OF])
def test_every_target_agrees(covey: Covey, request: pytest.FixtureRequest, place: str) -> None:
    target = place.split()[0]
    if place != "local":
        request.getfixturevalue(FIXTURE_OF[place])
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


def test_the_operator_agrees(kube) -> None:
    """It removes the pods of earlier attempts, so the jobs print into a volume."""
    printed = kube.add_claim("printed")
    start_operator(kube, ["CoveyJob"], "--agent-image", COVEY_IMAGE)
    for number, case in enumerate(CASES.values()):
        spec = yaml.safe_load(case.spec) | {"image": IMAGE, "output": {"claim": "printed"}}
        if isinstance(spec["command"], str):
            spec["command"] = f"exec >>$COVEY_OUTPUT/{number}; {spec['command']}"
        job = job_object("CoveyJob", f"case-{number}", spec)
        job["metadata"]["annotations"] = {"covey.dev/agent": "true"}
        create(kube, job)
    for number, (name, case) in enumerate(CASES.items()):
        await_state(kube, "coveyjob", f"case-{number}", case.state)
        assert sorted(files_in(printed).get(str(number), "").splitlines()) == case.lines, name


# The server opens its port late, and the client tries it once.
SERVER = "import time, http.server as h; time.sleep(2); h.test(h.SimpleHTTPRequestHandler, port={})"
CLIENT = (
    "import os, socket; socket.create_connection((os.environ['VC_WEB_HOSTS'], {})); print('in')"
)


def ready_job(port: int, **server: int) -> dict:
    web = {"command": ["python", "-c", SERVER.format(port)], "completion": "service", **server}
    client = {"command": ["python", "-c", CLIENT.format(port)], "dependsOn": {"web": "ready"}}
    return {"plugins": {"svc": True}, "roles": {"web": web, "client": client}}


@pytest.mark.parametrize("names_port", [False, True], ids=["any-port", "readyPort"])
def test_a_role_waits_until_another_is_ready(site, names_port: bool) -> None:
    port = 23987 + names_port
    job = ready_job(port, readyPort=port) if names_port else ready_job(port)
    assert "in" in site.run(**job).texts


def test_the_operator_waits_until_a_role_is_ready(kube) -> None:
    start_operator(kube, ["CoveyJob"])
    spec = ready_job(23987, readyPort=23987) | {"image": IMAGE}
    for role in spec["roles"].values():
        role["pod"] = kube.conda_pod("torch")
    create(kube, job_object("CoveyJob", "ready", spec))
    await_state(kube, "coveyjob", "ready", "Succeeded")


@pytest.fixture(params=["local", *FIXTURE_OF, "slurm with sharedDir"])
def target(covey: Covey, request: pytest.FixtureRequest) -> Iterator[str]:
    """Jobs that are submitted there have the `torch` environment, and no place named for files."""
    name = request.param.split()[0]
    if name == "kubernetes":
        kube = request.getfixturevalue("kube")
        kube.set_target(pod=kube.conda_pod("torch"))
    elif request.param in ("ssh", "slurm with login"):
        request.getfixturevalue(FIXTURE_OF[request.param]).use_conda_env("torch")
    else:
        covey.use_conda_env("torch")
    if request.param in ("slurm", "slurm with sharedDir"):
        shared = {"sharedDir": str(covey.root / "shared")} if name != request.param else {}
        request.getfixturevalue("slurm").set_target(**shared)
    for _ in tidy_bench(covey):
        yield name


def test_every_target_keeps_what_a_job_writes(covey: Covey, target: str) -> None:
    covey.write(".gitignore", "ckpt/")
    covey.write(".coveyignore", "cache/")
    covey.write("config", "a\n")
    covey.write("unchanged", "")
    script = """
        mkdir -p ckpt cache ../up; touch cache/big
        for file in ckpt/m.pt config ../up/m $COVEY_OUTPUT/log; do echo $COVEY_ATTEMPT >>$file; done
        test $COVEY_ATTEMPT = 2
    """
    submit = ("submit", covey.job(json.dumps({"command": script, "retries": 1})), "--on", target)

    def results(text: str) -> dict[str, str]:
        return {"ckpt/m.pt": text, "config": f"a\n{text}", "parent-directory/up/m": text}

    def after(runs: int) -> dict[str, str]:
        text = "1\n2\n" * runs
        return {"log": text} | {f"workdir/{name}": text for name, text in results(text).items()}

    first = covey(*submit).out.strip()
    covey("wait", first)
    assert covey.status(first)["workdir"]["names"] == list(results(""))
    assert covey.fetch(first) == after(1)
    second = covey(*submit, "--output", first).out.strip()
    covey("wait", second)
    covey("rm", first)
    assert covey.fetch(second) == after(2)
    kept = files_in(covey.store / "workdirs" / first)
    assert kept == results("1\n2\n")
    assert not list(covey.root.glob("s*/**/unchanged"))


# Lightning's defaults: it saves under ./lightning_logs, and has never heard of Covey.
LIGHTNING = """
import glob, os, time
import lightning, torch

class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(4, 1)

    def training_step(self, batch, index):
        return self.layer(batch).square().mean()

    def on_train_epoch_start(self):
        print(f"begins={self.current_epoch}", flush=True)
        while self.current_epoch == 2 and not saved:
            time.sleep(0.1)

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())

saved = sorted(glob.glob("lightning_logs/*/checkpoints/*.ckpt"), key=os.path.getmtime)
data = torch.utils.data.DataLoader(torch.ones(8, 4), batch_size=2)
trainer = lightning.Trainer(max_epochs=4, enable_progress_bar=False)
trainer.fit(Model(), data, ckpt_path=saved[-1] if saved else None)
os.system("find lightning_logs -type f | xargs sha256sum | sed 's/^/file=/; s/  /:/'")
"""


@pytest.mark.frameworks
@pytest.mark.parametrize("target", ["local", "kubernetes", "slurm with sharedDir"], indirect=True)
def test_lightning_is_interrupted_resumed_and_fetched_whole(covey: Covey, target: str) -> None:
    covey.write("train.py", LIGHTNING)
    covey.write(".gitignore", "lightning_logs/")
    spec = covey.job("command: python train.py\ngracePeriod: 1s")
    job = covey("submit", spec, "--on", target).out.strip()
    covey.start("logs", "-f", job).await_output("begins=2", patience=covey.patience)
    covey("suspend", job)
    covey("resume", job)
    covey("wait", job)
    resumed = covey("logs", job, "--attempt", 2)
    assert resumed.values("begins") == ["2", "3"]
    covey("cp", job, "home")
    home = covey.cwd / "home/workdir"
    fetched = [
        f"{hashlib.sha256(path.read_bytes()).hexdigest()}:{path.relative_to(home)}"
        for path in home.rglob("*")
        if path.is_file()
    ]
    assert sorted(fetched) == resumed.values("file")
    assert any(name.endswith("epoch=3-step=16.ckpt") for name in fetched)
