"""Turns messages into blocks of the size that a page shows."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec
from aiohttp import web
from msgspec.structs import replace

from fanfold.agent.unfinished import REASONS, split_mark
from fanfold.dialects.attachments import PICTURES, attachments_of
from fanfold.folding.analysis.speakers import spans_of
from fanfold.items import Item, Part
from fanfold.phrases import speaker
from fanfold.recall.automatic import OPENING
from fanfold.secrets import mask
from fanfold.text import one_line

LONGEST = 6_000  # characters of one part; the message's own page has the rest
_LONGEST_REPLY = 500_000  # more than a model writes at once
_GIST = 140
_LONG_PATH = re.compile(r"(?<![\w/:.-])(?:/[\w.@-]{1,80}){3,20}(?=(?:/[\w.@-]{1,80}){2})")
_QUOTED_REF = re.compile(r"^\[(m\d+)\] ", re.MULTILINE)
_ASIDES = {"instructions": "instructions", "record": "summary", "notice": "from the client"}


class Block(NamedTuple):
    """One part of a message, masked and shortened for display."""

    kind: str  # words, fold, unfinished, unmasked, or one that starts closed: call, result, aside
    text: str
    label: str = ""
    gist: str = ""
    lines: int = 0
    failed: bool = False
    more: int = 0  # characters left out
    masked: bool = False


class AttachmentLink(NamedTuple):
    """An image or a document that the archive has the bytes of."""

    number: int  # in its message, from 1
    label: str
    is_picture: bool


@dataclass
class Message:
    """A message as a page shows it."""

    speaker: str
    blocks: list[Block]
    position: int | None = None  # in the history, if it stands there like this
    attachments: list[AttachmentLink] = field(default_factory=list)


def show(
    item: Item, position: int | None, *, whole: bool = False, fold: tuple[str, str] = ("", "")
) -> Message:
    """Prepares an item for display.

    With `whole`, nothing is cut or sorted: this is the text that a model reads. `fold` has the text
    of a fold's user message, and the text that a result carries for it.
    """
    blocks = [block for part in item.parts for block in _blocks(item, part, whole, fold)]
    name = "fold" if blocks and blocks[0].kind == "fold" else speaker(item)
    return Message(name, blocks, position)


def show_with_attachments(item: Item, position: int | None, **options: Any) -> Message:
    """Like `show`, for a conversation's own pages, which can serve an original's attachments."""
    message = show(item, position, **options)
    found = attachments_of(item) if position is not None else []
    message.attachments = [
        AttachmentLink(number, mask(one.label), one.media_type in PICTURES)
        for number, one in enumerate(found, 1)
        if one.data
    ]
    linked = {one.label for one in message.attachments}
    message.blocks = [b for b in message.blocks if b.kind != "aside" or b.text not in linked]
    return message


def show_unmasked(item: Item, position: int) -> Message:
    """Prepares a reply's exact words, since a password in example code looks like a real one."""
    if item.role != "assistant":
        raise web.HTTPNotFound(text="That message is not a reply.")
    words = "\n\n".join(part.text for part in item.parts if part.kind == "text")
    return Message(speaker(item), [Block("unmasked", words)], position)


def with_recalled(messages: list[Message], recalled: dict[int, str]) -> list[Message]:
    """Adds to each message what was recalled for it, closed."""
    for message in messages:
        if message.position is not None and (text := recalled.get(message.position)):
            gist = " ".join(dict.fromkeys(_QUOTED_REF.findall(text)))
            message.blocks.append(_block("aside", text, "recalled", True)._replace(gist=gist))
    return messages


def _blocks(item: Item, part: Part, whole: bool, fold: tuple[str, str]) -> Iterator[Block]:
    opening, record = fold
    if part.kind == "text" and opening and opening in part.text:
        yield Block("fold", part.text)
    elif part.kind == "text" and whole and part.text.startswith(OPENING):
        yield Block("fold", mask(part.text))
    elif part.kind == "result" and record and part.text.endswith(record):
        yield from _blocks(item, replace(part, text=part.text[: -len(record)]), whole, ("", ""))
        yield Block("fold", record.lstrip())
    elif part.kind == "text" and item.role == "user" and not whole:
        for voice, text, *_ in spans_of(Item("user", (part,))):
            if not text.startswith("<turn-context>"):  # a clock, on every message of a chat
                kind = "words" if voice == "user" else "aside"
                yield _block(kind, text, _ASIDES.get(voice, voice))
    elif part.kind == "text" and item.role == "assistant" and not whole:
        text, ending = split_mark(part.text)
        if text.strip():
            yield _block("words", text, "", longest=_LONGEST_REPLY)
        if ending:
            yield Block("unfinished", REASONS[ending])
    elif part.kind == "text":
        if part.text.strip():
            kind = "aside" if item.role == "system" else "words"
            yield _block(kind, part.text, "instructions", whole)
    elif part.kind == "call":
        arguments = part.arguments()
        text = part.text if whole else format_arguments(arguments)
        yield _block("call", text, part.name, whole)._replace(gist=_gist(arguments))
    elif part.kind == "result":
        label = "failed" if part.failed else "result"
        yield _block("result", part.text, label, whole)._replace(failed=part.failed)
    else:
        yield _block("aside", part.text, part.name or part.kind, whole)


def format_arguments(arguments: Any) -> str:
    """A call's arguments, one under the other, and their text without JSON's escapes."""
    if not isinstance(arguments, dict):
        return _as_text(arguments)
    texts = {name: _as_text(value) for name, value in arguments.items()}
    return "\n".join(
        f"{n}:\n{text}" if "\n" in text else f"{n}: {text}" for n, text in texts.items()
    )


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def _block(kind: str, text: str, label: str, whole: bool = False, longest: int = LONGEST) -> Block:
    lines, more = text.rstrip().count("\n") + 1, 0 if whole else max(0, len(text) - longest)
    # Masked before it is cut, or half of a key would go unrecognised.
    shown = mask(text[: longest + LONGEST])[:longest] if more else mask(text)
    masked = not text.startswith(shown)
    return Block(kind, shown, label, _line(shown), lines, more=more, masked=masked)


def _gist(arguments: Any) -> str:
    """A one-line preview of a call's arguments. Long paths keep only their ends."""
    values = arguments.values() if isinstance(arguments, dict) else [arguments]
    words = "  ".join(value for value in values if isinstance(value, str)) or _as_text(arguments)
    return _line(mask(words[:LONGEST]))


def _line(text: str) -> str:
    return one_line(_LONG_PATH.sub("…", text[: 4 * _GIST]), _GIST)
