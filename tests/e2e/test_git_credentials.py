"""Credentials in a git URL reach git, and nothing that is shown or kept."""

import base64
import contextlib
import functools
import http.server
import json
import sqlite3
import subprocess
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import pytest
from harness import Covey, bytes_in, read_proc
from rest import serve
from slurm import Slurm

TOKEN = "glpat-x7Kq2mZ9"


@dataclass
class GitServer:
    """Serves one repository over git's smart protocol, to the one `login`, if there is one."""

    address: str = ""
    login: str | None = None
    command_lines: list[bytes] = field(default_factory=list)


class Handler(http.server.BaseHTTPRequestHandler):
    def __init__(self, covey: Covey, git: GitServer, *arguments: Any) -> None:
        self.covey, self.git = covey, git
        super().__init__(*arguments)

    def answer(self, status: int, kind: str, body: bytes) -> None:
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("WWW-Authenticate", 'Basic realm="code"')
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self) -> None:
        self.git.command_lines += [read_proc(pid, "cmdline") for pid in self.covey.processes()]
        request = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        sent = base64.b64decode(self.headers.get("Authorization", "")[len("Basic ") :]).decode()
        if sent != self.git.login:
            # As some servers do, it repeats what it was sent.
            self.answer(403 if sent else 401, "text/plain", f"no {sent} {self.path}\n".encode())
            return
        flags = [] if request else ["--advertise-refs"]
        words = ["git", "upload-pack", "--stateless-rpc", *flags, str(self.covey.root / "code")]
        body = subprocess.run(words, input=request, capture_output=True, check=False).stdout
        kind = "application/x-git-upload-pack-" + ("result" if request else "advertisement")
        self.answer(200, kind, body if request else b"001e# service=git-upload-pack\n0000" + body)

    def do_POST(self) -> None:
        self.do_GET()

    def log_message(self, *_: Any) -> None:
        pass


@pytest.fixture
def git(covey: Covey) -> Iterator[GitServer]:
    covey.commit(covey.write(str(covey.root / "code/train.sh"), "echo fetched").parent, "v1")
    state = GitServer()
    handler = functools.partial(Handler, covey, state)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        state.address = f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        yield state
        server.shutdown()


def spec_of(url: str, **fields: Any) -> str:
    return json.dumps({"command": "sh train.sh", "code": {"git": url}, **fields})


def files_with_token(covey: Covey) -> list[str]:
    found = [path for path, content in bytes_in(covey.store).items() if TOKEN.encode() in content]
    # The ledger has the URL until the job ends, and its old pages a little longer.
    return [str(path) for path in found if not path.name.startswith("server.db")]


def test_a_fetch_that_fails_gives_no_credentials_away(covey: Covey, git: GitServer) -> None:
    urls = [
        f"http://{TOKEN}@{git.address}/x.git",
        f"http://oauth2:{TOKEN}@{git.address}/x.git",
        f"HTTP://me:a/b%40{TOKEN}@{git.address}/x.git",
        f"http://{git.address}/x.git?private_token={TOKEN}",
        f"http://{git.address}/x.git?a=b&access_token={TOKEN}#c",
    ]
    with serve(covey) as api:
        for url in urls:
            refusal = covey.run(spec_of(url), code=2).err
            assert f"{git.address}/x.git" in refusal
            jobs = [
                api.post(spec_of(url)),
                api.submit(spec_of("${{ url }}", params={"url": None}), set={"url": url}),
                api.submit(
                    spec_of(url.replace(TOKEN, "${{ key }}"), params={"key": None}),
                    sweep={"key": [TOKEN]},
                ),
            ]
            shown = [refusal]
            for job in jobs:
                api.finish(job, "Failed")
                parts = [api("GET", f"jobs/{job['id']}{part}") for part in ("", "/why", "/spec")]
                assert "cannot fetch" in parts[0]["reason"]
                shown += [json.dumps([job, parts]), covey("logs", job["id"]).out]
            assert TOKEN not in "".join(shown)
    assert files_with_token(covey) == []


@pytest.mark.parametrize(
    ("written", "sent"), [(TOKEN, f"{TOKEN}:"), (f"o'me:{TOKEN}%2F$x", f"o'me:{TOKEN}/$x")]
)
def test_credentials_reach_the_server_and_no_command_line(
    covey: Covey, git: GitServer, written: str, sent: str
) -> None:
    git.login = sent
    assert covey.run(spec_of(f"http://{written}@{git.address}/x.git")).texts == ["fetched"]
    assert any(b"remote-http" in line for line in git.command_lines)
    assert not any(TOKEN.encode() in line for line in git.command_lines)
    assert files_with_token(covey) == []


