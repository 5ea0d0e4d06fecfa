"""The dashboard, as a user meets it: in Chromium, against a real server with real jobs."""

import json
import re
import signal
from collections.abc import Iterator
from typing import Any

import pytest
from browsing import Tab, chromium, expect, new_link, signed_in
from harness import EXAMPLES, Covey, wait_until
from pools import Pools
from rest import FOREVER, NOTHING, Api, serve
from serving import submit

pytestmark = pytest.mark.xdist_group("browser")

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def browser() -> Iterator[Any]:
    with chromium() as launched:
        yield launched


@pytest.fixture
def api(covey: Covey) -> Iterator[Api]:
    with serve(covey) as client:
        yield client


@pytest.fixture
def tab(browser: Any, api: Api) -> Iterator[Tab]:
    with signed_in(browser, new_link(api.covey)) as opened:
        yield opened


def test_a_link_starts_a_server_and_signs_in_one_browser(browser: Any, covey: Covey) -> None:
    link = new_link(covey, "--port", 0)
    with signed_in(browser, link) as first:
        assert "enter" not in first.url
        assert first.evaluate("document.cookie") == ""
        first.shows("No jobs yet")
        second = Tab(browser, link)
        second.shows("This link has been used")
        second.context.close()
        first.goto(link)
        first.shows("No jobs yet")
        first.button("Sign out").click()
        first.shows("Sign in to Covey")
        first.reload()
        first.shows("Sign in to Covey")


DRAFT = "command: echo a-draft-of-mine"


def link_for(api: Api) -> str:
    return str(api("POST", "links", {"address": f"http://127.0.0.1:{api.server.port}"}, 201)["url"])


def kept_in(tab: Tab) -> str:
    return str(tab.evaluate("JSON.stringify([{...sessionStorage}, {...localStorage}])"))


def write_draft(tab: Tab) -> None:
    tab.open("submit")
    tab.get_by_role("textbox", name="Job file").fill(DRAFT)
    wait_until(lambda: DRAFT in kept_in(tab), "the draft to be saved")


def assert_no_draft(tab: Tab, user: str) -> None:
    expect(tab.locator(".who")).to_contain_text(f"{user}@")
    tab.open("submit")
    expect(tab.get_by_role("textbox", name="Job file")).to_have_value("")
    assert DRAFT not in kept_in(tab)


def test_a_draft_is_kept_for_its_author_and_shown_to_nobody_else(browser: Any, api: Api) -> None:
    ann, bob = (api.as_user(name, "--admin") for name in ("ann", "bob"))
    with signed_in(browser, link_for(ann)) as tab:
        write_draft(tab)
        tab.goto(link_for(ann))
        tab.shows("No jobs yet")
        tab.open("submit")
        tab.reload()
        expect(tab.get_by_role("textbox", name="Job file")).to_have_value(DRAFT)

        tab.button("Sign out").click()
        tab.shows("Sign in to Covey")
        assert kept_in(tab) == "[{},{}]"
        tab.goto(link_for(bob))
        assert_no_draft(tab, "bob")

        write_draft(tab)
        tab.goto(link_for(ann))
        assert_no_draft(tab, "ann")

        # The first tab still has the draft on its screen.
        write_draft(tab)
        other = tab.context.new_page()
        other.goto(link_for(bob))
        assert_no_draft(tab, "bob")

        write_draft(tab)
        other.get_by_role("button", name="Sign out").click()
        tab.shows("Sign in to Covey")
        assert kept_in(tab) == "[{},{}]"

        tab.goto(link_for(ann))
        tab.shows("No jobs yet")
        write_draft(tab)
        api.covey("server", "token", "revoke", "ann")
        tab.shows("Sign in to Covey")
        assert DRAFT not in kept_in(tab)


def test_signing_out_works_while_the_server_is_away(api: Api, tab: Tab) -> None:
    write_draft(tab)
    api.server.kill()
    tab.button("Sign out").click()
    tab.shows("Sign in to Covey")
    assert kept_in(tab) == "[{},{}]"
    api.server.start()


