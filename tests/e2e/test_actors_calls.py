"""Calls, attributes, futures and exceptions, as a PARL program and a newer one use them."""

import pytest
from harness import unshare
from pools import Pools


def test_attributes_are_read_and_written_in_the_actor(pools: Pools) -> None:
    pools.run(
        """
        import numpy as np
        @parl.remote_class
        class Model:
            LAYERS = 3
            def __init__(self):
                self.rate, self.weights = 0.5, np.zeros(3)
                self.step = "an attribute"
                self.hold = self.conduit = self._original = self.destroy = 7
            def step(self): return "a method"
            def grow(self): self.later = 9
            def total(self): return self.weights.sum()
            @property
            def doubled(self): return self.rate * 2
            @doubled.setter
            def doubled(self, value): self.rate = value / 2
            @staticmethod
            def unit(): return "m"
            @classmethod
            def depth(cls): return cls.LAYERS
            def __len__(self): return 4
            async def later_on(self, value): return value + 1

        for wait in (True, False):
            model = Model.options(wait=wait)()
            value = (lambda result: result) if wait else covey.get
            model.rate, model.weights = 2, np.arange(3)
            assert (model.rate, value(model.total()), model.doubled, model.LAYERS) == (2, 3, 4, 3)
            model.doubled = 10
            assert model.rate == 5
            assert not hasattr(model, "later")
            model.grow()
            assert model.later == 9
            model.brand_new = [1]
            assert model.brand_new == [1]
            del model.brand_new
            assert not hasattr(model, "brand_new")
            assert model.step == "an attribute"
            assert [model.hold, model.conduit, model._original, model.destroy] == [7] * 4
            model.total = 11
            assert model.total == 11
            results = [model.unit(), model.depth(), model.__len__(), model.later_on(1)]
            assert list(map(value, results)) == ["m", 3, 4, 2]
            with raises(AssertionError, match="reserved"):
                model._xparl_thing = 1
        with raises(AssertionError, match="reserved"):
            Model(_xparl_thing=1)
        assert Model._original().unit() == "m" and Model.LAYERS == 3

        class Wrapper:
            def __init__(self): self.inner = Plain(5)
            def __getattr__(self, name): return getattr(self.inner, name)
        wrapper = covey.remote_class(Wrapper)()
        assert (wrapper.add(2), wrapper.add(2), wrapper.value) == (7, 9, 9)
        """
    )


def test_misuse_is_an_assertion_that_says_what_to_do(pools: Pools) -> None:
    pools.run(
        """
        with raises(AssertionError, match="covey.connect()"):
            Actor()
        with raises(AssertionError, match="is for classes"):
            parl.remote_class(lambda: 1)
        with raises(AssertionError, match="unknown option 'max_mem'"):
            parl.remote_class(max_mem=1)
        for bad in ({"n_gpu": -1}, {"max_memory": "1G"}, {"timeout": 0}, {"name": ""}):
            with raises(AssertionError, match=f"{next(iter(bad))} is "):
                Actor.options(**bad)
        with raises(ValueError, match="matches 'nothing*'"):
            parl.connect(distributed_files=["nothing*"])
        with raises(AssertionError, match="must be relative"):
            parl.connect(distributed_files=["/etc"])
        with raises(PoolUnavailable, match="No module named 'nowhere'"):
            parl.connect(preload=["nowhere"])
        assert parl.connect() is None
        first = covey.pool_status()["address"]
        parl.connect("localhost:1")
        assert covey.pool_status()["address"] == first
        actor = Actor()
        with raises(AssertionError, match="would wait for itself"):
            actor.call(lambda me: me.add(), actor)
        parl.remote.client.disconnect()
        with raises(ActorLost):
            actor.add()
        with raises(AssertionError, match="covey.connect()"):
            Actor()
        """,
        connect=None,
    )
    pools.await_nothing_left()


