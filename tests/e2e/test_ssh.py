"""`covey run --on ssh`: signing in, what travels, where replicas go, and what they find there."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest
from harness import BINARY, Covey, bytes_in, files_in, wait_until
from hosts import BOXES, HOME, REMOTE, Box, Hosts, until_exists
from serving import await_state, submit
from test_terminal import Terminal

MIB = 1 << 20
WHERE = "echo at=$COVEY_REPLICA:$(uname -n)"
ON_ALL = ["0:box1", "1:box2", "2:box3"]


def spec(command: str = WHERE, replicas: int = 3, **fields: object) -> str:
    return json.dumps({"command": command, "roles": {"worker": {"replicas": replicas}}, **fields})


def test_a_job_has_the_hosts_environment_and_one_sign_in_for_each(hosts: Hosts) -> None:
    covey = hosts.covey
    covey.env |= {"LAPTOPS_OWN": "leaked", "MY_TOKEN": "from-my-shell"}
    covey.write("note", "sent")
    password = covey.write(str(covey.root / "password"), "from-a-file\n")
    for box in hosts:
        box.write(".bashrc", f"export FROM_RC={box.name}")
        box.write(".bash_profile", "export FROM_PROFILE=yes")
    hosts.set_target(setup=["place=$PWD", "[[ -n $place ]] && export LOADED=$place"])
    command = f"""
        echo $(uname -n) $(id -un) $RANK/$WORLD_SIZE $FROM_RC $LOADED $(cat note) $MASTER_ADDR
        echo unwanted=$LAPTOPS_OWN$MY_TOKEN$FROM_PROFILE secrets=$ONE,$TWO,${{#ONE}},${{#TWO}}
        {until_exists("go")}
        """
    env = {"ONE": {"fromEnv": "MY_TOKEN"}, "TWO": {"fromFile": str(password)}}
    running = hosts.start(spec(command, framework="pytorch", env=env))
    running.await_output("secrets=", 3)
    wait_until(lambda: list(hosts.processes_on_laptop().values()).count("ssh") == 1, "one session")
    lines = "".join(line for box in hosts for line in box.processes().values())
    assert "from-my-shell" not in lines and "from-a-file" not in lines
    assert [replica["host"] for replica in covey.status()["replicas"]] == list(BOXES)
    hosts.touch("go")
    result = running.finish()
    assert sorted(text for text in result.texts if text.startswith("box")) == [
        f"{name} ml {rank}/3 {name} {HOME} sent 192.0.2.1" for rank, name in enumerate(BOXES)
    ]
    assert result.values("unwanted") == [""] * 3
    assert result.values("secrets") == ["***,***,13,11"] * 3
    assert hosts.sign_ins() == [1, 1, 1]
    hosts.await_nothing_left()
    wait_until(lambda: not hosts.processes_on_laptop(), "the laptop's processes to end")
    for root in (covey.store, *(box.path() for box in hosts)):
        stored = b"".join(bytes_in(root).values())
        assert b"from-my-shell" not in stored and b"from-a-file" not in stored


def test_plan_and_run_spread_replicas_in_the_order_of_the_list(hosts: Hosts) -> None:
    covey = hosts.covey
    assert [one["host"] for one in covey.plan(spec(), "--on", "ssh")] == list(BOXES)
    assert hosts.sign_ins() == [1, 1, 1]
    shown = covey("plan", covey.job(spec(replicas=2)), "--on", "ssh://box3,box1").out
    assert list(dict.fromkeys(re.findall(r"\bon (box\d)", shown))) == ["box3", "box1"]
    assert covey.jobs() == []
    result = covey.run(spec(replicas=4), "--on", "ssh://box3,box1")
    assert sorted(place[2:] for place in result.values("at")) == ["box1", "box1", "box3", "box3"]
    assert "0:box3" in result.values("at")
    assert hosts.sign_ins() == [3, 1, 3]
    hosts.await_nothing_left()


def test_a_hostfile_with_other_users_and_ports_and_another_directory(hosts: Hosts) -> None:
    hosts["box3"].as_root(
        "/usr/sbin/sshd -f /dev/null -h /run/hosts/host -p 2222 -o PidFile=none -o UsePAM=no"
        " -o StrictModes=no -o AuthorizedKeysFile=/run/hosts/user.pub"
    )
    wait_until(lambda: ":2222" in hosts["box3"].as_root("ss -ltn"), "the second sshd")
    lines = "# the lab\nbox1 slots=8\n\nguest@box2  # borrowed\nbox3:2222\n"
    hosts.set_target(hosts=None, hostfile=str(hosts.covey.write("lab", lines)))
    who = "echo who=$(id -un)@$(uname -n):${SSH_CONNECTION##* } in=$(pwd -P) out=$COVEY_OUTPUT"
    result = hosts.run(spec(f"{who}; touch $(id -un) $COVEY_OUTPUT/$(uname -n)"))
    assert result.values("who") == ["guest@box2:22", "ml@box1:22", "ml@box3:2222"]
    for record in result.records("who"):
        own = f"/home/{record['who'].partition('@')[0]}/{REMOTE}/"
        assert record["in"].startswith(own)
    assert len(set(result.values("out"))) == 1
    assert set(hosts.covey.fetch()) == {*BOXES, "workdir/guest", "workdir/ml"}

    hosts.set_target(directory="/var/tmp/it's $mine")
    result = hosts.run(spec("echo $PWD"))
    assert [text.startswith("/var/tmp/it's $mine/") for text in result.texts] == [True] * 3


def test_names_that_are_no_hosts_are_refused_before_ssh_runs(covey: Covey) -> None:
    covey.install("ssh", '#!/bin/sh\ntouch "$HOME/ran"\nexit 255\n')
    job = covey.job(spec())
    for names, complaint in [
        (["box1", "box2", "box1"], "box1"),
        ([f"h{number}" for number in range(4097)], "4,?096"),
        (["-oProxyCommand=true"], "-oProxyCommand"),
        (["ml@-v"], "-v"),
        (["box1 box2"], "box1 box2"),
        (["box1;true"], "box1;true"),
        (["$(true)"], r"\$\(true\)"),
        ([], "hosts"),
    ]:
        covey.set_profile("lab", {"type": "ssh", "hosts": names})
        assert re.search(complaint, covey("run", job, "--on", "lab", code=2).err), names[:3]
    assert "-v" in covey("run", job, "--on", "ssh://box1,-v", code=2).err
    covey.set_profile("lab", {"type": "ssh", "hostfile": str(covey.write("lab", "box1\n-v\n"))})
    assert "-v" in covey("run", job, "--on", "lab", code=2).err
    assert not Path(covey.env["HOME"], "ran").exists()
    covey.set_profile("lab", {"type": "ssh", "hosts": ["box1"]})
    covey("run", job, "--on", "lab", code=3)
    assert Path(covey.env["HOME"], "ran").exists()
    assert covey.jobs() == []


def test_a_terminal_gets_sshs_questions_one_at_a_time(hosts: Hosts) -> None:
    covey = hosts.covey
    key, known = covey.root / "key", covey.root / "known_hosts"
    hosts.on_laptop("cp", "/run/hosts/user", key)
    hosts.on_laptop("ssh-keygen", "-q", "-p", "-a", 1, "-N", "open sesame", "-f", key)
    hosts.config.write_text(f"User ml\nIdentityFile {key}\nUserKnownHostsFile {known}\n")
    hosts["box2"].forget_key()
    hosts["box2"].set_account(password="swordfish")
    answers = {"[fingerprint])?": "yes", "passphrase for": "open sesame", "password:": "swordfish"}
    terminal = Terminal(covey)

    def questions() -> list[str]:
        terminal.await_text("")
        return re.findall("|".join(map(re.escape, answers)), terminal.received.decode())

    with terminal:
        running = terminal.run(covey.job(spec(replicas=2)), "--on", "ssh://box1,box2")
        for answered in range(4):
            [question] = wait_until(lambda n=answered: questions()[n:], "the next question")
            os.write(terminal.keyboard, f"{answers[question]}\n".encode())
        terminal.await_text("at=1:box2")
        running.finish()
    assert b"swordfish" not in terminal.received
    assert len(known.read_text().splitlines()) == 2
    assert hosts.sign_ins() == [1, 1, 0]


def test_without_a_terminal_only_an_askpass_program_is_asked(hosts: Hosts) -> None:
    covey, box = hosts.covey, hosts["box2"]
    box.forget_key()
    box.set_account(password="swordfish")
    assert re.search("box2.*Permission denied", hosts.run(spec(), code=3).err)
    assert "Failed password" not in box.sshd_log()
    covey.install("ask", "#!/bin/sh\necho swordfish\n")
    covey.env |= {"SSH_ASKPASS": str(covey.bin / "ask"), "SSH_ASKPASS_REQUIRE": "force"}
    assert hosts.run(spec()).values("at") == ON_ALL
    assert box.sign_ins() == 1


def test_a_jump_host_banners_other_shells_and_a_noexec_tmp(hosts: Hosts) -> None:
    if not shutil.which("tcsh"):
        pytest.skip("tcsh is not installed")
    box1, box2, box3 = hosts
    box1.set_account(shell="/usr/bin/tcsh")
    box1.write(".cshrc", "echo Welcome to box1\nsetenv FROM_RC tcsh\n")
    box2.write(".bashrc", "echo 'quota: 97%' >&2; printf 'no end of line'; export FROM_RC=bash")
    box3.set_account(shell="/bin/dash")
    for box in hosts:
        for place in ("/tmp", "/var/tmp", "/dev/shm"):
            box.as_root(f"mount -o remount,noexec {place}")
    box3.block("192.0.2.100")
    hosts.configure("Host box3\nProxyJump box2")
    hosts.set_target(hosts=["box3", "box1", "box2"], setup=["export TEXT='a \"b\" !c'"])
    result = hosts.run(spec('echo "$(uname -n) $FROM_RC $TEXT"; uname -n >made$COVEY_RANK'))
    assert sorted(result.texts) == [
        f'{start} a "b" !c' for start in ("box1 tcsh", "box2 bash", "box3 ")
    ]
    assert hosts.covey.fetch()["workdir/made0"] == "box3\n"
    assert hosts.sign_ins() == [1, 2, 1]
    hosts.await_nothing_left()


def stored_bytes(box: Box) -> int:
    return int(box.as_root(f"du -sb {HOME}/{REMOTE}/objects || true").split()[0])


def test_only_what_has_changed_travels_and_old_copies_go(hosts: Hosts) -> None:
    covey, box = hosts.covey, hosts["box2"]
    (covey.cwd / "data").write_bytes(os.urandom(4 * MIB))
    covey.write("train.sh", "#!/bin/sh\necho one").chmod(0o755)
    other = covey.root / "other"
    covey.write(str(other / "job.yaml"), spec("true"))
    (other / "data").write_bytes(os.urandom(2 * MIB))
    # What a job does to its files must not reach the copies that are kept.
    job = covey.job(spec("./train.sh; echo 'echo spoilt' >>train.sh; test -s data || echo bare"))

    def run(path: Path = job) -> tuple[list[str], list[str], int]:
        before = box.received()
        result = covey("run", path, "--on", "ssh")
        sent = re.findall(r"sent (\d+) files? \(.+?\) to ", result.err)
        return sorted(set(result.texts)), sent, (box.received() - before) // MIB

    said, sent, mebibytes = run()
    assert said == ["one"] and sent and mebibytes >= 4
    programs = box.remote("programs")
    assert run(other)[2] == 2
    assert run() == (["one"], [], 0)
    covey.write("train.sh", "#!/bin/sh\necho two")
    (covey.cwd / "data").rename(covey.cwd / "renamed")
    assert run() == (["bare", "two"], ["1"], 0)

    (covey.cwd / "renamed").unlink()
    run()
    wait_until(lambda: stored_bytes(box) < 3 * MIB, "the old snapshot's file to go")
    assert run(other) == ([], [], 0)
    assert box.remote("programs") == programs

    # As if an older Covey had been here.
    [name] = programs
    older = re.sub(r"[0-9a-f]{6}", "0a1b2c", name)
    box.as_root(f"cd {HOME}/{REMOTE}/programs; mv {name} {older}; touch -d '1 year ago' {older}")
    run()
    wait_until(lambda: box.remote("programs") == programs, "the old program to go")


def test_paths_in_the_hosts_home_a_read_only_directory_and_idle_hosts(hosts: Hosts) -> None:
    hosts.touch("project/train.py")
    for workdir in ("~/project", "project"):
        result = hosts.run(spec("echo in=$PWD", 1, workdir=workdir, shipWorkdir=False), "-n", 2)
        assert result.values("in") == [f"{HOME}/project"] * 2
    assert "run on box1; --replicas" in result.err
    hosts.run(spec("mkdir -p d/e; echo 7 >d/e/$COVEY_RANK; chmod 555 d d/e", 2))
    assert hosts.covey.fetch() == {"workdir/d/e/0": "7\n", "workdir/d/e/1": "7\n"}
    hosts.await_nothing_left()


def test_another_architecture_needs_a_program_that_is_there(hosts: Hosts) -> None:
    box = hosts["box2"]
    box.install("uname", '#!/bin/sh\n/bin/uname "$@" | sed "s/$(/bin/uname -m)/riscv64/"\n')
    said = hosts.run(spec(), code=3).err
    assert re.search("box2.*riscv64", said) and "executable" in said
    assert box.remote("programs") == [] and hosts.covey.jobs() == []
    shutil.copy(BINARY, box.path("/run/hosts/covey"))
    hosts.set_target(executable="/run/hosts/covey")
    assert hosts.run(spec()).values("at") == ON_ALL
    assert box.remote("programs") == []


# Rank 0 answers every other rank at the address that all were given.
MEET = """
import os, socket, time
address, rank = (os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])), os.environ["RANK"]
if rank == "0":
    server = socket.create_server(address)
    for _ in range(int(os.environ["WORLD_SIZE"]) - 1):
        print(f"peer={server.accept()[1][0]}")
