"""Searches in archives of growing size, and the tool's answers in one long conversation."""

import hashlib
import random
import re
import time
from statistics import median

from suite import inputs, timer
from suite.table import Row

from fanfold import Context
from fanfold.archive.histories import save_history
from fanfold.archive.records import Gauge, HistoryRecord
from fanfold.archive.search.indexing import catch_up
from fanfold.dialects.request import to_json
from fanfold.items import Item
from fanfold.recall.answering import Recall

LENGTH = 250  # of each conversation in an archive
QUERIES = 6  # of each kind
KINDS = {
    "name": r"\b[a-z]++_\w{4,}",
    "path": r"lib/[\w/]+\.py",
    "common word": r"\b[a-z]{4,8}\b",
    "exact string": r"(?<!\S)[a-z]{2,30}(?: \S{1,30}){4}(?!\S)",
    "scattered words": r"\b([a-z]{4,})\b.{9,}\b([a-z]{4,})\b.{9,}\b([a-z]{4,})\b",
}


def rows():
    yield from searches(500, 5_000, 50_000)
    yield from answers()


def million():
    return searches(1_000_000)


def searches(*sizes):
    with Context.stored() as context:
        filed = 0
        for size in sizes:
            for seed in range(filed // LENGTH, size // LENGTH):
                file_conversation(context, seed)
            indexing = timer.once(catch_up, context.archive) / (size - filed)
            filed, label = size, f"{size:,} messages"
            asked = [query for pattern in KINDS.values() for query in queries(context, pattern)]
            within = [timer.once(find, context, query, id) for query, id in asked]
            across = [timer.once(find, context, query, None) for query, _ in asked]
            yield Row("recall", "search in one conversation", label, median(within))
            yield Row("recall", "search in all", label, median(across))
            yield Row("recall", "indexing, for each message", label, indexing)


def answers():
    for length in inputs.LENGTHS:
        with Context(budget=20_000 if length == 100 else 100_000) as context:
            messages = inputs.history("chat", length)
            view = context.prepare(inputs.request("chat", messages))
            context.search("build", view)  # which indexes it
            tool = Recall.of_handle(context.archive, view.fold.handle, "local", "conversation")
            for kind in ("name", "path"):
                asked = queries(context, KINDS[kind])
                times = [timer.once(tool.answer, {"query": query}) for query, _ in asked]
                yield Row(
                    "recall", f"the tool's page for a {kind}", f"{length:,} messages", median(times)
                )


def find(context, query, conversation):
    assert context.search(query, conversation), f"nothing was found for {query!r}"


def queries(context, pattern):
    """Each with the conversation that it is taken from."""
    chance, conversations, found = random.Random(pattern), context.conversations(), []
    while len(found) < QUERIES:
        history = context.history(id := chance.choice(conversations).id)
        item, _ = history.read(chance.randrange(len(history.entries)))
        if matches := list(re.finditer(pattern, item.plain())):
            match = chance.choice(matches)
            found.append((" ".join(match.groups()) or match[0], id))
    return found


def file_conversation(context, seed):
    """Straight into the archive: sending a million messages through the engine takes long."""
    raws = list(map(to_json, inputs.history("chat", LENGTH, seed)[:LENGTH]))
    filing = HistoryRecord(
        owner="local",
        items=[Item("user", (), raw) for raw in raws],
        links=[hashlib.sha256(b"%d %d" % (seed, at)).digest()[:16] for at in range(len(raws))],
        earlier_links=lambda _: [],
        envelope=b'{"messages":[]}',
        title=lambda: f"Build {seed}",
        dialect="chat",
        model=inputs.MODELS["chat"],
        upstream="",
        gauge=Gauge(0, 128_000, 100_000),
        at=time.time(),
    )
    with context.archive.writing() as db:
        save_history(db, filing)
