"""`hydra/launcher=covey`, from users' Hydra programs."""

import os
import random
import signal
from pathlib import Path

import pytest
from harness import EXAMPLES, Covey, Result, files_in
from hosts import Hosts
from queueing import Bench

pytest.importorskip("hydra")

APP = """
    import logging, os, pathlib, time, hydra
    from hydra.core.hydra_config import HydraConfig
    from omegaconf import OmegaConf

    class Diverged(ArithmeticError): pass

    @hydra.main(version_base=None, config_path="conf", config_name="config")
    def main(config):
        rank, job = os.environ["COVEY_RANK"], HydraConfig.get().job
        assert job.id == os.environ["COVEY_JOB"]
        logging.info("started")
        directory = pathlib.Path(HydraConfig.get().runtime.output_dir)
        if config.lr < 0 and rank == "1":
            while not (directory / "waiting").exists():
                time.sleep(0.02)
            raise Diverged(f"at {config.lr}")
        if config.lr <= 0:
            (directory / "waiting").touch()
            time.sleep(600)
        size = hydra.utils.instantiate(config.model)
        (directory / f"rank{rank}").write_text(f"{job.num} {config.twice} {size}")

    if __name__ == "__main__":
        OmegaConf.register_new_resolver("twice", lambda value: 2 * value)
        main()
"""

CONFIG = """
    lr: 1
    twice: ${twice:${lr}}
    model: {_target_: models.size, layers: 2}
    hydra:
      sweep: {dir: runs}
"""

WORDS = ("--multirun", "hydra/launcher=covey")


def write_app(covey: Covey) -> None:
    covey.write("conf/config.yaml", CONFIG)
    covey.write("models.py", "def size(layers): return 10 * layers")


def multirun(covey: Covey, *overrides: str, code: int = 0) -> Result:
    write_app(covey)
    return covey.python(APP, *WORDS, *overrides, code=code)


def written(runs: Path) -> dict[str, str]:
    return {name: text for name, text in files_in(runs).items() if "/rank" in name}


def test_trials_are_one_group_and_a_failed_one_stops_only_its_own_ranks(bench: Bench) -> None:
    covey = bench.covey
    result = multirun(covey, "lr=-1,2", "hydra.launcher.replicas=2", code=1)
    assert written(covey.cwd / "runs") == {"1/rank0": "1 4 20", "1/rank1": "1 4 20"}
    assert "lr=-1" in (covey.cwd / "runs/0/.hydra/overrides.yaml").read_text()
    assert "#0 failed with Diverged: at -1" in result.out
    assert "on rank 1" in result.err and 'raise Diverged(f"at {config.lr}")' in result.err
    second, first = covey.jobs()
    assert (first["state"], second["state"]) == ("Failed", "Succeeded")
    assert first["group"] == second["group"] is not None


def test_queued_trials_keep_their_config_and_code_without_the_sweeper(bench: Bench) -> None:
    covey = bench.covey
    bench.serve("cpu=1")
    bench.run("blocker")
    write_app(covey)
    sweeper = covey.start_python(APP, *WORDS, "hydra.job.chdir=true")
    sweeper.await_output("#0 : ")
    sweeper.process.kill()
    covey.write("conf/config.yaml", CONFIG.replace("lr: 1", "lr: 7"))
    covey.write("models.py", "def size(layers): return 0")
    bench.release("blocker")
    covey("wait", "last")
    assert written(covey.cwd / "runs") == {"0/rank0": "0 2 20"}


SEEDED = """
    import pathlib, random, sys, hydra, numpy, torch, models
    open("drawn", "w").close()
    torch.set_default_dtype(torch.float64)
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.conv.fp32_precision = "ieee"

    @hydra.main(version_base=None)
    def main(config):
        drawn = random.random(), numpy.random.rand(), torch.rand(1).item()
        settings = torch.get_default_dtype(), torch.backends.cudnn.benchmark
        assert torch.backends.cudnn.conv.fp32_precision == "ieee"
        with open("drawn", "a") as file:
            file.write(" ".join(map(str, (models.size(config.x), *settings, *drawn))) + "\\n")
        pathlib.Path(models.__file__).write_text("def size(layers): return 'edited'")

    if __name__ == "__main__":
        random.seed(7), numpy.random.seed(7)
        if "+seeded=1" in sys.argv:
            torch.manual_seed(7)
        main()
"""


