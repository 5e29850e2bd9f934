"""Supplies a fold in place of Claude Code's own compaction, where no request reaches fanfold.

Claude Code gives its plug-ins the transcript as rows, one for each block of a reply and each tool
result. It keeps the rows that the plug-in returns, and forgets the rest.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any, Literal

import msgspec
import sqlalchemy as sa

from fanfold.archive.conversations import find_history, read_request
from fanfold.archive.folds import read_fold
from fanfold.dialects import MESSAGES, Endpoint, Json
from fanfold.engine import Context
from fanfold.errors import ArchiveError
from fanfold.folding.types import Fold
from fanfold.session_ids import SESSION_HEADER
from fanfold.upstream import Upstream

_HANDLE = re.compile(r"fold-\w+")


class RowCall(msgspec.Struct):
    tool_use_id: str
    tool: str
    input: Json


class RowResult(msgspec.Struct):
    tool_use_id: str
    text: str = ""
    is_error: bool = msgspec.field(default=False, name="isError")


class TranscriptRow(msgspec.Struct):
    role: Literal["user", "assistant"]
    text: str = ""
    calls: list[RowCall] = msgspec.field(default=[], name="toolUses")
    results: list[RowResult] = msgspec.field(default=[], name="toolResults")


class ClaudeTranscript:
    """A session's rows, as the history that it would have sent had it never been compacted."""

    def __init__(
        self,
        context: Context,
        rows: Sequence[TranscriptRow],
        session: str,
        agent: str | None,
        model: str,
    ) -> None:
        headers = {SESSION_HEADER: session, "x-claude-code-agent-id": agent or ""}
        headers["user-agent"] = "claude-cli/"  # a fold has to end well below where that compacts
        self._model = model
        self._context, self._upstream = context, Upstream(headers=headers)
        self._grouped = list(_grouped(rows))
        self._history = context.read(lambda db: _unfolded(db, [m for m, _ in self._grouped]))

    def store(self) -> None:
        """Archives the history. With folding off in the settings, only orders are followed."""
        if self._history:
            self._prepare()

    def fold(self, conversation: str, focus: str) -> list[int | TranscriptRow] | None:
        """The rows to keep: each the index of a given one, or new. None if no fold would help."""
        if not self._context.compact(conversation, focus):
            return None
        fold, view = self._prepare()
        if not (fold and view and self._context.read(lambda db: read_fold(db, fold.handle))):
            raise ArchiveError("the fold could not be stored, and the originals would be lost")
        given: dict[bytes, list[list[int]]] = {}
        for message, indices in self._grouped:
            given.setdefault(_key(message), []).append(indices)
        kept: list[list[int] | list[TranscriptRow]] = []
        for message in reversed(msgspec.json.decode(view)["messages"]):
            same = given.get(_key(message))
            kept.append(same.pop() if same else [_row(message)])
        return [row for rows in reversed(kept) for row in rows]

    def _prepare(self) -> tuple[Fold | None, bytes | None]:
        with closing(self._context.exchange(Endpoint(MESSAGES), self._upstream)) as exchange:
            exchange.prepare(msgspec.json.encode({"model": self._model, "messages": self._history}))
        self._context.flush()
        return exchange.fold, exchange.body


def _grouped(rows: Sequence[TranscriptRow]) -> Iterator[tuple[Json, list[int]]]:
    """Joins rows into messages. Thinking, which would not outlast a fold, comes as an empty row."""
    message: Json = {}
    indices: list[int] = []
    for index, row in enumerate(rows):
        if not (blocks := _blocks(row)):
            if row.role == "assistant":
                continue
            blocks = [{"type": "text", "text": "[an attachment]"}]
        joins = row.role == "assistant" or (row.results and indices and rows[indices[-1]].results)
        if not (joins and message.get("role") == row.role):
            if indices:
                yield message, indices
            message, indices = {"role": row.role, "content": []}, []
        message["content"] += blocks
        indices.append(index)
    if indices:
        yield message, indices


def _blocks(row: TranscriptRow) -> list[Json]:
    results = [
        {"type": "tool_result", "tool_use_id": r.tool_use_id, "content": r.text}
        | ({"is_error": True} if r.is_error else {})
        for r in row.results
    ]
    calls = [
        {"type": "tool_use", "id": c.tool_use_id, "name": c.tool, "input": c.input}
        for c in row.calls
    ]
    return [*results, *([{"type": "text", "text": row.text}] if row.text else []), *calls]


def _row(message: Json) -> TranscriptRow:
    def of(kind: str) -> list[Json]:
        return [block for block in _content(message["content"]) if block["type"] == kind]

    return TranscriptRow(
        message["role"],
        _text(message["content"]),
        [RowCall(block["id"], block["name"], block["input"]) for block in of("tool_use")],
        [
            RowResult(block["tool_use_id"], _text(block["content"]), "is_error" in block)
            for block in of("tool_result")
        ],
    )


def _unfolded(db: sa.Connection, messages: list[Json]) -> list[Json]:
    """Puts the originals in place of an earlier fold, so that the next one is built from them."""
    for place, message in enumerate(messages):
        text = _text(message["content"]) if message["role"] == "user" else ""
        handle = text.startswith("[fanfold") and _HANDLE.search(text)
        fold = read_fold(db, handle[0]) if handle else None
        if not (fold and (anchor := find_history(db, fold.anchor))):
            continue
        originals = [msgspec.json.decode(entry) for entry in read_request(db, anchor).entries]
        rest = messages[place + 1 :]
        rest = rest[_common([originals[at] for at in fold.carried if at not in fold.ahead], rest) :]
        # The tail was clipped and carries part of the fold, and may since have been rewound.
        same = _common(originals[fold.cut :], rest)
        return [*originals[: fold.cut + same], *rest[same:]]
    return messages


def _common(originals: Sequence[Json], messages: Sequence[Json]) -> int:
    """How many of the first messages are these originals, whatever became of their results."""

    def outline(message: Json) -> tuple[object, ...]:
        row = _row(message)
        ids = [call.tool_use_id for call in row.calls] + [r.tool_use_id for r in row.results]
        return row.role, row.text, ids

    pairs = list(zip(map(outline, originals), map(outline, messages), strict=False))
    return next((at for at, (one, other) in enumerate(pairs) if one != other), len(pairs))


def _key(message: Json) -> bytes:
    return msgspec.json.encode(message, order="sorted")


def _content(content: Any) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else list(content)


def _text(content: Any) -> str:
    return "".join(block.get("text", "") for block in _content(content))