def test_another_users_job_shows_its_cause_and_no_path(browser: Any, api: Api) -> None:
    job = api.post("command: echo private >&2; exit 7")
    api.finish(job, "Failed")
    with signed_in(browser, link_for(api.as_user("bob"))) as tab:
        expect(tab.locator(".reason")).to_have_text("exit")
        tab.open(f"jobs/{job['id']}")
        tab.shows("Exit code7", "Details")
        assert not re.search("private|exited with|Output|/store", tab.locator("main").inner_text())


def test_a_jobs_page_shows_the_files_that_it_made(api: Api, tab: Tab) -> None:
    job = api.post("command: mkdir ckpt; echo w >ckpt/m.pt")
    api.finish(job)
    tab.open(f"jobs/{job['id']}")
    tab.shows("1 file, 2 B: ckpt/m.pt")


def test_jobs_appear_by_themselves_and_can_be_searched_and_paged(api: Api, tab: Tab) -> None:
    api.covey("run", "--name", "by-hand", "--", "true")
    tab.shows("by-hand", "covey run")
    api.fill_capacity()
    api.post(json.dumps({"name": MARKUP, "command": "true", "labels": {"team": "<b>x</b>"}}))
    tab.shows(MARKUP, "team=<b>x</b>")
    assert tab.locator("main img, main td b").count() == 0
    api.submit(f"name: trial\nparams: {{n: 0}}\n{NOTHING}", sweep={"n": list(range(60))})
    names = tab.locator("tbody .name")
    expect(names).to_have_count(50)
    tab.button("Older").click()
    expect(names).to_have_text(["trial"] * 10 + [MARKUP, "filler", "by-hand"])
    tab.button("Newer").click()
    expect(names).to_have_count(50)

    tab.keyboard.press("/")
    tab.keyboard.type("TRI n=7")
    expect(names).to_have_text(["trial"])
    tab.reload()
    expect(tab.get_by_role("searchbox")).to_have_value("TRI n=7")
    tab.get_by_label("State").select_option("Running")
    tab.shows("No job matches")
    tab.get_by_role("searchbox").fill("")
    expect(names).to_have_text(["filler"])


def test_a_failed_job_shows_its_diagnosis_first_and_no_secret(api: Api, tab: Tab) -> None:
    api.covey.env["KEY"] = "hunter2-hunter2"
    api.covey.write(
        "train.py",
        f"""
        import os, time
        if os.environ["RANK"] == "2":
            raise ValueError("{MARKUP} " + os.environ["TOKEN"])
        time.sleep(600)
        """,
    )
    spec = "framework: pytorch\ncommand: python train.py\nretries: 1\nenv: {TOKEN: {fromEnv: KEY}}"
    api.covey.run(spec + "\nroles: {worker: {replicas: 2, processes: 2}}", code=1)
    tab.open("jobs/last")
    first = tab.locator("main section").first
    expect(first).to_contain_text("Rank 2 (worker-1) raised ValueError")
    expect(first).to_contain_text(f"ValueError: {MARKUP} ***")
    states = [cell.get_attribute("data-state") for cell in tab.locator(".cell").all()]
    assert states == ["Stopped", "Stopped", "Failed", "Stopped"]
    expect(tab.locator(".attempts li")).to_have_count(2)
    tab.get_by_role("link", name="Open its log").click()
    expect(tab.get_by_label("Process")).to_have_value("2//")
    expect(tab.locator(".log").get_by_text("ValueError: <img")).to_have_count(1)

    tab.get_by_role("link", name="Spec").click()
    tab.shows("fromEnv: KEY")
    tab.get_by_role("link", name="Environment").click()
    tab.get_by_label("Replica").select_option("worker/1")
    tab.get_by_label("Process").select_option(label="Rank 3")
    expect(tab.get_by_role("row", name="RANK 3").first).to_be_visible()
    expect(tab.get_by_role("row", name="TOKEN ***")).to_be_visible()
    assert "hunter2" not in tab.content()


