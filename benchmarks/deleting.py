"""Deletes from a large SQLite archive of screenshots, beside a proxy that keeps folding.

    python benchmarks/deleting.py
    unshare --map-root-user --mount python benchmarks/deleting.py --full

With --full, a smaller archive is on a tmpfs of its own, which is filled before each deletion.
"""

import argparse
import asyncio
import base64
import mmap
import os
import random
import shlex
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from aiohttp import web
from aiohttp.test_utils import TestServer
from suite import processes, servers, traffic

from fanfold import Context

SCREENSHOT = 500_000  # bytes
# The screenshots in each conversation. The first three are deleted.
LARGE, SMALL = [1, 40, 400, *[80] * 20], [1, 10, 40, 80, 80]
PAUSE = 0.2  # seconds between two of the proxy's requests


def word(number):
    return f"quince{number}marmalade"


def build(path, sizes):
    """Returns the conversations' ids. Each has a word of its own in every user message."""
    ids, chance = [], random.Random(0)
    for number, screenshots in enumerate(sizes):
        messages = []
        for step in range(screenshots):
            data = base64.b64encode(chance.randbytes(SCREENSHOT)).decode()
            image = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data}"}}
            text = {"type": "text", "text": f"{word(number)} is on screen {step}."}
            messages += [{"role": "user", "content": [text, image]}]
            messages += [{"role": "assistant", "content": f"Seen {number}."}]
        with Context(archive=path, enabled=False) as context:
            ids.append(context.conversation(context.prepare(messages[:-1])).id)
    return ids


def files(path):
    return [path, Path(f"{path}-wal")]


def megabytes(path):
    return sum(file.stat().st_size for file in files(path) if file.exists()) / 1e6


def holds(path, text):
    for name in files(path):
        with (
            suppress(FileNotFoundError, ValueError),  # no log, or an empty one
            name.open("rb") as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content,
        ):
            if content.find(text.encode()) >= 0:
                return True
    return False


def fill(folder):
    with suppress(OSError), open(folder / "ballast", "ab", buffering=0) as file:
        while True:
            file.write(bytes(1 << 20))


async def delete(path, id, fold):
    """The command's exit status and seconds, and by how many megabytes the files grew."""
    command = [sys.executable, "-m", "fanfold", "delete", id, "--yes", "--database", str(path)]
    before = peak = megabytes(path)
    began = time.perf_counter()
    process = await asyncio.create_subprocess_exec(*command, stdout=subprocess.DEVNULL)
    ended, folding = asyncio.create_task(process.wait()), asyncio.create_task(asyncio.sleep(0))
    while not ended.done():
        if folding.done():
            folding.result()
            folding = asyncio.create_task(fold())
        peak = max(peak, megabytes(path))
        await asyncio.wait([ended], timeout=0.02)
    seconds = time.perf_counter() - began
    await folding
    return ended.result(), seconds, peak - before


async def measure(path, sizes, full):
    ids, refs, waits = build(path, sizes), [], []

    async def provide(request):
        refs.append(b"Archive handle: " in await request.read())
        return await servers.provide(request)

    async def fold():
        body = traffic.Conversation("chat", 60_000).body()
        answer = await client.send(proxy, "chat", body)
        assert answer.prompt < len(body) // 8, "it was not folded"
        waits.append(answer.seconds)
        await asyncio.sleep(PAUSE)

    app = web.Application()
    app.router.add_post("/{path:.*}", provide)
    command = f"{processes.FANFOLD} --budget 8k --database {shlex.quote(str(path))}"
    print(
        f"The archive has {megabytes(path):.0f} MB. The load average is {os.getloadavg()[0]:.1f}."
    )
    print("deleted  status     time   growth  folds  without refs  slowest  text left")
    async with TestServer(app) as provider, traffic.Client() as client:
        with processes.started(command, str(provider.make_url("/"))) as proxy:
            await fold()
            for number, id in enumerate(ids[:3]):
                assert holds(path, word(number))
                await asyncio.sleep(2)  # for the proxy to finish its writing
                del refs[:], waits[:]
                if full:
                    fill(path.parent)
                status, seconds, growth = await delete(path, id, fold)
                print(
                    f"{sizes[number] * SCREENSHOT / 1e6:4.1f} MB {status:6} {seconds:6.1f} s "
                    f"{growth:5.0f} MB {len(refs):6} {refs.count(False):13} {max(waits):6.2f} s  "
                    f"{'yes' if holds(path, word(number)) else 'no'}",
                    flush=True,
                )
    print(f"It now has {megabytes(path):.0f} MB.")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--full", action="store_true", help="on a full disk")
    full = parser.parse_args().full
    with tempfile.TemporaryDirectory() as home, ExitStack() as stack:
        os.environ.update(FANFOLD_HOME=home, FANFOLD_OFFLINE="1", FANFOLD_SUMMARY_ENABLED="false")
        (folder := Path(home, "disk")).mkdir()
        if full:
            subprocess.run(["mount", "-t", "tmpfs", "-o", "size=250m", "tmpfs", folder], check=True)
            stack.callback(subprocess.run, ["umount", folder])
        asyncio.run(measure(folder / "archive.db", SMALL if full else LARGE, full))


if __name__ == "__main__":
    main()
