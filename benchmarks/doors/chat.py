"""The time until the chat's prompt appears, and the turns of a long chat in a small window."""

import asyncio
import os
import random
import sys
from statistics import mean

import pexpect
from suite import inputs, timer
from suite.processes import PROVIDER, started
from suite.table import Row

from fanfold import Context
from fanfold.agent.connection import Connection
from fanfold.agent.loop import Agent

WINDOW = 8_000
TIMED = 100  # turns, which is enough to hold several folds


def rows():
    with started(PROVIDER) as provider:
        yield Row("chat", "until the prompt appears", "", timer.typical(start_up, provider.url))
        times = asyncio.run(talk(provider.url, 2_000))
    for turn in (100, 200, 2_000):
        job = "a turn, with its share of folds"
        yield Row("chat", job, f"{turn:,} turns", mean(times[turn - TIMED : turn]))


def start_up(url):
    arguments = ["-m", "fanfold", "chat", "--upstream", url, "--model", inputs.MODELS["chat"]]
    chat = pexpect.spawn(sys.executable, arguments, env=os.environ | {"TERM": "xterm"})
    chat.expect_exact(">")
    chat.kill(9)
    chat.wait()


async def talk(url, turns):
    chance, times = random.Random(0), []
    with Context.stored(context_limit=WINDOW, summary_enabled=False) as context:
        connection = Connection(url, "chat", None, inputs.MODELS["chat"])
        async with Agent(context, connection=connection) as agent:
            for _ in range(turns):
                said, began = inputs.prose(chance, 8), timer.now()
                await agent.send(said)
                times.append(timer.now() - began)
        assert len(context.folds("last")) > turns / TIMED
    return times
