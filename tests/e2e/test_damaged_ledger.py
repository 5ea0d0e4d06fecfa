"""A damaged server.db is named, harms no job of `covey run`, and is replaced only on request."""

import contextlib
import os
import signal
import sqlite3
from pathlib import Path
from typing import Any

import pytest
from harness import Covey, wait_until

DAMAGES = ("garbage", "truncated", "emptied", "deleted", "middle", "row")


def damage(path: Path, how: str) -> None:
    with contextlib.closing(sqlite3.connect(path)) as database, database:
        [(page,)] = database.execute("SELECT rootpage FROM sqlite_master WHERE name = 'jobs'")
        if how == "row":
            database.execute("UPDATE jobs SET record = substr(record, 9)")
    content = path.read_bytes()
    damaged = {
        "garbage": b"junk" * 5000,
        "truncated": content[: len(content) // 2],
        "emptied": b"",
        "middle": content[: (page - 1) * 4096] + b"\xff" * 4096 + content[page * 4096 :],
    }
    path.write_bytes(damaged.get(how, content))
    if how == "deleted":
        path.unlink()


def diagnosis(covey: Covey) -> dict[str, Any]:
    findings = covey("doctor", "--json", code=None).json
    return next(dict(one) for one in findings if one["topic"] == "server-db")


def content_of(path: Path) -> bytes | None:
    return path.read_bytes() if path.exists() else None


@pytest.mark.parametrize("how", DAMAGES)
def test_a_damaged_ledger_is_named_and_kept_and_runs_go_on(covey: Covey, how: str) -> None:
    early = covey("run", "--json", "--name", "early", "--", "echo", "hello").json["id"]
    submitted = covey("submit", "--", 'echo w > "$COVEY_OUTPUT/model.pt"').out.strip()
    covey("wait", submitted)
    covey("server", "stop")
    ledger = covey.store / "server.db"
    assert diagnosis(covey)["state"] == "ok"
    assert "is not damaged" in covey("server", "reset", code=2).err
    damage(ledger, how)
    before = content_of(ledger)

    found = diagnosis(covey)
    assert found["state"] == "broken" and f"{ledger} is damaged" in found["message"]
    assert "covey server reset" in found["advice"]
    listing = covey("ls", "--json")
    assert [job["name"] for job in listing.json] == ["early"]
    assert "server.db is damaged" in listing.err
    assert covey("logs", "early").texts == covey("attach", early).texts == ["hello"]
    late = covey("run", "--json", "--output", early, "--", "true").json["id"]
    assert covey.status(late)["state"] == "Succeeded"
    covey("rm", late)
    assert "server.db is damaged" in covey("status", submitted, code=3).err
    # A server sets aside a row that it cannot read, and serves the others.
    if how != "row":
        for words in (("submit", "--", "true"), ("server", "start")):
            assert "server.db is damaged" in covey(*words, code=3).err
    assert content_of(ledger) == before

    covey("server", "reset")
    [aside] = covey.store.glob("damaged-*")
    assert content_of(aside / "server.db") == before
    assert (covey.store / "outputs" / submitted / "model.pt").read_text() == "w\n"
    assert diagnosis(covey)["state"] == "ok"
    covey("wait", covey("submit", "--", "true").out.strip())


def test_the_log_of_an_emptied_ledger_is_not_thrown_away(covey: Covey) -> None:
    covey("wait", covey("submit", "--", "true").out.strip())
    # A server that is asked to stop empties its log.
    pid = covey("server", "status", "--json").json["pid"]
    os.kill(pid, signal.SIGKILL)
    wait_until(lambda: pid not in covey.processes(), "the server to die")
    (covey.store / "server.db").write_bytes(b"")
    log = (covey.store / "server.db-wal").read_bytes()
    covey("ls")
    covey("server", "token", "create", "alice", code=3)
    assert log and (covey.store / "server.db-wal").read_bytes() == log


def test_the_loss_of_a_ledger_from_before_the_mark_is_noticed_by_its_jobs(covey: Covey) -> None:
    covey("wait", covey("submit", "--", "true").out.strip())
    covey("server", "stop")
    for file in (*covey.store.glob("server.db*"), covey.store / "server.made"):
        file.unlink()
    assert "the file is missing" in covey("submit", "--", "true", code=3).err