else:
    while socket.socket().connect_ex(address):
        time.sleep(0.05)
"""


def test_hosts_find_each_other_whatever_their_names_mean(hosts: Hosts) -> None:
    hosts.use_conda_env("torch")
    hosts.confuse_addresses()
    hosts.covey.write("meet.py", MEET)
    job = spec("python meet.py", framework="pytorch")
    assert hosts.run(job).values("peer") == ["192.0.2.2", "192.0.2.3"]

    cable = ("fast", "netns", "box1", "type", "veth", "peer", "name", "fast", "netns", "box2")
    hosts.on_laptop("ip", "link", "add", *cable)
    for number in (1, 2):
        address = f"198.51.100.{number}/24"
        hosts[f"box{number}"].as_root(f"ip addr add {address} dev fast; ip link set fast up")
    wait_until(
        lambda: all("state UP" in hosts[b].as_root("ip link show fast") for b in BOXES[:2]), "it"
    )
    hosts.set_target(hosts=["gpu-box1", "gpu-box2", "gpu-box3"], interface="fast")
    assert re.search("box3.*fast", hosts.run(job, code=3).err)
    hosts.set_target(hosts=["gpu-box1", "gpu-box2"], interface="fast")
    assert hosts.run(job, "--replicas", 2).values("peer") == ["198.51.100.2"]


def add_gpus(box: Box, count: int, busy: str = "") -> None:
    """A GPU's UUID ends with its index. `busy` has the indexes on which a stranger computes."""
    uuid = f"GPU-0000000{box.name[-1]}-0000-0000-0000-00000000000"
    box.install(
        "nvidia-smi",
        f"""
        #!/bin/sh
        case $* in
          "--query-gpu=uuid --format=csv,noheader")
            for i in $(seq 0 {count - 1}); do echo {uuid}$i; done ;;
          "--query-compute-apps=gpu_uuid,pid,process_name --format=csv,noheader")
            for i in {busy}; do echo "{uuid}$i, 31337, /opt/blender"; done ;;
          *) exit 2 ;;
        esac
        """,
    )