def test_credentials_that_are_set_as_a_parameter_are_not_kept(covey: Covey, git: GitServer) -> None:
    git.login = f"me:{TOKEN}"
    spec = covey.job(spec_of(f"http://me:${{{{ key }}}}@{git.address}/x.git", params={"key": None}))
    with serve(covey):
        covey("run", spec, "--set", f"key={TOKEN}")
        covey("wait", covey("submit", spec, "--set", f"key={TOKEN}").out.strip())
    assert [job["params"] for job in covey.jobs()] == [{"key": "***"}] * 2
    assert files_with_token(covey) == []
    with contextlib.closing(sqlite3.connect(covey.store / "server.db")) as ledger:
        assert TOKEN not in "".join(ledger.iterdump())


def test_a_name_alone_gets_its_password_from_the_users_helper(covey: Covey, git: GitServer) -> None:
    git.login = f"me:{TOKEN}"
    home = covey.env["HOME"]
    covey.write(f"{home}/.gitconfig", "[credential]\nhelper = store\n")
    stored = [f"http://{login}@{git.address}\n" for login in ("other:wrong", git.login)]
    covey.write(f"{home}/.git-credentials", "".join(stored))
    assert covey.run(spec_of(f"http://me@{git.address}/x.git")).texts == ["fetched"]


def test_slurm_is_given_no_credentials(slurm: Slurm) -> None:
    covey = slurm.covey
    covey.commit(covey.write(str(covey.root / "code/train.sh"), "echo fetched").parent, "v1")
    url = f"http://me:{TOKEN}@127.0.0.1:9/x.git"
    # The login node has a network of its own, so git is sent to a directory instead.
    rewrite = f'[url "{covey.root}/code"]\ninsteadOf = http://127.0.0.1:9/x.git\n'
    covey.write(f"{covey.env['HOME']}/.gitconfig", rewrite)
    slurm.set_target(sbatch=["--begin=now+1hour"])
    job = slurm.detach(spec_of(url))
    slurm.await_jobs("PENDING")
    script = slurm("scontrol", "write", "batch_script", slurm.number(0), "-")
    assert "127.0.0.1:9/x.git" in script
    assert TOKEN not in script
    assert files_with_token(covey) == []
    covey("cancel", job)


def test_a_template_with_credentials_is_refused(covey: Covey) -> None:
    with serve(covey) as api:
        for url in (f"https://{TOKEN}@host/x", f"https://host/x.git?private_token={TOKEN}"):
            error = api("PUT", "templates/t", f"command: x\ncode: {{git: '{url}'}}", 400)["error"]
            assert error.startswith("t:2: the URL 'https://host/x")
            assert TOKEN not in error
        text = spec_of("https://me:${{key}}@host/x.git", params={"key": None})
        assert api.send("PUT", "templates/t", text).status < 300


def test_a_template_is_refused_wherever_its_credentials_are_written(covey: Covey) -> None:
    code = "code: {git: 'http://${{ who }}@127.0.0.1:9/x.git'}"
    refused = {
        f"{code}\nparams: {{who: {TOKEN}}}": "parameter without a default",
        f"{code}\nsweep: {{params: {{who: [me, {TOKEN}]}}}}": "or sweep values",
        f"code: {{git: '${{{{r}}}}'}}\nparams: {{r: 'http://{TOKEN}@h/x'}}": "URL in 'git'",
        f"env: {{HF_TOKEN: {TOKEN}}}": "fromEnv",
        f"env: {{HF_TOKEN: '${{{{ t }}}}'}}\nparams: {{t: {TOKEN}}}": "'HF_TOKEN'",
        f"roles: {{worker: {{env: {{DB: 'postgres://me:{TOKEN}@h/d'}}}}}}": "'DB'",
        f"params: {{api_key: {TOKEN}}}": "parameter 'api_key'",
        f"kind: Secret\nstringData: {{a: {TOKEN}}}": "create it in the cluster",
    }
    accepted = [
        f"{code}\nparams: {{who: null}}",
        "env: {HF_TOKEN: {fromEnv: HF_TOKEN}, EOS_TOKEN: <eos>, MY_CREDENTIALS: /no/key.json}",
        "env: {HF_TOKEN: '${{ t }}', DB: 'pg://me:${{ t }}@h'}\nparams: {t: , pad_token: padding}",
    ]
    with serve(covey) as api:
        for text, advice in refused.items():
            error = api("PUT", "templates/t", f"command: x\n{text}", 400)["error"]
            assert error.startswith(("t:2: ", "t:3: ")) and advice in error and TOKEN not in error
        jsonnet = f"local a = 'x';\n{{command: a, env: {{HF_TOKEN: '{TOKEN}'}}}}"
        assert "t:2: the variable 'HF_TOKEN'" in api("PUT", "templates/t", jsonnet, 400)["error"]
        for text in accepted:
            assert api.send("PUT", "templates/t", f"command: x\n{text}").status < 300, text
