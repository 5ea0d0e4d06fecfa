"""Steps that run in order, each with the files of those before it."""

import json
import os
import random
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from harness import CONDA_ENVS, Covey, bytes_in, wait_until
from queueing import Bench, until_exists
from serving import Server, await_state, submit


def steps_of(covey: Covey, pipeline: str) -> dict[str, dict]:
    return {step["name"]: step for step in covey.status(pipeline)["steps"]}


def states_of(covey: Covey, pipeline: str) -> dict[str, str]:
    steps = steps_of(covey, pipeline)
    return {name: step["cause"] or step["state"] for name, step in steps.items()}


def pipeline(**steps: dict) -> str:
    return json.dumps({"name": "p", "steps": steps})


def noting(name: str, then: str = "true", after: tuple[str, ...] = ()) -> dict:
    return {"command": f"echo {name} >> $E2E_SANDBOX/ran; {then}", "after": after}


def ran(covey: Covey) -> list[str]:
    return sorted((covey.root / "ran").read_text().split())


def test_a_step_starts_with_the_files_and_the_output_of_those_before_it(bench: Bench) -> None:
    covey = bench.covey
    covey.write("text", "code\n")
    result = covey.run(
        """
        params: {word: plain}
        env: {WORD: "${{ word }}"}
        steps:
          last:
            after: middle
            command: cat text data/one two "${{ steps.first.output }}/kept"
          first: {command: mkdir data; echo "$WORD" > data/one; echo out > $COVEY_OUTPUT/kept}
          middle: {after: [first], command: cp data/one two}
        """,
        "--set",
        "word=a; $HOME",
    )
    assert result.texts == ["code", "a; $HOME", "a; $HOME", "out"]
    assert all(line.startswith("last [") for line in result.lines)
    assert list(steps_of(covey, "last")) == ["first", "middle", "last"]
    assert not (covey.cwd / "two").exists()
    copied = covey.fetch()
    assert copied["first/kept"] == "out\n" and copied["middle/workdir/two"] == "a; $HOME\n"
    covey("cp", "last:first/kept", "here")
    assert (covey.cwd / "here/kept").read_text() == "out\n"


def test_a_step_that_waits_holds_nothing_and_outlasts_the_server(bench: Bench) -> None:
    covey = bench.covey
    bench.serve("cpu=2")
    big = {"roles": {"worker": {"resources": "cpu=2"}}}
    job = submit(
        covey, pipeline(a=noting("a", until_exists("go")), b=noting("b", after=("a",)) | big)
    )
    assert job.startswith("pipeline-")
    bench.await_file("ran")
    covey("wait", covey("submit", "--", "true").out.strip())
    wait_until(lambda: bench.server()["used"]["cpu"] == 1, "only the first step to hold a CPU")
    waiting = steps_of(covey, job)["b"]["id"]
    assert "it waits for step a" in covey("why", waiting).out
    assert covey("ls", "-q", "--state", "queued").lines == [waiting]
    covey("suspend", waiting)
    covey("resume", waiting)
    bench.kill_server()
    bench.serve("cpu=2")
    assert covey("wait", job, "--timeout", "0.2", code=124) and ran(covey) == ["a"]
    assert "needs its jobs" in covey("rm", "--force", waiting, code=2).err
    bench.touch("go")
    covey("wait", job, code=1)
    assert states_of(covey, job) == {"a": "Succeeded", "b": "cancelled"}


