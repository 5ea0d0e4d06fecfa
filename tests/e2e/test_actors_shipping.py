"""How a program's code and files reach actors that cannot see its directory."""

from pools import Pools


def start_elsewhere(pools: Pools) -> None:
    work, pools.covey.cwd = pools.covey.cwd, pools.covey.root / "home"
    pools.start()
    pools.covey.cwd = work


def test_files_globs_directories_and_modules_are_shipped(pools: Pools) -> None:
    start_elsewhere(pools)
    write = pools.covey.write
    write("sibling.py", "import covey\nfrom deep.inner import NUMBER\n" + SIBLING)
    write("deep/inner.py", "NUMBER = 7")
    write("relative/by_relative.py", "NAME = 'relative'")
    write("absolute/by_absolute.py", "NAME = 'absolute'")
    write("config [1].json", '{"é": 1}')
    write("data/a.txt", "a"), write("data/b.txt", "b"), write("data/c.bin", "c")
    write("tool.sh", "#!/bin/sh\necho ran").chmod(0o755)
    (pools.covey.cwd / "deep/empty").mkdir()
    (pools.covey.cwd / "deep/loop").symlink_to(".")
    write("left/out.py", "class Unknown: pass")
    shipped = ["deep", "relative", "./absolute/*.py", "config [1].json", "data/*.txt", "tool.sh"]
    pools.run(
        """
        import importlib, shutil, subprocess, threading
        sys.path += ["relative", os.path.abspath("absolute")]
        from sibling import Counter
        from left.out import Unknown
        for name in ("deep", "relative", "absolute", "data", "left"): shutil.rmtree(name)
        os.remove("sibling.py")

        counter = Counter()
        assert counter.count() == (7, "defined below") and counter.call(os.getcwd) != os.getcwd()
        assert type(counter.itself()) is Counter._original
        assert counter.call(lambda: open("config [1].json").read()) == '{"é": 1}'
        assert counter.call(lambda: sorted(os.listdir("data"))) == ["a.txt", "b.txt"]
        assert counter.call(os.listdir, "deep/empty") == []
        assert counter.call(subprocess.check_output, "./tool.sh") == b"ran\\n"
        names = []
        def ask(module): names.append(Actor().call(lambda: importlib.import_module(module).NAME))
        for module in ("by_relative", "by_absolute"):
            thread = threading.Thread(target=ask, args=[module])
            thread.start(), thread.join()
        assert names == ["relative", "absolute"]
        with raises(RemoteDeserializeError, ModuleNotFoundError, match="distributed_files"):
            Actor(Unknown())
        """,
        f"distributed_files={shipped}",
    )
    pools.covey("pool", "stop")
    pools.await_nothing_left()


SIBLING = """
covey.connect("localhost:1")
@covey.remote_class
class Counter(dict):
    def __init__(self): super(Counter, self).__init__()
    def count(self): return NUMBER, below()
    def itself(self): return self
    def call(self, function, *args): return function(*args)
def below(): return "defined below"
"""


def test_classes_of_a_script_or_notebook_need_no_file(pools: Pools) -> None:
    start_elsewhere(pools)
    result = pools.run(
        """
        print("at module level")
        @parl.remote_class
        class Child(Actor):
            def __init__(self): super(Child, self).__init__(below())
        def below(): return 41
        assert Child().add() == 42

        exec("@parl.remote_class\\nclass Cell:\\n def twice(self, x): return factor * x")
        factor = 2
        assert Cell().twice(4) == 8
        """
    )
    assert result.lines == ["at module level"]


def test_a_class_whose_globals_cannot_be_pickled_comes_from_its_script(pools: Pools) -> None:
    start_elsewhere(pools)
    result = pools.run(
        """
        import threading
        lock = threading.Lock()
        class Config: pass
        @parl.remote_class
        class Guarded:
            def is_locked(self): return lock.locked()
            def knows(self, thing): return isinstance(thing, Config)
            def make(self): return Config()
        lock.acquire()
        guarded = Guarded()
        assert type(guarded.make()) is Config and guarded.knows(Config())
        assert guarded.is_locked() is False
        """
    )
    assert "Guarded uses a global that cannot be pickled" in result.err


def test_a_module_with_a_class_of_its_own_goes_by_name(pools: Pools) -> None:
    # As `torch.backends.cudnn` has.
    odd = "import sys\nsys.modules[__name__].__class__ = type('Odd', (type(sys),), {})\nFLAG = 3"
    pools.covey.write("odd.py", odd)
    result = pools.run(
        """
        import odd
        assert Actor().call(lambda: odd.FLAG) == 3
        assert covey.run(lambda: odd.FLAG) == [3]
        """
    )
    assert "cannot be pickled" not in result.err


def test_a_scripts_definitions_and_settings_hold_in_its_actors(pools: Pools) -> None:
    result = pools.run(
        """
        import collections, functools, logging, multiprocessing, pickle
        logging.basicConfig(level=logging.INFO)
        os.environ["SET_LATE"] = "yes"
        Step = collections.namedtuple("Step", "state reward")
        def square(number): return number * number
        @covey.remote_class
        class Buffer:
            @functools.cached_property
            def size(self): return fibonacci(10)
            @functools.lru_cache
            def saved(self): return pickle.dumps(Step(1, 2))
            def squares(self):
                with multiprocessing.get_context("fork").Pool(1) as workers:
                    return workers.map(square, [2, 3])
            def settings(self):
                logging.info("logged")
                return sys.argv, os.environ["SET_LATE"]
        @functools.cache
        def fibonacci(n): return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)
        buffer = Buffer()
        assert (buffer.size, pickle.loads(buffer.saved())) == (55, Step(1, 2))
        assert buffer.squares() == [4, 9] and buffer.settings() == (sys.argv, "yes")
        """
    )
    assert [line.partition("] ")[2] for line in result.err.splitlines()] == ["INFO:root:logged"]
