"""Covey and its peers in turns, on the laptop of testbed/hosts.sh. It prints JSON."""

import json
import os
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

from bench import restart
from bench.harness import RANKS, Bench, Command

HOSTS = ("box1", "box2", "box3")
GANG = HOSTS[:2]
ROUNDS = 21


def on_each(hosts: Sequence[str], command: str) -> Command:
    """Run shell text on all hosts at once, and fail if it fails on any."""
    ssh = shlex.join(("ssh", "-n", "-F", os.environ["SSH_CONFIG"]))
    starts = "".join(f'{ssh} {host} "$0" & {host}=$!; ' for host in hosts)
    return ["sh", "-c", starts + " && ".join(f"wait ${host}" for host in hosts), command]


def covey(bench: Bench, name: str, hosts: Sequence[str], **spec: object) -> Command:
    """Each job has a directory of its own on the hosts, named as it is."""
    options = ["-F", os.environ["SSH_CONFIG"]]
    target = {"type": "ssh", "hosts": hosts, "sshOptions": options, "directory": f"/home/ml/{name}"}
    file = bench.scratch / name / "job.json"
    file.parent.mkdir()
    file.write_text(json.dumps({"framework": "pytorch", "target": target, **spec}))
    return [str(bench.binary), "run", str(file)]


def mpirun(bench: Bench) -> Command:
    agent = ["--prtemca", "plm_ssh_args", f"-F {os.environ['SSH_CONFIG']}"]
    # Without a tree, it signs in from here alone, as the hosts have no keys for each other.
    agent += ["--prtemca", "plm_ssh_no_tree_spawn", "1", "--prefix", str(bench.peers.parent)]
    places = ["--host", ",".join(HOSTS), "-n", str(len(HOSTS)), "--wdir", "/tmp"]
    return [str(bench.peers / "mpirun"), "--allow-run-as-root", *agent, *places, "/bin/true"]


def torchrun(bench: Bench) -> Command:
    # An agent whose peer failed first does not count the restart, so each rank counts its own.
    count = "echo >>starts$LOCAL_RANK; COVEY_ATTEMPT=$(wc -l <starts$LOCAL_RANK)"
    words = (
        # With its defaults, torchrun's restarted ranks do not find each other.
        *("env", "TORCH_DISABLE_SHARE_RDZV_TCP_STORE=1", str(bench.peers / "torchrun")),
        *(f"--nnodes={len(GANG)}", f"--nproc-per-node={RANKS // len(GANG)}", "--max-restarts=1"),
        *("--rdzv-backend=c10d", f"--rdzv-endpoint={GANG[0]}:29400", "--no-python"),
        *("sh", "-c", f'{count} exec "$@"', "sh", str(bench.peers / "python"), restart.SCRIPT),
    )
    return on_each(GANG, f"rm -f starts*; {shlex.join(words)}")


def sign_ins() -> int:
    logs = Path(os.environ["SSH_CONFIG"]).parent.glob("box*.log")
    return sum(log.read_text().count("Accepted ") for log in logs)


def measure_starts(bench: Bench) -> dict[str, float]:
    nothing = {"command": ["/bin/true"], "roles": {"worker": {"replicas": len(HOSTS)}}}
    commands = {name: covey(bench, name, HOSTS, **nothing) for name in ("warm", "cold")}
    commands |= {"ssh": on_each(HOSTS, "true"), "mpirun": mpirun(bench)}

    def milliseconds(command: Command) -> float:
        figure = bench.milliseconds(command)
        if command is commands["cold"]:
            bench.milliseconds(on_each(HOSTS, "rm -rf cold"))
        return figure

    for command in commands.values():
        milliseconds(command)  # Fills the page cache, and sends the program of `warm`.
    figures = bench.take_turns(milliseconds, list(commands.values()), ROUNDS)
    return dict(zip(commands, figures, strict=True))


def measure_restarts(bench: Bench) -> dict[str, float]:
    roles = {"worker": {"replicas": len(GANG), "processes": RANKS // len(GANG)}}
    command = [str(bench.peers / "python"), restart.SCRIPT]
    ours = covey(bench, "restart", GANG, command=command, preload=["torch"], retries=1, roles=roles)
    counts = []

    def milliseconds(command: Command) -> float:
        before = sign_ins()
        _, seconds = restart.seconds_of(bench, command)
        if command is ours:
            counts.append(sign_ins() - before)
        return seconds * 1e3

    figures = bench.take_turns(milliseconds, [ours, torchrun(bench)], restart.ROUNDS)
    return {"restart": figures[0], "torchrun": figures[1], "sign_ins": max(counts)}


def main() -> None:
    binary, peers, scratch = map(Path, sys.argv[1:4])
    bench = Bench(binary, peers, scratch, sys.argv[4] == "quick")
    print(json.dumps(measure_starts(bench) | measure_restarts(bench)))


if __name__ == "__main__":
    main()
