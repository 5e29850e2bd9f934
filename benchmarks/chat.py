"""A long scripted chat in a small window, and the time until the prompt appears.

    python benchmarks/chat.py [TURNS]

The provider runs in this process, so times are the processor time of the agent's own threads.
"""

import asyncio
import os
import statistics
import sys
import tempfile
import threading
import time
from pathlib import Path

import pexpect

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from fanfold import Context
from fanfold.agent.connection import Connection
from fanfold.agent.loop import Agent
from fanfold.events import Compacted
from support import Provider, prose

WINDOW = 8_000
RULE = "Never touch the ledger_v2 table."


def own_time():
    threads = (t for t in threading.enumerate() if "process_request" not in t.name)
    return {t: time.clock_gettime(time.pthread_getcpuclockid(t.ident)) for t in threads if t.ident}


async def long_chat(turns):
    with Provider(WINDOW) as provider, Context.stored(context_limit=WINDOW) as context:
        connection, events = Connection(provider.url, "chat", None, "gpt-5.5"), []
        times, peak, with_rule = [], 0, 0
        async with Agent(context, connection=connection, listener=events.append) as agent:
            for turn in range(1, turns + 1):
                provider.script(prose(80, turn))
                text = RULE if turn == 2 else f"Step {turn}: {prose(20, -turn)}"
                before = own_time()
                await agent.send(text)
                times.append(sum(now - before.get(t, 0) for t, now in own_time().items()))
                peak, with_rule = (
                    max(peak, provider.last.tokens),
                    with_rule + (RULE in provider.last.text),
                )
                provider.requests.clear()
        folds = sum(isinstance(event, Compacted) for event in events)
        print(f"{turns:,} turns, {folds} folds, peak {peak:,} of {WINDOW:,} tokens")
        print(
            f"overflows {len(provider.overflows)}, rule in view at {with_rule:,} of {turns - 1:,}"
        )
    for name, stretch in (("turns 151-250", times[150:250]), ("last 100", times[-100:])):
        median, mean = statistics.median(stretch) * 1e3, statistics.mean(stretch) * 1e3
        print(f"{name}: median {median:.1f} ms, mean {mean:.1f} ms")


def start_up():
    clock, used = [], []
    for _ in range(9):
        began, before = time.perf_counter(), os.times()
        command = str(Path(sys.executable).with_name("fanfold"))
        chat = pexpect.spawn(command, ["chat", "--upstream", "http://127.0.0.1:9"])
        chat.expect_exact(">")
        clock.append(time.perf_counter() - began)
        chat.kill(9)
        chat.wait()
        used.append(sum(os.times()[2:4]) - sum(before[2:4]))
    waited, worked = statistics.median(clock), statistics.median(used)
    print(f"prompt after {waited:.2f} s, {worked:.2f} s of it working")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ |= {"FANFOLD_HOME": home, "FANFOLD_OFFLINE": "1", "TERM": "xterm"}
        start_up()
        asyncio.run(long_chat(int(sys.argv[1]) if sys.argv[1:] else 2_000))
