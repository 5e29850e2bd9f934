"""Splits a request in the order that a model reads it: tools, instructions, message blocks."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from fanfold.dialects import PROMPT_FIELDS
from fanfold.dialects.blocks import read_block
from fanfold.dialects.protojson import get
from fanfold.dialects.request import Request, prompt_blocks
from fanfold.folding.analysis.speakers import spans_of, split_record
from fanfold.items import Item, Part
from fanfold.models.tokens import count_text
from fanfold.secrets import mask

SCHEMA, INSTRUCTIONS, PROJECT, RECORD = "tool schema", "instructions", "project rules", "summary"
_SPEAKERS = {
    "user": "the user's words",
    "relayed": "the user's words",
    "instructions": PROJECT,
    "record": RECORD,
    "output": "command output",
    "notice": "client notices",
}
_KINDS = {
    "text": "replies",
    "call": "tool calls",
    "result": "tool results",
    "summary": RECORD,
    "opaque": "other blocks",
}


class RequestPiece(NamedTuple):
    """One tool schema, block of instructions or part of a message."""

    place: str
    role: str
    kind: str
    text: str
    name: str = ""  # of a tool
    id: str = ""
    extra: int = 0  # tokens beyond the text


class TokenCounts(dict[str, int]):
    """Caches token counts by text, since one conversation's requests share most of it."""

    def __missing__(self, text: str) -> int:
        return self.setdefault(text, count_text(text))

    def of(self, piece: RequestPiece) -> int:
        return self[piece.text] + piece.extra


def pieces_of(request: Request) -> list[RequestPiece]:
    messages = list(message_pieces(request))  # first, since reading them settles the dialect
    return [*field_pieces(request), *messages]


def field_pieces(request: Request) -> Iterator[RequestPiece]:
    for field in ("tools", "functions"):
        yield from _schemas(request.fields.get(field), "tools")
    for field in PROMPT_FIELDS:
        blocks = prompt_blocks(request.fields.get(field))
        for number, block in enumerate(blocks, 1):
            place = f"{field} block {number}" if len(blocks) > 1 else field
            yield RequestPiece(place, "system", INSTRUCTIONS, read_block(block).text)


def message_pieces(request: Request, start: int = 0) -> Iterator[RequestPiece]:
    for index in range(start, len(request.entries)):
        item, place = request.read(index)[0], f"message {index + 1}"
        message = msgspec.json.decode(item.raw) if item.role == "system" else {}
        role = "developer" if message.get("role") == "developer" else item.role
        if message.get("type") == "additional_tools":
            yield from _schemas(message.get("tools"), place)
            continue
        for part in item.parts:
            for kind, text in _kinds(item, part):
                name = part.name if part.kind == "call" else ""
                yield RequestPiece(place, role, kind, text, name, part.id, part.tokens)


def excerpt(text: str, start: int = 0, length: int = 160) -> str:
    """Part of a text on one line. A credential that the part cuts through is masked too."""
    margin = max(0, start - 4_000)
    whole = text[margin : start + length + 4_000]
    masked = mask(whole)
    # If the start lies inside a credential, the two diverge where that begins.
    at = shared_start(mask(whole[: start - margin]), masked)
    line = " ".join(masked[at : at + length].split())
    return line + "…" * (len(masked) > at + length)


def shared_start(one: str, other: str) -> int:
    """The number of leading characters that two texts have in common."""
    pairs = enumerate(zip(one, other, strict=False))
    return next((at for at, (a, b) in pairs if a != b), min(len(one), len(other)))


def _kinds(item: Item, part: Part) -> list[tuple[str, str]]:
    if part.kind == "text" and item.role == "system":
        return [(INSTRUCTIONS, part.text)]
    if part.kind == "text" and item.role == "user":
        return [(_SPEAKERS[speaker], text) for speaker, text, *_ in spans_of(Item("user", (part,)))]
    if part.kind == "result" and (halves := split_record(part.text))[1]:
        return list(zip((_KINDS["result"], RECORD), halves, strict=True))
    return [(_KINDS.get(part.kind, part.kind), part.text)]


def _schemas(tools: Any, place: str) -> Iterator[RequestPiece]:
    for tool in tools if isinstance(tools, list) else ():
        if not isinstance(tool, dict) or tool.get("defer_loading"):
            continue  # the model doesn't see a deferred tool until it is searched for
        if isinstance(members := tool.get("tools", get(tool, "functionDeclarations")), list):
            yield from _schemas(members, place)
            continue
        inner = next(
            (tool[k] for k in ("function", "custom") if isinstance(tool.get(k), dict)), tool
        )
        schema = msgspec.json.encode({k: v for k, v in tool.items() if k != "cache_control"})
        yield RequestPiece(
            place, "tools", SCHEMA, schema.decode(), str(inner.get("name") or tool.get("type"))
        )
