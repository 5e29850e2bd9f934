"""The archive's size on disk, search index included, after conversations through the proxy.

Each message has rows and index entries besides its text, so the ratio depends on their length.
"""

import asyncio

from suite import footprint
from suite.table import Row

from doors.proxy import running

# How many conversations, of how many turns, and whether they have only short messages.
KINDS = {"agents' sessions": (9, 300, False), "short chats": (300, 10, True)}


def rows():
    for kind, shape in KINDS.items():
        ratio = asyncio.run(measure(*shape))
        size = f"{shape[0]} conversations"
        yield Row("size", f"the archive, {kind}", size, None, against="their text", ratio=ratio)


async def measure(*shape):
    async with running({}) as (client, servers):
        return await footprint.archive_ratio(client, servers["fanfold"], *shape)
