"""Times the usage report and the list on an archive of many conversations.

python benchmarks/usage.py [CONVERSATIONS [CALLS_EACH]]
"""

import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

from msgspec.structs import replace

from fanfold.archive.activity import save_calls
from fanfold.engine import records, usage
from fanfold.engine.context import Context
from fanfold.engine.listing import in_families
from fanfold.events import Usage

MODELS = ("gpt-5", "claude-sonnet-4-5", "claude-haiku-4-5")


def fill(context, conversations, calls_each):
    for number in range(conversations):
        context.prepare([{"role": "user", "content": f"Question {number}"}])
    used, chance = Usage(40_000, 300, 38_000, 2_000), random.Random(1)
    kinds = [records.priced(context.settings, used, owner="local", model=m)() for m in MODELS]
    found = context.conversations()
    with context.core.archive.writing() as db:
        for number, conversation in enumerate(found):
            at = time.time() - 90 * 86_400 * (1 - number / len(found))
            kind = chance.choice(kinds)
            calls = [replace(kind, at=at - 30 * step) for step in range(calls_each)]
            save_calls(db, conversation.id, calls)
    return [conversation.id for conversation in found]


def median_ms(work):
    times = []
    for _ in range(5):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return 1000 * statistics.median(times)


def main(conversations=10_000, calls_each=20):
    with (
        tempfile.TemporaryDirectory() as folder,
        Context(archive=Path(folder, "archive.db"), offline=True) as context,
    ):
        ids = fill(context, conversations, calls_each)
        print(f"{conversations:,} conversations, {conversations * calls_each:,} calls in 90 days")
        month = time.time() - 30 * 86_400
        for name, work in {
            "report on all": lambda: usage.report(context),
            "report on 30 days": lambda: usage.report(context, since=month),
            "report on one": lambda: usage.report(context, ids[0]),
            "totals of 50": lambda: usage.by_conversation(context, ids[:50]),
            "totals of each": lambda: usage.by_conversation(context, ids),
            "list": lambda: list(in_families(context.conversations())),
        }.items():
            print(f"{name:<18}{median_ms(work):7.1f} ms of CPU")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
