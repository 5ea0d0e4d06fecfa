"""`covey.Executor`, from users' scripts. Those make their own assertions, and exit with 0."""

import signal

from harness import EXAMPLES, Covey, paths_in, wait_until
from hosts import Hosts
from kube import Kube
from queueing import Bench
from slurm import Slurm

# `held` runs until the file of its name appears.
PRELUDE = """
        import concurrent.futures as cf, os, pathlib, time, covey, pytest
        root = pathlib.Path(os.environ["E2E_SANDBOX"])
        def until(condition):
            while not condition():
                time.sleep(0.02)
        def held(name):
            (root / f"started-{name}").touch()
            until((root / str(name)).exists)
            return name
        def started(name):
            until((root / f"started-{name}").exists)
"""

# What has to hold on every target. `new` is covey.Executor, aimed at one.
JOURNEY = """
        import dataclasses, json, shapes
        @dataclasses.dataclass
        class Report:
            rank: int
            square: shapes.Square
        def work(side):
            rank = int(os.environ["COVEY_RANK"])
            if side < 0:
                raise shapes.NotSquare(side, rank)
            plugin = __import__("plug" + "in")
            return Report(rank, shapes.Square(plugin.twice(side) + int(open("data").read())))
        with new(replicas=2, files=["data"]) as executor:
            good = executor.submit(work, side=3)
        assert good.results() == [Report(rank, shapes.Square(7)) for rank in range(2)]
        assert good.result() is good.results()[0]
        first, bad = new(files=["data"]).submit_map(work, [1, -1], parallel=1)
        assert first.result() == Report(0, shapes.Square(3))
        with pytest.raises(shapes.NotSquare, match="-1 by 0"):
            bad.result()
        print(good.job_id, bad.group)
"""

LATER = """
        import os, sys, covey
        os.chdir("/")
        del sys.path[0]
        good = covey.Executor.future(sys.argv[1])
        assert good.done()
        assert [(it.rank, it.square.side) for it in good.results()] == [(0, 7), (1, 7)]
        first, bad = covey.Executor.futures(sys.argv[2])
        assert type(first.result()) is type(good.result())
        assert type(bad.exception()).__name__ == "NotSquare"
        assert "raise shapes.NotSquare" in str(bad.exception().__cause__)
"""


def python(covey: Covey, script: str) -> list[str]:
    return covey.python(PRELUDE + script).lines


def travel(covey: Covey, keywords: str) -> None:
    covey.write("data", "1")
    covey.write("plugin.py", "def twice(n): return 2 * n")
    covey.write(
        "shapes.py",
        """
        import collections
        Square = collections.namedtuple("Square", "side")
        class NotSquare(ValueError):
            def __init__(self, width, height): super().__init__(f"{width} by {height}")
        """,
    )
    temporary = covey.root / "tmp"
    temporary.mkdir()
    covey.env["TMPDIR"] = str(temporary)
    aim = f"        new = lambda **more: covey.Executor({keywords}, **more)\n"
    [ids] = python(covey, aim + JOURNEY)
    covey.python(LATER, *ids.split())
    assert list(temporary.glob(".call-*")) == []


def test_calls_run_on_this_machine(bench: Bench) -> None:
    bench.serve("cpu=2")
    travel(bench.covey, "on=None")
    bench.covey("rm", "--output", *(job["id"] for job in bench.covey.jobs()))
    assert paths_in(bench.root, ".c*-call") == paths_in(bench.root, ".call-*") == []


def test_calls_run_on_slurm_and_a_map_sends_it_few_at_once(slurm: Slurm) -> None:
    covey = slurm.covey
    on = {"type": "slurm", "poll_interval": "300ms", "sharedDir": str(covey.root / "shared")}
    travel(covey, f"on={on}")
    before = len(slurm.jobs())
    python(
        covey,
        f"""
        futures = covey.Executor(on={on}, parallel=2).submit_map(held, range(30))
        started(0), started(1)
        states = [str(job.state) for job in covey.Client().list(group=futures[0].group)]
        assert states.count("Queued") == 28, states
        covey.Client().cancel(futures[0].group)
        assert all(future.cancelled() for future in cf.wait(futures).done)
        """,
    )
    assert len(slurm.jobs()) == before + 2


def test_calls_run_on_hosts(hosts: Hosts) -> None:
    hosts.use_conda_env("torch")
    travel(hosts.covey, 'on="ssh"')


def test_calls_run_in_pods(kube: Kube) -> None:
    kube.set_target(pod=kube.conda_pod("torch"))
    kube.add_claim("results")
    travel(kube.covey, 'on="kubernetes"')
    script = """
        executor = covey.Executor("kubernetes", output={"claim": "results"})
        assert executor.submit(pow, 2, 3).result() == 8
        """
    python(kube.covey, script)
    wait_until(lambda: not kube.leftovers(), "the jobs' objects to go")


