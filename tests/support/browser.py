"""Chromium, and a console in this process for it to look at."""

import asyncio
import contextlib
import shutil
import time

import pytest

from support.doors import on_thread

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
PATIENCE = 60_000  # milliseconds; machines that run tests are often busy
_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@contextlib.contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=_FLAGS)
        with contextlib.closing(browser):
            yield browser


@pytest.fixture(scope="session")
def browser():
    """One for all tests. `with browser() as running` lends it to one."""
    if not CHROMIUM:
        pytest.skip("chromium is not on PATH")
    # Playwright leaves its event loop marked as running, which would break `asyncio.run` in
    # every other test. So the mark is set only while the browser is in use.
    with chromium() as running:
        loop = asyncio.get_running_loop()
        asyncio._set_running_loop(None)

        @contextlib.contextmanager
        def lend():
            asyncio._set_running_loop(loop)
            try:
                yield running
            finally:
                asyncio._set_running_loop(None)

        yield lend
        asyncio._set_running_loop(loop)


@pytest.fixture
def page(browser):
    """Fails the test on a script error, a breach of the security policy or a call to elsewhere."""
    from playwright.sync_api import expect

    expect.set_options(timeout=PATIENCE)
    with browser() as running, contextlib.closing(running.new_context()) as context:
        context.set_default_timeout(PATIENCE)
        opened, faults = context.new_page(), []
        opened.on("pageerror", faults.append)
        opened.on("console", lambda said: "Policy" in said.text and faults.append(said.text))
        opened.on("request", lambda r: "//127.0.0.1:" in r.url or faults.append(r.url))
        yield opened
    assert not faults


def click_twice(page, button, gap):
    """Clicks one place twice, `gap` ms apart by the page's clock, however busy the machine is."""
    box, began = button.bounding_box(), time.time()
    point = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    page.clock.set_fixed_time(began)
    page.mouse.click(*point)
    page.clock.set_fixed_time(began + gap / 1000)
    page.wait_for_timeout(gap)
    page.mouse.click(*point)
    page.clock.set_system_time(time.time())


class ConsoleServer(contextlib.ExitStack):
    """A proxy with its console, on the archive in the home folder. `link` signs a browser in."""

    def __init__(self, authenticate=None, **settings):
        from fanfold.console import local_console
        from fanfold.engine import Context
        from fanfold.proxy.server import running

        super().__init__()
        self.context = self.enter_context(Context.stored(**settings))
        self.console, link = local_console(self.context)
        self.console.authenticate = authenticate or self.console.authenticate
        self.url = self.enter_context(on_thread(running(self.context, 0, self.console.mount)))
        self.link, self.root = link(self.url), f"{self.url}/fanfold"

    def address(self, which="last"):
        return f"{self.root}/c/{self.context.conversation(which).id}"