@pytest.mark.parametrize("remote", [False, True])
def test_a_failure_skips_what_needs_it_and_rerun_goes_on(bench: Bench, remote: bool) -> None:
    covey = bench.covey
    if remote:
        Server(covey).use_remotely()
    covey.write("train.sh", "exit 3")
    job = submit(
        covey,
        pipeline(
            a=noting("a", "echo data > data; echo out > $COVEY_OUTPUT/o"),
            b=noting("b", "sh train.sh ${{ steps.a.output }}", ("a",)),
            c=noting("c", "cat model", ("b",)),
            d=noting("d", after=("a",)),
        ),
    )
    assert "step b failed" in covey("wait", job, code=1).err
    assert states_of(covey, job) == {
        "a": "Succeeded",
        "b": "exit",
        "c": "skipped",
        "d": "Succeeded",
    }
    assert "code 3" in covey("why", job).out

    covey.write("train.sh", "cat data $1/o > model")
    same = covey("rerun", job).out.strip()
    covey("wait", same, code=1)
    mended = covey("rerun", same, "--current-code").out.strip()
    assert covey("attach", mended).texts == ["data", "out"]
    assert ran(covey) == ["a", "b", "b", "b", "c", "d"]
    assert steps_of(covey, mended)["a"]["id"] == steps_of(covey, job)["a"]["id"]

    covey("rm", "--output", job)
    assert covey.fetch(mended)["a/o"] == "out\n"
    covey("rm", same, mended)
    assert covey.jobs() == []
    covey("status", job, code=2)


def test_a_reused_step_is_kept_and_an_edit_never_replaces_its_file(bench: Bench) -> None:
    covey = bench.covey
    covey.write("model", "stale")
    use = {
        "after": ["train"],
        "command": f"[ -e $E2E_SANDBOX/mended ]; {until_exists('go')}; cat model",
    }
    old = submit(covey, pipeline(train={"command": "echo trained > model"}, use=use))
    covey("wait", old, code=1)
    bench.touch("mended")
    covey.write("model", "edited")
    edited = covey("rerun", old, "--current-code").out.strip()
    assert "step train wrote model" in covey("wait", edited, code=1).err
    new = covey("rerun", old).out.strip()
    assert "needs its jobs" in covey("rm", steps_of(covey, old)["train"]["id"], code=2).err
    covey("rm", "--output", old, edited)
    bench.touch("go")
    assert covey("attach", new).texts == ["trained"]


def test_where_branches_meet_the_changed_file_wins_and_rivals_are_an_error(bench: Bench) -> None:
    covey = bench.covey
    steps = {
        "root": {"command": "echo old > f"},
        "keeps": {"after": ["root"], "command": "echo old > f; echo same > both"},
        "edits": {"after": ["root"], "command": "echo new > f; echo same > both"},
        "rival": {"after": ["root"], "command": "echo NEW > f"},
        "meets": {"after": ["edits", "keeps", "root"], "command": "cat f both"},
        "clash": {"after": ["edits", "rival"], "command": "cat f"},
    }
    result = covey.run(pipeline(**steps), code=1)
    assert result.texts == ["new", "same"]
    clash = steps_of(covey, "last")["clash"]
    assert clash["state"] == "Failed"
    assert "step edits and step rival left different files of one name: f;" in clash["reason"]


def test_large_files_that_are_only_passed_on_are_stored_once(bench: Bench) -> None:
    covey = bench.covey
    make = "head -c 2000000 /dev/urandom > data; cp data model"
    hide = (
        "cp -p model was; printf x | dd of=model conv=notrunc; printf y >> was; touch -r data model"
    )
    covey.run(pipeline(a={"command": make}, b={"after": ["a"], "command": hide}))
    a, b = (Path(covey.status(it["id"])["workdir"]["path"]) for it in covey.status()["steps"])
    assert (a / "data").samefile(b / "data")
    assert (a / "model").read_bytes() == (a / "data").read_bytes()
    assert (b / "model").read_bytes() == b"x" + (a / "data").read_bytes()[1:]


def test_a_sweep_passes_on_its_best_run(bench: Bench) -> None:
    search = {
        "after": ["data"],
        "command": "cat data; echo ${{ x }} | tee model > $COVEY_OUTPUT/model;"
        " echo covey-metrics loss=${{ x }}; [ ${{ x }} != 1 ]",
        "output": "runs",
        "sweep": {"params": {"x": [2, 1, 3]}, "goal": {"minimize": "loss"}},
    }
    use = {
        "after": ["search"],
        "command": "echo best=$(cat model)$(cat ${{ steps.search.output }}/model)$COVEY_REPLICA",
        "params": {"size": "${{ steps.search.params.x }}"},
        "roles": {"worker": {"replicas": "${{ size }}"}},
    }
    grid = {
        "after": ["use"],
        "command": "echo ${{ y }} > model",
        "sweep": {"params": {"y": [7, 8]}},
    }
    end = {"after": ["grid"], "command": "echo end=$(cat model)"}
    result = bench.covey.run(
        pipeline(data={"command": "echo > data"}, search=search, use=use, grid=grid, end=end)
    )
    assert (result.values("best"), result.values("end")) == (["220", "221"], ["2"])
    assert bench.covey.status("p-search")["best"]["params"] == {"x": "2"}
    assert len(list((bench.covey.cwd / "runs").glob("*/model"))) == 3


