"""When actors and values begin and end: slots, references, deaths and restarts."""

import os
import signal

import pytest
from pools import Pools


def test_a_slot_comes_back_however_its_actor_ends(pools: Pools) -> None:
    pools.start(cpus=1)
    pools.run(
        """
        class Tidy:
            def __init__(self, path): self.path = path
            def __del__(self): open(self.path, "w").close()
        actor = covey.remote_class(Tidy)(os.path.abspath("tidied"))
        assert used() == 1
        del actor
        with raises(TypeError):
            Actor(1, 2)
        assert os.path.exists("tidied")
        def leave_open(path):
            sys.kept = open(path, "w")
            sys.kept.write("flushed")
        Actor().call(leave_open, os.path.abspath("open"))
        Actor()
        assert open("open").read() == "flushed"
        with raises(ZeroDivisionError):
            Actor().call(divmod, 1, 0)

        for end in (lambda actor: actor.destroy(), covey.kill):
            eager = Eager()
            eager.add().get()
            hanging = eager.hang()
            end(eager)
            with raises(ActorLost, FutureFunctionError, match="it was killed"):
                hanging.get()
            with raises(ActorLost, match="it was killed"):
                eager.add().get()

        # Calls under way finish first, and `del` alone is enough.
        eager = Eager()
        last = [eager.call(time.sleep, 0.2), eager.add()][-1]
        del eager
        assert Actor().add() == 1 and last.get() == 1
        until(lambda: used() == 0)
        """
    )


def test_a_dead_actor_fails_its_calls_and_says_how_it_died(pools: Pools) -> None:
    pools.run(
        """
        import subprocess
        deaths = {
            "exited with code 4": lambda: sys.exit(4),
            "exited with code 5": lambda: os._exit(5),
            "killed by SIGKILL": lambda: os.kill(os.getpid(), signal.SIGKILL),
        }
        for reason, die in deaths.items():
            actor = Actor()
            # A child that holds on to its descriptors must not hide the death.
            actor.call(lambda: os.fork() or time.sleep(600))
            for _ in range(2):
                with raises(ActorLost, RemoteError, match=reason):
                    actor.call(die)
            eager = Eager()
            before = [eager.add() for _ in range(20)]
            pending = [eager.call(die), eager.hang()]
            for future in pending:
                with raises(ActorLost, FutureFunctionError, match=reason):
                    future.get()
            assert covey.get(before) == list(range(1, 21))

        def allocate(megabytes, seconds):
            block = b"x" * (megabytes << 20)
            time.sleep(seconds)
        greedy = Actor.options(max_memory=350)()
        greedy.call(allocate, 200, 0.3)
        with raises(ActorLost, match="over its max_memory"):
            greedy.call(allocate, 500, 600)
        """
    )
    pools.await_nothing_left()


def test_an_actor_is_restarted_as_often_as_it_may_be(pools: Pools) -> None:
    pools.run(
        """
        import numpy as np
        start = np.ones(50_000)
        actor = Actor.options(max_restarts=2)(start)
        start[:] = 0
        friend = Actor(actor)
        from_ref = Actor.options(max_restarts=-1)(covey.put(40))
        for _ in range(2):
            assert actor.add()[0] == 2
            with raises(ActorLost, match="it is being restarted"):
                actor.call(os._exit, 1)
            assert friend.call(lambda other: other.value[0], actor) == 1
            with raises(ActorLost):
                from_ref.call(os._exit, 1)
            assert from_ref.add(2) == 42
        for _ in range(2):
            with raises(ActorLost, match="exited with code 1"):
                actor.call(os._exit, 1)

        class Shaky:
            def __init__(self):
                if not os.path.exists("tried"):
                    open("tried", "w").close()
                    os._exit(1)
                self.is_up = True
        assert covey.remote_class(Shaky, max_restarts=1)().is_up
        class Doomed:
            def __init__(self): os._exit(3)
        with raises(ActorLost, match="code 3, 5 times in a row in its constructor"):
            covey.remote_class(Doomed, max_restarts=-1)()
        """
    )