@pytest.mark.frameworks
def test_trials_have_the_scripts_seeds_and_settings_and_its_first_code(bench: Bench) -> None:
    covey = bench.covey
    covey.use_conda_env("torch")

    def drawn(*words: str) -> list[list[str]]:
        write_app(covey)
        covey.python(SEEDED, *words, "hydra.sweeper.max_batch_size=1")
        return [line.split() for line in (covey.cwd / "drawn").read_text().splitlines()]

    [expected] = drawn("--multirun", "+x=1", "+seeded=1")
    two = "hydra.launcher.replicas=2"
    first, first_peer, second, second_peer = drawn(*WORDS, two, "+x=1,2", "+seeded=1")
    assert first == first_peer == expected and second == second_peer
    assert second[:3] == ["20", "torch.float64", "True"] and not {*first[3:]} & {*second[3:]}
    # Only torch is left unseeded.
    rank, peer = drawn(*WORDS, two, "+x=1", "+seeded=numpy")
    assert rank[:5] == peer[:5] == expected[:5] and rank[5] != peer[5]


def test_modules_are_imported_under_the_scripts_seed_and_do_not_reset_it(bench: Bench) -> None:
    covey = bench.covey
    data = "import random\nSPLIT = random.random()\ndef draw(): return SPLIT, random.random()"
    covey.write("data.py", data + "\nrandom.seed(0)")
    script = """
        import random, sys, hydra
        random.seed(int(sys.argv.pop(1)))
        import data
        random.seed(2)
        open("drawn", "w").close()

        @hydra.main(version_base=None)
        def main(config):
            print(*hydra.utils.call({"_target_": "data.draw"}), file=open("drawn", "a"))

        main()
    """
    covey.python(script, "1", *WORDS, "+x=1,2", "hydra.launcher.parallel=1")
    first, second = (line.split() for line in (covey.cwd / "drawn").read_text().splitlines())
    assert first == [str(random.Random(seed).random()) for seed in (1, 2)]
    assert second[0] == first[0] and second[1] != first[1]


def test_ctrl_c_cancels_the_trials(bench: Bench) -> None:
    write_app(bench.covey)
    sweeper = bench.covey.start_python(APP, *WORDS, "lr=0,0", "hydra.launcher.parallel=1")
    sweeper.await_output("#1 : ")
    # Like a signal that comes just before the wait, one to another thread wakes nobody.
    threads = Path(f"/proc/{sweeper.process.pid}/task").iterdir()
    os.kill(min({int(it.name) for it in threads} - {sweeper.process.pid}), signal.SIGINT)
    sweeper.finish(None)
    assert [job["state"] for job in bench.covey.jobs()] == ["Cancelled"] * 2


def test_the_directories_of_trials_on_hosts_come_home(hosts: Hosts) -> None:
    hosts.use_conda_env("torch")
    runs = hosts.covey.root / "elsewhere"
    settings = ("hydra.launcher.target=ssh", "hydra.launcher.replicas=2")
    multirun(hosts.covey, "lr=3", f"hydra.sweep.dir={runs}", *settings)
    assert written(runs) == {"0/rank0": "0 6 20", "0/rank1": "0 6 20"}
    assert (runs / "0/.hydra/config.yaml").exists()


@pytest.mark.frameworks
def test_each_trial_of_the_example_has_a_world_of_its_own(bench: Bench) -> None:
    covey = bench.covey
    covey.use_conda_env("torch")
    covey.write("config.yaml", (EXAMPLES / "hydra/config.yaml").read_text())
    example = (EXAMPLES / "hydra/train.py").read_text()
    covey.python(example, "--multirun", "ranks=1,2", "hydra.sweep.dir=runs", "hydra.job.name=fit")
    for number, world in enumerate((1, 2)):
        directory = covey.cwd / f"runs/{number}"
        assert f"world={world} slope=" in (directory / "fit.log").read_text()
        assert (directory / "slope.pt").exists()
    assert [covey.status(job["id"])["ranks"] for job in covey.jobs()] == [2, 1]
