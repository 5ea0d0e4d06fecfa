"""What crosses the network between a job's machines, and what a gate lets in."""

import sys
from hashlib import sha256
from pathlib import Path

import pytest
from harness import Covey, Running, all_pids, read_proc, wait_until
from kube import Kube
from slurm import PROGRAMS, Slurm

SNIFFER = """
import socket, sys
EVERY_PROTOCOL, SO_RCVBUFFORCE = 3, 33
cable = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
cable.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 1 << 26)
cable.bind((sys.argv[1], EVERY_PROTOCOL))
print("sniffing", file=sys.stderr, flush=True)
while True:
    sys.stdout.buffer.write(cable.recv(1 << 17))
    sys.stdout.flush()
"""

# Changes the byte at one place of what each connection carries one way.
PROXY = """
import contextlib, socket, threading

def carry(source, sink, place):
    with contextlib.suppress(OSError):
        while piece := bytearray(source.recv(1 << 16)):
            if 0 <= place < len(piece):
                piece[place] ^= 1
                with open("changes", "a") as changes:
                    changes.write("x")
            place -= len(piece)
            sink.sendall(piece)
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)

def start(work, *words):
    threading.Thread(target=work, args=words, daemon=True).start()

def proxy(gate, there=-1, back=-1):
    listener = socket.create_server(("", 0))
    def serve():
        while True:
            near, far = listener.accept()[0], socket.create_connection(gate)
            start(carry, near, far, there)
            start(carry, far, near, back)
    start(serve)
    return listener.getsockname()[1]
"""


def in_clear_text(capture: Running, *texts: str) -> list[str]:
    seen = capture.out_file.read_bytes()
    return [text for text in texts if text.encode() in seen]


def test_a_slurm_nodes_cable_shows_no_secret_command_output_or_key(slurm: Slurm) -> None:
    covey = slurm.covey
    covey.write("password", "secret-from-a-file\n")
    capture = covey.start_python(SNIFFER, "node2")
    capture.await_output("sniffing")
    covey.write(
        "main.sh",
        """
        [ "$SLURMD_NODENAME" = node2 ] || exit 0
        echo "printed-on-node2 size=${#PASSWORD} key=$(cat "${COVEY_SSH%/ssh/bin/ssh}/key")"
        ssh worker-1 true
        ssh worker-0 echo said-over-ssh
        echo sent-in-the-clear >/dev/udp/node1/9
        touch finished
        """,
    )
    result = slurm.run(
        """
        plugins: {ssh: {}}
        env: {PASSWORD: {fromFile: password}}
        command: bash -e main.sh word-of-the-command; until [ -e finished ]; do sleep 0.1; done
        roles: {worker: {replicas: 2}}
        """
    )
    assert result.values("size") == ["18"] and "said-over-ssh" in result.out
    [key] = result.values("key")
    capture.await_output("sent-in-the-clear")
    private = ("secret-from-a-file", "word-of-the-command", "printed-on-node2", "said-over-ssh")
    assert in_clear_text(capture, *private, key) == []


def test_a_supervisor_pods_cable_shows_no_command_code_or_output(kube: Kube) -> None:
    covey = kube.covey
    switches = kube.add_claim("switches")
    covey.write("code.txt", "a-line-of-the-code\n")
    running = kube.start(
        """
        retries: 1
        volumes: [{mountPath: /switches, claim: switches}]
        command: |
          if mkdir /switches/first; then
            until [ -e /switches/go ]; do sleep 0.1; done
            exit 1
          fi
          cat code.txt | tee "$COVEY_OUTPUT/result" # word-of-the-command
        """
    )
    wait_until((switches / "first").exists, "the first attempt")
    [pod] = kube.items("pods", "-l", "covey.dev/job,!covey.dev/role")
    mark = f"HOSTNAME={pod['metadata']['name']}".encode()
    inside = min(pid for pid in all_pids() if mark in read_proc(pid, "environ").split(b"\0"))
    wrapper, covey.wrapper = covey.wrapper, ("nsenter", f"--net=/proc/{inside}/ns/net")
    capture = covey.start_python(SNIFFER, "eth0")
    covey.wrapper = wrapper
    capture.await_output("sniffing")
    (switches / "go").touch()
    assert "a-line-of-the-code" in running.finish().out
    # The second attempt's handshakes have this.
    assert in_clear_text(capture, "word-of-the-command", "a-line-of-the-code", "covey-gate/") == [
        "covey-gate/"
    ]


@pytest.mark.parametrize("target", ["slurm", "kube"])
def test_a_gate_runs_nothing_for_another_key_or_a_changed_command(
    covey: Covey, request: pytest.FixtureRequest, target: str
) -> None:
    running = request.getfixturevalue(target).start(
        """
        plugins: {ssh: {}}
        command: |
          set -- $(head -n 1 "${COVEY_SSH%/bin/ssh}/doors")
          echo "host=$(hostname -i) port=${2##*:} door=$3 key=$(cat "$4")"
          exec sleep 600
        """
    )
    running.await_output("key=")
    told = dict(word.split("=") for word in running.out_file.read_text().split() if "=" in word)
    gate = (told["host"], int(told["port"]))
    proxies = covey.start_python(
        f"{PROXY}\nprint(proxy({gate}), proxy({gate}, there=3000), flush=True)\n"
        "threading.Event().wait()"
    )
    proxies.await_output("\n")
    faithful, faulty = proxies.out_file.read_text().split()

    def ssh(port: str) -> Running:
        key_file = covey.write("key", told["key"])
        doors = covey.write("ssh/doors", f"it 127.0.0.1:{port} {told['door']} {key_file}")
        return covey.start("__ssh", doors.parent, "it", f"echo it-ran # {'x' * 5000}")

    assert ssh(faithful).finish().out == "it-ran\n"
    changed = ssh(faulty).finish(3)
    assert changed.out == "" and "the connection was closed" in changed.err
    assert (covey.cwd / "changes").read_text() == "x"

    def openssl(key: str) -> Running:
        secret = sha256((sha256(b"").hexdigest() + key).encode()).hexdigest().encode().hex()
        words = f"s_client -connect 127.0.0.1:{faithful} -psk_identity covey-gate/1 -psk {secret}"
        return covey.start_program(Path("openssl"), *words.split())

    assert "Reused, TLSv1.3, Cipher is TLS_AES_128_GCM" in openssl(told["key"]).finish().out
    assert "alert" in openssl("another").finish(1).err
    running.press_ctrl_c()
    running.finish(None)


def test_output_is_whole_though_bytes_change_on_its_way(slurm: Slurm) -> None:
    covey = slurm.covey
    wrapper = covey.write(
        "wrapper.py",
        f"""{PROXY}
import json, os, subprocess, sys
os.chdir({str(covey.cwd)!r})
for line in subprocess.Popen(sys.argv[1:], stdout=subprocess.PIPE, text=True).stdout:
    mark, _, text = line.partition(" ")
    if mark == "covey-node":
        report = json.loads(text)
        report["port"] = proxy(("127.0.0.1", report["port"]), back=400_000)
        print(mark, json.dumps(report), flush=True)
""",
    )
    keeper = f'{sys.executable} {wrapper} "${{@: -3}}"'
    covey.install("srun", f'#!/bin/bash\nexec {PROGRAMS}/srun "${{@:1:$#-3}}" {keeper}\n')
    result = slurm.run("command: seq 300000")
    assert result.texts == [str(number) for number in range(1, 300_001)]
    assert len((covey.cwd / "changes").read_text()) >= 4