def test_logs_follow_in_colour_and_outlast_the_server(api: Api, tab: Tab) -> None:
    covey = api.covey
    covey.write(
        "talk.sh",
        r"""
        printf '\033[31mred %s\033[0m <b>plain</b>\n' "$COVEY_RANK"
        for step in 1 2; do
          until [ -e "go$step" ]; do sleep 0.05; done
          echo "step $step"
        done
        """,
    )
    job = submit(covey, "command: sh talk.sh\nroles: {w: {replicas: 2}}", "--no-snapshot")
    tab.open(f"jobs/{job}/logs")
    log = tab.locator(".log")
    expect(log.get_by_text("red 0")).to_have_css("color", "rgb(255, 123, 117)")
    expect(log).to_contain_text("[w:1] red 1 <b>plain</b>")
    tab.get_by_label("Process").select_option(label="Rank 1")
    expect(log).not_to_contain_text("red 0")
    covey.write("go1", "")
    expect(log).to_contain_text("step 1")

    api.server.kill()
    expect(tab.get_by_role("alert")).to_contain_text("The server is not answering")
    covey.write("go2", "")
    api.server.start()
    expect(tab.get_by_role("alert")).to_have_count(0)
    expect(log.locator(".line")).to_have_text([re.compile(x) for x in ("red 1", "p 1$", "p 2$")])
    tab.await_state("Succeeded")


def test_a_server_that_hangs_shows_as_lost(api: Api, tab: Tab) -> None:
    api.server.running.send(signal.SIGSTOP)
    try:
        expect(tab.get_by_role("alert")).to_contain_text("Reconnecting")
    finally:
        api.server.running.send(signal.SIGCONT)
    expect(tab.get_by_role("alert")).to_have_count(0)


def test_any_of_a_million_lines_can_be_reached_and_few_are_drawn(api: Api, tab: Tab) -> None:
    job = api.post("command: seq -f 'line %.0f.' 1000000")
    api("GET", f"jobs/{job['id']}?wait=60")
    tab.open(f"jobs/{job['id']}/logs")
    tab.shows("1,000,000 lines")
    log = tab.locator(".log")
    expect(log.get_by_text("line 1000000.")).to_be_in_viewport()
    assert log.locator(".line").count() < 100
    log.press("Home")
    expect(log.get_by_text("line 1.", exact=True)).to_be_in_viewport()
    expect(tab.get_by_label("Follow")).not_to_be_checked()
    tab.get_by_role("searchbox").fill("LINE 65432")
    tab.shows("11 of 1,000,000 lines")
    expect(log.locator("mark")).to_have_count(11)
    tab.button("654321").click()
    expect(log.get_by_text("line 654319.")).to_be_in_viewport()


def test_a_job_is_scaled_suspended_resumed_cancelled_and_run_again(api: Api, tab: Tab) -> None:
    api.covey.write("wait.sh", "echo from the snapshot; exec sleep 600")
    roles = "roles: {w: {replicas: 1, elastic: {min: 1, max: 3}}}"
    job = submit(api.covey, f"command: sh wait.sh\n{roles}")
    tab.open(f"jobs/{job}")
    tab.button("Scale").click()
    tab.get_by_role("spinbutton").fill("3")
    tab.keyboard.press("Enter")
    expect(tab.locator(".cell[data-state=Running]")).to_have_count(3)
    tab.button("Stacks").click()
    expect(tab.get_by_role("dialog")).to_contain_text("3 processes")
    tab.keyboard.press("Escape")
    expect(tab.get_by_role("dialog")).to_have_count(0)
    expect(tab.button("Stacks")).to_be_focused()
    tab.get_by_role("link", name="Resources").click()
    expect(tab.get_by_role("row", name=re.compile(r"w-2 .* [KM]iB"))).to_be_visible()

    def confirm(offer: str, answer: str, state: str) -> None:
        tab.button(offer).click()
        expect(tab.get_by_role("dialog")).to_be_visible()
        tab.button(answer).click()
        expect(tab.get_by_role("dialog")).to_have_count(0)
        tab.await_state(state)

    confirm("Suspend", "Suspend", "Suspended")
    confirm("Resume", "Resume", "Running")
    confirm("Cancel", "Cancel job", "Cancelled")
    (api.covey.cwd / "wait.sh").unlink()
    confirm("Run again", "Run again", "Running")
    assert job not in tab.url
    api.await_line(api.jobs()[0], "from the snapshot")


