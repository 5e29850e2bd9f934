"""Times the console's pages in Chromium, and the proxy with a page open and without.

python benchmarks/console.py [SIZE [ROUNDS]]

The server is `fanfold serve` in a process of its own. Its CPU time is read from /proc.
"""

import json
import os
import re
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

import httpx2
from usage import fill

from fanfold.engine.context import Context
from support import Conversation, Process, Provider, wait_for
from support.browser import chromium

OPENINGS = 5
SECONDS = 6  # of requests, in each half of a round


def fill_long(context, messages):
    """An agent's conversation, with the folds and the calls that it would have."""
    client = Conversation("chat").user("Port the importer.")
    while len(client.history) < messages:
        view = context.prepare(client.work(9, 200).talk(1, 100).user("Go on.").body())
        for _ in range(10):
            context.observe(view, view.tokens)
    return context.conversation(view)


def cpu_seconds(process):
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def time_page(page, server, name, url):
    """Opens it from a light page of the console, as a click would."""
    devtools, samples = page.context.new_cdp_session(page), []
    devtools.send("Performance.enable", {"timeDomain": "threadTicks"})

    def cpu():
        metrics = devtools.send("Performance.getMetrics")["metrics"]
        return cpu_seconds(server), next(m["value"] for m in metrics if m["name"] == "ThreadTime")

    for _ in range(OPENINGS):
        page.goto(f"{server.url}/fanfold/search")
        before = cpu()
        assert page.goto(url).ok
        page.evaluate("new Promise((painted) => requestAnimationFrame(() => setTimeout(painted)))")
        used = [1000 * (now - then) for now, then in zip(cpu(), before, strict=True)]
        loaded = page.evaluate("performance.getEntriesByType('navigation')[0].loadEventStart")
        samples.append((loaded, *used))
    medians = (statistics.median(column) for column in zip(*samples, strict=True))
    print(f"{name:<24}{samples[0][0]:12.0f}", *(f"{median:11.0f}" for median in medians))


def time_proxy(page, server, rounds):
    """One client sends without a pause. The page is on its conversation, which keeps changing."""
    client = Conversation("chat", server.url).user("Port the exporter.").work(50, 200)
    client.send()
    bodies, url = json.dumps(client.user("Go on.").body()), f"{server.url}/v1/chat/completions"
    spent = {False: [], True: []}
    with httpx2.Client(trust_env=False, headers=client.headers, timeout=60) as http:
        for number in range(2 * rounds):
            watched = number % 4 in (1, 2)
            page.goto(f"{server.url}/fanfold/c/last" if watched else "about:blank")
            began, before, sent = time.perf_counter(), cpu_seconds(server), 0
            while (passed := time.perf_counter() - began) < SECONDS:
                http.post(url, content=bodies).raise_for_status()
                sent += 1
            spent[watched].append((passed / sent, (cpu_seconds(server) - before) / sent))
    for at, name in enumerate(("a request's time", "the server's CPU for it")):
        alone, watched = (1000 * statistics.median(r[at] for r in spent[k]) for k in (False, True))
        print(
            f"{name:<26}{alone:6.2f} ms, with a page open {watched:.2f}: {watched / alone - 1:+.1%}"
        )


def main(size=10_000, rounds=6):
    with tempfile.TemporaryDirectory() as home, Provider() as provider, chromium() as browser:
        os.environ.update(FANFOLD_HOME=home, FANFOLD_OFFLINE="1")
        provider.strict = False
        with Context.stored(summary_enabled=False) as context:
            fill(context, size, 20)
            long = fill_long(context, size)
            print(f"{long.length:,} messages, {len(context.folds(long.id))} folds")
            context.search("importer")  # or the server would be indexing while it is timed
        server = Process("serve", "--port", 0, "--upstream", provider.url)
        try:
            page, root = browser.new_page(), f"{server.url}/fanfold"
            page.goto(wait_for(lambda: re.search(r"http\S+open=\S+(?=\n)", server.log))[0])
            print(f"{'ms':<24}  first load median load  server CPU    page CPU")
            for name, path in {
                f"overview of {size:,}": "/",
                "its last page": f"/?page={size}",
                "the long conversation": f"/c/{long.id}",
                "its middle": f"/c/{long.id}?at={size // 2}",
                "what its model gets": f"/c/{long.id}/view",
            }.items():
                time_page(page, server, name, root + path)
            time_proxy(page, server, rounds)
        finally:
            server.stop()
    print(f"load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