def gpu_job(replicas: int, gpus: int, then: str = "true") -> str:
    # The last character of each entry is its index, be the entry a UUID or an index.
    command = "echo gpus=$(uname -n):$(echo $CUDA_VISIBLE_DEVICES | sed -E 's/[^,]*([^,])/\\1/g')"
    role = {"replicas": replicas, "resources": {"gpu": gpus}}
    return json.dumps({"command": f"{command}; {then}", "roles": {"worker": role}})


def test_replicas_go_where_gpus_are_free_and_a_refusal_says_who_holds_them(hosts: Hosts) -> None:
    covey = hosts.covey
    add_gpus(hosts["box2"], 4, busy="0")
    hosts.set_target(setup=["[[ $(uname -n) != box3 ]] || export CUDA_VISIBLE_DEVICES=5,7"])
    assert [one["host"] for one in covey.plan(gpu_job(2, 2), "--on", "ssh")] == ["box2", "box3"]
    assert re.search("box2.*blender", hosts.run(gpu_job(1, 4), code=3).err, re.DOTALL)

    holder = hosts.detach(gpu_job(2, 2, until_exists("go")))
    wait_until(lambda: len(covey("logs", holder).lines) == 2, "the first job")
    assert covey("logs", holder).values("gpus") == ["box2:1,2", "box3:5,7"]
    assert hosts.run(gpu_job(1, 1)).values("gpus") == ["box2:3"]
    assert holder in hosts.run(gpu_job(1, 2), code=3).err
    assert len(covey.jobs()) == 2

    waiting = submit(covey, gpu_job(1, 3), "--on", "ssh")
    wait_until(lambda: holder in covey("why", waiting).out, "`why` to name the holder")
    assert "GPU" in covey("why", waiting).out
    assert covey("logs", waiting).lines == []
    hosts.touch("go")
    await_state(covey, waiting, "Succeeded")
    assert covey("logs", waiting).values("gpus") == ["box2:1,2,3"]
    hosts.await_nothing_left()


