"""Finds the fold that a history is under, and the notes that still wait."""

from functools import partial

import sqlalchemy as sa

from fanfold.archive.filing import MANY, stored_length
from fanfold.archive.folds import (
    find_fold,
    inherited_fold,
    look_up,
    look_up_own,
    nothing_new,
    read_fold,
)
from fanfold.dialects import Dialect
from fanfold.engine.request.reuse import reanchored
from fanfold.engine.state.history import History
from fanfold.engine.state.journal import Journal
from fanfold.engine.state.threads import Thread
from fanfold.folding.types import Fold

_MOST_STEPS_BACK = 3


def bring_up_to_date(journal: Journal, thread: Thread, history: History, dialect: Dialect) -> None:
    """Another program may have folded, pinned or deleted since this thread's last request."""
    rewritten = thread.identity.rewrites
    if thread.fold and not (rewritten or applies(thread.fold, history)):
        _start_over(thread)
    revision = journal.revision
    may_have_changed = revision is None or (revision and revision != thread.revision)
    if rewritten:
        if may_have_changed and thread.conversation:
            journal.consult(lambda db: _ask_by_conversation(db, thread))
        _follow_rewrite(journal, thread, history, dialect)
    elif may_have_changed and not is_up_to_date(journal, thread, history):
        journal.consult(lambda db: _ask(db, thread, history))
    thread.revision = revision


def is_up_to_date(journal: Journal, thread: Thread, history: History) -> bool:
    """Whether it shows at a glance that the archive has nothing more for this history."""
    start, fold = _unasked(thread, history), thread.fold
    if thread.notes or thread.outdated or len(history) - start > MANY:
        return False
    if thread.identity.rewrites and not thread.looked_up:
        return False
    anchors = [*history.anchors(start, len(history)), *([fold.anchor] if fold else [])]
    if current := nothing_new(journal.archive, anchors, thread.conversation, fold):
        thread.looked_up = len(history)
    return current


def applies(fold: Fold, history: History) -> bool:
    if not history.starts_with(fold.anchor, fold.length):
        return False
    # A block added to a folded message would be lost.
    return fold.cut < fold.length or history.links[fold.length - 1] == fold.anchor


def _ask(db: sa.Connection, thread: Thread, history: History) -> None:
    current = thread.fold
    start, end = _unasked(thread, history), len(history)
    if end - start > MANY:  # then finding how many are filed is quicker than asking about each
        # An anchor is a history that was filed, though its last message may have grown since.
        end = min(end, stored_length(db, history.links) + 1)
    anchors = history.anchors(start, end)
    if current:
        anchors.append(current.anchor)
    entries, notes = look_up(db, anchors, thread.conversation, current)
    if current and current.archived and all(entry.handle != current.handle for entry in entries):
        _start_over(thread)  # it was deleted
        return _ask(db, thread, history)

    matching = (entry for entry in entries if history.starts_with(entry.anchor, entry.length))
    for entry in sorted(matching, key=lambda entry: (entry.length, entry.number), reverse=True):
        if current and (entry.length, entry.number) <= (current.length, current.number):
            break
        if (fold := read_fold(db, entry.handle)) and applies(fold, history):
            thread.fold = fold
            break
    thread.notes |= {n.id: n for n in notes if history.starts_with(n.anchor, n.length)}
    thread.looked_up = len(history)
    return None


def _ask_by_conversation(db: sa.Connection, thread: Thread) -> None:
    """Anchors don't outlast a rewrite, so such a conversation's newest fold and notes are its."""
    last = thread.last_fold
    if last and last.handle and last.archived and not find_fold(db, last.handle):
        _start_over(thread)  # it was deleted
        thread.outdated = last = None
    assert thread.conversation
    known = last if last or thread.looked_up else inherited_fold(db, thread.conversation)
    newest, notes = look_up_own(db, thread.conversation, known)
    thread.looked_up = len(thread.history)
    if newest is not last:
        thread.fold, thread.outdated = newest, None
    thread.notes |= {note.id: note for note in notes}


def _follow_rewrite(journal: Journal, thread: Thread, history: History, dialect: Dialect) -> None:
    """Keep the fold, or else go back to the latest before it that still holds."""
    fold, last = thread.fold, thread.last_fold
    for _ in range(_MOST_STEPS_BACK):
        if not fold:
            break
        if holding := fold if applies(fold, history) else reanchored(fold, history, dialect):
            thread.fold = holding
            return
        thread.outdated, thread.stalled_at = last, 0
        previous = fold.previous
        fold = journal.consult(partial(read_fold, handle=previous)) if previous else None
    thread.fold = None


def _unasked(thread: Thread, history: History) -> int:
    """The first position whose anchors the archive has not been asked about."""
    return max(0, min(thread.looked_up, len(history)) - 1)


def _start_over(thread: Thread) -> None:
    thread.fold, thread.notes, thread.looked_up, thread.revision = None, {}, 0, None