def test_ctrl_c_cancels_every_step(bench: Bench) -> None:
    covey = bench.covey
    sweep = {"command": "true", "after": ["a"], "sweep": {"params": {"x": [1]}}}
    spec = pipeline(a={"command": "echo up; sleep 600"}, b=noting("b", after=("a",)), c=sweep)
    running = covey.start("run", covey.job(spec))
    running.await_output("up")
    running.press_ctrl_c()
    running.finish(128 + signal.SIGINT)
    assert set(states_of(covey, "last").values()) == {"cancelled"}
    assert bench.job_processes() == []


def test_after_waits_for_jobs_of_any_kind(bench: Bench) -> None:
    covey = bench.covey
    bench.serve("cpu=4")
    first = submit(covey, f"command: {until_exists('go')}; echo made > file")
    loose = covey.detach("--", "sh", "-c", until_exists("go"))
    grid = covey(
        "submit", covey.job("command: cat file\nsweep: {params: {x: [1, 2]}}"), "--after", first
    ).lines
    search = "command: cat file\nsweep: {params: {x: {uniform: [0, 1]}}, trials: 2}"
    sweep = submit(covey, f"{search}\nafter: [{first}]")
    group = covey.status(grid[0])["group"]
    flags = (f"--after={it}" for it in (first, loose, group, sweep))
    last = covey("submit", *flags, "--", "cat", "file").out.strip()
    assert {covey.status(it)["state"] for it in (*grid, sweep, last)} == {"Queued"}
    bench.touch("go")
    assert covey("attach", last).texts == ["made"]

    failed = submit(covey, "command: exit 1")
    never = covey("submit", "--after", failed, "--", "true").out.strip()
    status = await_state(covey, never, "Cancelled")
    assert (status["attempt"], status["reason"]) == (0, f"skipped, since job {failed} failed")
    assert "submit its file again" in covey("rerun", never, code=2).err
    assert "job.yaml:2:" in covey("submit", covey.job("command: x\nafter: nobody"), code=2).err


def test_after_last_waits_for_a_whole_grid(bench: Bench) -> None:
    covey = bench.covey
    submit(covey, "command: exit ${{ x }}\nsweep: {params: {x: [1, 0]}}")
    await_state(covey, covey("submit", "--after", "last", "--", "true").out.strip(), "Cancelled")


@pytest.mark.parametrize(
    ("steps", "place", "message"),
    [
        (
            "a: {after: [b]}\n  b: {after: [c]}\n  c: {after: [b]}",
            "5:15",
            "cycle: b after c after b",
        ),
        ("a: {after: a}", "3:14", "cycle: a after a"),
        ("prepare: {}\n  b: {after: [prepar]}", "4:15", "did you mean 'prepare'"),
        ("a: {}\n  b: {command: 'x ${{ steps.a.output }}'}", "4:3", "add a to its `after`"),
        ("a: {command: 'x ${{ steps.z.output }}'}", "3:3", "names no step"),
        ("a: {retrys: 1}", "3:7", "did you mean 'retries'"),
        ("a b: {}", "3:3", "cannot name a step"),
        ("- a", "2:1", "a map of names to jobs"),
        ("a: {steps: {b: {}}}", "3:7", "top level"),
    ],
)
def test_mistakes_are_located_and_start_nothing(covey: Covey, steps, place, message) -> None:
    file = covey.job(f"command: 'true'\nsteps:\n  {steps}\n")
    for command in ("check", "plan", "run", "submit"):
        said = covey(command, file, code=2).err
        assert f"job.yaml:{place}: error" in said and message in said
    assert covey.jobs() == []


