"""Finds the fold that a history is under, and the notes that still wait."""

from collections.abc import Callable
from functools import partial
from typing import Protocol, TypeVar

import sqlalchemy as sa

from fanfold.archive import folds
from fanfold.archive.database import Archive
from fanfold.archive.histories import BULK_MESSAGES, stored_length
from fanfold.archive.records import Identity, Note
from fanfold.dialects import Dialect
from fanfold.engine.orders import Orders, read_orders
from fanfold.engine.reuse import reanchored
from fanfold.folding.types import Fold
from fanfold.identity.history import History

T = TypeVar("T")
LoadFold = Callable[[str], Fold | None]

UNSAVED = 0  # the id of a note that the archive could not take; a fold skips only higher ones
LARGER = 1.25  # times a window, from where another is worth the new fold that it takes
_MOST_STEPS_BACK = 3


class ArchiveReader(Protocol):
    """Reads that a request can do without, and a number that changes with any fold or note."""

    archive: Archive

    @property
    def revision(self) -> int | None: ...

    def try_read(self, read: Callable[[sa.Connection], T]) -> T | None: ...


class KnownFolds:
    """What is known in memory of one conversation's folds and notes."""

    def __init__(self, current: Fold | None = None, outdated: Fold | None = None) -> None:
        self.current = current
        self.outdated = outdated  # one that a rewrite made void, but whose pins still hold
        self.notes: dict[int, Note] = {}  # replaced whole, since a summary's thread adds to it
        self.stalled_at = 0  # up to this size, a fold is known to free too little
        self._troubled: int | None = None  # the number of the fold under which one was last told
        self._looked_up = 0  # the history's length when the archive was last asked
        self._revision: int | None = None  # the archive's at that time

    @property
    def last(self) -> Fold | None:
        """The newest that was sent, whether or not it still applies."""
        return self._outdated_for(self.current) or self.current

    def orders(
        self, fold: Fold | None, history: History, identity: Identity, load: LoadFold
    ) -> Orders:
        """What the notes that this fold has not seen ask of the next."""

        def is_meant(note: Note) -> bool:
            # A person's orders outlast a rewrite of the history that they were given for.
            outlasts = identity.rewrites and note.kind not in ("narrative", "recalled")
            return bool(outlasts) or history.starts_with(note.anchor, note.length)

        outdated = self._outdated_for(fold)
        seen = last.last_note if (last := outdated or fold) else 0
        notes = [n for n in self.notes.values() if not UNSAVED < n.id <= seen and is_meant(n)]
        return read_orders(fold, notes, load, outdated)

    def adopt(self, fold: Fold) -> None:
        self.current = fold
        self.notes = {id: note for id, note in self.notes.items() if id > fold.last_note}

    def add_note(self, note: Note) -> None:
        self.notes = {**self.notes, note.id: note}

    def stall(self, until: int) -> None:
        self.stalled_at = until

    def is_first_trouble(self, fold: Fold | None) -> bool:
        """Notes a trouble under this fold, and says whether there was none before."""
        earlier, self._troubled = self._troubled, fold.number if fold else 0
        return earlier != self._troubled

    def is_up_to_date(
        self, archive: Archive, id: str | None, history: History, rewritten: bool
    ) -> bool:
        """Whether one quick query shows that the archive has nothing more for this history."""
        start, fold = self._unasked(history), self.current
        if self.notes or self.outdated or len(history) - start > BULK_MESSAGES:
            return False
        if rewritten and not self._looked_up:
            return False
        anchors = [*history.anchors(start, len(history)), *([fold.anchor] if fold else [])]
        if unchanged := folds.nothing_new(archive, anchors, id, fold):
            self._looked_up = len(history)
        return unchanged

    def look_up(
        self,
        reader: ArchiveReader,
        id: str | None,
        history: History,
        dialect: Dialect,
        rewritten: bool,
    ) -> None:
        """Catches up with any other program that has folded, pinned or deleted meanwhile."""
        if self.current and not (rewritten or _applies(self.current, history)):
            self._start_over()
        revision = reader.revision
        may_have_changed = revision is None or (revision and revision != self._revision)
        if rewritten:
            if may_have_changed and id:
                reader.try_read(partial(self._ask_by_conversation, id, history))
            self._follow_rewrite(reader, history, dialect)
        elif may_have_changed and not self.is_up_to_date(reader.archive, id, history, rewritten):
            reader.try_read(partial(self._ask_by_anchors, id, history))
        self._revision = revision

    def _ask_by_anchors(self, id: str | None, history: History, db: sa.Connection) -> None:
        current = self.current
        start, end = self._unasked(history), len(history)
        if (
            end - start > BULK_MESSAGES
        ):  # then finding how many are stored is quicker than asking about each
            # An anchor is a history that was stored, though its last message may have grown since.
            end = min(end, stored_length(db, history.links) + 1)
        anchors = [*history.anchors(start, end), *([current.anchor] if current else [])]
        entries, notes = folds.look_up(db, anchors, id, current)
        if current and current.archived and all(e.handle != current.handle for e in entries):
            self._start_over()  # it was deleted
            return self._ask_by_anchors(id, history, db)

        matching = (entry for entry in entries if history.starts_with(entry.anchor, entry.length))
        for entry in sorted(matching, key=lambda entry: (entry.length, entry.number), reverse=True):
            if current and (entry.length, entry.number) <= (current.length, current.number):
                break
            if (fold := folds.read_fold(db, entry.handle)) and _applies(fold, history):
                self.current = fold
                break
        found = {n.id: n for n in notes if history.starts_with(n.anchor, n.length)}
        self.notes, self._looked_up = self.notes | found, len(history)
        return None

    def _ask_by_conversation(self, id: str, history: History, db: sa.Connection) -> None:
        """Takes the conversation's newest fold and notes, since anchors don't outlast a rewrite."""
        last = self.last
        if last and last.handle and last.archived and not folds.find_fold(db, last.handle):
            self._start_over()  # it was deleted
            self.outdated = last = None
        known = last if last or self._looked_up else folds.inherited_fold(db, id)
        newest, notes = folds.look_up_own(db, id, known)
        if newest is not last:
            self.current, self.outdated = newest, None
        self.notes, self._looked_up = self.notes | {n.id: n for n in notes}, len(history)

    def _follow_rewrite(self, reader: ArchiveReader, history: History, dialect: Dialect) -> None:
        """Keeps the fold, or else goes back to the latest before it that still holds."""
        fold, last = self.current, self.last
        for _ in range(_MOST_STEPS_BACK):
            if not fold:
                break
            if holding := fold if _applies(fold, history) else reanchored(fold, history, dialect):
                self.current = holding
                return
            self.outdated, self.stalled_at = last, 0
            previous = fold.previous
            fold = reader.try_read(partial(folds.read_fold, handle=previous)) if previous else None
        self.current = None

    def _outdated_for(self, fold: Fold | None) -> Fold | None:
        """`outdated`, unless this fold was made after it."""
        outdated = self.outdated
        return None if fold and outdated and fold.number > outdated.number else outdated

    def _unasked(self, history: History) -> int:
        """The first position whose anchors the archive has not been asked about."""
        return max(0, min(self._looked_up, len(history)) - 1)

    def _start_over(self) -> None:
        self.current, self.notes, self._looked_up, self._revision = None, {}, 0, None


def before_smaller_windows(
    fold: Fold | None, model: str, window: int, load: LoadFold
) -> Fold | None:
    """The latest of a fold and those before it that no other, smaller model's window forced."""
    while fold and (small := fold.forced_by):
        if small.name == model or small.window * LARGER > window:
            break
        fold = load(fold.previous) if fold.previous else None
    return fold


def _applies(fold: Fold, history: History) -> bool:
    if not history.starts_with(fold.anchor, fold.length):
        return False
    # A block added to a folded message would be lost.
    return fold.cut < fold.length or history.links[fold.length - 1] == fold.anchor