def test_an_exception_is_its_own_type_too_and_leaves_the_actor_alive(pools: Pools) -> None:
    result = pools.run(
        """
        import threading
        class Refused(Exception):
            def __init__(self, code, *, why):
                super().__init__(f"{code}: {why}")
                self.code = code
        def refuse(): raise Refused(3, why="no")
        class Unreadable:
            def __reduce__(self): return int, ("x",)

        modes = (Actor(), lambda v: v, ()), (Eager(), covey.get, (FutureFunctionError,))
        for actor, value, also in modes:
            try:
                value(actor.call(refuse))
            except Refused as error:
                assert isinstance(error, RemoteError) and error.code == 3
                assert error.error_info.startswith("Plain.call raised Refused: 3: no")
                assert 'raise Refused(3, why="no")' in str(error)
                assert "covey/remote" not in str(error)
            with raises(RemoteError, FileNotFoundError, *also, match="absent"):
                value(actor.call(open, "absent"))
            with raises(RemoteAttributeError, AttributeError, *also, match="nothing"):
                value(actor.nothing())
            with raises(RemoteSerializeError, *also, match="arguments of Plain.echo"):
                value(actor.echo(threading.Lock()))
            with raises(RemoteSerializeError, *also, match="cannot be pickled"):
                value(actor.call(lambda: threading.Lock()))
            with raises(RemoteDeserializeError, ValueError, *also, match="in the actor"):
                value(actor.echo(Unreadable()))
            with raises(RemoteDeserializeError, *also, match="the result of Plain.call"):
                value(actor.call(lambda: Unreadable()))
            assert value(actor.add()) == 1

        def cancel(): raise __import__("asyncio").CancelledError()
        with raises(RemoteError, match="CancelledError"):
            actor.call(cancel).get()
        with raises(StopIteration, RemoteError):
            covey.get([actor.echo(1), actor.call(next, iter([])), actor.echo(3)])
        for wrong in (covey.get, covey.wait):
            with raises(Misuse, match="as calls with wait=False return, and found int"):
                wrong([Actor().add()])

        with raises(RemoteError, TypeError, match="Plain.__init__ raised TypeError"):
            Actor(1, 2)
        with raises(FutureFunctionError, TypeError, match="Plain.__init__ raised TypeError"):
            Eager(1, 2).add().get()
        with raises(RemoteSerializeError):
            Actor(threading.Lock())
        with raises(AttributeError, match="as in Ray: call Plain"):
            Actor.remote()
        actor.call(divmod, 1, 0)
        assert actor.add().get() == 2
        actor.hang()
        """
    )
    assert "nobody took the result of a failed call. Plain.call raised ZeroDivision" in result.err
    assert "the program has ended, and with it unfinished calls of Plain" in result.err


def test_no_wait_sleeps_through_ctrl_c(pools: Pools) -> None:
    pools.run(
        """
        import threading
        actor = Eager()
        future = actor.hang()
        for wait in (future.get, lambda: covey.wait([future])):
            with raises(KeyboardInterrupt):
                # Like a signal that comes just before the wait, one to another thread wakes nobody.
                threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start()
                wait()
        """
    )


def test_futures_pipeline_and_can_be_waited_for(pools: Pools) -> None:
    pools.run(
        """
        import asyncio
        def gate(name): until(lambda: os.path.exists(name)); return name
        def open_gate(name): open(name, "w").close()
        one, other = Eager(), Eager()
        held = one.call(gate, "a")
        behind = [one.add() for _ in range(5000)]
        quick = other.echo("quick")
        assert held.empty() and not held.done()
        for ask in (held.get_nowait, lambda: held.get(block=False), lambda: held.get(timeout=0.05)):
            with raises(FutureObjectEmpty, TimeoutError):
                ask()
        assert covey.wait([held, quick]) == ([quick], [held])
        assert covey.wait([held, quick], 2, timeout=0.05) == ([quick], [held])
        with raises(TimeoutError, match="1 of 2"):
            list(covey.as_completed([held, quick], timeout=0.05))
        with raises(ValueError):
            covey.wait([held], 2)
        order = covey.as_completed([held, quick, quick])
        assert next(order) is quick
        open_gate("a")
        assert list(order) == [held]
        assert (held.get(), held.get(), held.empty()) == ("a", "a", False)
        assert covey.get(behind) == list(range(1, 5001))

        async def main():
            slow = asyncio.ensure_future(one.call(gate, "b"))
            assert await other.echo(1) == 1 and not slow.done()
            with raises(CallTimeout):
                await covey.options(one, timeout=0.05).add()
            open_gate("b")
            assert await slow == "b"
            with raises(ZeroDivisionError):
                await one.call(divmod, 1, 0)
            with raises(FutureFunctionError, match="StopIteration"):
                await one.call(next, iter([]))
        asyncio.run(main())

        limited = Actor.options(timeout=600)()
        for argument in ("c", os.path.abspath("c").encode()):
            with raises(CallTimeout, TimeoutError, RemoteError, match="Plain.call did not finish"):
                covey.options(limited, timeout=0.05).call(gate, argument)
        with raises(CallTimeout, match="Plain.add did not finish in 0.05 s"):
            covey.options(limited, timeout=0.05).add(covey.put(1))
        open_gate("c")
        assert limited.add() == 2
        """
    )


def test_threads_share_handles_and_own_classes_come_back_as_themselves(pools: Pools) -> None:
    pools.run(
        """
        import dataclasses, random
        from concurrent.futures import ThreadPoolExecutor
        import numpy as np
        scale = 1
        @dataclasses.dataclass
        class Point:
            x: int
            def scaled(self): return self.x * scale
        shared = Actor()
        def work(seed):
            own, chance = Actor(), random.Random(seed)
            eager = covey.options(shared, wait=False)
            for turn in range(100):
                array = np.full(chance.choice([1, 5000, 40_000]), seed * turn)
                future = eager.echo(array)
                assert shared.echo(Point(turn)) == own.echo(Point(turn)) == Point(turn)
                assert (future.get() == array).all()
                shared.add()
        with ThreadPoolExecutor(6) as threads:
            list(threads.map(work, range(6)))
        assert shared.value == 600
        scale = 10
        assert shared.echo(Point(2)).scaled() == 20
        """
    )


