"""What `Context.prepare` returns."""

from functools import cached_property
from typing import Any

import msgspec

from fanfold.archive.records import Gauge
from fanfold.engine.turn import Turn
from fanfold.events import Event
from fanfold.folding.fold import Fold


class View:
    """What the provider should get: the instructions, at most one fold, and the tail."""

    def __init__(self, turn: Turn) -> None:
        self.turn = turn

    @property
    def messages(self) -> list[Any]:
        """A new list. Messages that needed no change are the caller's own objects."""
        return [
            msgspec.json.decode(entry) if isinstance(entry, msgspec.Raw) else entry
            for entry in self.turn.entries()
        ]

    @property
    def request(self) -> dict[str, Any]:
        """The whole request, with `messages` for its history."""
        request = self.turn.request
        return {**request.fields, request.dialect.history_field: self.messages}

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
        journal, thread = self.turn.core.journal, self.turn.thread
        journal.attempt(lambda: journal.flush(thread))
        return thread.conversation