@pytest.mark.parametrize("homes", ["apart", "shared"])
def test_what_one_host_wrote_reaches_later_replicas_and_comes_home(
    hosts: Hosts, homes: str
) -> None:
    covey = hosts.covey
    if homes == "shared":
        hosts.share_home()
    save = "mkdir ckpt; echo rows >ckpt/data; echo 7 >$COVEY_OUTPUT/step"
    load = "echo $(uname -n) $(cat ckpt/data $COVEY_OUTPUT/step); uname -n >seen$COVEY_RANK"
    roles = {
        "prepare": {"command": save},
        "train": {"command": load, "replicas": 2, "dependsOn": {"prepare": "succeeded"}},
    }
    output = covey.root / "output"
    result = hosts.run(json.dumps({"roles": roles}), "--output", output)
    assert sorted(result.texts) == ["box2 rows 7", "box3 rows 7"]
    assert files_in(output) == {"step": "7\n"}
    results = {"ckpt/data": "rows\n", "seen1": "box2\n", "seen2": "box3\n"}
    assert covey.fetch() == {"step": "7\n"} | {f"workdir/{n}": text for n, text in results.items()}
    assert sorted(os.listdir(covey.cwd)) == ["job.yaml"]
    hosts.await_nothing_left()


def test_two_hosts_that_write_one_name_both_keep_their_file(hosts: Hosts) -> None:
    script = "for d in . $COVEY_OUTPUT; do uname -n >$d/results.csv; echo x >$d/same; done"
    hosts.run(spec(script, replicas=2))
    files = {"results.csv": "box1\n", "results.csv.from-box2": "box2\n", "same": "x\n"}
    assert hosts.covey.fetch() == files | {f"workdir/{name}": files[name] for name in files}