def test_plan_shows_the_graph_and_convert_keeps_it(covey: Covey) -> None:
    wide = {"after": ["a"], "target": "slurm", "roles": {"worker": {"replicas": 3}}}
    file = covey.job(pipeline(c=noting("c", after=("a", "b")), a=noting("a"), b=noting("b") | wide))
    plan = covey("plan", file, "--json").json
    assert [(s["name"], s["stage"], s["target"], s["processes"]) for s in plan["steps"]] == [
        ("a", 1, "local", 1),
        ("b", 2, "slurm", 3),
        ("c", 3, "local", 1),
    ]
    assert "a, b" in covey("plan", file).lines[-1]
    copy = covey.write("copy.yaml", covey("convert", file).out)
    assert covey("plan", copy, "--json").json == plan
    many = {f"s{n}": {"command": "true"} for n in range(10_001)}
    assert "limit of 10,000 steps" in covey("check", covey.job(pipeline(**many)), code=2).err


def test_secrets_reach_late_steps_and_are_not_kept(bench: Bench) -> None:
    covey = bench.covey
    covey.env["TOKEN"] = "swordfish-in-the-environment"
    covey.write("key", "swordfish-in-a-file\n")
    env = {"A": {"fromEnv": "TOKEN"}, "B": {"fromFile": "key"}}
    late = {"after": ["a"], "env": env, "command": "echo ${#A} ${#B} ${{ x }}; ls"}
    spec = pipeline(a={"command": "true"}, b=late | {"sweep": {"params": {"x": [1]}}})
    assert covey.run(spec).texts == ["28 19 1", "job.yaml"]
    assert covey("attach", covey("rerun", "last").out.strip()).texts == ["28 19 1", "job.yaml"]
    covey("server", "stop")
    assert [
        path for path, content in bytes_in(covey.store).items() if b"swordfish" in content
    ] == []


def target_of(request, covey: Covey, fixture: str) -> dict:
    cluster = request.getfixturevalue(fixture)
    if fixture == "bench":
        return {"type": "local"}
    cluster.set_target()
    settings = json.loads(Path(covey.env["HOME"], ".config/covey/config.yaml").read_text())
    [target] = settings["profiles"].values()
    return target


@pytest.mark.parametrize("target", ["bench", "slurm", "login", "hosts", "kube"])
def test_what_a_step_deletes_is_gone_for_later_steps(request, covey: Covey, target: str) -> None:
    far = target_of(request, covey, target)
    for name in ("stale/ckpt", "both", "again", "kept"):
        covey.write(name, "code\n")
    spec = pipeline(
        a={"command": "echo a | tee made again; mkdir cache; echo a > cache/part"},
        deletes={"after": ["a"], "target": far, "command": "rm -r stale both again made cache"},
        next={"after": ["deletes"], "target": far, "command": "ls -A; echo next > again"},
        beside={"after": ["a"], "command": "echo beside > both"},
        join={"after": ["next", "beside"], "command": "find . -type f | sort; cat both again"},
    )
    covey.patience *= 3
    job = submit(covey, spec)
    covey("wait", job)
    steps = steps_of(covey, job)
    assert covey("logs", steps["next"]["id"]).texts == ["job.yaml", "kept"]
    files = ["./again", "./both", "./job.yaml", "./kept"]
    assert covey("logs", steps["join"]["id"]).texts == [*files, "beside", "next"]
    assert covey.fetch(steps["next"]["id"]) == {"workdir/again": "next\n"}
    assert covey.fetch(steps["a"]["id"])["workdir/made"] == "a\n"