def test_a_call_after_an_actors_death_waits_for_its_restart(pools: Pools) -> None:
    pools.run(
        """
        import select, signal, threading
        actor = Eager.options(max_restarts=1)(40)
        # Once an answer has come with nobody waiting for it, nothing watches the idle line.
        pids = actor.call(lambda: (os.getpid(), os.getppid()))
        until(pids.done)
        pid, parent = pids.get()
        # While its parent is stopped, the news of its death cannot spread.
        os.kill(parent, signal.SIGSTOP)
        os.kill(pid, signal.SIGKILL)
        def is_dead():
            threads = os.listdir(f"/proc/{pid}/task")
            return len(threads) == 1 and ") Z " in open(f"/proc/{pid}/stat").read()
        while not is_dead():
            select.select([], [], [], 0.01)
        threading.Timer(0.2, os.kill, (parent, signal.SIGCONT)).start()
        assert actor.add(2).get() == 42
        """
    )


def test_handles_and_values_live_while_anybody_has_them(pools: Pools) -> None:
    pools.run(
        """
        import copy, pickle
        def values(): return covey.pool_status()["values"]["count"]
        def settle(): return Actor().add()
        holder = Actor()
        holder.value = Actor(10)
        settle()
        assert holder.value.add() == 11 and holder.value == holder.value != holder
        taken = holder.value
        holder.value = None
        settle()
        assert taken.add() == 12 and pickle.loads(pickle.dumps(taken)).add() == 13
        assert copy.deepcopy(taken).add() == 14
        del taken
        until(lambda: used() == 1)

        holder.value = [covey.put("nested")]
        settle()
        assert holder.value[0].get() == "nested" and values() == 1
        holder.value = None
        until(lambda: values() == 0)
        eager = covey.options(holder, wait=False)
        slow, late = eager.call(time.sleep, 0.2), eager.echo(covey.put("dropped at once"))
        assert late.get() == "dropped at once"
        boxed = covey.put({"actor": Actor(20)})
        assert holder.call(lambda box: box["actor"].add(), boxed) == 21
        del boxed
        until(lambda: values() == 0 and used() == 1)

        # A result that is never read lets go of them, and one that is read late still has them.
        covey.wait([eager.echo([covey.put(1), Actor()])])
        until(lambda: values() == 0 and used() == 1)
        late = Eager().echo(Actor(30))
        covey.wait([late])
        until(lambda: used() == 2)
        assert late.get().add() == 31
        del late
        until(lambda: used() == 1)

        # In an actor the decorated class is plain, as in PARL, and `options` makes actors.
        def nest():
            inner, apart = Actor(), Actor.options()()
            return inner.pid() == os.getpid() != apart.pid(), apart
        is_as_told, grandchild = holder.call(nest)
        assert is_as_told and grandchild.add() == 1
        covey.kill(holder)
        until(lambda: used() == 0)
        with raises(ActorLost):
            grandchild.add()
        """
    )


def test_another_program_finds_an_actor_by_name(pools: Pools) -> None:
    pools.start()
    owner = pools.launch(
        """
        store = Actor.options(name="store")(5)
        with raises(ValueError, match="already has an actor named 'store'"):
            Eager.options(name="store")()
        step("named")
        assert store.value == 6
        del store
        assert Actor.options(name="store")().value == 0
        """
    )
    owner.await_output("named")
    pools.run(
        """
        assert covey.get_actor("store").add() == 6
        with raises(ValueError, match="no actor named 'other'"):
            covey.get_actor("other")
        """
    )
    pools.release("named")
    owner.finish()


def test_a_request_waits_its_turn_and_says_so(pools: Pools) -> None:
    pools.start(cpus=2)
    greedy = pools.launch(
        """
        actors = [Eager() for _ in range(5)]
        covey.get([actor.add() for actor in actors[:2]])
        step("holding")
        del actors[0]
        step("holding less")
        """
    )
    greedy.await_output("holding")
    modest = pools.launch("kept = Actor(); step('served')")
    modest.await_output("covey: Plain waits for a slot: the pool has 2 CPU slots, and none is free")
    pools.run(
        """
        with raises(ResourceError, match="it had no slot in 0.3 s: the pool has 2 CPU slots"):
            Actor()
        """,
        "slot_timeout=0.3",
    )
    pools.await_status("the one that gave up to leave the queue", lambda now: now["queued"] == 4)
    pools.release("holding")
    modest.await_output("served")
    assert pools.status()["queued"] == 3


