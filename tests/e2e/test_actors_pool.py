"""`covey pool`: machines that come and go, a head that is restarted, and who is let in."""

import os
import random
import signal
import socket
import struct

import pytest
from harness import bytes_in, wait_until
from pools import Machines, Pools


def test_status_follows_workers_clients_and_actors(pools: Pools) -> None:
    covey = pools.covey
    assert "no pool of yours" in covey("pool", "status", code=3).err
    address = pools.start(cpus=0)
    assert address.startswith("127.0.0.1:")
    assert "already in use" in covey("pool", "start", "--port", address.split(":")[1], code=2).err
    program = pools.launch("actors = [Actor(), Actor.options(name='two')()]; step('made')")
    program.await_output("no worker in the pool has a CPU slot")
    covey("pool", "join", address, "--cpus", 1)
    guest = covey.start("pool", "join", address, "--cpus", 2, "--foreground")
    guest.await_output(address)
    program.await_output("made")
    status = pools.status()
    assert status["cpus"] == {"total": 3, "used": 2, "free": 1} and len(status["workers"]) == 2
    assert [(one["pid"], one["actors"]) for one in status["clients"]] == [(program.process.pid, 2)]
    text = " ".join(covey("pool", "status").out.split())
    assert "CPUs: 2 used, 1 free" in text and "Plain two Running" in text
    guest.press_ctrl_c()
    guest.finish()
    pools.await_status("one worker", lambda now: now["cpus"]["total"] == 1)
    covey("pool", "leave")
    pools.await_status("no worker", lambda now: now["workers"] == now["actors"] == [])


def test_stop_ends_only_that_pool(pools: Pools) -> None:
    other = pools.start()
    pools.start()
    program = pools.launch(
        """
        with raises(ActorLost, match="the pool was stopped"):
            Actor().hang()
        """
    )
    program.await_output("hanging")
    assert "say which pool" in pools.covey("pool", "stop", code=2).err
    # As on a busy machine, it finds the head's last words and the closed connections at once.
    program.process.send_signal(signal.SIGSTOP)
    pools.covey("pool", "stop", pools.address)
    program.process.send_signal(signal.SIGCONT)
    program.finish()
    pools.address = other
    pools.run("assert Actor().add() == 1")
    pools.covey("pool", "stop")
    pools.await_nothing_left()


def test_actors_outlive_their_head_and_a_new_one_takes_them_over(pools: Pools) -> None:
    port = pools.start("--silence", "6s").split(":")[1]
    program = pools.launch(
        """
        kept, dropped, ref = Actor.options(name="kept")(5), Actor(), covey.put("weights")
        step("before")
        assert kept.add() == 6
        del dropped
        waiting = Eager()
        step("without")
        assert waiting.echo(ref).get() == "weights"
        until(lambda: used() == 2)
        assert covey.get_actor("kept").add() == 7
        with raises(ActorLost, match="exited with code 3"):
            kept.call(os._exit, 3)
        """
    )
    program.await_output("before")
    os.kill(pools.find("head")[0], signal.SIGKILL)
    program.await_output("lost the pool's head")
    pools.release("before")
    program.await_output("without")
    pools.start("--port", port, "--silence", "6s")
    pools.release("without")
    program.finish()
    assert len(pools.find("worker")) == 1


def test_a_worker_that_dies_or_falls_silent_takes_its_actors_along(pools: Pools) -> None:
    pools.start("--silence", "6s", cpus=0)
    for number, reason in ((signal.SIGKILL, "left the pool"), (signal.SIGSTOP, "silent for 6s")):
        pools.covey("pool", "join", pools.address, "--cpus", 1)
        program = pools.launch(f"with raises(ActorLost, match={reason!r}): Actor().hang()")
        program.await_output("hanging")
        os.kill(pools.find("worker")[0], number)
        program.finish()
        assert pools.status()["workers"] == []
    os.kill(pools.find("worker")[0], signal.SIGCONT)
    pools.run("assert Actor().add() == 1")


