"""`covey.parl` and the words of `xparl`: where PARL's rules are not Covey's own."""

import textwrap

import pytest
from harness import Result
from pools import Pools

PARL = """
import covey.parl as parl
from covey.parl.remote.exceptions import *
Actor, Eager = parl.remote_class(Plain), parl.remote_class(wait=False)(Plain)
"""


def run(pools: Pools, script: str, connect: str = "") -> Result:
    joining = f"parl.connect({pools.address!r}, {connect})\n"
    return pools.run(PARL + joining + textwrap.dedent(script), connect=None)


def test_a_failure_ends_the_actor_and_frees_its_slot(pools: Pools) -> None:
    pools.start(cpus=1)
    run(
        pools,
        """
        import threading
        failed = []
        for fail, kind, text in [
            (lambda actor: actor.call(int, "x"), RemoteError, "ValueError: invalid literal"),
            (lambda actor: actor.missing(), RemoteAttributeError, "missing"),
            (lambda actor: actor.call(threading.Lock), RemoteSerializeError, "lock"),
            (lambda actor: actor.call(sys.exit, 3), RemoteError, "exited with code 3"),
        ]:
            actor = Actor()
            failed.append(actor)
            assert isinstance(actor, Actor) and callable(actor.missing) and actor.add() == 1
            with raises(kind, match=text):
                try:
                    fail(actor)
                except (ValueError, AttributeError, TypeError):
                    sys.exit("it is also what the actor raised")
            with raises(RemoteError, match=text):
                actor.add()
        with raises(RemoteError, match="unexpected keyword"):
            Actor(wrong=1)
        assert Actor(4).add() == 5
        """,
    )


def test_without_waiting_the_next_call_raises_the_failure(pools: Pools) -> None:
    pools.start(cpus=1)
    result = run(
        pools,
        """
        stillborn = Eager(wrong=1)
        with raises(FutureFunctionError, match="unexpected keyword"):
            stillborn.add()

        unread = Eager()
        unread.call(int, "unread")
        actor = Eager()  # It gets the slot, though nobody has looked at the failure.
        future = actor.call(int, "x")
        with raises(FutureFunctionError, match="invalid literal"):
            actor.call(open, os.path.abspath("ran"), "w")
        with raises(FutureFunctionError, match="invalid literal"):
            future.get()
        with raises(FutureFunctionError):
            actor.value = 1
        assert not os.path.exists("ran") and not issubclass(FutureFunctionError, RemoteError)

        destroyed = Eager()
        last = destroyed.call(lambda: time.sleep(0.2) or "finished")
        destroyed.destroy()
        assert Eager(1).add().get() == 2 and last.get() == "finished"
        with raises(FutureFunctionError, match="destroyed"):
            destroyed.add()
        """,
    )
    assert "invalid literal for int() with base 10: 'unread'" in result.err


def test_the_client_counts_its_actors(pools: Pools) -> None:
    pools.start(cpus=2)
    run(
        pools,
        """
        client = parl.remote.client.get_global_client()
        assert client.actor_num == 0
        actors = [Actor(), Actor()]
        assert client.actor_num == client.actor_num.value == 2
        """,
    )


def test_a_result_can_be_taken_once(pools: Pools) -> None:
    pools.start()
    run(
        pools,
        """
        go = os.path.abspath("go")
        future = Eager().call(lambda: until(lambda: os.path.exists(go)) or 7)
        assert isinstance(future, parl.remote.future_mode.FutureObject) and future.empty()
        for take in (future.get_nowait, lambda: future.get(timeout=0.01)):
            with raises(FutureObjectEmpty):
                take()
        with raises(AssertionError, match="above 0"):
            future.get(timeout=0)
        open(go, "w").close()
        until(lambda: not future.empty())
        assert future.get() == 7 and future.empty()
        with raises(FutureGetRepeatedlyError):
            future.get()
        """,
    )


def test_attributes_and_reserved_names(pools: Pools) -> None:
    pools.start(cpus=1)
    run(
        pools,
        """
        class Clashing(Plain):
            def __init__(self): self._xparl_own = 0
        for kind in (Actor, Eager):
            actor = kind(3)
            assert actor.value == 3 and callable(actor.add)
            actor.add = actor.caller = 5
            assert (actor.add, actor.caller) == (5, 5)
            with raises(AssertionError, match="reserved"):
                kind(_xparl_word=1)
            del actor

        with raises(AssertionError, match="_xparl_own"):
            parl.remote_class(Clashing)()
        clashing = parl.remote_class(wait=False)(Clashing)()
        with raises(FutureFunctionError, match="_xparl_own"):
            clashing.echo(1)
        with raises(AssertionError, match="unknown option 'timeout'"):
            parl.remote_class(timeout=1)
        assert parl.remote_class(10)(Plain)(1).add() == Actor._original(1).add() == 2
        """,
    )


def test_memory_is_first_looked_at_after_ten_seconds(pools: Pools) -> None:
    pools.start()
    run(
        pools,
        """
        began = time.monotonic()
        limited = parl.remote_class(max_memory=10)(Plain)()
        with raises(RemoteError, match="max_memory"):
            limited.call(lambda: (b"x" * 30_000_000, time.sleep(600)))
        assert time.monotonic() - began >= 10  # A busy machine only makes it later.
        """,
    )


