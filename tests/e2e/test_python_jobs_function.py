"""`covey.run`, from users' scripts. Those make their own assertions, and exit with 0."""

import signal

import pytest
from harness import EXAMPLES, Covey, paths_in, wait_until
from kube import Kube
from slurm import Slurm

SLEEPER = """
    import covey, time
    def sleep():
        print("asleep")
        time.sleep(600)
    try:
        covey.run(sleep, replicas=2, grace_period=600)
    except KeyboardInterrupt:
        print("interrupted", covey.Client().status("sleep").state)
"""

# What has to hold on every target. `run` is covey.run, aimed at one.
JOURNEY = """
    import dataclasses, os, pytest, sys
    import shapes.square
    @dataclasses.dataclass
    class Report:
        rank: int
        area: int
        text: str
        blob: bytes = dataclasses.field(repr=False)
    def work(side, *, blob):
        import lazy
        print("working")
        rank = int(os.environ["COVEY_RANK"])
        open(os.environ["COVEY_OUTPUT"] + f"/kept{rank}", "w").close()
        return Report(rank, lazy.twice(shapes.square.area(side)), open("data/a").read(), blob)
    blob = os.urandom(3 << 20)
    reports = run(work, [3], {"blob": blob}, replicas=2, processes=2, files=["data"], output="out")
    assert reports == [Report(rank, 18, "text", blob) for rank in range(4)]
    assert sorted(os.listdir("out")) == [f"kept{rank}" for rank in range(4)]

    def fail():
        import time
        if os.environ["COVEY_RANK"] == "0":
            time.sleep(600)
        raise shapes.square.NotSquare(2, int(os.environ["COVEY_ATTEMPT"]))
    with pytest.raises(shapes.square.NotSquare, match="2 by 2") as caught:
        run(fail, replicas=2, retries=1)
    assert "on rank 1" in str(caught.value.__cause__)
    assert "raise shapes.square.NotSquare" in str(caught.value.__cause__)
"""

ALL_REDUCE = """
    import sys, covey
    def total():
        import torch, torch.distributed as dist
        dist.init_process_group("gloo")
        rank = dist.get_rank()
        value = torch.tensor(rank + 1)
        dist.all_reduce(value)
        dist.destroy_process_group()
        return rank, value.item()
    assert covey.run(total, framework="pytorch", replicas=2, on=sys.argv[1]) == [(0, 3), (1, 3)]
"""


def travel(covey: Covey, keywords: str, more: str = "") -> None:
    covey.write("data/a", "text")
    covey.write("lazy.py", "from deep import twice")
    covey.write("deep.py", "def twice(n): return 2 * n")
    covey.write("shapes/__init__.py", "")
    covey.write(
        "shapes/square.py",
        """
        def area(side): return side * side
        class NotSquare(ValueError):
            def __init__(self, width, height): super().__init__(f"{width} by {height}")
        """,
    )
    before = set(covey.cwd.rglob("*"))
    aim = f"    import covey, functools\n    run = functools.partial(covey.run, {keywords})\n"
    result = covey.python(aim + JOURNEY + more)
    assert sorted(result.lines) == [f"[worker:{rank}] working" for rank in range(4)]
    made = {path.name for path in set(covey.cwd.rglob("*")) - before}
    assert made == {"main0.py", "out", "kept0", "kept1", "kept2", "kept3"}
    assert paths_in(covey.root, ".call-*") == list(covey.root.glob("claim-*/.call-*"))


def test_a_function_runs_on_this_machine(covey: Covey) -> None:
    travel(covey, "")
    covey.await_no_processes()


def test_a_function_runs_in_pods_that_have_only_python(kube: Kube) -> None:
    pod = kube.conda_pod("torch")
    kube.set_target(pod=pod)
    kube.add_claim("results")
    # With -S, the interpreter sees nothing that is installed.
    kube.covey.write("bare-python", '#!/bin/sh\nexec python3 -S "$@"').chmod(0o755)
    kube.covey.env["TMPDIR"] = str(kube.covey.root)
    more = """
    def installed():
        import importlib.util
        return [name for name in ("covey", "pytest", "os") if importlib.util.find_spec(name)]
    bare = {"python": "./bare-python", "files": ["bare-python"]}
    assert run(installed, output={"claim": "results"}, **bare) == [["os"]]
    """
    travel(kube.covey, 'on="kubernetes"', more)
    wait_until(lambda: not kube.leftovers(), "the jobs' objects to go")


def test_a_function_runs_on_slurm(slurm: Slurm) -> None:
    slurm.set_target(sharedDir=str(slurm.covey.root / "shared"))
    travel(slurm.covey, 'on="slurm"')
    assert {replica["host"] for replica in slurm.covey.status()["replicas"]} == {"node1", "node2"}
    slurm.await_nothing_left()