def test_cpu_and_gpu_workers_share_a_pool(pools: Pools) -> None:
    """The devices are only names here, which CUDA_VISIBLE_DEVICES gives."""
    pools.start("--gpus", 0, cpus=1)
    assert (
        "cannot be offered" in pools.covey("pool", "join", pools.address, "--gpus", 999, code=2).err
    )
    pools.covey.env["CUDA_VISIBLE_DEVICES"] = "4,5,6"
    pools.covey("pool", "join", pools.address, "--cpus", 0)
    pools.run(
        """
        def devices(actor): return actor.call(os.getenv, "CUDA_VISIBLE_DEVICES")
        plain, pair, single = Actor(), Actor.options(n_gpu=2)(), Actor.options(n_gpu=1)()
        assert [devices(plain), devices(pair), devices(single)] == ["", "4,5", "6"]
        assert (used("cpus"), used("gpus")) == (1, 3)
        del pair
        assert devices(Actor.options(n_gpu=2)()) == "4,5"
        """
    )


def test_the_interpreter_can_be_chosen_and_must_match(pools: Pools) -> None:
    covey = pools.covey
    covey.install("marked", '#!/bin/sh\nMARK=yes exec python "$@"')
    covey.env["XPARL_PYTHON"] = "marked -B"
    pools.start()
    pools.run("assert Actor().call(os.getenv, 'MARK') == 'yes'")

    # This machine has one version of Python, so the other one only says that it is another.
    covey.write("other/sitecustomize.py", LOAD_WIRE_AS_OTHER_VERSION)
    covey.env["PYTHONPATH"] += f":{covey.cwd}/other"
    refusal = covey("pool", "join", pools.address, code=3).err
    assert "it runs Python 3." in refusal and "this worker has Python 3.99" in refusal
    assert "this program has Python 3.99" in pools.run("", code=1).err
    covey.env["PYTHONPATH"] = ""
    assert "cannot import covey" in covey("pool", "join", pools.address, code=2).err


LOAD_WIRE_AS_OTHER_VERSION = """
import covey.remote._session, covey.remote._wire
covey.remote._session.PYTHON = covey.remote._wire.PYTHON = "3.99"
"""


def test_only_the_key_gets_anybody_in(pools: Pools) -> None:
    covey = pools.covey
    pools.start()
    key = covey("pool", "key").out.strip()
    assert (covey.store / "pools/key").stat().st_mode & 0o077 == 0
    covey.env["COVEY_POOL_KEY"] = "another key, long enough"
    assert "it has another pool key; set COVEY_POOL_KEY" in pools.run("", code=1).err
    for action in ("join", "status"):
        assert "it has another pool key" in covey("pool", action, pools.address, code=3).err
    pools.run("assert Actor().add() == 1", f"key={key!r}")
    saved = covey.cwd / "key.txt"
    saved.write_bytes(b"\xef\xbb\xbf" + key.encode() + b"\r\n")
    covey("pool", "status", "--key-file", saved)
    saved.write_text("short")
    assert f"{saved}: a pool key is" in covey("pool", "status", "--key-file", saved, code=2).err
    for file, content in bytes_in(covey.store / "pools").items():
        assert file.name == "key" or key.encode() not in content


def test_garbage_from_strangers_does_no_harm(pools: Pools) -> None:
    pools.start()
    program = pools.launch(
        """
        actor = Actor()
        place = actor._xparl_caller.conduit._place
        print(place["name"], place["port"])
        step("listening")
        assert actor.add() == 1 and Actor().call(lambda other: other.add(), actor) == 2
        """
    )
    program.await_output("listening")
    name, port = program.out_file.read_text().split()[:2]
    head = int(pools.address.split(":")[1])
    doors = [("127.0.0.1", head), ("127.0.0.1", int(port))]
    doors += [f"\0{name}", f"\0covey-pool/127.0.0.1/{head}"]
    # A well-formed call, which would make a file if it were unpickled.
    pickled = b"cos\nmkdir\n(V%s\ntR." % bytes(pools.covey.cwd / "unpickled")
    body = struct.pack("<QQ", 1, len(pickled)) + pickled
    call = struct.pack("<IBBHQQ", 0x31595643, 0, 2, 0, 1, len(body)) + body
    chance = random.Random(7)
    noises = [
        b"",
        call[:30],
        call,
        bytes(96) + call,
        call[:16] + b"\xff" * 8,
        b"GET / HTTP/1.1\r\n\r\n",
    ]
    noises += [chance.randbytes(chance.randrange(2000)) for _ in range(20)]
    idle = []
    for door in doors:
        for noise in [*noises, None]:
            stranger = socket.socket(socket.AF_UNIX if isinstance(door, str) else socket.AF_INET)
            stranger.connect(door)
            if noise is None:
                idle.append(stranger)
            else:
                with stranger:
                    stranger.send(noise)
    pools.release("listening")
    program.finish()
    assert not (pools.covey.cwd / "unpickled").exists()
    for stranger in idle:
        stranger.close()