@pytest.mark.parametrize("seed", range(5))
def test_a_chain_of_steps_leaves_what_one_shell_would(bench: Bench, seed: int) -> None:
    covey = bench.covey
    dice = random.Random(seed)
    paths = ["a", "b", "d/a", "d/b", "d/e/a"]
    for path in dice.sample(paths, 3):
        covey.write(path, "code\n")
    by_hand = shutil.copytree(covey.cwd, covey.root / "by-hand")

    def change(number: int) -> str:
        path, other = dice.sample(paths, 2)
        return dice.choice(
            [
                f"mkdir -p d/e; echo {number} >> {path}",
                f"rm -f {path}",
                f"rm -rf {dice.choice(['d', 'd/e'])}",
                f"mkdir -p d/e; [ ! -e {path} ] || mv {path} {other}",
            ]
        )

    show = "grep -r '' --exclude=job.yaml . | sort || true"
    scripts = [f"{change(number)}; {change(-number)}; {show}" for number in range(8)]
    steps = {
        f"s{number}": {"command": script, "after": [f"s{number - 1}"] if number else []}
        for number, script in enumerate(scripts)
    }
    expected = subprocess.check_output(["sh", "-c", "\n".join(scripts)], cwd=by_hand, text=True)
    assert covey.run(pipeline(**steps)).texts == expected.splitlines()


def test_a_deletion_spares_a_newer_file_and_follows_no_link(bench: Bench) -> None:
    covey = bench.covey
    for name in ("data/rows", "edited", "same"):
        covey.write(name, "old\n")
    job = submit(covey, "command: rm -r data edited same")
    covey("wait", job)
    (covey.cwd / "data").rename(covey.root / "data")
    (covey.cwd / "data").symlink_to(covey.root / "data")
    covey.write("edited", "new\n")
    later = submit(covey, "command: cat edited data/rows; test ! -e same", "--after", job)
    assert covey("attach", later).texts == ["new", "old"]
    for flag, earlier in (("--after", later), ("--output", job), ("--output", later)):
        last = submit(covey, "command: cat edited data/rows; test ! -e same", flag, earlier)
        assert covey("attach", last).texts == ["new", "old"]


def test_a_folder_that_became_a_link_leaves_no_copy(bench: Bench) -> None:
    covey = bench.covey
    covey.write("latest/model", "stale\n")
    covey.write("best", "stale\n")
    script = "mkdir run; echo new > run/model; rm -r latest best; ln -s run latest; cp -r run best"
    spec = pipeline(
        a={"command": script},
        b={"after": ["a"], "command": "true"},
        c={"after": ["b"], "command": "ls -A; cat */model"},
    )
    assert covey.run(spec).texts == ["best", "job.yaml", "latest", "run", *["new"] * 3]


@pytest.mark.parametrize("target", ["bench", "slurm", "hosts", "kube"])
def test_the_latest_checkpoint_has_the_latest_times(request, covey: Covey, target: str) -> None:
    far = target_of(request, covey, target)
    for stale in ("step99.pt", "ck/99/w.bin", "ck/1/w.bin"):
        covey.write(stale, "stale")
    # Large enough to become a link when a job ends.
    write = "mkdir -p ck/$n; head -c 1100000 /dev/zero > ck/$n/w.bin; echo > step$n.pt"
    save = f"for n in {{}}; do {write}; sleep 0.03; done"
    forms = ("ck/{}", "ck/{}/w.bin", "step{}.pt")
    newest = "stat -c '%{} %n' {} | sort -r | head -3 | sed 's/.* //'"
    show = "; ".join(newest.format(time, form.format("*")) for time in "yz" for form in forms)
    spec = pipeline(
        a={"target": far, "command": save.format("1 2 3 7 8 9")},
        b={"after": ["a"], "target": far, "command": save.format("10 11")},
        c={"after": ["b", "a"], "target": far, "command": show},
    )
    covey.patience *= 3
    job = submit(covey, spec)
    covey("wait", job)
    last = steps_of(covey, job)["c"]["id"]
    assert covey("logs", last).texts == [form.format(n) for form in forms for n in (11, 10, 9)] * 2
    assert "workdir/step99.pt" not in covey.fetch(last)