def test_a_replica_that_restarts_alone_sees_what_rank_0_has_just_saved(hosts: Hosts) -> None:
    script = f"""
        case $COVEY_RANK$COVEY_ATTEMPT in
          01) echo 7 >ckpt; echo saved; {until_exists("end")} ;;
          11) {until_exists("fail")}; exit 1 ;;
          12) echo loaded=$(cat ckpt) ;;
        esac
        """
    running = hosts.start(spec(script, 2, retries={"max": 1, "scope": "replica", "backoff": 0}))
    running.await_output("] saved")
    hosts.touch("fail")
    running.await_output("loaded=")
    hosts.touch("end")
    assert running.finish().values("loaded") == ["7"]
    assert hosts.sign_ins() == [1, 1, 1]


def test_doctor_checks_the_hosts_of_each_profile(hosts: Hosts) -> None:
    covey = hosts.covey
    common = {"type": "ssh", "sshOptions": ["-F", str(hosts.config)]}
    profiles = {"good": common | {"hosts": ["box1"]}, "bad": common | {"hosts": ["box2", "box3"]}}
    covey.write(
        f"{covey.env['HOME']}/.config/covey/config.yaml", json.dumps({"profiles": profiles})
    )
    hosts["box3"].forget_key()
    found = covey("doctor", "--json", code=None).json
    assert {one["state"] for one in found if one["topic"] == "good"} == {"ok"}
    [bad] = [one for one in found if one["topic"] == "bad" and one["state"] != "ok"]
    assert re.search("box3.*Permission denied", bad["message"])
    assert hosts.sign_ins() == [1, 1, 0]
    hosts.await_nothing_left()