def test_a_notebook_gets_output_tracebacks_and_its_own_classes(covey: Covey) -> None:
    covey.python(
        """
        import contextlib, io, linecache, sys, traceback, covey
        cell = '''
        unit = "m"
        class Length:
            def __str__(self): return unit
        class Refused(Exception): pass
        def measure(fail):
            print("out é"), print("err", file=sys.stderr)
            if fail:
                try:
                    {}["key"]
                except KeyError as error:
                    raise Refused(Length()) from error
            return Length()
        '''
        linecache.cache["<cell 1>"] = (len(cell), None, cell.splitlines(True), "<cell 1>")
        exec(compile(cell, "<cell 1>", "exec"))
        out, err = io.StringIO(), io.StringIO()
        with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
            [length] = covey.run(measure, [False])
        assert out.getvalue() == "[worker:0] out é\\n" and "[worker:0] err\\n" in err.getvalue()
        try:
            covey.run(measure, [True], quiet=True)
        except Refused as error:
            shown = "".join(traceback.format_exception(type(error), error, error.__traceback__))
        assert '{}["key"]' in shown and "raise Refused(Length())" in shown, shown
        assert "_rank.py" not in shown, shown
        unit = "km"
        assert type(length) is Length and str(length) == "km"
        """
    )


def test_what_a_script_defines_reaches_a_ranks_own_workers(covey: Covey) -> None:
    # The package asks for 3. Debian 12's, which a run without conda has, loses a NamedTuple.
    pytest.importorskip("cloudpickle", minversion="3")
    covey.python(
        """
        import multiprocessing, typing, covey
        class Batch(typing.NamedTuple):
            number: int
        def load(number):
            return Batch(number)
        def work():
            with multiprocessing.get_context("fork").Pool(1) as pool:
                return pool.map(load, [1, 2])
        [batches] = covey.run(work)
        assert batches == [(1,), (2,)] and type(batches[0]) is Batch
        """
    )


def test_the_first_exception_is_raised_and_not_its_echo(covey: Covey) -> None:
    covey.python(
        """
        import glob, os, signal, time, covey, pytest
        def until(pattern):
            while not glob.glob(os.environ["COVEY_OUTPUT"] + pattern):
                time.sleep(0.02)
        def work(ending):
            if os.environ["COVEY_RANK"] == "0":
                until("/ready")
                raise RuntimeError("[pair.cc:547] Connection closed by peer [127.0.0.1]:4000")
            open(os.environ["COVEY_OUTPUT"] + "/ready", "w").close()
            until("/.call-*/*.outcome")
            ending()
        with pytest.raises(ZeroDivisionError):
            covey.run(work, [lambda: 1 / 0], replicas=2)
        with pytest.raises(covey.JobFailed) as caught:
            covey.run(work, [lambda: signal.raise_signal(signal.SIGKILL)], replicas=2)
        assert (caught.value.why.rank, caught.value.why.signal) == (1, "SIGKILL")
        """
    )


def test_only_the_last_attempt_counts(covey: Covey) -> None:
    covey.python(
        """
        import os, covey, pytest
        def work(ending):
            if (os.environ["COVEY_RANK"], os.environ["COVEY_ATTEMPT"]) == ("1", "1"):
                raise ValueError("at first")
            return ending()
        attempt = lambda: int(os.environ["COVEY_ATTEMPT"])
        assert covey.run(work, [attempt], replicas=2, retries=1) == [2, 2]
        alone = {"max": 1, "scope": "replica"}
        assert covey.run(work, [attempt], replicas=2, retries=alone) == [1, 2]
        with pytest.raises(covey.JobFailed) as caught:
            covey.run(work, [lambda: attempt() == 2 and os._exit(9)], replicas=2, retries=1)
        assert (caught.value.why.attempt, caught.value.why.exit_code) == (2, 9)
        """
    )