LIGHTNING = """
import sys, torch, lightning

class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(1, 1)

    def training_step(self, batch):
        self.log("distance", float(abs(self.current_epoch - 1)))
        return self.layer(batch).sum()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters())

saver = lightning.pytorch.callbacks.ModelCheckpoint("ck", monitor="distance", save_last=True)
trainer = lightning.Trainer(max_epochs=int(sys.argv[1]), callbacks=[saver], logger=False)
trainer.fit(Model(), torch.utils.data.DataLoader(torch.ones(1, 1)), ckpt_path="last")
open("best", "w").write(saver.best_model_path)
"""


@pytest.mark.frameworks
@pytest.mark.parametrize("target", ["bench", "hosts"])
def test_lightning_remembers_its_best_checkpoint(request, covey: Covey, target: str) -> None:
    far = target_of(request, covey, target)
    covey.use_conda_env("torch")
    covey.write("train.py", LIGHTNING)
    train = f"{CONDA_ENVS}/torch/bin/python train.py"
    spec = pipeline(
        a={"command": f"{train} 2"},
        b={"after": ["a"], "target": far, "command": f"{train} 4; test -e $(cat best)"},
        c={"after": ["b"], "command": "ls ck; basename $(cat best)"},
    )
    job = submit(covey, spec)
    covey("wait", job)
    best = "epoch=1-step=2.ckpt"
    assert covey("logs", steps_of(covey, job)["c"]["id"]).texts == [best, "last.ckpt", best]


def test_rerun_takes_over_no_file_that_has_been_replaced(bench: Bench) -> None:
    covey = bench.covey
    steps = {
        "a": {"command": "echo ${{ v }} | tee made > $COVEY_OUTPUT/model", "output": "out/a"},
        "b": {"after": "a", "command": "test -e $E2E_SANDBOX/go; cat ${{ steps.a.output }}/model"},
    }
    spec = json.dumps({"params": {"v": 1}, "steps": steps})
    first = submit(covey, spec)
    covey("wait", first, code=1)
    covey("wait", covey("rerun", first).out.strip(), code=1)
    bench.touch("go")
    covey.write("made", "mine")
    mended = covey("rerun", first, "--current-code").out.strip()
    assert "step a wrote made, and the code has another" in covey("wait", mended, code=1).err
    assert covey("attach", covey("rerun", first).out.strip()).texts == ["1"]
    second = submit(covey, spec, "--set", "v=2")
    covey("wait", second)
    for flags in ([], ["--current-code"]):
        assert "the output of step a, since" in covey("rerun", first, *flags, code=2).err
    covey("rm", second)
    covey("run", "--output", "./out/a", "--", "true")
    assert "the output of step a, since" in covey("rerun", first, code=2).err


def test_each_step_has_a_folder_in_the_pipelines_output(bench: Bench) -> None:
    covey = bench.covey
    save = "echo ${{ v }} > $COVEY_OUTPUT/model; echo covey-metrics loss=${{ v }}"
    grid = {"params": {"v": [3, 4]}, "goal": {"minimize": "loss"}}
    models = " ".join(f"${{{{ steps.{name}.output }}}}/model" for name in "abcd")
    steps = {
        "a": {"params": {"v": 1}},
        "b": {"params": {"v": 2}},
        "c": {"sweep": grid},
        "d": {"params": {"v": 5}, "output": "own"},
        "all": {"after": list("abcd"), "command": f"cat {models} > $COVEY_OUTPUT/models"},
    }
    for value in (1, 6):
        steps["a"]["params"]["v"] = value
        covey.run(json.dumps({"output": "runs", "command": save, "steps": steps}))
        models = covey.cwd / "runs/all" / steps_of(covey, "last")["all"]["id"] / "models"
        assert models.read_text().split() == [str(value), "2", "3", "5"]
    assert sorted(it.read_text() for it in covey.cwd.glob("runs/a/*/model")) == ["1\n", "6\n"]
    assert (covey.cwd / "own/model").exists() and len(list(covey.cwd.glob("runs/c/*/model"))) == 4


