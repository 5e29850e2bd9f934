"""What a conversation's pages show about it, read without loading its history."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import msgspec
import sqlalchemy as sa

from fanfold import phrases
from fanfold.archive import activity, conversations, deletion, folds, tables
from fanfold.archive.listing import count_folds, was_sent
from fanfold.archive.records import Conversation, FoldEntry, Gauge
from fanfold.costs.usage import UsageReport
from fanfold.dialects import DIALECTS
from fanfold.dialects.request import Request
from fanfold.engine import Context, FoldStatus, View
from fanfold.events import Event, Interrupted, Notice
from fanfold.folding.types import Fold
from fanfold.items import Item
from fanfold.summary_status import current_status

T = TypeVar("T")

_LISTED = 4


class Divider(NamedTuple):
    """Marks a fold's place in the history."""

    number: int | None  # among the conversation's folds; None while it waits for a request
    fold: Fold
    line: str

    @property
    def label(self) -> str:
        """A word or two for a list."""
        what = re.split("[,:]", self.line)[0]
        if not self.number:
            return "Next"
        return f"Fold {self.number}" if "compacted" in what else what.split()[-1].capitalize()

    @property
    def position(self) -> int:
        return self.fold.cut if self.fold.cut and not self.fold.undone else self.fold.length


@dataclass
class ConversationStatus:
    """A conversation's events, folds and usage, each read when a page first needs it."""

    context: Context
    conversation: Conversation

    def __post_init__(self) -> None:
        self._folds: dict[str, Fold | None] = {}

    @cached_property
    def events(self) -> list[Event]:
        return self._read(lambda db: activity.read_events(db, self.conversation.id))

    @cached_property
    def status(self) -> Event | None:
        status = current_status(self.events)
        if isinstance(status, Interrupted):  # over, once the conversation has gone on
            replies = self._read(lambda db: activity.latest_replies(db, self.conversation.id, 1))
            return None if any(reply.at > status.at for reply in replies) else status
        return status

    @property
    def notices(self) -> list[Notice]:
        return [event for event in self.events if isinstance(event, Notice)][: -_LISTED - 1 : -1]

    @cached_property
    def stamp(self) -> str:
        """A version tag that changes whenever a page of this conversation would."""
        found = self.conversation
        counts = (
            sa.select(sa.func.count()).where(table.c.conversation_id == found.id).scalar_subquery()
            for table in (tables.folds, tables.notes, tables.calls)
        )
        rows = self._read(lambda db: db.execute(sa.select(*counts)).one())
        parts = found.length, found.updated, found.tokens, *rows, len(self.events)
        return "-".join(map(str, (*parts, bool(self.status), id(self.context.settings))))

    @cached_property
    def descendants(self) -> list[Conversation]:
        return self._read(lambda db: deletion.descendants(db, self.conversation.id))

    @cached_property
    def compactions(self) -> int:
        return self._read(lambda db: count_folds(db, [self.conversation.id])).total()

    @cached_property
    def entries(self) -> list[FoldEntry]:
        return self._read(lambda db: folds.list_folds(db, self.conversation))

    @cached_property
    def folding(self) -> FoldStatus:
        return self.context.status(self.conversation)

    @property
    def waiting(self) -> bool:
        """Whether the next request will make a new fold because a person asked for it."""
        return self.folding.orders.waiting

    @cached_property
    def preview(self) -> View:
        """The view that the model would get. Unlike the rest, this loads the history."""
        return self.context.preview(self.conversation.id, owner=self.conversation.owner)

    @property
    def _moves_cut(self) -> bool:
        return bool(self.folding.orders.compact or self.folding.orders.undone)

    @property
    def fold(self) -> Fold | None:
        return self.preview.fold if self._moves_cut else self.folding.fold

    @property
    def projected(self) -> bool:
        """Whether the gauge is for the next request, since the latest one's no longer holds."""
        return self.waiting or self.folding.resized

    @cached_property
    def gauge(self) -> Gauge:
        found = self.conversation
        return (
            self.preview.gauge if self.projected else Gauge(found.tokens, found.window, found.due)
        )

    @cached_property
    def is_chat(self) -> bool:
        """Whether fanfold's own agent began it. Any other belongs to its client."""
        from fanfold.agent.history import is_chat

        dialect = DIALECTS[self.conversation.dialect]
        return is_chat(Request.of([msgspec.Raw(self.item(0).raw)], dialect))

    @property
    def chosen_model(self) -> str:
        """The model that a chat keeps to. Empty if it follows the lead and worker settings."""
        settings, model = self.context.settings, self.conversation.model
        roles = settings.lead_model, settings.worker_model or settings.model, settings.planner_model
        return "" if (settings.lead_model or settings.worker_model) and model in roles else model

    def item(self, position: int) -> Item:
        place = self.conversation, position, position + 1
        return self._read(lambda db: conversations.read_items(db, *place))[0][1]

    @cached_property
    def usage(self) -> UsageReport:
        return self.context.usage(self.conversation.id, owner=self.conversation.owner)

    @cached_property
    def calls(self) -> list[Any]:
        c = tables.calls.c
        query = sa.select(c.tokens, c.cache_read, c.unfolded, c.due, c.window, c.fold)
        query = query.where(c.conversation_id == self.conversation.id, c.purpose == "reply")
        return self._read(lambda db: list(db.execute(query.order_by(c.id))))

    def load(self, handle: str) -> Fold | None:
        if handle not in self._folds:
            self._folds[handle] = self._read(lambda db: folds.read_fold(db, handle))
        return self._folds[handle]

    def divider(self, number: int) -> Divider | None:
        entries = self.entries[max(0, number - 2) : number]
        *before, fold = (self.load(entry.handle) for entry in entries)
        line = fold and phrases.happened(fold, before[0] if before else None)
        return Divider(number, fold, line) if fold and line else None

    def dividers(self, start: int, end: int) -> Iterator[Divider]:
        """The dividers before the messages at these positions, or after the very last."""
        end += end == self.conversation.length
        for number, entry in enumerate(self.entries, 1):
            if entry.length >= start and (divider := self.divider(number)):
                if start <= divider.position < end and self._applies(divider.fold):
                    yield divider
                elif divider.position >= end and not divider.fold.undone:
                    break
        yield from (divider for divider in self._next() if start <= divider.position < end)

    @property
    def latest(self) -> list[Divider]:
        numbers = range(len(self.entries), 0, -1)[:_LISTED]
        return [*self._next(), *filter(None, map(self.divider, numbers))]

    def _next(self) -> list[Divider]:
        fold = self.fold if self._moves_cut else None
        return [Divider(None, fold, phrases.happened(fold, self.folding.fold))] if fold else []

    def _applies(self, fold: Fold) -> bool:
        return self._read(lambda db: was_sent(db, self.conversation, fold))

    def _read(self, query: Callable[[sa.Connection], T]) -> T:
        with self.context.archive.reading() as db:
            return query(db)
