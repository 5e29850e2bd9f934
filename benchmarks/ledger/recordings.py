"""Recorded conversations, and what each recorded action took from the messages before it.

A recording is a gzipped JSON object with `messages` in the Chat Completions format and a
`source`. The measure here shares no code with the ledger, so that it can't share its blind spots.
"""

import gzip
import json
import re
from dataclasses import dataclass
from pathlib import Path

from fanfold.dialects import CHAT
from fanfold.dialects.request import read_item
from fanfold.folding.words import user_words
from fanfold.items import Item
from fanfold.models.tokens import count_item

GUTTER = re.compile(r"\s*(\d+[-:|\t→])?[-+]?")
IDENTIFIER = re.compile(r"(?a)\b\w{6,79}\b")
UNGUESSABLE = re.compile(r"\d|[a-z][A-Z]|[^_]_[^_]")
FILE = re.compile(r"(?a)(?<=/)[-\w]{2,60}\.[a-z]{1,4}\b")


@dataclass
class Step:
    position: int  # of the reply
    reused: dict[str, int]  # each name or line that its action reused, and where it last stood


@dataclass
class Recording:
    name: str
    source: str
    instructions: int  # tokens
    items: list[Item]
    steps: list[Step]
    typed: list[tuple[int, str]]


def load(folder: Path) -> list[Recording]:
    files = sorted(folder.glob("*.json.gz"))
    if not files:
        raise SystemExit(f"{folder} holds no .json.gz recordings")
    return [read(file) for file in files]


def read(file: Path) -> Recording:
    record = json.loads(gzip.decompress(file.read_bytes()))
    items = [read_item(CHAT, json.dumps(message).encode()) for message in record["messages"]]
    start = next(position for position, item in enumerate(items) if item.role == "user")
    leading, items = [item for item in items[:start] if item.role == "system"], items[start:]
    always = "\n".join(item.plain() for item in leading)
    steps, last_seen = [], {}
    for position, item in enumerate(items):
        count_item(item)
        if item.role == "assistant" and items[position - 1].role != "assistant":
            reused = pieces(action(item)) & last_seen.keys()
            steps.append(Step(position, {p: last_seen[p] for p in reused if p not in always}))
        last_seen.update(dict.fromkeys(pieces("\n".join(p.plain() for p in item.parts)), position))
    typed = [(position, text) for position, item in enumerate(items) if (text := user_words(item))]
    name = file.name.removesuffix(".json.gz")
    source = str(record["source"]).partition("@")[0]
    return Recording(name, source, sum(map(count_item, leading)), items, steps, typed)


def action(reply: Item) -> str:
    """A reply's tool arguments or, if it has none, its fenced code."""
    calls = [part.plain() for part in reply.parts if part.kind == "call"]
    fenced = [block.partition("\n")[2] for block in reply.plain().split("```")[1::2]]
    return "\n".join(calls or fenced)


def pieces(text: str) -> set[str]:
    """Names, which hold no space, and lines, which do."""
    found = {word for word in set(IDENTIFIER.findall(text)) if UNGUESSABLE.search(word)}
    found.update(FILE.findall(text))
    for line in text.split("\n"):
        line = line[GUTTER.match(line).end() :].strip()
        if " " in line and len(line) >= 24:
            found.add(line)
    return found
