"""Messages, cut to the size that a page shows."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from fanfold.engine.phrases import speaker
from fanfold.folding.quoting import one_line
from fanfold.folding.secrets import mask
from fanfold.folding.words import speeches
from fanfold.items import Item, Part

LONGEST = 6_000  # characters of one part; the message's own page has the rest
_GIST = 140
_ASIDES = {"instructions": "instructions", "record": "summary", "notice": "from the client"}


class Block(NamedTuple):
    kind: str  # words, fold, or one of those that start closed: call, result, aside
    text: str
    label: str = ""
    gist: str = ""
    lines: int = 0
    failed: bool = False
    more: int = 0  # characters left out


@dataclass
class Message:
    speaker: str
    blocks: list[Block]
    position: int | None = None  # in the history, if it stands there like this


def show(item: Item, position: int | None, *, whole: bool = False, fold: str = "") -> Message:
    """With `whole`, nothing is cut or sorted: this is the text that a model reads."""
    blocks = [block for part in item.parts for block in _blocks(item, part, whole, fold)]
    name = "fold" if any(block.kind == "fold" for block in blocks) else speaker(item)
    return Message(name, blocks, position)


def _blocks(item: Item, part: Part, whole: bool, fold: str) -> Iterator[Block]:
    if part.kind == "text" and fold and fold in part.text:
        yield Block("fold", part.text)
    elif part.kind == "text" and item.role == "user" and not whole:
        for voice, text in speeches(Item("user", (part,))):
            yield _block("words" if voice == "user" else "aside", text, _ASIDES.get(voice, voice))
    elif part.kind == "text":
        if part.text.strip():
            kind = "aside" if item.role == "system" else "words"
            yield _block(kind, part.text, "instructions", whole)
    elif part.kind == "call":
        text = part.text if whole else spelled_out(part)
        yield _block("call", text, part.name, whole)._replace(gist=_gist(part.plain()))
    elif part.kind == "result":
        label = "failed" if part.failed else "result"
        yield _block("result", part.text, label, whole)._replace(failed=part.failed)
    else:
        yield _block("aside", part.text, part.name or part.kind, whole)


def spelled_out(call: Part) -> str:
    """A call's arguments, one under the other and without JSON's escapes."""
    arguments = call.arguments()
    if not isinstance(arguments, dict) or not all(isinstance(v, str) for v in arguments.values()):
        return call.text
    return "\n".join(
        f"{name}:\n{value}" if "\n" in value else f"{name}: {value}"
        for name, value in arguments.items()
    )


def _block(kind: str, text: str, label: str, whole: bool = False) -> Block:
    lines, more = text.rstrip().count("\n") + 1, 0 if whole else max(0, len(text) - LONGEST)
    # Masked before it is cut, or half of a key would go unrecognised.
    shown = mask(text[: 2 * LONGEST])[:LONGEST] if more else mask(text)
    return Block(kind, shown, label, one_line(shown[: 4 * _GIST], _GIST), lines, more=more)


def _gist(text: str) -> str:
    return one_line(mask(text[:LONGEST])[: 4 * _GIST], _GIST)
