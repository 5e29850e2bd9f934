"""Measures what a model with no recall tool gets to see, through the proxy and with no summariser.

python benchmarks/automatic_recall.py questions FOLDER [--window N] [--off]
python benchmarks/automatic_recall.py figures FOLDER [--budget N] [--off]

`questions` plays recorded chats turn by turn, and then sends each of their questions as the user's
next message. `figures` plays recorded agents, and looks in each view for the figures that the next
step took from the history.
"""

import argparse
import gzip
import json
import re
import threading
from collections import Counter
from contextlib import contextmanager
from functools import cache
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.request import Request, urlopen

from suite.processes import FANFOLD, started

from fanfold.models.tokens import count_text

FIGURE = re.compile(r"(?<![\w.:-])(?:\d+\.\d+|\d{3,})(?![\w:-])")
BLOCK = "<fanfold_recall>"
count = cache(count_text)


def text_of(message):
    calls = (call["function"]["arguments"] for call in message.get("tool_calls") or [])
    return "\n".join([message.get("content") or "", *calls])


def tokens_of(messages):
    return sum(count(text_of(message)) + 4 for message in messages)


class Provider(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.views.append(view := body["messages"])
        choice = {"index": 0, "message": {"role": "assistant", "content": "Done."}}
        usage = {"prompt_tokens": tokens_of(view), "completion_tokens": 2}
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [choice], "usage": usage}).encode())

    def log_message(self, *_): ...


@contextmanager
def proxy(flags, automatic):
    """Yields a function from a history to the view that the provider gets for it."""
    with HTTPServer(("127.0.0.1", 0), Provider) as provider:
        provider.views = []
        threading.Thread(target=provider.serve_forever, daemon=True).start()
        settings = f"env FANFOLD_SUMMARY_ENABLED=false FANFOLD_RECALL_AUTOMATIC={automatic}"
        upstream = f"http://127.0.0.1:{provider.server_port}"
        with started(f"{settings} {FANFOLD} {flags}", upstream) as server:

            def send(messages):
                body = json.dumps({"model": "gpt-4o", "messages": messages}).encode()
                headers = {"content-type": "application/json"}
                urlopen(Request(f"{server.url}/v1/chat/completions", body, headers)).read()
                return provider.views.pop()

            yield send
        provider.shutdown()


def recordings(folder):
    return [json.loads(gzip.decompress(file.read_bytes())) for file in sorted(folder.glob("*.gz"))]


def questions(folder, window, automatic):
    seen, sizes = Counter(), []
    with proxy(f"--context-limit {window}", automatic) as send:
        for record in recordings(folder):
            history, last = record["messages"], []
            for end in (at + 1 for at, each in enumerate(history) if each["role"] == "user"):
                view = send(history[:end])
                folded = view[0] != history[0]
                seen["folds"] += folded and view[0] != last[0]
                seen["broken prefixes"] += view[:1] == last[:1] and view[: len(last)] != last
                seen["turns under a fold"] += folded
                if folded and view[-2]["content"].startswith(BLOCK):
                    seen["their recalled tokens"] += tokens_of(view[-2:-1])
                sizes.append(tokens_of(last := view))
            for asked in record["questions"]:
                if asked["category"] <= 4 and asked["evidence"]:
                    view = send([*history, {"role": "user", "content": asked["question"]}])
                    text = "\n".join(map(text_of, view))
                    evidence = (history[at]["content"].strip() for at in asked["evidence"])
                    seen["questions"] += 1
                    seen["with all evidence in view"] += all(each in text for each in evidence)
                    sizes.append(tokens_of(view))
    print(*(f"{name}: {value:,}" for name, value in seen.items()), sep="\n")
    print(f"largest request: {max(sizes):,} tokens")


def figures(folder, budget, automatic):
    used = missing = 0
    with proxy(f"--budget {budget}", automatic) as send:
        for record in recordings(folder):
            history, known = record["messages"], set()
            for at, message in enumerate(history):
                found = set(FIGURE.findall(text_of(message)))
                if message["role"] == "assistant" and any(
                    m["role"] == "user" for m in history[:at]
                ):
                    shown = FIGURE.findall("\n".join(map(text_of, send(history[:at]))))
                    used += len(found & known)
                    missing += len((found & known).difference(shown))
                known |= found
    print(f"{missing} of {used} reused figures were out of view ({missing / used:.1%})")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["questions", "figures"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--window", type=int, default=8_192)
    parser.add_argument("--budget", type=int, default=2_000)
    parser.add_argument("--off", action="store_true", help="with automatic recall switched off")
    options = parser.parse_args()
    if options.measure == "questions":
        questions(options.folder, options.window, not options.off)
    else:
        figures(options.folder, options.budget, not options.off)
