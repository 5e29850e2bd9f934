"""How long requests take through the proxy.

Each measure gives every server the same traffic, in turn. `benchmarks/proxy.py` runs them all.
"""

import asyncio
import time
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, asynccontextmanager
from itertools import pairwise
from statistics import median

from suite.processes import FANFOLD, PROVIDER, RELAY, started
from suite.servers import CHUNKS
from suite.table import Row
from suite.traffic import PATHS, Client, Conversation

SIZES = {"4 kB": 4_000, "400 kB": 400_000, "3 MB": 3_000_000, "30 MB": 30_000_000}
_REPEATS = {"4 kB": 100, "400 kB": 60, "3 MB": 40, "30 MB": 11}
_STREAMS, _FOLDS, _STEP = 50, 3, 12_000
THINKING = 0.2  # seconds between an agent's steps; far less than any model takes
BESIDE = {"bare relay": RELAY}

warnings.filterwarnings("ignore", "Sending a large body")


@asynccontextmanager
async def running(others, fanfold=FANFOLD):
    """A client and fresh servers. Each has had one turn, and a second to finish starting."""
    with ExitStack() as stack:
        upstream = stack.enter_context(started(PROVIDER)).url
        commands = {"fanfold": fanfold, **others}
        servers = {name: stack.enter_context(started(c, upstream)) for name, c in commands.items()}
        async with Client() as client:
            for server in servers.values():
                await client.send(server, "chat", Conversation("chat").grow().body())
            await asyncio.sleep(1)
            yield client, servers


async def every_size(others, sizes):
    found = {size: {} for size in sizes}
    async with running(others) as (client, servers):
        for size in sizes:
            # Three of the largest at once would be more than the proxy keeps in memory.
            for dialects in [[d] for d in PATHS] if size == "30 MB" else [PATHS]:
                found[size] |= await round_trips(client, servers, size, dialects)
    return found


def rows() -> Iterator[Row]:
    """For `make bench`."""
    for size, dialects in asyncio.run(every_size(BESIDE, ["4 kB", "400 kB", "3 MB"])).items():
        for dialect, taken in dialects.items():
            for at, which in enumerate(("first", "next")):
                ours, bare = taken["fanfold"][at], taken["bare relay"][at]
                if which == "next" or size != "4 kB":  # every small one is a first
                    job = f"{dialect.title()}, {which} request"
                    yield Row("proxy", job, size, ours, bare, "bare relay")


async def round_trips(client, servers, size, dialects):
    """By dialect, then server: the first request's seconds, and the median as the history grows.

    The dialects take turns too. A small history would not stay small, so each is a new one.
    """
    times = {dialect: {name: [] for name in servers} for dialect in dialects}
    histories = {}
    for _ in range(_REPEATS[size] + 1):
        for dialect in dialects:
            if size == "4 kB" or dialect not in histories:
                histories[dialect] = Conversation(dialect, SIZES[size] - 1_000)
            body = histories[dialect].grow(0 if size == "4 kB" else 1).body()
            for name, server in servers.items():
                times[dialect][name].append((await client.send(server, dialect, body)).seconds)
                await asyncio.sleep(0.005)
    return {
        dialect: {name: (first, median(later)) for name, (first, *later) in taken.items()}
        for dialect, taken in times.items()
    }


async def fold_delays(client, server, dialect, size):
    """The seconds that each of a running conversation's folds added to its request."""
    conversation = Conversation(dialect, size)
    last, plain, folding = await client.send(server, dialect, conversation.body()), [], []
    while len(folding) < _FOLDS:
        await asyncio.sleep(THINKING)
        answer = await client.send(server, dialect, conversation.grow(_STEP).body())
        (folding if answer.prompt < last.prompt else plain).append(answer.seconds)
        last = answer
    return [seconds - median(plain) for seconds in folding]


async def chunks_a_second(client, server, dialect):
    bodies = [Conversation(dialect, 1_000).body(stream=True) for _ in range(_STREAMS)]
    answers = await asyncio.gather(*(client.send(server, dialect, b, "burst") for b in bodies))
    return _STREAMS * CHUNKS / max(answer.seconds for answer in answers)


async def longest_stall(client, server, dialect):
    """The longest gap in one stream, beside a new history of 30 MB and many small requests."""
    large, arrivals = Conversation(dialect, SIZES["30 MB"]).body(), []
    small = Conversation(dialect).body(stream=True)

    async def chatter():
        while not sending.done():
            await client.send(server, dialect, Conversation(dialect, 1_000).body())
            await asyncio.sleep(0.05)

    async with client.open(server, dialect, small, "endless") as stream:
        sending = asyncio.create_task(client.send(server, dialect, large))
        chatting = asyncio.create_task(chatter())
        async for _ in stream.content.iter_any():
            arrivals.append(time.perf_counter())
            if sending.done():
                break
        await asyncio.gather(sending, chatting)
    return max(later - earlier for earlier, later in pairwise(arrivals))
