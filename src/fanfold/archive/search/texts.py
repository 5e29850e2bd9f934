"""A message as text to search and to show."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import msgspec

from fanfold.folding.analysis.text_calls import answers_a_reply
from fanfold.folding.analysis.tool_calls import action_of
from fanfold.items import Item, Part, Role
from fanfold.text import one_line

RECALL_MARKER = "[fanfold recall]"
_SOURCE = 300  # characters


class SourcedText(NamedTuple):
    source: str  # for a result, the call that it answers; for an edit, the file
    text: str


def source_of(call: Part) -> str:
    """The tool with its path or command: a file's text seldom says which file it is."""
    action = action_of(call)
    paths = " ".join(dict.fromkeys(change.path for change in action.changes))
    return one_line(
        f"{call.name} {action.command or action.reads or paths or action.text}", _SOURCE
    )


def author(item: Item) -> Role:
    """Some APIs send a tool's output in the user role, and it must not pass for the user's."""
    return "tool" if item.role == "user" and item.has("result") else item.role


def readable(item: Item) -> str:
    """All of a message's text, thinking aside, with a call's arguments free of JSON escapes."""
    return "\n".join(_readable(part) for part in item.parts if part.kind != "thinking")


def sections(item: Item, sources: Sequence[str]) -> list[SourcedText]:
    """`sources` has one entry for each part. Recall's own pages would only be found twice."""
    return [
        SourcedText(source if source and _has_a_source(part) else "", _readable(part))
        for part, source in zip(item.parts, sources or [""] * len(item.parts), strict=False)
        if part.kind != "thinking"
        and not (part.kind == "result" and part.text.startswith(RECALL_MARKER))
    ]


def whole_text(parts: Sequence[SourcedText]) -> str:
    return "\n".join(piece for section in parts for piece in section)


def _has_a_source(part: Part) -> bool:
    """A command in a reply may only be a suggestion, and what follows the user's own words."""
    return part.kind in ("call", "result") or answers_a_reply(part.text)


def _readable(part: Part) -> str:
    if part.kind != "call":
        return part.text
    return "\n".join([part.name, *_arguments(part.arguments())])


def _arguments(arguments: Any) -> Iterator[str]:
    waiting = [("", arguments)]
    while waiting:
        name, value = waiting.pop()
        if isinstance(value, dict) and value:
            waiting += reversed(value.items())
        elif isinstance(value, list) and value:
            waiting += ((name, child) for child in reversed(value))
        else:
            text = value if isinstance(value, str) else msgspec.json.encode(value).decode()
            gap = "\n" if "\n" in text else " "
            yield f"{name}:{gap}{text}" if name else text