def test_endings_that_are_not_a_return_or_an_exception(covey: Covey) -> None:
    covey.write("eager.py", "import covey\ndef work(): pass\ncovey.run(work)")
    covey.install(
        "python3.4",
        """
        #!/usr/bin/env python
        import runpy, sys
        import json, pkgutil
        sys.version_info = (3, 4, 0)
        runpy.run_path(sys.argv[1], run_name="__main__")
        """,
    )
    covey.python(
        """
        import os, re, sys, threading, time, covey, pytest
        from covey.jobs import BadInput
        class Unloadable:
            def __reduce__(self): return int, ("x",)
        def stuck():
            threading.Thread(target=time.sleep, args=[600]).start()
            raise KeyError("a thread is left")
        run = covey.run
        for action, kind, text in [
            (lambda: run(sys.exit, [3]), covey.JobFailed, "code 3"),
            (lambda: run(os._exit, [0]), covey.CoveyError, "rank 0 .* not by returning"),
            (lambda: run(time.sleep, [600], timeout=0.1), covey.JobFailed, "time"),
            (lambda: run(stuck), KeyError, "a thread is left"),
            (lambda: run(lambda: threading.Lock()), TypeError, "saving the function's result"),
            (lambda: run(Unloadable), covey.CoveyError, "rank 0 returned cannot be loaded"),
            (lambda: run(int, python="python3.4", retries="unlimited"), covey.JobFailed, "n 3.4;"),
            (lambda: __import__("eager"), BadInput, "as it is imported"),
            (lambda: run(print, [threading.Lock()]), TypeError, "Covey pickles"),
            (lambda: run(int, replicas=-1), BadInput, "roles.worker.replicas"),
            (lambda: run(int, framework="pytorh"), BadInput, "did you mean 'pytorch'"),
            (lambda: run(int, files=["none"]), BadInput, "there is no 'none'"),
            (lambda: run(int, env={"A": {"fromEnv": "NONE"}}), BadInput, "NONE"),
            (lambda: run(int, "12"), TypeError, "args is a tuple"),
        ]:
            with pytest.raises(kind) as caught:
                action()
            # Before pytest 8, `match` leaves out the notes.
            said = [str(caught.value), *getattr(caught.value, "__notes__", [])]
            assert re.search(text, " ".join(said)), said
        assert run(sys.exit) == [None]
        """
    )
    assert paths_in(covey.root, ".call-*") == []


def test_roles_without_ranks_run_the_function_and_give_no_result(covey: Covey) -> None:
    covey.env["COVEY_SERVER"] = f"unix:{covey.root}/none"
    covey.python(
        """
        import json, os, time, covey
        def task():
            task = json.loads(os.environ["TF_CONFIG"])["task"]
            if task["type"] == "ps":
                time.sleep(600)
            return task["type"], os.environ["TEXT"]
        roles = {"ps": covey.Role(), "worker": covey.Role(), "chief": covey.Role()}
        roles["worker"].completion = "required"
        results = covey.run(task, framework="tensorflow", roles=roles, env={"TEXT": "$${{ a }}"})
        assert results == [("chief", "$${{ a }}"), ("worker", "$${{ a }}")], results
        """
    )


def test_ctrl_c_cancels_the_job(covey: Covey) -> None:
    script = covey.start_python(SLEEPER)
    script.await_output("asleep", 2)
    script.press_ctrl_c()
    assert script.finish().lines[-1] == "interrupted Cancelled"
    covey.await_no_processes()
    assert paths_in(covey.root, ".call-*") == []


def test_a_local_job_ends_with_its_caller(covey: Covey) -> None:
    script = covey.start_python(SLEEPER)
    script.await_output("asleep", 2)
    script.send(signal.SIGKILL)
    covey.await_no_processes()
    assert covey.status()["state"] == "Cancelled"
    assert paths_in(covey.root, ".call-*") == []


@pytest.mark.frameworks
def test_the_example_fits_one_line_on_every_rank(covey: Covey) -> None:
    covey.use_conda_env("torch")
    result = covey.python((EXAMPLES / "function/train.py").read_text(), "--replicas", 2)
    [first, second] = result.records("slope")
    assert (first["slope"], first["intercept"]) == (second["slope"], second["intercept"])
    assert (float(first["slope"]), float(first["intercept"])) == pytest.approx((3, -1), abs=0.05)


@pytest.mark.frameworks
def test_pytorch_reduces_across_pods(kube: Kube) -> None:
    kube.set_target(pod=kube.conda_pod("torch"))
    kube.covey.python(ALL_REDUCE, "kubernetes")


@pytest.mark.frameworks
def test_pytorch_reduces_across_slurms_nodes(slurm: Slurm) -> None:
    slurm.covey.use_conda_env("torch")
    slurm.covey.python(ALL_REDUCE, "slurm")


@pytest.mark.frameworks
def test_an_mpi_rank_raises_while_the_others_wait_for_it(covey: Covey) -> None:
    covey.use_conda_env("torch")
    covey.python(
        """
        import covey, pytest, shutil
        def total(divisor):
            from mpi4py import MPI
            rank = MPI.COMM_WORLD.rank
            return rank, MPI.COMM_WORLD.allreduce(rank and 6 // divisor)
        job = {"framework": "mpi", "replicas": 2, "python": shutil.which("python")}
        assert covey.run(total, [2], **job) == [(0, 3), (1, 3)]
        with pytest.raises(ZeroDivisionError):
            covey.run(total, [0], **job)
        """
    )
