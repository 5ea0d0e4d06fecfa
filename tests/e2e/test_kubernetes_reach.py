"""Proxies on the way to a cluster, and credential plugins that talk to a person."""

import base64
import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import Covey, wait_until
from kube import Kube
from test_api_access import make_certificate
from test_kubernetes_access import sign_in, token_of_a_user
from test_terminal import Terminal

# The cluster's refusal of this pod shows that it was reached, and starts nothing.
REFUSED = "command: 'true'\nroles: {worker: {pod: {spec: {priorityClassName: absent}}}}"
REACHED = "no PriorityClass"


def start_on_loopback(kube: Kube, program: str, *words: str) -> int:
    """Start a server in the cluster's network, with `{port}` in its words, and return the port."""
    if not shutil.which(program):
        pytest.skip(f"there is no {program}")
    covey = kube.covey
    probe = "import socket; print(socket.create_server(('127.0.0.1', 0)).getsockname()[1])"
    port = int(covey.python(probe).out)
    settings = f"Listen 127.0.0.1\nPort {port}\nBasicAuth ann se-cret\n"
    covey.write(f"{port}.conf", settings)
    server = covey.start_program(Path(program), *(word.format(port=port) for word in words))

    def listens() -> bool:
        assert server.process.poll() is None, server.err_file.read_text()
        sockets = [*kube.enter, "ss", "-Hltn", f"sport = :{port}"]
        return bool(subprocess.run(sockets, capture_output=True, check=True).stdout)

    wait_until(listens, program)
    return port


def start_proxy(kube: Kube, scheme: str) -> int:
    """It takes the name ann and the password se-cret. An https proxy's certificate is proxy.pem."""
    if scheme == "socks5":
        words = "-i 127.0.0.1 -p {port} -u ann -P se-cret"
        return start_on_loopback(kube, "microsocks", *words.split())
    plain = start_on_loopback(kube, "tinyproxy", "-d", "-c", "{port}.conf")
    if scheme == "http":
        return plain
    certificate, key = make_certificate(kube.covey, "proxy")
    front = f"OPENSSL-LISTEN:{{port}},bind=127.0.0.1,fork,verify=0,cert={certificate},key={key}"
    return start_on_loopback(kube, "socat", front, f"TCP:127.0.0.1:{plain}")


@pytest.mark.parametrize("scheme", ["http", "https", "socks5"])
def test_a_job_runs_through_a_proxy(kube: Kube, scheme: str) -> None:
    covey = kube.covey
    address = f"127.0.0.1:{start_proxy(kube, scheme)}"
    cluster = kube.config["clusters"][0]["cluster"]

    def outcome(user: str, variables: tuple[str, ...] = ()) -> str:
        url = f"{scheme}://{user}{address}"
        cluster["proxy-url"] = "" if variables else url
        kube.use_config(kube.config)
        covey.wrapper += tuple(variable.format(url) for variable in variables)
        return kube.start(REFUSED).finish(None).err

    if scheme == "https":
        assert "add the proxy's authority" in outcome("ann:se-cret@")
        both = base64.b64decode(cluster["certificate-authority-data"])
        both += (covey.cwd / "proxy.pem").read_bytes()
        cluster["certificate-authority-data"] = base64.b64encode(both).decode()
    assert "wants a name and a password" in outcome("")
    refused = outcome("ann:mistaken@", ("HTTPS_PROXY={}",))
    assert ("does not accept that name" in refused, "mistaken" in refused) == (True, False)
    assert REACHED in outcome("ann:mistaken@", ("HTTPS_PROXY={}", "NO_PROXY=*"))
    assert REACHED in outcome("ann:se%2Dcret@", ("https_proxy={}",))

    # A supervisor here watches the pods, and moves the code and the results through exec.
    assert REACHED in outcome("ann:se-cret@")
    kube.set_target(supervisor="client")
    data = os.urandom(3 << 20)
    (covey.cwd / "data").write_bytes(data)
    assert kube.run("command: cp data $COVEY_OUTPUT/copy; echo done").texts == ["done"]
    covey("cp", "last", covey.root / "home/out")
    assert (covey.root / "home/out/copy").read_bytes() == data


def use_plugin(kube: Kube, script: str, **settings: str) -> None:
    token = token_of_a_user(kube, "person", "admin")
    credential = json.dumps({"status": {"token": token}})
    kube.covey.install("login", f"#!/bin/sh -e\n{script}\necho '{credential}'\n")
    sign_in(kube, exec={"command": "login", **settings})


def test_a_plugin_shows_its_device_code_while_it_waits_and_asks_once(kube: Kube) -> None:
    answer = kube.covey.root / "answer"
    use_plugin(kube, f"echo 'Enter ABCD-1234' >&2; until rm {answer} 2>&-; do sleep 0.05; done")
    job = kube.start("command: echo trained")
    job.await_output("Enter ABCD-1234")
    answer.touch()
    result = job.finish(0, kube.covey.patience)
    assert (result.texts, result.err.count("ABCD")) == (["trained"], 1)


def test_a_plugin_reads_the_terminal_as_its_mode_says(kube: Kube, covey: Covey) -> None:
    script = """
        case $KUBERNETES_EXEC_INFO in
        *'"interactive":true'*) printf 'Password: ' >&2; read -r word; [ "$word" = sesame ];;
        *) [ ! -t 0 ]; echo 'not asking' >&2;;
        esac"""
    use_plugin(kube, script, interactiveMode="Always")
    assert "standard input is not a terminal" in kube.run(REFUSED, code=3).err
    terminal = Terminal(covey)

    def start(mode: str, prompt: str):
        sign_in(kube, exec={"command": "login", "interactiveMode": mode})
        covey.wrapper += terminal.wrapper
        terminal.received = b""
        job = kube.start(REFUSED)
        terminal.await_text(prompt)
        return job

    with terminal:
        for mode in ("Always", "IfAvailable"):
            job = start(mode, "Password: ")
            os.write(terminal.keyboard, b"sesame\n")
            terminal.await_text(REACHED)
            job.finish(None)
        job = start("Never", "not asking")
        terminal.await_text(REACHED)
        job.finish(None)
        job = start("Always", "Password: ")
        os.write(terminal.keyboard, b"\x03")
        job.finish(None)
        covey.await_no_processes()
