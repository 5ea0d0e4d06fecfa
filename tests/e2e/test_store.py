"""Jobs stay readable across damage, releases and odd locations."""

import shutil
from pathlib import Path

import pytest
from harness import FIXTURES, Covey
from rest import serve


def test_a_store_in_format_1_still_opens(covey: Covey) -> None:
    # The fixture stands for users' disks. Add one for a new format; never regenerate this one.
    shutil.copytree(FIXTURES / "store-1", covey.store)
    [job] = covey.jobs()
    assert (job["name"], job["state"], job["attempt"]) == ("flaky", "Failed", 2)
    status = covey.status("flaky")
    assert [(f["attempt"], f["rank"], f["exitCode"]) for f in status["failures"]] == [
        (1, 1, 3),
        (2, 1, 3),
    ]
    assert sorted(covey("logs", "flaky", "--rank", 1, "--attempt", 2).texts) == [
        "attempt 2",
        "loss is nan",
    ]

    # Without the closing snapshot, the same state has to come from replaying the events.
    journal = covey.store / "jobs" / job["id"] / "journal"
    journal.write_text("".join(journal.read_text().splitlines(keepends=True)[:-1]))
    replayed = covey.status("flaky")
    assert [attempt["cause"] for attempt in replayed["attempts"]] == ["exit", "exit"]
    # The fixture's snapshot has no record of attempts.
    history = {key: replayed[key] for key in ("attempts", "lostSeconds", "lostShare")}
    assert replayed == status | history

    covey("run", "--", "true")
    covey("rm", "flaky")
    assert [job["state"] for job in covey.jobs()] == ["Succeeded"]


def test_metrics_usage_and_variables_in_format_1_still_open(covey: Covey) -> None:
    shutil.copytree(FIXTURES / "measured-store-1", covey.store)
    status = covey.status("measured")
    assert [attempt["cause"] for attempt in status["attempts"]] == ["exit", None]
    assert (status["metrics"]["loss"]["value"], status["replicas"][1]["ranks"]) == (0.25, [1])
    with serve(covey) as api:
        assert api("GET", "jobs/measured/curves")["curves"]["loss"]["values"] == [0.5, 0.25]
        assert api("GET", "jobs/measured/usage")["replicas"][1]["curves"]["memory"]["count"] == 1
        [process] = api("GET", "jobs/measured/environment?replica=1")["processes"]
        assert process["env"]["COVEY_ATTEMPT"] == "2"
        assert api.finish(api("POST", "jobs/measured/rerun?currentCode=true", status=201))


@pytest.mark.parametrize("damage", ["deleted", "emptied", "overwritten", "cut-short"])
def test_a_damaged_index_is_rebuilt_from_the_journals(covey: Covey, damage: str) -> None:
    covey("run", "--name", "good", "--", "true")
    covey("run", "--name", "bad", "--", "false", code=1)
    before = covey.jobs()
    index = covey.store / "index.db"
    content = index.read_bytes()
    index.unlink()
    if damage != "deleted":
        left = {"emptied": b"", "overwritten": b"junk" * 5000, "cut-short": content[:5000]}
        index.write_bytes(left[damage])
    assert covey.jobs() == before
    covey("run", "--", "true")
    assert covey.jobs()[1:] == before


def test_one_damaged_job_hides_no_other_and_can_be_removed(covey: Covey) -> None:
    covey("run", "--name", "good", "--", "true")
    job = covey("run", "--json", "--", "true").json["id"]
    (covey.store / "jobs" / job / "job.json").write_text("{")
    listing = covey("ls", "--json")
    assert [job["name"] for job in listing.json] == ["good"]
    assert "is damaged" in listing.err
    covey("rm", job)
    assert covey("ls").err == ""


def test_a_store_from_a_newer_release_is_refused_and_left_alone(covey: Covey) -> None:
    covey.store.mkdir()
    (covey.store / "format").write_text("99\n")
    for words in (["ls"], ["run", "--", "true"]):
        assert "written by a newer Covey" in covey(*words, code=2).err
    assert [path.name for path in covey.store.iterdir()] == ["format"]


def test_a_long_path_with_spaces_is_a_good_home(covey: Covey) -> None:
    covey.env["COVEY_HOME"] = str(covey.root / ("my jobs, it's long " * 10) / "störe")
    job = covey.detach("--", "echo hello; touch ready; exec sleep 600")
    covey.await_file("ready")
    assert covey("cancel", job, "--json").json["state"] == "Cancelled"
    assert covey("logs", job).texts == ["hello"]


def test_jobs_are_kept_in_the_xdg_state_directory_by_default(covey: Covey) -> None:
    del covey.env["COVEY_HOME"]
    covey("run", "--", "true")
    assert Path(covey.status()["logs"]).is_relative_to(covey.root / "home/.local/state/covey")
    covey.env["XDG_STATE_HOME"] = str(covey.root / "state")
    covey("run", "--", "true")
    assert Path(covey.status()["logs"]).is_relative_to(covey.root / "state/covey")


def test_a_home_that_cannot_be_made_is_explained(covey: Covey) -> None:
    covey.env["COVEY_HOME"] = str(covey.write("file", "") / "store")
    assert "COVEY_HOME chooses where" in covey("run", "--", "true", code=2).err
