"""Edits YAML, by splicing its text at the places that the parser reports."""

import json
import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import yaml

_MOST_ALIASES = 20  # each may double the data
_ENDS: Any = yaml.CollectionEndEvent


@dataclass
class _Node:
    start: int
    end: int
    text: str | None = None  # of a scalar
    flow: bool = False
    children: list["_Node"] = field(default_factory=list)  # keys and values in turn

    def find(self, key: str | int) -> tuple["_Node", "_Node"] | None:
        pairs = zip(self.children[::2], self.children[1::2], strict=True)
        return next((pair for pair in reversed(list(pairs)) if pair[0].text == key), None)


def parse(text: str) -> Any:
    try:
        if sum(isinstance(event, yaml.AliasEvent) for event in yaml.parse(text)) > _MOST_ALIASES:
            raise ValueError(f"it has more than {_MOST_ALIASES} aliases")
        data = yaml.safe_load(text)
    except yaml.MarkedYAMLError as error:  # its full text would quote the line, keys and all
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise ValueError(f"line {line}: {error.problem}") from error
    except yaml.YAMLError as error:
        raise ValueError(str(error)) from error
    return {} if data is None else _unshared(data)


def _unshared(data: Any) -> Any:
    """A copy with a mapping of its own for each alias, so that an edit to both is noticed."""
    return {k: _unshared(value) for k, value in data.items()} if isinstance(data, dict) else data


def put(text: str, keys: tuple[str | int, ...], value: Any) -> str:
    parent, written = _parent(text, keys), json.dumps(value, ensure_ascii=False)
    if isinstance(keys[-1], int):
        return _append(text, parent, written)
    if pair := parent.find(keys[-1]):
        old = pair[1]
        space = " " if old.start == old.end else ""
        return text[: old.start] + space + written + text[old.end :]
    if parent.flow:
        at, comma = text.index("{", parent.start) + 1, ", " if parent.children else ""
        return f"{text[:at]}{json.dumps(keys[-1])}: {written}{comma}{text[at:]}"
    block = yaml.safe_dump({keys[-1]: value}, sort_keys=False, allow_unicode=True, width=10_000)
    if parent.children:
        first = parent.children[0].start
        block = textwrap.indent(block, " " * (first - _line_start(text, first)))
    return _add_lines(text, parent, block)


def remove(text: str, keys: tuple[str | int, ...]) -> str:
    parent = _parent(text, keys)
    member = [parent.children[keys[-1]]] if isinstance(keys[-1], int) else parent.find(keys[-1])
    if not member:
        raise KeyError(keys[-1])
    start, end = member[0].start, member[-1].end
    if parent.flow:
        head, tail = text[:start], re.sub(r"\A\s*,\s*", "", text[end:])
        return (head if tail != text[end:] else head.removesuffix(", ")) + tail
    head, tail = text[: _line_start(text, start)], text[_line_end(text, end) :]
    if len(parent.children) == len(member) and len(keys) > 1:  # or it would become null
        head += " " * (start - len(head)) + ("{}\n" if len(member) == 2 else "[]\n")
    return head + tail


def _append(text: str, items: _Node, written: str) -> str:
    if items.flow:
        at = items.children[-1].end if items.children else items.end - 1
        return text[:at] + (", " if items.children else "") + written + text[at:]
    first = items.children[0].start
    return _add_lines(text, items, f"{text[_line_start(text, first) : first]}{written}\n")


def _add_lines(text: str, after: _Node, lines: str) -> str:
    head = text[: _line_end(text, after.end)]
    return head + ("\n" if head and not head.endswith("\n") else "") + lines + text[len(head) :]


def _parent(text: str, keys: tuple[str | int, ...]) -> _Node:
    events = yaml.parse(text)
    root = next((event for event in events if isinstance(event, yaml.NodeEvent)), None)
    node = _read(text, root, events) if isinstance(root, yaml.MappingStartEvent) else None
    node = node or _Node(len(text), len(text))
    for key in keys[:-1]:
        if not (pair := node.find(key)):
            raise KeyError(key)
        node = pair[1]
    return node


def _read(text: str, event: Any, events: Iterator[Any]) -> _Node:
    inner: Any
    start = event.start_mark.index
    end = start + len(text[start : event.end_mark.index].rstrip())
    node = _Node(start, end, getattr(event, "value", None))
    if isinstance(event, yaml.CollectionStartEvent):
        node.flow = bool(event.flow_style)
        while not isinstance(inner := next(events), _ENDS):
            node.children.append(_read(text, inner, events))
        # A block's own end lies past the comments that follow it.
        node.end = inner.end_mark.index if node.flow else node.children[-1].end
    return node


def _line_start(text: str, position: int) -> int:
    return text.rfind("\n", 0, position) + 1


def _line_end(text: str, position: int) -> int:
    return text.find("\n", position) + 1 or len(text)
