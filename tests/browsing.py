"""Opening a page in headless Chromium, and noting all that goes wrong there."""

import contextlib
import shutil
from dataclasses import dataclass, field

import pytest

QUIET = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
QUIET += ["--disable-component-update", "--disable-sync"]
LOCAL = ("file:", "data:", "blob:", "http://127.0.0.1:")


@dataclass
class Tab:
    page: object
    errors: list = field(default_factory=list)
    outside: list = field(default_factory=list)  # requests off the machine, which are noted and never sent

    def request(self, route):
        if route.request.url.startswith(LOCAL):
            route.continue_()
        else:
            self.outside.append(route.request.url)
            route.abort()

    def drawn(self, path):
        """Open one of the harness's pages. Returns its text, that of its charts included."""
        self.page.goto(path.resolve().as_uri())
        count = int(self.page.wait_for_selector("body[data-drawn]", state="attached").get_attribute("data-drawn"))
        marks = ":is(.point, .js-line, .hm image)"
        assert self.page.locator(f".chart:has({marks})").count() == self.page.locator(".chart").count() == count > 5
        assert (self.errors, self.outside) == ([], [])
        return self.page.locator("header").text_content() + self.page.locator("main").text_content()


@contextlib.contextmanager
def browser_tab():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("no chromium on the PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium, args=QUIET) as browser:
        tab = Tab(browser.new_page(viewport={"width": 1280, "height": 900}))
        tab.page.set_default_timeout(90_000)
        tab.page.route("**/*", tab.request)
        tab.page.on("console", lambda message: message.type == "error" and tab.errors.append(message.text))
        tab.page.on("pageerror", lambda error: tab.errors.append(str(error)))
        tab.page.on("dialog", lambda dialog: (tab.errors.append(f"a dialog: {dialog.message}"), dialog.dismiss()))
        yield tab
