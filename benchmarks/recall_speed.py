"""Times searches in a large archive, and weighs it against its text.

python benchmarks/recall_speed.py ARCHIVE FOLDER... [--messages N] [--cpu]

The archive (a path or URL) is filled on the first run, with copies of the recordings in the
folders. Each copy has a third of the identifiers renamed, so some names are rare, while every
plain word and the other names recur all over the archive, which is the slow case.
"""

import argparse
import gzip
import hashlib
import itertools
import json
import random
import re
import time
import zlib
from collections.abc import Callable
from pathlib import Path
from statistics import median, quantiles

import sqlalchemy as sa
from recall_quality import NAME, PATH

from fanfold.archive import tables
from fanfold.archive.database import decompress
from fanfold.archive.filing import file_history
from fanfold.archive.records import Filing, Gauge
from fanfold.archive.search.indexing import catch_up
from fanfold.dialects import CHAT
from fanfold.dialects.request import read_item, to_json
from fanfold.engine.context import Context
from fanfold.engine.recall import search
from fanfold.engine.upstream import LOCAL_OWNER
from fanfold.items import Item

MARK = "QQQQ"
QUERIES = 30
KINDS: dict[str, Callable[[str], list[str]]] = {
    "name": NAME.findall,
    "path": lambda text: [path for path in PATH.findall(text) if "/" in path],
    "common word": lambda text: re.findall(r"\b[a-z]{4,8}\b", text),
    "exact string": lambda text: re.findall(r"(?<!\S)\S{1,30}(?: \S{1,30}){4}(?!\S)", text),
    "scattered words": lambda text: [
        " ".join(words[:15:3]) for words in [re.findall(r"\b[a-z]{4,}\b", text)] if len(words) > 15
    ],
}


def template(file: Path) -> bytes:
    def marked(text: str) -> str:
        return NAME.sub(lambda name: name[0] + MARK * (zlib.crc32(name[0].encode()) % 3 == 0), text)

    messages = json.loads(gzip.decompress(file.read_bytes()))["messages"]
    for message in messages:
        message["content"] = message.get("content") and f"{marked(message['content'])} {MARK}"
        for call in message.get("tool_calls") or ():
            call["function"]["arguments"] = marked(call["function"]["arguments"])
    return b"\n".join(map(to_json, (m for m in messages if m["role"] != "system")))


def file_copy(context: Context, raws: list[bytes], number: int) -> None:
    """Straight into the archive: sending a million messages through the engine takes long."""
    filing = Filing(
        owner=LOCAL_OWNER,
        items=[Item("user", (), raw) for raw in raws],
        links=[hashlib.sha256(b"%d %d" % (number, at)).digest()[:16] for at in range(len(raws))],
        earlier_links=lambda _: [],
        envelope=b'{"messages":[]}',
        title=lambda: f"copy {number}",
        dialect="chat",
        model="any",
        upstream="",
        gauge=Gauge(0, 128_000, 100_000),
        at=time.time(),
    )
    with context.core.archive.writing() as db:
        file_history(db, filing)


def fill(context: Context, folders: list[Path], wanted: int) -> None:
    known = context.conversations()
    stored = sum(conversation.length for conversation in known)
    files = [file for folder in folders for file in sorted(folder.glob("*.json.gz"))]
    templates = map(template, files if stored < wanted else [])
    for number, text in enumerate(itertools.cycle(templates), len(known)):
        raws = text.replace(MARK.encode(), b"x%d" % number).split(b"\n")
        file_copy(context, raws, number)
        if (stored := stored + len(raws)) >= wanted:
            break
    started = time.process_time()
    catch_up(context.core.archive)
    print(
        f"{stored:,} messages; indexing took {time.process_time() - started:.0f} s of CPU",
        flush=True,
    )


def weigh(context: Context) -> None:
    """The text is estimated from a sample of the distinct messages."""
    originals, messages = tables.originals, tables.messages
    used = sa.exists().where(messages.c.digest == originals.c.digest)
    sample = sa.select(originals.c.data).where(originals.c.id % 37 == 0, used)
    with context.core.archive.reading() as db:
        items = (read_item(CHAT, decompress(data)) for data in db.scalars(sample))
        text = 37 * sum(len(item.plain().encode()) for item in items)
    size = context.core.archive.size()
    print(f"{size / 1e6:,.0f} MB for {text / 1e6:,.0f} MB of distinct text: {size / text:.2f}")


def time_searches(context: Context, clock: Callable[[], float]) -> None:
    chance, conversations = random.Random(0), context.conversations()
    lengths = [conversation.length for conversation in conversations]
    print(f"{'ms, median and 90th percentile':32}{'in a conversation':>18}{'across all':>14}")
    every: tuple[list[float], list[float]] = [], []
    for kind, pick in KINDS.items():
        times: tuple[list[float], list[float]] = [], []
        while len(times[0]) < QUERIES:
            [conversation] = chance.choices(conversations, lengths)  # long ones more often
            history = context.history(conversation.id)
            item, _ = history.read(chance.randrange(len(history.entries)))
            if not (queries := pick(item.plain())):
                continue
            query = chance.choice(queries)
            for scope, taken in zip((conversation.id, None), times, strict=True):
                started = clock()
                hits = search(context.core, query, conversation.owner, scope)
                taken.append(1000 * (clock() - started))
                if not hits or (kind == "exact string" and not has(hits[0], query)):
                    print(f"  not found in {scope or 'all'}: {query!r}")
        show(kind, times)
        every = every[0] + times[0], every[1] + times[1]
    show("all", every)


def has(hit, query: str) -> bool:
    return query.lower() in " ".join(f"{hit.source} {hit.text}".lower().split())


def show(kind: str, times: tuple[list[float], list[float]]) -> None:
    within, across = (f"{median(taken):.1f} {quantiles(taken, n=10)[-1]:6.1f}" for taken in times)
    print(f"{kind:32}{within:>18}{across:>14}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("archive")
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--messages", type=int, default=1_000_000)
    parser.add_argument("--cpu", action="store_true", help="time by CPU, on a busy machine")
    options = parser.parse_args()
    with Context(archive=options.archive) as context:
        fill(context, options.folders, options.messages)
        weigh(context)
        time_searches(context, time.process_time if options.cpu else time.perf_counter)
