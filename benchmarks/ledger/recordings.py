"""Recorded conversations, and what each recorded action took from the messages before it.

A recording is a gzipped JSON object with `messages` in the Chat Completions format and a
`source`.
"""

import gzip
import json
from dataclasses import dataclass
from pathlib import Path

from fanfold.dialects import CHAT
from fanfold.dialects.request import read_item
from fanfold.folding.analysis.speakers import user_words
from fanfold.items import Item
from fanfold.models.tokens import count_item
from fanfold.transcripts.replay.reuse import reused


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
    replies = [
        range(position, position + 1)
        for position, item in enumerate(items)
        if item.role == "assistant" and items[position - 1].role != "assistant"
    ]
    steps = [
        Step(position, {piece: at for piece, at in found.items() if piece not in always})
        for position, found in reused(items, replies).items()
    ]
    typed = [(position, text) for position, item in enumerate(items) if (text := user_words(item))]
    name = file.name.removesuffix(".json.gz")
    source = str(record["source"]).partition("@")[0]
    return Recording(name, source, sum(map(count_item, leading)), items, steps, typed)