ARRAYS = """
    import numpy as np
    @covey.remote_class(wait=False)
    class Keeper:
        def __init__(self, first): self.kept = [first]
        def keep(self, array):
            array += 1
            self.kept.append(array)
        def sums(self): return [int(array.sum()) for array in self.kept]
        def last(self): return self.kept[-1]
        def echo(self, value): return value
    size = 300_000
    array = np.zeros(size, np.int64)
    keeper = Keeper(array)
    for turn in range(40):
        array[:] = turn
        keeper.keep(array)
    array[:] = -1
    assert keeper.sums().get() == [turn * size for turn in range(41)]
    copy = keeper.last().get()
    copy[:] = 0
    assert keeper.last().get().sum() == 40 * size

    grid = np.arange(600 * 500.0).reshape(600, 500)
    frozen = grid.copy()
    frozen.flags.writeable = False
    huge = np.arange(2_500_001)
    for shape in (grid.T, grid[::2, ::3], frozen, frozen[0], grid[:0], grid.astype(">f4"), huge):
        back = keeper.echo(shape).get()
        assert back.flags.writeable and back.dtype == shape.dtype and np.array_equal(back, shape)
    assert keeper.echo(b"x" * 10**6).get() == b"x" * 10**6

    weights = np.ones(size, np.int64)
    ref = covey.put(weights)
    weights[:] = 5
    keeper.keep(ref), keeper.keep(array=ref)
    assert keeper.sums().get()[-2:] == [2 * size] * 2 and ref.get().sum() == size
    def shared_bytes():
        maps = [line.split() for line in open("/proc/self/maps") if "/dev/shm/" in line]
        return sum(int(end, 16) - int(start, 16) for start, end in (m[0].split("-") for m in maps))
"""


def test_large_arrays_are_values_in_shared_memory_that_is_reused(pools: Pools) -> None:
    pools.run(
        ARRAYS
        + """
    reader = Actor()
    def segment_of(array):
        address = array.ctypes.data
        for words in map(str.split, open("/proc/self/maps")):
            start, end = (int(part, 16) for part in words[0].split("-"))
            if start <= address < end: return words[5]
    segments = [reader.call(segment_of, array) for _ in range(50)]
    assert all(name.startswith("/dev/shm/") for name in segments) and len(set(segments)) < 10

    # A fork's arrays are its own, whatever its parent is sent next.
    mine = reader.echo(np.full(size, 7))
    readable, writable = os.pipe()
    if (child := os.fork()) == 0:
        os.read(readable, 1)
        os._exit(0 if (mine == 7).all() else 1)
    del mine
    reader.echo(np.full(size, 8))
    os.write(writable, b"!")
    assert os.waitpid(child, 0)[1] == 0
    """
    )


def test_a_small_or_full_dev_shm_falls_back_to_the_socket(pools: Pools) -> None:
    small = ("sh", "-c", 'mount -t tmpfs -o size=6m none /dev/shm && exec "$@"', "sh")
    if not (words := unshare("--mount", *small, "true")):
        pytest.skip("this user cannot make a mount namespace")
    pools.covey.wrapper = (*words, *small)
    pools.run(ARRAYS + "    assert shared_bytes() < 6 << 20")
    fill = """
    with raises(OSError), open("/dev/shm/full", "wb", buffering=0) as file:
        while True: file.write(bytes(1 << 16))
    """
    pools.run(fill + ARRAYS + "    assert shared_bytes() == 0")


def test_what_actors_print_reaches_the_caller_and_the_logs(pools: Pools) -> None:
    pools.start()
    result = pools.run(
        """
        def talk():
            print("to stdout é"), print("to stderr", file=sys.stderr)
            os.system("echo from a child")
            os.write(1, b"bad \\xff byte\\n")
            print("-" * 200_000)
            print("unfinished", end="")
        talker = Actor.options(name="talker")()
        talker.call(talk)
        print("id=" + covey.pool_status()["actors"][0]["id"])
        """
    )
    said = [line.removeprefix("[Plain talker] ") for line in result.lines if line.startswith("[")]
    assert said[:3] + said[-1:] == ["to stdout é", "from a child", "bad \ufffd byte", "unfinished"]
    assert "".join(said[3:-1]) == "-" * 200_000
    assert result.err == "[Plain talker] to stderr\n"
    actor = result.values("id")[0]
    log = pools.covey("pool", "logs", "--actor", actor).out
    assert "to stdout é\n" in log and "to stderr\n" in log
    assert pools.covey("pool", "logs", "--actor", actor, "--tail", 1).out == "unfinished"
    assert "no such actor" in pools.covey("pool", "logs", "--actor", "nobody", code=2).err
    assert pools.run("Actor().call(print, 'hush')", "show_output=False").out == ""