def test_a_sweep_has_its_curves_together_and_a_table_that_sorts(api: Api, tab: Tab) -> None:
    spec = """
        params: {lr: 1}
        command: for s in 1 2 3; do echo covey-metrics step=$s loss=$((s * ${{ lr }})); done
        """
    first = submit(api.covey, spec, "--sweep", "lr=10,2,5").split()[0]
    tab.get_by_role("link", name="sweep").first.click()
    losses = tab.locator("tbody td:last-child").locator("xpath=preceding-sibling::td[1]")
    expect(losses).to_have_text(["30", "6", "15"])
    tab.button("lr").click()
    expect(losses).to_have_text(["6", "15", "30"])
    tab.get_by_role("button", name="loss", exact=True).click()
    expect(tab.get_by_role("columnheader", name="Best loss")).to_be_visible()
    tab.get_by_role("button", name="loss", exact=True).click()
    tab.reload()
    expect(losses).to_have_text(["30", "15", "6"])

    def readout_is(*lines: str) -> bool:
        tab.mouse.move(0, 0)
        tab.locator(".u-over").hover()
        return tab.locator(".readout div").all_text_contents() == list(lines)

    wait_until(lambda: readout_is("lr=1020", "lr=24", "lr=510"), "all three at step 2")
    tab.get_by_label("Draw lr=2").uncheck()
    wait_until(lambda: readout_is("lr=1020", "lr=510"), "two of them")

    tab.open(f"jobs/{first}/metrics")
    expect(tab.get_by_role("img", name="Chart of loss")).to_be_visible()
    with tab.expect_download() as download:
        tab.button("Export CSV").click()
    assert download.value.path().read_text() == api.covey("metrics", first).out


def test_a_pipeline_leads_to_its_search_in_the_order_of_the_command(api: Api, tab: Tab) -> None:
    spec = """
        steps:
          search:
            command: printf 'covey-metrics loss=%s\\n' 0.9 ${{ x }} 0.8; [ ${{ x }} != 0 ]
            sweep: {params: {x: [0, 0.3, 0.1, 0.2]}, goal: {minimize: loss}}
          use: {after: search, command: "[ -e MENDED ]"}
        """.replace("MENDED", str(api.covey.root / "mended"))
    pipeline = submit(api.covey, spec)
    api.covey("wait", pipeline, code=1)
    tab.open(f"pipelines/{pipeline}")
    expect(tab.get_by_role("row", name=re.compile("use search Failed"))).to_be_visible()
    (api.covey.root / "mended").touch()
    tab.button("Run again from where it stopped").click()
    expect(tab.get_by_role("row", name=re.compile("use search Succeeded"))).to_be_visible()
    tab.get_by_role("link", name="search").click()
    expect(tab.locator("tbody td:nth-child(3)")).to_have_text(["0.1", "0.2", "0.3", "0"])
    ranked = api.covey("metrics", api.covey.status(pipeline)["steps"][0]["id"], "--json").json
    expect(tab.locator("tbody a")).to_have_text([run["id"] for run in ranked])


def test_run_again_says_that_the_directory_has_changed(api: Api, tab: Tab) -> None:
    api.covey.write("train.sh", "echo old")
    job = api.covey("run", "--json", "--", "sh", "train.sh").json["id"]
    api.covey.write("train.sh", "echo new")
    tab.open(f"jobs/{job}")
    tab.button("Run again").click()
    confirm = tab.get_by_role("dialog").get_by_role("button", name="Run again")
    confirm.click()
    expect(tab.get_by_role("dialog")).to_contain_text("has changed since: train.sh")
    tab.get_by_label("Run the code that is in its directory now").check()
    confirm.click()
    expect(tab.get_by_role("dialog")).to_have_count(0)
    assert api.covey("attach", "last").texts == ["new"]