def test_futures_are_those_of_the_standard_library(bench: Bench) -> None:
    bench.serve("cpu=2")
    python(
        bench.covey,
        """
        import asyncio, pickle, queue
        executor = covey.Executor()
        a, b, c, d = futures = [executor.submit(held, name) for name in "abcd"]
        assert isinstance(executor, cf.Executor) and isinstance(a, cf.Future)
        ended = queue.Queue()
        for future in futures:
            future.add_done_callback(ended.put)
        until(lambda: a.running() and b.running())
        assert not c.running() and c.status().state == "Queued"
        with pytest.raises(cf.TimeoutError):
            a.result(timeout=0.01)

        assert c.cancel() and c.status().attempt == 0
        assert a.cancel() and a.status().state == "Cancelled"
        with pytest.raises(cf.CancelledError):
            a.result()
        assert cf.wait(futures, return_when=cf.FIRST_COMPLETED).done == {a, c}
        (root / "d").touch()
        assert next(cf.as_completed([b, d])).result() == "d" and not d.cancel()
        covey.Client().cancel(b.job_id)
        assert [ended.get() for _ in futures] == [c, a, d, b] and b.cancelled()

        async def power():
            return await asyncio.get_running_loop().run_in_executor(executor, pow, 2, 3)
        assert asyncio.run(power()) == 8
        assert pickle.loads(pickle.dumps(d)) is d
        killed = executor.submit(os.abort)
        assert killed.exception().why.signal == "SIGABRT"
        removed = executor.submit(held, "never")
        if (child := os.fork()) == 0:
            os._exit(executor.submit(pow, 2, 3).result())
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 8
        covey.Client().remove(removed.job_id, force=True)
        assert cf.wait([removed]).done
        """,
    )


def test_a_map_is_one_group_with_a_cap_and_one_thread(bench: Bench) -> None:
    bench.serve("cpu=8")
    python(
        bench.covey,
        """
        import threading
        executor = covey.Executor(parallel=2)
        assert list(executor.map(pow, [2, 3, 4], [3, 2, 1, 0])) == [8, 9, 4]
        assert list(executor.map(abs, [])) == []
        jobs = list(executor.map(lambda _: os.environ["COVEY_JOB"], range(5), chunksize=3))
        assert [jobs.count(job) for job in jobs] == [3, 3, 3, 2, 2]

        until(lambda: threading.active_count() == 1)
        results = executor.map(held, range(200), timeout=0)
        started(0), started(1)
        assert threading.active_count() == 2
        def states():
            return [str(job.state) for job in covey.Client().list(name="held")][::-1]
        until(lambda: states() == ["Running"] * 2 + ["Queued"] * 198)
        assert len({job.group for job in covey.Client().list(name="held")}) == 1
        with pytest.raises(cf.TimeoutError):
            next(results)
        assert states() == ["Running"] * 2 + ["Cancelled"] * 198
        """,
    )


def test_shutdown_cancels_what_waits_and_waits_for_what_runs(bench: Bench) -> None:
    bench.serve("cpu=1")
    python(
        bench.covey,
        """
        executor = covey.Executor()
        running, waiting = executor.submit(held, "a"), executor.submit(held, "b")
        until(running.running)
        waiting.add_done_callback(lambda _: (root / "a").touch())
        executor.shutdown(cancel_futures=True)
        assert waiting.cancelled() and running.result(timeout=0) == "a"
        with pytest.raises(RuntimeError, match="after shutdown"):
            executor.submit(int)
        """,
    )


def test_spawned_workers_find_what_the_script_defines(bench: Bench) -> None:
    python(
        bench.covey,
        """
        import collections, multiprocessing
        Row = collections.namedtuple("Row", "value")
        def twice(row):
            return Row(2 * row.value)
        def work():
            with cf.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as workers:
                return workers.submit(twice, Row(2)).result()
        assert covey.Executor().submit(work).result() == Row(4)
        assert covey.run(work) == [Row(4)]
        """,
    )


def test_a_call_has_the_scripts_arguments_and_cached_functions(bench: Bench) -> None:
    script = """
        import functools, sys, covey
        @functools.lru_cache(maxsize=3)
        def fibonacci(n): return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)
        def work(): return sys.argv[1:], fibonacci(10), fibonacci.cache_info().maxsize
        assert covey.Executor().submit(work).result() == covey.run(work)[0] == work()
    """
    bench.covey.python(script, "--lr", "0.1")


def test_no_wait_sleeps_through_ctrl_c(bench: Bench) -> None:
    bench.serve("cpu=1")
    python(
        bench.covey,
        """
        import signal, threading
        executor = covey.Executor()
        future = executor.submit(held, "never")
        run = lambda: covey.run(lambda: held("never"))
        for wait in (future.result, future.exception, executor.shutdown, run):
            with pytest.raises(KeyboardInterrupt):
                # Like a signal that comes just before the wait, one to another thread wakes nobody.
                threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start()
                wait()
        """,
    )


