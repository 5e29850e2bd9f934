"""Measures `fanfold serve`, beside a bare aiohttp relay and with a provider that answers at once.

    python benchmarks/proxy.py [MEASURE...] [--peer 'NAME=COMMAND']...

A peer is another proxy to time in the same run. Its command has {port} and {upstream} in it.

Memory grows until the proxy holds 1,000 conversations or about 100 MB of history. Then the one idle
longest makes way, and its next request is read afresh.
"""

import argparse
import asyncio
from statistics import median

from doors import proxy as timing
from doors.proxy import BESIDE, running
from suite import footprint
from suite.traffic import PATHS


def show(label, figures, digits=0):
    cells = (f"{name} {figure:,.{digits}f}" for name, figure in figures.items())
    print(f"{label:46}", *(f"{cell:22}" for cell in cells), flush=True)


async def requests(options):
    for size, dialects in (await timing.every_size(options.others, timing.SIZES)).items():
        for at, which in enumerate(("first", "median")):
            for dialect, taken in dialects.items() if at or size != "4 kB" else ():
                figures = {name: 1000 * pair[at] for name, pair in taken.items()}
                show(f"{size}, {dialect}: {which} ms", figures, digits=2 * at)


async def folds(options):
    async with running({}) as (client, servers):
        for size in (100_000, 3_000_000):
            for dialect in PATHS:
                added = await timing.fold_delays(client, servers["fanfold"], dialect, size)
                figures = {"median": 1000 * median(added), "most": 1000 * max(added)}
                show(f"a fold, from {size / 1e6} MB, {dialect}: ms added", figures)


async def streams(options):
    async with running(options.others) as (client, servers):
        for dialect in PATHS:
            rates = {name: [] for name in servers}
            for name, server in [*servers.items()] * 5:
                rates[name].append(await timing.chunks_a_second(client, server, dialect))
                await asyncio.sleep(0.3)
            show(f"{dialect}: chunks a second", {name: median(r) for name, r in rates.items()})


async def stalls(options):
    async with running(options.others) as (client, servers):
        for dialect in PATHS:
            gaps = {n: await timing.longest_stall(client, s, dialect) for n, s in servers.items()}
            show(
                f"beside a new 30 MB, {dialect}: longest gap ms",
                {n: 1000 * g for n, g in gaps.items()},
            )


async def start(options):
    ready = []
    for _ in range(5):
        async with running(BESIDE) as (_, servers):
            ready.append({name: 1000 * server.ready for name, server in servers.items()})
            idle = {name: server.megabytes() for name, server in servers.items()}
    show("ready: ms", {name: median(run[name] for run in ready) for name in servers})
    show("idle: MB", idle)


async def crowd(options):
    async with running({}) as (client, servers):
        most = await footprint.crowd(client, servers["fanfold"], options.conversations)
        show(f"{options.conversations} conversations of 400 kB: MB", {"fanfold": most})


async def leak(options):
    async with running({}) as (client, servers):
        sent = 0
        async for size in footprint.over_time(client, servers["fanfold"], options.requests):
            sent += options.requests // 10
            show(f"after {sent:,} requests: MB", {"fanfold": size})


def main():
    usual, long = (requests, folds, streams, stalls, start), (crowd, leak)
    measures = {measure.__name__: measure for measure in (*usual, *long)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument(
        "measures",
        nargs="*",
        help=f"{', '.join(measures)}; the last two run only if named",
    )
    parser.add_argument("--peer", action="append", default=[], metavar="NAME=COMMAND")
    parser.add_argument("--conversations", type=int, default=200, help="for crowd")
    parser.add_argument("--requests", type=int, default=100_000, help="for leak")
    options = parser.parse_args()
    if unknown := set(options.measures) - set(measures):
        parser.error(f"there is no measure {unknown.pop()}")
    options.others = BESIDE | dict(peer.split("=", 1) for peer in options.peer)
    for measure in [measures[name] for name in options.measures] or usual:
        asyncio.run(measure(options))


if __name__ == "__main__":
    main()
