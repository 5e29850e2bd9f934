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


class Chat:
    def __init__(self, context, provider):
        self.provider, self.events, self.times = provider, [], []
        self.peak = self.with_rule = 0
        connection = Connection(provider.url, "chat", None, "gpt-5.5")
        self.agent = Agent(context, connection=connection, listener=self.events.append)

    async def talk(self, turns):
        for _ in range(turns):
            turn = len(self.times) + 1
            self.provider.script(prose(80, turn))
            before = own_time()
            await self.agent.send(RULE if turn == 2 else f"Step {turn}: {prose(20, -turn)}")
            self.times.append(sum(now - before.get(t, 0) for t, now in own_time().items()))
            self.peak = max(self.peak, self.provider.last.tokens)
            self.with_rule += RULE in self.provider.last.text
            self.provider.requests.clear()


async def long_chat(turns):
    """Its end alternates with a short chat's, so that a machine's changing load weighs on both."""
    with Provider(WINDOW) as provider, Context.stored(context_limit=WINDOW) as context:
        long, short = Chat(context, provider), Chat(context, provider)
        async with long.agent, short.agent:
            await long.talk(turns - 100)
            await short.talk(150)
            for _ in range(4):
                await short.talk(25)
                await long.talk(25)
        folds = sum(isinstance(event, Compacted) for event in long.events)
        print(f"{turns:,} turns, {folds} folds, peak {long.peak:,} of {WINDOW:,} tokens")
        print(f"{len(provider.overflows)} overflows, rule in view {long.with_rule:,} times")
    for chat in (short, long):
        median, mean = statistics.median(chat.times[-100:]), statistics.mean(chat.times[-100:])
        times = f"median {median * 1e3:.1f} ms, mean {mean * 1e3:.1f} ms"
        print(f"the 100 turns up to {len(chat.times):,}: {times}")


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
