"""Makes docs/console.png: examples/session.json, played through the proxy with a small budget.

A scripted provider gives the example's own replies, and reports usage as one with a prefix cache
would. It needs Chromium and the dev extra.
"""

import json
import os
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "tests"))

from support import Provider, Reply, Usage, count  # noqa: E402
from support.browser import ConsoleServer, chromium  # noqa: E402
from support.conversation import http  # noqa: E402

SETTINGS = {"budget": 8_000, "context_limit": 12_000, "summary_enabled": False}


def play(session, url, provider):
    """Sends each request of a recorded conversation, and then all of it."""
    messages, before = session["messages"], []

    def answer(request):
        cached = before[0].tokens if before and request.extends(before[0]) else 0
        before[:] = [request]
        return Reply("Done.", usage=Usage(request.tokens, count(json.dumps(reply)), cached))

    provider.default = answer
    for at, reply in enumerate([*messages, {"role": "assistant"}]):
        if reply["role"] == "assistant" and at:
            body = {**session, "messages": messages[:at]}
            http.post(f"{url}/v1/chat/completions", json=body).raise_for_status()
            provider.requests.clear()


def main():
    session = json.loads((ROOT / "examples/session.json").read_text())
    with tempfile.TemporaryDirectory() as home, Provider() as provider, chromium() as browser:
        os.environ.update(FANFOLD_HOME=home, FANFOLD_OFFLINE="1")
        with ConsoleServer(upstream=provider.url, **SETTINGS) as server:
            play(session, server.url, provider)
            page = browser.new_page(viewport={"width": 1280, "height": 884}, device_scale_factor=2)
            page.goto(server.link)
            page.goto(server.address())
            page.screenshot(path=ROOT / "docs/console.png")


if __name__ == "__main__":
    main()
