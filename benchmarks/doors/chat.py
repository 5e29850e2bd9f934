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
RULE = "Never touch the ledger_v2 table."
TIMED = 100  # turns, which is enough to hold several folds


def rows():
    with started(PROVIDER) as provider:
        yield Row("chat", "until the prompt appears", "", timer.typical(start_up, provider.url))
        times = asyncio.run(talk(provider.url, 2_000))
    for turn in (200, 600, 2_000):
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
            for turn in range(1, turns + 1):
                said, began = RULE if turn == 2 else inputs.prose(chance, 8), timer.now()
                await agent.send(said)
                times.append(timer.now() - began)
        folds = context.folds("last")
    assert len(folds) > turns / TIMED
    assert all(RULE in fold.text and fold.before <= WINDOW for fold in folds)
    return times
