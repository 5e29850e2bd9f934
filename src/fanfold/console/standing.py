"""How a conversation stands, read without loading its history."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import msgspec
import sqlalchemy as sa

from fanfold.archive import activity, conversations, erasure, folds, identities, tables
from fanfold.archive.records import Conversation, FoldEntry
from fanfold.dialects import DIALECTS
from fanfold.dialects.request import Request
from fanfold.engine import controls, phrases
from fanfold.engine.context import Context
from fanfold.engine.costs.usage import Report, report
from fanfold.engine.listing import count_folds
from fanfold.engine.narration import current_status
from fanfold.engine.request.orders import Orders, read_orders
from fanfold.engine.request.turn import Turn
from fanfold.events import Compacted, Event, Notice
from fanfold.folding.types import Fold
from fanfold.items import Item

_LISTED = 4


class Divider(NamedTuple):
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
class Standing:
    """Each part is read when a page first asks for it."""

    context: Context
    conversation: Conversation

    def __post_init__(self) -> None:
        self._read = self.context.core.journal.read
        self._folds: dict[str, Fold | None] = {}

    @cached_property
    def events(self) -> list[Event]:
        return self._read(lambda db: activity.read_events(db, self.conversation.id))

    @cached_property
    def status(self) -> Event | None:
        return current_status(self.events)

    @property
    def notices(self) -> list[Notice]:
        return [event for event in self.events if isinstance(event, Notice)][: -_LISTED - 1 : -1]

    @cached_property
    def stamp(self) -> str:
        """Changes whenever a page of this conversation would."""
        found = self.conversation
        counts = (
            sa.select(sa.func.count()).where(table.c.conversation_id == found.id).scalar_subquery()
            for table in (tables.folds, tables.notes, tables.calls)
        )
        rows = self._read(lambda db: db.execute(sa.select(*counts)).one())
        parts = found.length, found.updated, found.tokens, *rows, len(self.events)
        return "-".join(map(str, (*parts, bool(self.status))))

    @cached_property
    def descendants(self) -> list[Conversation]:
        return self._read(lambda db: erasure.descendants(db, self.conversation.id))

    @cached_property
    def compactions(self) -> int:
        return self._read(lambda db: count_folds(db, [self.conversation.id])).total()

    @cached_property
    def entries(self) -> list[FoldEntry]:
        return self._read(lambda db: folds.list_folds(db, self.conversation))

    @cached_property
    def sent(self) -> Fold | None:
        """The fold of the latest request."""
        stored = (self.load(entry.handle) for entry in reversed(self.entries))
        return next((fold for fold in stored if fold and self._applies(fold)), None)

    @cached_property
    def orders(self) -> Orders:
        found, sent = self.conversation, self.sent
        _, notes = self._read(lambda db: folds.look_up(db, [found.head], found.id, sent))
        return read_orders(sent, notes, self.load)

    @property
    def waiting(self) -> bool:
        """Whether the next request will make a new fold because a person asked for it."""
        return bool(self.orders.compact or self.orders.undone or self.orders.restate)

    @cached_property
    def preview(self) -> Turn:
        """This one does load the history."""
        return controls.preview(self.context.core, self.conversation)

    @property
    def _moves_cut(self) -> bool:
        return bool(self.orders.compact or self.orders.undone)

    @property
    def fold(self) -> Fold | None:
        return self.preview.fold if self._moves_cut else self.sent

    @property
    def tokens(self) -> int:
        return self.preview.tokens if self._moves_cut else self.conversation.tokens

    @cached_property
    def is_chat(self) -> bool:
        """Whether fanfold's own agent began it. Any other belongs to its client."""
        from fanfold.agent.record import is_chat

        dialect = DIALECTS[self.conversation.dialect]
        return is_chat(Request.of([msgspec.Raw(self.item(0).raw)], dialect))

    def item(self, position: int) -> Item:
        place = self.conversation, position, position + 1
        return self._read(lambda db: conversations.read_items(db, *place))[0][1]

    @cached_property
    def usage(self) -> Report:
        return report(self.context, self.conversation.id, owner=self.conversation.owner)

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
        """Those that stand before the messages at these positions, or after the very last."""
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
        return [Divider(None, fold, phrases.happened(fold, self.sent))] if fold else []

    def _applies(self, fold: Fold) -> bool:
        """The fold of a saved copy is kept under an anchor that no request has."""
        identity = self._read(lambda db: identities.read_identity(db, self.conversation.id))
        if identity and identity.rewrites and (basis := fold.basis):
            holder = self._read(lambda db: conversations.find_history(db, basis.link))
            return bool(holder) or not basis.length
        return (
            not fold.by_hand
            or any(isinstance(e, Compacted) and e.fold == fold.handle for e in self.events)
            or bool(self._read(lambda db: conversations.find_history(db, fold.anchor)))
        )
