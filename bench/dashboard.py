"""The dashboard in Chromium, with much in it and with little."""

import json
import shutil
import statistics
import time
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

from bench.harness import Bench, BenchError
from bench.serving import Server, serving
from bench.table import Row

# Jumps through the whole log, and gives the mean time of a frame.
SCROLL = """async () => {
  const log = document.querySelector(".log");
  const frame = () => new Promise(requestAnimationFrame);
  const start = await frame();
  for (let step = 120; step > 0; step--) {
    log.scrollTop = (log.scrollHeight * step) / 125;
    await frame();
  }
  return ((await frame()) - start) / 121;
}"""
LINE = "step %.0f took 0.123 s, and this line is as long as those of a training script"


def fill(server: Server, jobs: int, lines: int) -> None:
    server.request("POST", "/jobs?name=talker", f"command: seq -f '{LINE}' {lines}")
    server.request("GET", "/jobs/talker?wait=60s")
    # One job that nothing else is like, and that a search has to pass all others to find.
    held = "params: {n: 0}\ncommand: sleep 600\nroles: {w: {resources: {gpu: 1}}}"
    server.request("POST", "/jobs?name=needle", held)
    for _ in range(jobs // 1000):
        server.request("POST", f"/jobs?name=trial&sweep=n={','.join(map(str, range(1000)))}", held)


def visit(browser: Any, server: Server, lines: int, rounds: int) -> list[float]:
    """Return the times to show the jobs, a search and a log, and that of a frame."""
    asked = json.dumps({"address": f"http://127.0.0.1:{server.connection.port}"})
    link = server.call("POST", "/links", asked)["url"]
    page = browser.new_page()
    page.goto(link)
    page.wait_for_selector("tbody")

    def until(view: str, text: str) -> float:
        page.goto("about:blank")
        start = time.perf_counter()
        page.goto(f"{link.partition('#')[0]}#/{view}")
        page.wait_for_function("text => document.body.textContent.includes(text)", arg=text)
        return (time.perf_counter() - start) * 1000

    views = {
        "jobs": "trial",
        "jobs?search=needle": "needle",
        "jobs/talker/logs": f"{lines:,} lines",
    }
    times = [statistics.median(until(*view) for _ in range(rounds)) for view in views.items()]
    times.append(page.evaluate(SCROLL))
    page.close()
    return times


def measure(bench: Bench) -> Iterator[Row]:
    from playwright.sync_api import sync_playwright

    if not (program := shutil.which("chromium")):
        raise BenchError("there is no chromium")
    jobs, lines = (2000, 20_000) if bench.quick else (100_000, 1_000_000)
    figures = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=["--disable-gpu"])
        for name, sizes in (("much", (jobs, lines)), ("little", (1000, 10_000))):
            with serving(bench.binary, bench.scratch / name, "gpu=1") as server:
                try:
                    fill(server, *sizes)
                    figures.append(visit(browser, server, sizes[1], 1 if bench.quick else 5))
                finally:
                    server.request("PATCH", "/queues/default", '{"ceiling": {"gpu": 0}}')
                    server.request("POST", "/jobs/needle/cancel?force&wait=10s")
        browser.close()
    rows = [
        (f"Open the list of {jobs:,} jobs", "1,000", Fraction(2)),
        ("Search them for the oldest", "1,000", None),
        (f"Load all of {lines:,} log lines", "10,000", None),
        ("A frame, while jumping through them", "10,000", Fraction(2)),
    ]
    for (what, against, target), much, little in zip(rows, *figures, strict=True):
        yield Row(what, "ms", much, against, little, target)