def test_a_queued_call_outlives_its_caller_and_runs_the_code_as_it_was(bench: Bench) -> None:
    covey = bench.covey
    bench.serve("cpu=1")
    bench.run("blocker")
    covey.write("model/__init__.py", "")
    covey.write("model/table.txt", "beside")
    source = """
        import multiprocessing, pathlib
        def version():
            return "old"
        def work(error):
            if error:
                raise error("the old line")
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                table = pathlib.Path(__file__).with_name("table.txt").read_text()
                return version(), pool.apply(version), table, str(pathlib.Path.cwd())
        """
    covey.write("model/net.py", source)
    script = """
        import sys, time, covey, pytest
        class Refused(Exception): pass
        if len(sys.argv) == 1:
            from model.net import work
            print(covey.Executor().submit_map(work, [None, Refused])[0].group, "sent", flush=True)
            time.sleep(600)
        good, bad = covey.Executor.futures(sys.argv[1])
        assert good.result() == ("old", "old", "beside", sys.argv[2])
        with pytest.raises(Refused) as caught:
            bad.result()
        assert 'raise error("the old line")' in str(caught.value.__cause__)
        """
    caller = covey.start_python(script)
    caller.await_output("sent")
    caller.send(signal.SIGKILL)
    group = caller.finish(None).out.split()[0]
    covey.write("model/net.py", source.replace("old", "new"))
    bench.release("blocker")
    covey.python(script, group, covey.cwd)


def test_futures_end_though_the_private_server_dies(bench: Bench) -> None:
    script = """
        first, second = covey.Executor(parallel=1).submit_map(held, "ab")
        started("a")
        print("sent", flush=True)
        assert second.result() == "b"
        """
    caller = bench.covey.start_python(PRELUDE + script)
    caller.await_output("sent")
    bench.kill_server()
    bench.touch("a")
    bench.touch("b")
    caller.finish()


def test_keywords_and_mistakes(bench: Bench) -> None:
    bench.serve("cpu=4", "--snapshot-limit", "1Mi")
    lines = python(
        bench.covey,
        """
        import inspect, sys, threading
        from covey import BadInput, Executor
        keywords = set(inspect.signature(covey.run).parameters) - {"fn", "args", "kwargs"}
        assert keywords <= set(inspect.signature(Executor).parameters)

        def greet():
            print("hello", os.environ["TEXT"], sys.argv[1:])
        options = {"env": {"TEXT": "${{ call }}"}, "labels": {"a": "b"}, "priority": 3}
        [future] = Executor({"type": "local"}, quiet=False, **options).submit_map(
            lambda _: greet(), [0]
        )
        assert future.result() is None and "hello" in future.logs()
        assert (future.status().labels["a"], future.status().priority) == ("b", 3)
        roles = {"worker": covey.Role(replicas=2, processes=2, launch="perReplica")}
        assert Executor(roles=roles).submit(os.getenv, "COVEY_REPLICA").results() == ["0", "1"]

        other = covey.Client().submit({"command": "true"})
        for action, kind, text in [
            (lambda: Executor("nowhere"), BadInput, "'nowhere' is no target"),
            (lambda: Executor({"partition": "gpu"}), BadInput, "needs a type"),
            (lambda: Executor({"type": "slurm", "partiton": "a"}), BadInput, "mean 'partition'"),
            (lambda: covey.run(int, on={"type": "slurm", "qso": "a"}), BadInput, "qso"),
            (lambda: Executor(parallel=0), BadInput, "at least 1"),
            (lambda: Executor().submit(3), TypeError, "takes a function"),
            (lambda: Executor().submit(id, threading.Lock()), TypeError, "pickle"),
            (lambda: Executor().submit(len, bytes(2 << 20)), BadInput, "past the limit of 1"),
            (lambda: Executor().map(abs, range(20_001)), BadInput, "chunksize"),
            (lambda: Executor.future("nothing"), BadInput, "nothing"),
            (lambda: Executor.future(other.id), BadInput, "not a call"),
            (lambda: Executor.futures("sweep-none"), BadInput, "no group"),
        ]:
            with pytest.raises(kind, match=text):
                action()
        assert len(covey.Client().list()) == 3
        """,
    )
    assert lines == ["[worker:0] hello ${{ call }} []"]


def test_the_example_finds_the_best_rate_and_collects_it_later(bench: Bench) -> None:
    example = (EXAMPLES / "executor/search.py").read_text()
    [found] = bench.covey.python(example).records("best")
    assert found["best"] == "1.0"
    assert bench.covey.python(example, "--collect", found["job"]).values("slope") == ["2.99"]