def test_a_private_pool_refuses_what_it_can_never_give(pools: Pools) -> None:
    pools.run(
        """
        with raises(ResourceError, match="no worker in the pool has 99 GPUs"):
            Actor.options(n_gpu=99)()
        """
    )


def test_a_killed_program_leaves_nothing_in_a_shared_pool(pools: Pools) -> None:
    pools.start()
    program = pools.launch(
        """
        ref, actors = covey.put(bytes(1 << 20)), [Eager() for _ in range(6)]
        os.fork() or time.sleep(600)
        actors[0].hang().get()
        """
    )
    program.await_output("hanging")
    pools.await_status("a full pool", lambda now: (now["cpus"]["used"], now["queued"]) == (4, 2))
    program.send(signal.SIGKILL)
    empty = {"cpus": {"total": 4, "used": 0, "free": 4}, "actors": [], "clients": []}
    pools.await_status("an empty pool", lambda now: now == now | empty)
    assert pools.status()["values"]["bytes"] == 0


def test_a_private_pool_ends_with_its_program(pools: Pools) -> None:
    for end in (lambda run: run.send(signal.SIGKILL), lambda run: run.press_ctrl_c()):
        program = pools.launch(
            """
            import subprocess
            actor = Actor()
            actor.call(lambda: subprocess.Popen(["sleep", "600"]).pid)
            actor.hang()
            """
        )
        program.await_output("hanging")
        end(program)
        assert program.finish(None).code in (-signal.SIGKILL, -signal.SIGINT)
        pools.await_nothing_left()


def test_slots_come_back_after_every_actor_and_their_parent_are_killed(pools: Pools) -> None:
    pools.start(cpus=2)
    program = pools.launch(
        """
        actors = [Actor(), Actor()]
        print(f"parent={actors[0].call(os.getppid)}")
        step("made")
        for actor in actors:
            with raises(ActorLost):
                actor.hang()
        assert [actor.add() for actor in [Actor(), Actor()]] == [1, 1]
        """
    )
    program.await_output("made")
    os.kill(int(program.out_file.read_text().split()[0].partition("=")[2]), signal.SIGKILL)
    pools.release("made")
    program.finish()


def test_child_processes_make_actors_whether_or_not_the_parent_connected(pools: Pools) -> None:
    pools.start()
    pools.run(
        f"""
        import multiprocessing
        def child(connects, inherited=None):
            if connects: parl.connect({pools.address!r})
            assert Actor(1).add() == 2
            if inherited: inherited.add()
        def run(method, *args):
            process = multiprocessing.get_context(method).Process(target=child, args=args)
            process.start(), process.join()
            assert process.exitcode == 0
        if __name__ == "__main__":
            run("fork", True)
            parl.connect({pools.address!r})
            mine = Actor()
            run("fork", False, mine), run("fork", True), run("spawn", True)
            run("spawn", False, mine)
            assert mine.add() == 3
        """,
        connect=None,
    )


def test_actors_draw_different_random_numbers_from_preloaded_modules(pools: Pools) -> None:
    pools.run(
        """
        def draw():
            assert "numpy.random" in sys.modules
            import numpy, random
            return numpy.random.random(), random.random()
        draws = [Actor().call(draw) for _ in range(3)]
        assert len({number for pair in draws for number in pair}) == 6
        """,
        "preload=['numpy.random']",
    )


@pytest.mark.parametrize("is_private", [True, False], ids=["private", "shared"])
def test_what_an_actor_starts_in_a_new_session_ends_with_the_pool(pools, is_private):
    if not is_private:
        pools.start()
    pools.run(
        """
        import subprocess

        def leave_processes():
            subprocess.Popen(["sleep", "600"], start_new_session=True)
            subprocess.run(["setsid", "-f", "sh", "-c", "sleep 600 & wait"], check=True)

        actor = Actor()
        actor.call(leave_processes)
        """
    )
    if not is_private:
        pools.covey("pool", "stop", pools.address)
    pools.await_nothing_left()


def test_put_gives_up_on_a_head_that_is_stopped(pools):
    pools.start()
    [head] = pools.find("head")
    pools.run(
        f"""
        os.kill({head}, signal.SIGSTOP)
        with raises(PoolUnavailable, match="its head has not answered for 4 s"):
            covey.put(b"x" * 100)
        os.kill({head}, signal.SIGCONT)
        assert covey.put(7).get() == 7
        """,
        connect="timeout=2",
    )
