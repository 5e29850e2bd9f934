"""How much memory and disk the proxy takes."""

import asyncio
from itertools import cycle

from fanfold.dialects import DIALECTS
from fanfold.dialects.request import read_item
from suite.traffic import Conversation

_DIALECTS = ("chat", "messages", "responses")
_CLIENTS, _TURNS = 8, 20
_BEHIND = "SELECT count(*) FROM conversations WHERE indexed < length"


async def crowd(client, server, count):
    """The most megabytes seen while conversations of 400 kB each take three turns."""
    dialects = cycle(_DIALECTS)
    conversations = [Conversation(next(dialects), 400_000) for _ in range(count)]
    seen = []
    for conversation in conversations * 3:
        await client.send(server, conversation.dialect, conversation.grow().body())
        seen.append(server.megabytes())
    return max(seen)


async def over_time(client, server, requests):
    """Megabytes after each tenth of the requests, which come from ever new conversations."""
    dialects = cycle(_DIALECTS)

    async def work(turns):
        for turn in turns:
            if turn % _TURNS == 0:
                conversation = Conversation(next(dialects))
            await client.send(server, conversation.dialect, conversation.grow().body())

    for _ in range(10):
        await asyncio.gather(*(work(range(requests // 10 // _CLIENTS)) for _ in range(_CLIENTS)))
        yield server.megabytes()


async def archive_ratio(client, server, count, turns, chatty):
    """The archive's bytes, once it is all indexed, for each byte of its messages' distinct text."""
    texts = set()
    for _, dialect in zip(range(count), cycle(_DIALECTS)):
        conversation = Conversation(dialect, chatty=chatty)
        for _ in range(turns):
            await client.send(server, dialect, conversation.grow().body())
        items = (read_item(DIALECTS[dialect], bytes(raw)) for raw in conversation.messages)
        texts.update(item.plain() for item in items)
    await asyncio.sleep(1)
    while server.stored(_BEHIND):
        await asyncio.sleep(0.2)
    server.stop()
    server.stored("PRAGMA wal_checkpoint(TRUNCATE)")  # the log is scratch space of a fixed size
    size = (server.home / "archive.db").stat().st_size
    return size / sum(len(text.encode()) for text in texts)
