"""The dashboard in a real Chromium, which has to get through each test without a complaint."""

import contextlib
import shutil
from collections.abc import Iterator
from typing import Any

import pytest
from harness import PATIENCE, Covey

try:
    from playwright import sync_api
except ImportError:
    sync_api = None


@contextlib.contextmanager
def chromium() -> Iterator[Any]:
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not (sync_api and program):
        pytest.skip("the dashboard's tests need Playwright and chromium")
    sync_api.expect.set_options(timeout=PATIENCE * 1000)
    flags = ["--disable-gpu", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with sync_api.sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=flags)
        yield browser
        browser.close()


def expect(subject: Any) -> Any:
    return sync_api.expect(subject)


def new_link(covey: Covey, *words: str | int) -> str:
    return covey("ui", "--no-browser", *words).out.strip()


class Tab:
    """A page of a browser profile of its own. It also has all of the page's methods."""

    def __init__(self, browser: Any, link: str, **options: Any) -> None:
        self.base = link.partition("#")[0]
        self.complaints: list[str] = []
        self.context = browser.new_context(**{"viewport": {"width": 1280, "height": 800}} | options)
        self.context.set_default_timeout(PATIENCE * 1000)
        self.page = self.context.new_page()
        self.page.on("pageerror", lambda error: self.complaints.append(str(error)))
        self.page.on("console", self._hear)
        self.page.on("request", self._watch)
        self.page.goto(link)

    def _hear(self, message: Any) -> None:
        # A refusal or a lost server is for the page to show.
        if message.type == "error" and "Failed to load resource" not in message.text:
            self.complaints.append(message.text)

    def _watch(self, request: Any) -> None:
        if not request.url.removeprefix("blob:").startswith(self.base):
            self.complaints.append(f"it asked for {request.url}")

    def __getattr__(self, name: str) -> Any:
        return getattr(self.page, name)

    def open(self, view: str) -> None:
        self.page.goto(f"{self.base}#/{view}")

    def shows(self, *texts: str) -> None:
        for text in texts:
            expect(self.page.locator("main")).to_contain_text(text)

    def button(self, name: str) -> Any:
        dialog = self.page.get_by_role("dialog")
        scope = dialog if dialog.count() else self.page
        return scope.get_by_role("button", name=name, exact=True)

    def await_state(self, state: str) -> None:
        expect(self.page.locator("h1 .badge")).to_have_text(state)


@contextlib.contextmanager
def signed_in(browser: Any, link: str, **options: Any) -> Iterator[Tab]:
    tab = Tab(browser, link, **options)
    try:
        expect(tab.get_by_role("heading", name="Jobs")).to_be_visible()
        yield tab
    finally:
        tab.context.close()
    assert tab.complaints == []
