"""Recall through the proxy: the quotations that it adds by itself, and its tool over HTTP."""

import asyncio
import json
import random
import re
from statistics import median

from suite import inputs
from suite.processes import FANFOLD
from suite.table import Row
from suite.traffic import Conversation

from doors.proxy import THINKING, running

_LENGTHS = inputs.LENGTHS[1:]  # a shorter history is not folded
_QUESTIONS = 30
_CHAT = f"env FANFOLD_SUMMARY_ENABLED=false {FANFOLD} --context-limit 32768"
_OFF = {"off": f"env FANFOLD_RECALL_AUTOMATIC=false {_CHAT}"}
_NEWEST_FOLD = "SELECT handle FROM folds ORDER BY created DESC"
_BLOCKS = "SELECT count(*) FROM notes WHERE kind = 'recalled'"


def rows():
    for length in _LENGTHS:
        size = f"{length:,} messages"
        (first, *later), (first_off, *later_off) = asyncio.run(questions(length))
        yield Row("proxy", "automatic recall, first request", size, first, first_off, "recall off")
        both = median(later), median(later_off)
        yield Row("proxy", "automatic recall, next question", size, *both, "recall off")
        first, *later = asyncio.run(tool_calls(length))
        yield Row("proxy", "recall over HTTP, first call", size, first)
        yield Row("proxy", "recall over HTTP, next call", size, median(later))


async def questions(length):
    """The seconds that each question in a long chat took, with automatic recall and without."""
    chat = conversation_of(length, chatty=True)
    async with running(_OFF, _CHAT) as (client, servers):
        times = {name: [] for name in servers}
        for words in subjects(chat):
            done = {"role": "assistant", "content": "Done."}
            chat.add([done, {"role": "user", "content": f"What did we say about {words}?"}])
            for name, server in servers.items():
                times[name].append((await client.send(server, "chat", chat.body())).seconds)
                await asyncio.sleep(THINKING)
        assert servers["fanfold"].stored(_BLOCKS) > _QUESTIONS / 2, "little was recalled"
    return times.values()


async def tool_calls(length):
    """The seconds that each search took in an agent's session, from just after its first fold."""
    session, times = conversation_of(length), []
    async with running({}) as (client, servers):
        await client.send(server := servers["fanfold"], "chat", session.body())
        handle = server.stored(_NEWEST_FOLD)
        for words in subjects(session):
            seconds, reply = await client.recall(server, handle=handle, query=words)
            assert not json.loads(reply)["result"].get("isError"), reply
            times.append(seconds)
    return times


def conversation_of(length, chatty=False):
    conversation = Conversation("chat", chatty=chatty)
    while len(conversation.messages) < length:
        conversation.grow()
    return conversation


def subjects(conversation):
    """Three long words each, from messages all through a conversation."""
    chance = random.Random(len(conversation.messages))
    texts = (json.loads(bytes(raw))["content"] or "" for raw in conversation.messages)
    words = [found for text in texts if len(found := re.findall(r"\b[a-z]{6,}\b", text)) >= 3]
    return [" ".join(found[:3]) for found in chance.sample(words, _QUESTIONS)]
