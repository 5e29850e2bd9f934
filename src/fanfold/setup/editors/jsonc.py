"""Edits JSON that may have comments and trailing commas, by splicing its text."""

import json
import re
from dataclasses import dataclass, field
from typing import Any

from fanfold.proxy.clients.launch import strip_jsonc

_TOKEN = re.compile(
    r'"(?:[^"\\]++|\\.)*+"?|//[^\r\n]*|/\*(?s:.*?)(?:\*/|\Z)|[{}\[\],:]|[^\s{}\[\],:"/]+'
)


@dataclass
class _Member:
    key: str | int
    start: int
    value: int = 0  # where its value starts
    end: int = 0
    comma: int | None = None


@dataclass
class _Container:
    start: int
    members: list[_Member] = field(default_factory=list)
    close: int = 0

    def find(self, key: str | int) -> _Member | None:
        return next((m for m in reversed(self.members) if m.key == key), None)  # the last counts


def parse(text: str) -> Any:
    return json.loads(strip_jsonc(text).rstrip() or "{}")


def put(text: str, keys: tuple[str | int, ...], value: Any) -> str:
    if not strip_jsonc(text).strip():
        text += "\n{}\n" if text.strip() else "{}\n"
    parent = _parent(text, keys)
    members = parent.members
    found = re.search(r'^([ \t]+)"', text, re.MULTILINE)
    step, outer = found[1] if found else "  ", _indent_at(text, parent.start)
    one_line = bool(members) and "\n" not in text[parent.start : parent.close]
    indent = _indent_at(text, members[-1].start) if members else outer + step
    written = json.dumps(value, ensure_ascii=False, indent=None if one_line else step)
    written = written.replace("\n", f"\n{indent}")
    if member := parent.find(keys[-1]):
        return text[: member.value] + written + text[member.end :]
    if isinstance(keys[-1], str):
        written = f"{json.dumps(keys[-1], ensure_ascii=False)}: {written}"
    at = len(text[: parent.close].rstrip())  # after any comment on the last member
    head, tail = text[:at], text[at:]
    if not members:
        tail = tail if "\n" in text[at : parent.close] else f"\n{outer}{text[parent.close :]}"
    elif members[-1].comma is None:
        head = f"{head[: members[-1].end]},{head[members[-1].end :]}"
    else:
        written += ","
    return head + (" " if one_line else f"\n{indent}") + written + tail


def remove(text: str, keys: tuple[str | int, ...]) -> str:
    parent = _parent(text, keys)
    if not (member := parent.find(keys[-1])):
        raise KeyError(keys[-1])
    head, tail = text[: member.start], text[member.end :]
    if member.comma is not None:
        tail = text[member.end : member.comma] + text[member.comma + 1 :]
    elif len(parent.members) > 1 and (comma := parent.members[-2].comma):
        head = head[:comma] + head[comma + 1 :]
    if (
        head.rstrip()[-1] + tail.lstrip()[0] in ("{}", "[]")
        and len(head.rstrip()) == parent.start + 1
    ):
        return head.rstrip() + tail.lstrip()
    # Its line goes too, unless the rest of that would then join a comment on the line before.
    ends_line = not tail.partition("\n")[0].strip()
    return (head.rstrip() if ends_line else head.rstrip(" ")) + tail


def _parent(text: str, keys: tuple[str | int, ...]) -> _Container:
    start = next(token for token in _TOKEN.finditer(text) if token[0] == "{").start()
    container = _scan(text, start)
    for key in keys[:-1]:
        if not (member := container.find(key)):
            raise KeyError(key)
        container = _scan(text, member.value)
    return container


def _scan(text: str, start: int) -> _Container:
    """Finds the members of the object or array that opens at `start`, in valid text."""
    container, depth = _Container(start), 0
    members = container.members
    for token in _TOKEN.finditer(text, start + 1):
        first = text[token.start()]
        if first == "/" or first == ":":
            continue
        if not depth:
            if first in "}]":
                container.close = token.start()
                break
            if first == ",":
                members[-1].comma = token.start()
                continue
            if text[start] == "[":
                members.append(_Member(len(members), token.start()))
            elif not members or members[-1].comma is not None:
                members.append(_Member(json.loads(token[0]), token.start()))
                continue
            members[-1].value = token.start()
        depth += (first in "{[") - (first in "}]")
        members[-1].end = token.end()
    return container


def _indent_at(text: str, position: int) -> str:
    line = text[text.rfind("\n", 0, position) + 1 : position]
    return line[: len(line) - len(line.lstrip(" \t"))]
