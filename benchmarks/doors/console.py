"""The console's pages in Chromium, and what an open page costs the proxy."""

import shutil
import sys
import time

import httpx2
from playwright.sync_api import sync_playwright
from suite import archives, inputs, timer
from suite.processes import FANFOLD, PROVIDER, started
from suite.table import Row

from fanfold import Context

WATCHED = 3  # seconds of requests, which is three of the page's polls


def rows():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        print("The console is left out, since chromium is not on PATH.", file=sys.stderr)
        return
    with (
        started(PROVIDER) as provider,
        started(FANFOLD, provider.url) as server,
        sync_playwright() as playwright,
    ):
        flags = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]
        page = playwright.chromium.launch(executable_path=chromium, args=flags).new_page()
        page.goto(server.printed(r"http\S+open=\S+(?=\n)"))
        for size in inputs.LENGTHS:
            yield from pages(page, server, size)
        alone, watched = (requests(page, server, watch) for watch in (False, True))
        yield Row("console", "a proxied request, with its page open", "", watched, alone, "no page")


def pages(page, server, size):
    with Context(archive=server.home / "archive.db", summary_enabled=False) as context:
        archives.add_short(context, size)
        id = archives.add_long(context, size)
        context.search("build")  # or the server would be indexing while it is timed

    def opened(path):
        page.goto(f"{server.url}/fanfold/search")  # from a light page, as a click would
        return timer.once(paint, page, f"{server.url}/fanfold{path}")

    for job, unit, path in (
        ("overview", "conversations", "/"),
        ("history", "messages", f"/c/{id}"),
        ("what the model gets", "messages", f"/c/{id}/view"),
    ):
        yield Row("console", f"{job}, first opening", f"{size:,} {unit}", opened(path))
        again = timer.settled(opened(path) for _ in range(3))
        yield Row("console", f"{job}, again", f"{size:,} {unit}", again)


def paint(page, url):
    assert page.goto(url).ok
    page.evaluate("new Promise((painted) => requestAnimationFrame(() => setTimeout(painted)))")


def requests(page, server, watch):
    """The mean, for one client that sends without a pause."""
    body, sent = inputs.request("chat", inputs.history("chat", 100, seed=1)), 0
    with httpx2.Client(base_url=server.url, trust_env=False) as http:
        http.post("/v1/chat/completions", json=body).raise_for_status()
        page.goto(f"{server.url}/fanfold/c/last" if watch else "about:blank")
        began, until = timer.now(), time.monotonic() + WATCHED
        while time.monotonic() < until:
            http.post("/v1/chat/completions", json=body).raise_for_status()
            sent += 1
    return (timer.now() - began) / sent
