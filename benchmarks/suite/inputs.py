"""Seeded sessions of a coding agent, in any dialect. Their text is Python's standard library."""

import functools
import itertools
import json
import random
import re
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

LENGTHS = (100, 1_000, 10_000)  # messages in a small, a usual and a tenfold session
MODELS = {
    "chat": "gpt-5.5",
    "messages": "claude-sonnet-4-5",
    "responses": "gpt-5.5",
    "gemini": "gemini-3.8-flash",
}
_FILES = 40  # that one session works on


class Call(NamedTuple):
    tool: str
    arguments: dict
    output: str


def history(dialect: str, length: int, seed: int = 0) -> list[dict]:
    """A request of the user's and then whole turns, so one message more than an even `length`."""
    return [opening(seed), *itertools.chain(*itertools.islice(turns(dialect, seed), length // 2))]


def opening(seed: int) -> dict:
    return {"role": "user", "content": f"Fix build {seed}. {prose(random.Random(seed), 2)}"}


def turns(dialect: str, seed: int) -> Iterator[list[dict]]:
    """Pairs of messages without end: a call and its result, or a reply and the next request."""
    chance = random.Random(seed)
    files = chance.sample(_library(), _FILES)
    for number in itertools.count():
        if chance.random() < 0.1:
            reply = {"role": "assistant", "content": prose(chance, 6)}
            yield [reply, {"role": "user", "content": prose(chance, 2)}]
        else:
            id = f"{seed}_{number}"
            yield _messages(dialect, f"call_{id}", _call(chance, *chance.choice(files), id))


def spelled(dialect: str, message: dict) -> dict:
    """A message of plain words suits every dialect but Gemini's as it is."""
    if dialect != "gemini" or "parts" in message:
        return message
    role = "model" if message["role"] == "assistant" else "user"
    return {"role": role, "parts": [{"text": message["content"]}]}


def request(dialect: str, messages: list) -> dict:
    if dialect == "gemini":
        return {"contents": messages}
    if dialect == "responses":
        return {"model": MODELS[dialect], "input": messages, "store": False}
    return {"model": MODELS[dialect], "max_tokens": 4096, "messages": messages}


def transcript(length: int, seed: int = 0) -> str:
    """The session as Claude Code saves it."""
    lines = []
    for at, message in enumerate(history("messages", length, seed)):
        if message["role"] == "assistant":
            message |= {"id": f"msg_{seed}_{at}", "model": MODELS["messages"]}
        links = {"uuid": f"{seed}-{at}", "parentUuid": f"{seed}-{at - 1}" if at else None}
        about = {"type": message["role"], "sessionId": str(seed), "message": message}
        lines.append(json.dumps(links | about) + "\n")
    return "".join(lines)


def prose(chance: random.Random, sentences: int) -> str:
    return " ".join(chance.choices(_sentences(), k=sentences))


def _call(chance: random.Random, path: str, lines: list[str], id: str) -> Call:
    start, kind = chance.randrange(len(lines) - 80), chance.random()
    shown = list(enumerate(lines[start : start + chance.randrange(12, 80)], start + 1))
    if kind < 0.5:
        text = "\n".join(f"{number:6}\t{line}" for number, line in shown)
        return Call("read", {"path": path, "offset": start + 1}, text)
    if kind < 0.8:
        found = "\n".join(f"{path}:{number}:{line}" for number, line in shown[::2] if line)
        return Call("shell", {"command": f"rg -n -f checks/case_{id}.txt lib"}, found)
    old = "\n".join(line for _, line in shown[:8])
    new = f"{old}\n    retry_limit_{id} = {start}"
    return Call("edit", {"path": path, "old_string": old, "new_string": new}, f"Edited {path}.")


def _messages(dialect: str, id: str, call: Call) -> list[dict]:
    if dialect == "messages":
        use = {"type": "tool_use", "id": id, "name": call.tool, "input": call.arguments}
        result = {"type": "tool_result", "tool_use_id": id, "content": call.output}
        return [{"role": "assistant", "content": [use]}, {"role": "user", "content": [result]}]
    if dialect == "gemini":
        named = {"id": id, "name": call.tool}
        use = {"functionCall": named | {"args": call.arguments}}
        result = {"functionResponse": named | {"response": {"output": call.output}}}
        return [{"role": "model", "parts": [use]}, {"role": "user", "parts": [result]}]
    function = {"name": call.tool, "arguments": json.dumps(call.arguments)}
    if dialect == "responses":
        output = {"type": "function_call_output", "call_id": id, "output": call.output}
        return [{"type": "function_call", "call_id": id, **function}, output]
    calls = [{"id": id, "type": "function", "function": function}]
    return [
        {"role": "assistant", "content": None, "tool_calls": calls},
        {"role": "tool", "tool_call_id": id, "content": call.output},
    ]


@functools.cache
def _library() -> list[tuple[str, list[str]]]:
    root = Path(sysconfig.get_path("stdlib"))
    paths = sorted([*root.glob("*.py"), *root.glob("[a-h]*/*.py")])
    files = [(f"lib/{p.relative_to(root)}", p.read_text("latin-1").split("\n")) for p in paths]
    return [(path, lines) for path, lines in files if len(lines) > 300]


@functools.cache
def _sentences() -> list[str]:
    text = "\n".join(line for _, lines in _library() for line in lines if line.endswith("."))
    return re.findall(r"[A-Z][a-z]+ [\w ,']{30,100}\.", text)