def test_an_actor_runs_the_script_up_to_its_class_among_the_shipped_files(pools: Pools) -> None:
    covey = pools.covey
    pools.start()
    covey.write("../lib/far.py", "NAME = 'far'")
    covey.write("../other/absolute.py", "NAME = 'absolute'")
    covey.write("plugin.py", "import os; os.environ['REGISTERED'] = 'yes'")
    covey.write("near.txt", "near")
    result = run(
        pools,
        """
        import pickle, plugin, shutil
        sys.path += ["../lib", os.path.abspath("../other")]
        class Step: pass
        @parl.remote_class
        class Reader(Plain):
            def __init__(self): super(Reader, self).__init__()
            def read(self):
                import absolute, far
                print("in the log")
                near = open(os.path.join(os.path.dirname(__file__), "near.txt")).read()
                return os.environ["REGISTERED"], far.NAME, absolute.NAME, near
            def copy(self, step): return pickle.loads(pickle.dumps(step))
        for name in ("../lib", "../other"): shutil.rmtree(name)
        os.remove("near.txt")
        open(__file__, "w").close()
        reader = Reader()
        assert reader.read() == ("yes", "far", "absolute", "near")
        assert type(reader.copy(Step())) is Step

        if __name__ == "__main__":
            @parl.remote_class
            class Guarded(Plain): pass
            assert Guarded().add() == 1
        """,
        "['../lib/*', '../other', 'near.txt']",
    )
    assert result.out == ""
    covey("pool", "stop")
    pools.await_nothing_left()


def test_a_private_pool_does_not_run_the_script_again_in_its_directory(pools: Pools) -> None:
    script = """
open("results", "a").write("once")
@parl.remote_class
class Reader(Plain): pass
parl.connect()
assert Reader().call(lambda: open("results").read()) == "once"
"""
    pools.run(PARL + script, connect=None)


def test_other_names_and_exceptions_are_those_of_an_installed_parl(pools: Pools) -> None:
    pools.start()
    run(pools, "with raises(AttributeError, match='pip install parl'): parl.Model")
    pools.covey.write("../installed/parl/__init__.py", "class Model: pass")
    pools.covey.write(
        "../installed/parl/remote/exceptions.py",
        """
        class RemoteError(Exception):
            def __init__(self, function, text): raise NotImplementedError
        """,
    )
    pools.covey.env["PYTHONPATH"] += f":{pools.covey.root}/installed"
    run(
        pools,
        """
        import pickle
        assert not hasattr(parl, "add") and "parl" not in sys.modules
        assert parl.Model is sys.modules["parl"].Model
        from parl.remote.exceptions import RemoteError as Theirs
        with raises(Theirs, RemoteError, match="invalid literal"):
            try:
                Actor().call(int, "x")
            except Theirs as error:
                raise pickle.loads(pickle.dumps(error))
        """,
    )


def test_xparls_commands_start_a_pool_of_cpus(pools: Pools) -> None:
    covey = pools.covey
    covey.env["CUDA_VISIBLE_DEVICES"] = "4,5"
    covey("pool", "stop")
    words = ("--cpu_num", 2, "--monitor_port", 1, "--log_server_port_range", "1-2", "--debug")
    started = covey("pool", "start", "--port", 0, *words)
    assert "--host 0.0.0.0" in started.err and "no web pages" in started.err
    pools.address = started.out.strip()
    connect = ("pool", "connect", "--address", pools.address)
    covey(*connect, "--cpu_num", 3, "--gpu", "")
    assert [pools.status()[what]["total"] for what in ("cpus", "gpus")] == [5, 0]
    covey(*connect, "--cpu_num", 0)
    assert pools.status()["cpus"]["total"] > 5
    assert "for CPUs only" in covey(*connect, "--gpu", "0", code=3).err
    covey("pool", "stop")
    pools.await_nothing_left()


def test_xparls_commands_start_a_pool_of_gpus(pools: Pools) -> None:
    """The devices are only names here."""
    covey = pools.covey
    pools.address = covey("pool", "start", "--port", 0, "--gpu_cluster", "--gpu", "0").out.strip()
    connect = ("pool", "connect", "--address", pools.address)
    assert "like --gpu 0,1" in covey(*connect, "--cpu_num", 1, code=3).err
    assert "twice" in covey(*connect, "--gpu", "0,0", code=2).err
    assert [pools.status()[what]["total"] for what in ("cpus", "gpus")] == [0, 1]
    device = "parl.remote_class(n_gpu=1)(Plain)().call(os.getenv, 'CUDA_VISIBLE_DEVICES')"
    run(pools, f"assert {device} == '0'")


def test_stop_on_a_machine_that_joined_takes_only_that_one_out(pools: Pools) -> None:
    covey, heads_store = pools.covey, pools.covey.env["COVEY_HOME"]
    pools.start(cpus=1)
    covey.env["COVEY_POOL_KEY"] = covey("pool", "key").out.strip()
    covey.env["COVEY_HOME"] = f"{heads_store}-other"
    covey("pool", "connect", "--address", pools.address, "--cpu_num", 2)
    assert "has left the pool" in covey("pool", "stop").err
    pools.await_status("the head's own slot", lambda now: now["cpus"]["total"] == 1)
    covey("pool", "stop", pools.address)
    pools.await_nothing_left()


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("connect", "say which pool"),
        ("connect --address a:1 b:2", "not both"),
        ("connect --address a:1 --gpu_cluster", "is for `covey pool start`"),
        ("start --cpus 1 --cpu_num 1", "not both"),
        ("start --cpu_num -1", "--cpu_num"),
        ("status --gpu 0", "is for `covey pool start|join|connect`"),
    ],
)
def test_a_mistake_in_xparls_words_starts_nothing(pools: Pools, words: str, complaint: str) -> None:
    assert complaint in pools.covey("pool", *words.split(), code=2).err
    pools.await_nothing_left()