def test_submit_marks_errors_on_their_lines_and_shows_the_plan(api: Api, tab: Tab) -> None:
    tab.open("submit")
    editor = tab.get_by_label("Job file")
    editor.fill("name: typed\nframework: pytorch\nretrys: 2\ncommand: python hello.py")
    expect(tab.get_by_label("Problems")).to_contain_text("did you mean 'retries'?")
    expect(tab.locator(".backdrop [data-severity=error]")).to_have_text("3")
    expect(tab.button("Submit")).to_be_disabled()
    editor.fill("name: typed\nframework: pytorch\ncommand: python hello.py")
    expect(tab.get_by_role("row", name="WORLD_SIZE 1 pytorch").first).to_be_visible()
    assert api.jobs() == []

    # The directory and the PATH are those of `covey ui`.
    api.covey.write("hello.py", "print('hello')")
    tab.button("Submit").click()
    tab.await_state("Succeeded")
    assert api.lines(api.jobs()[0]) == ["hello"]

    tab.open("submit")
    manifest = (EXAMPLES / "imported/pytorchjob.yaml").read_text().encode("utf-16")
    dropped = tab.evaluate_handle(
        """bytes => {
          const data = new DataTransfer();
          data.items.add(new File([new Uint8Array(bytes)], "job.yaml"));
          return data;
        }""",
        list(manifest),
    )
    editor.dispatch_event("drop", {"dataTransfer": dropped})
    expect(editor).to_have_value(re.compile("kind: PyTorchJob"))
    tab.shows("master:0")


def test_queues_say_who_waits_for_what(api: Api, tab: Tab) -> None:
    api("POST", "queues", {"name": "research", "weight": 3}, 201)
    api.fill_capacity()
    api.post(f"name: patient\nqueue: research\n{FOREVER}\nroles: {{w: {{resources: {{cpu: 2}}}}}}")
    tab.get_by_role("link", name="Queues", exact=True).click()
    expect(tab.get_by_role("img", name="Chart of Use against share")).to_have_count(2)
    expect(tab.get_by_role("row", name="patient")).to_contain_text("needs 2 CPUs")
    tab.get_by_role("link", name="patient").click()
    expect(tab.locator("main section").first).to_contain_text("Waiting: it needs 2 CPUs")


def test_pools_show_their_slots_clients_actors_and_logs(pools: Pools, tab: Tab) -> None:
    tab.open("pools")
    tab.shows("No pool is running")
    address = pools.covey("pool", "start", "--port", 0, "--cpus", 3).out.strip()
    pools.covey.start_python(
        f"""
        import time, covey
        covey.connect("{address}")
        @covey.remote_class
        class Learner:
            def __init__(self):
                print("{MARKUP}")
        learner = Learner()
        time.sleep(600)
        """
    )
    tab.shows("1 used, 2 free", "main")
    tab.get_by_role("row", name="Learner").get_by_role("link").click()
    expect(tab.locator(".log")).to_contain_text(MARKUP)


def test_every_view_fits_a_phone_and_says_when_it_has_nothing(browser: Any, api: Api) -> None:
    job = api.post(f"name: {'long' * 40}\n{NOTHING}")
    api.finish(job)
    phone = {"viewport": {"width": 360, "height": 740}, "color_scheme": "dark"}
    with signed_in(browser, new_link(api.covey), **phone) as tab:
        for view, text in {
            "jobs": "longlong",
            f"jobs/{job['id']}": "Roles and ranks",
            f"jobs/{job['id']}/logs": "Nothing was printed",
            f"jobs/{job['id']}/metrics": "No metrics have been reported",
            f"jobs/{job['id']}/resources": "Nothing has been measured",
            f"jobs/{job['id']}/spec": "replicas: 1",
            f"jobs/{job['id']}/environment": "COVEY_JOB",
            f"jobs/{job['id']}/logs?role=absent": "The job has no role 'absent'",
            "jobs/absent": "There is no job 'absent'",
            "jobs?state=absent": "Running",
            "sweeps/absent": "There is no such sweep",
            "queues": "Nobody is waiting",
            "queues/absent": "There is no such queue",
            "pools": "No pool is running",
            "pools/localhost:1/absent": "There is no pool",
            "submit": "Nothing to plan yet",
            "submit?from=absent": "There is no job 'absent'",
            "%": "There is no such page",
        }.items():
            tab.open(view)
            tab.shows(text)
            assert tab.evaluate("document.documentElement.scrollWidth") == 360, view

        expect(tab.locator("body")).to_have_css("background-color", "rgb(15, 17, 23)")
        tab.get_by_label("Switch between light and dark").press("Enter")
        tab.reload()
        expect(tab.locator("body")).to_have_css("background-color", "rgb(245, 246, 249)")
