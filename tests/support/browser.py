"""Chromium, and a console in this process for it to look at."""

import contextlib
import shutil

from support.doors import on_thread

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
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


class ConsoleServer(contextlib.ExitStack):
    """A proxy with its console, on the archive in the home folder. `link` signs a browser in."""

    def __init__(self, authenticate=None, **settings):
        from fanfold.console import local_console
        from fanfold.engine.context import Context
        from fanfold.proxy.server import running

        super().__init__()
        self.context = self.enter_context(Context.stored(**settings))
        self.console, link = local_console(self.context)
        self.console.authenticate = authenticate or self.console.authenticate
        self.url = self.enter_context(on_thread(running(self.context, 0, self.console.mount)))
        self.link, self.root = link(self.url), f"{self.url}/fanfold"

    def address(self, which="last"):
        return f"{self.root}/c/{self.context.conversation(which).id}"