def test_each_trial_has_a_folder_on_the_claim(request, covey: Covey, kube) -> None:
    far = target_of(request, covey, "kube")
    kube.add_claim("results")
    trial = {
        "target": far,
        "output": {"claim": "results"},
        "command": "echo ${{ x }} >> $COVEY_OUTPUT/model; echo covey-metrics loss=${{ x }}",
        "sweep": {"params": {"x": [1, 2]}, "parallel": 1, "goal": {"minimize": "loss"}},
    }
    use = {"after": ["a"], "command": "cat ${{ steps.a.output }}/model"}
    covey.patience *= 3
    job = submit(covey, pipeline(a=trial, b=use))
    covey("wait", job)
    steps = steps_of(covey, job)
    assert covey("logs", steps["b"]["id"]).texts == ["1"]
    best = covey.status(steps["a"]["id"])["best"]["id"]
    assert covey.status(best)["output"] == f"claim:results/{best}"
    assert len(covey.jobs("--group", job)) == 3
    again = covey("rerun", best).out.strip()
    assert covey.status(again)["output"] == f"claim:results/{again}"
    covey("cancel", again)


@pytest.mark.parametrize("target", ["slurm", "login", "hosts", "kube"])
def test_what_a_run_here_has_written_reaches_a_cluster(request, covey: Covey, target: str) -> None:
    far = target_of(request, covey, target)
    covey.write(".gitignore", "data")
    covey("run", "--on", "local", "--", "sh", "-c", "mkdir data; echo made > data/x")
    covey.patience *= 3
    later = submit(covey, json.dumps({"target": far, "command": "cat data/x"}), "--after", "last")
    assert covey("attach", later).texts == ["made"]


@pytest.mark.parametrize("target", ["slurm", "login", "hosts", "kube"])
def test_files_and_outputs_cross_targets(request, covey: Covey, target: str) -> None:
    far = target_of(request, covey, target)
    script = "cat file > copy; cd /; cat {}/o > $COVEY_OUTPUT/o; echo {} >> $COVEY_OUTPUT/o"
    search = {"params": {"x": [1, 2]}, "parallel": 1, "goal": {"minimize": "loss"}}
    trial = "echo covey-metrics step=1 loss=${{ x }}; [ ${{ x }} = 1 ] || sleep 600"
    spec = pipeline(
        a={"command": "echo data > file; echo a > $COVEY_OUTPUT/o"},
        b={"after": ["a"], "target": far, "command": script.format("${{ steps.a.output }}", "b")},
        c={
            "after": ["b"],
            "target": far,
            "command": script.format('"$B"', "c") + "; " + trial,
            "env": {"B": "${{ steps.b.output }}"},
            "sweep": search | {"earlyStop": {"minSteps": 1}},
        },
        d={"after": ["c"], "command": "cat copy ${{ steps.c.output }}/o; ls -A"},
    )
    covey.patience *= 3
    job = submit(covey, spec)
    covey("wait", job)
    steps = steps_of(covey, job)
    assert covey("logs", steps["d"]["id"]).texts == ["data", *"abc", "copy", "file", "job.yaml"]
    trials = covey.status(steps["c"]["id"])["trials"]
    assert [trial["cause"] for trial in trials] == [None, "stopped-early"]


def test_another_user_sees_states_and_can_use_nothing(bench: Bench) -> None:
    covey = bench.covey
    if os.geteuid() != 0:
        pytest.skip("only root can run jobs as another user")
    server = Server(covey)
    sweep = {"params": {"x": [1]}, "goal": {"minimize": "loss"}}
    job = submit(covey, pipeline(a={"command": "echo covey-metrics loss=0.4242", "sweep": sweep}))
    covey("wait", job)
    inner = steps_of(covey, job)["a"]["id"]
    assert covey.status(inner)["best"]["value"] == 0.4242
    token = covey("server", "token", "create", "guest", "--unix-user", "nobody").out.strip()
    server.use_remotely(token)
    assert states_of(covey, job) == {"a": "Succeeded"}
    assert "0.4242" not in covey("status", job, "--json").out + covey("status", inner, "--json").out
    assert "Succeeded" in covey("status", job).out + covey("status", inner).out
    for words in (("cancel", job), ("rerun", job), ("submit", "--after", job, "--", "true")):
        assert "is not guest's" in covey(*words, code=None).err