@pytest.fixture
def machines(pools: Pools) -> Machines:
    """A head with no slots on the first, and a worker on the second."""
    both = Machines(pools.covey)
    both.use(0)
    pools.start("--host", "0.0.0.0", "--port", 8010, "--silence", "6s", cpus=0)
    pools.address = f"{both.HOSTS[0]}:8010"
    key = pools.covey("pool", "key").out.strip()
    both.use(1)
    assert "no pool key on this machine" in pools.covey("pool", "join", pools.address, code=2).err
    pools.covey.env["COVEY_POOL_KEY"] = "another key, long enough"
    assert "another pool key" in pools.covey("pool", "join", pools.address, code=3).err
    pools.covey.env["COVEY_POOL_KEY"] = key
    pools.covey("pool", "join", pools.address, "--cpus", 4)
    both.use(0)
    return both


SNIFFER = """
import socket, sys
EVERY_PROTOCOL = 3
cable = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(EVERY_PROTOCOL))
cable.bind(("cable", 0))
print("sniffing", file=sys.stderr, flush=True)
while True:
    sys.stdout.buffer.write(cable.recv(1 << 17))
    sys.stdout.flush()
"""


def test_traffic_between_machines_is_encrypted_and_a_value_crosses_once(
    pools: Pools, machines: Machines
) -> None:
    sniffer = pools.covey.start_python(SNIFFER)
    sniffer.await_output("sniffing")
    result = pools.run(
        """
        import numpy as np
        secret = "-".join(["in", "plain", "sight"])
        actors = [Eager() for _ in range(4)]
        assert actors[0].echo(secret * 100).get() == secret * 100
        actors[0].call(print, secret).get()
        array = np.arange(2_000_000)
        assert all((back == array).all() for back in covey.get([a.echo(array) for a in actors]))
        def fetches(): return covey.pool_status()["values"]["fetches"]
        before, ref = fetches(), covey.put(array)
        assert covey.get([actor.call(np.sum, ref) for actor in actors * 2]) == [array.sum()] * 8
        assert fetches() == before + 1
        # Longer than the silence, with more sent meanwhile than the sockets hold.
        busy = [actors[0].call(time.sleep, 7), *(actors[0].call(len, array) for _ in range(3))]
        assert covey.get(busy)[1:] == [len(array)] * 3
        """
    )
    assert "in-plain-sight" in result.out
    seen = sniffer.out_file.read_bytes()
    assert len(seen) > 100_000 and b"in-plain-sight" not in seen and b"Plain" not in seen


def test_a_partition_fails_calls_and_the_machine_rejoins(pools: Pools, machines: Machines) -> None:
    program = pools.launch(
        """
        phoenix, idle = Actor.options(max_restarts=1)(), Actor()
        print(f"pid={idle.pid()}")
        with raises(ActorLost):
            phoenix.hang()
        with raises(ActorLost):
            idle.add()
        until(lambda: not covey.pool_status()["workers"])
        step("parted")
        assert phoenix.add() == 1
        """
    )
    program.await_output("hanging")
    stray = int(program.out_file.read_text().split()[0].partition("=")[2])
    machines.set_cable(carries=False)
    program.await_output("parted")
    machines.set_cable(carries=True)
    pools.release("parted")
    program.finish()
    wait_until(lambda: stray not in pools.covey.processes(), "the given-up actor to be ended")


def test_a_program_on_a_silent_machine_loses_its_actors(pools: Pools, machines: Machines) -> None:
    pools.covey("pool", "join", pools.address, "--cpus", 8)
    machines.use(1)
    program = pools.launch("with raises(ActorLost): Actor().hang()")
    program.await_output("hanging")
    machines.set_cable(carries=False)
    machines.use(0)
    pools.await_status("the actor to go", lambda now: now["clients"] == now["actors"] == [])
    program.finish()
