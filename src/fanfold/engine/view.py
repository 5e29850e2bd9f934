"""What `Context.prepare` returns."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import msgspec

from fanfold.archive.records import Gauge
from fanfold.engine.arguments import read_text, read_tool_call
from fanfold.engine.recall import tool as recall_tool
from fanfold.engine.recall.answering import Hit, Recall
from fanfold.engine.request.turn import Turn
from fanfold.engine.waiting import awaitable
from fanfold.errors import InputError
from fanfold.events import Event
from fanfold.folding.types import Fold


class View:
    """What the provider should get: the instructions, at most one fold, and the tail."""

    def __init__(
        self, turn: Turn, fields: Mapping[str, Any] | None = None, retries: int = 0
    ) -> None:
        self.turn = turn
        self.fields = turn.request.fields if fields is None else fields
        self.retries = retries

    def __repr__(self) -> str:
        folded = f", {self.fold.cut} folded" if self.fold else ""
        return f"<View of {len(self.turn.history)} messages{folded}, {self.tokens:,} tokens>"

    @property
    def messages(self) -> list[Any]:
        """A new list. Messages that needed no change are the caller's own objects."""
        entries = self.turn.entries()
        if not isinstance(self.turn.request.entries[0], msgspec.Raw):
            return entries
        return [msgspec.json.decode(e) if isinstance(e, msgspec.Raw) else e for e in entries]

    @property
    def request(self) -> dict[str, Any]:
        """The whole request, with `messages` for its history."""
        return {**self.fields, self.turn.request.dialect.history_field: self.messages}

    @property
    def tokens(self) -> int:
        """The size of the whole request, in the provider's tokens."""
        return self.turn.tokens

    @property
    def gauge(self) -> Gauge:
        return self.turn.gauge

    @property
    def fold(self) -> Fold | None:
        """The fold in force, new or not."""
        return self.turn.fold

    @property
    def events(self) -> list[Event]:
        """What happened while this view was prepared."""
        return list(self.turn.events)

    @cached_property
    def conversation(self) -> str | None:
        """The conversation's id, which survives folds. None only if the archive has failed."""
        core, thread = self.turn.core, self.turn.thread
        core.trim()
        if not thread.conversation:
            thread.named = True
            self.turn.record()  # it may have left memory before anyone asked
        core.journal.attempt(lambda: core.journal.flush(thread))
        return thread.conversation

    def recall(self, query: str, limit: int = 10) -> list[Hit]:
        """The messages of this history that match best, folded or not."""
        return self._past().search(read_text("query", query), limit)

    def answer(self, call: Any) -> dict[str, Any]:
        """The result for a model's call of the recall tool: a message, or in Messages a block."""
        name, arguments, result = read_tool_call(call)
        if name != recall_tool.NAME:
            raise InputError(f"call is for the tool {name!r}, not for {recall_tool.NAME}")
        past = self._past()
        try:
            return result(past.answer(arguments))
        except InputError as error:  # the model's mistake, which it can put right
            return result(f"Error: {error}")

    arecall = awaitable(recall)
    aanswer = awaitable(answer)

    def _past(self) -> Recall:
        if self.turn.thread.erased:
            raise InputError("this view's conversation has been deleted")
        self.turn.core.trim()
        return Recall.of_turn(self.turn)
