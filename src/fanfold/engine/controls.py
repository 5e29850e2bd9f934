"""What a person can do to a stored conversation or a saved request.

An order for a stored conversation is a note that waits for its next request.
"""

import secrets
import threading
from collections.abc import Callable, Sequence
from typing import NamedTuple

import msgspec
import sqlalchemy as sa
from msgspec.structs import replace

from fanfold.archive import folds
from fanfold.archive.conversations import is_served, read_request
from fanfold.archive.histories import save_history
from fanfold.archive.listing import was_sent
from fanfold.archive.records import Conversation, NoteKind
from fanfold.archive.statements import lock_owners
from fanfold.archive.tables import messages
from fanfold.dialects.request import Request
from fanfold.engine import policy, records
from fanfold.engine.orders import CompactOrder, Orders, read_orders
from fanfold.engine.pipeline import Core, Preview
from fanfold.engine.snapshot import Snapshot
from fanfold.errors import InputError, SummaryError, TurnCancelled
from fanfold.events import Compacted, Event, Notice
from fanfold.folding.types import Fold, Narrative
from fanfold.items import Item
from fanfold.models.tokens import count_text
from fanfold.models.windows import find_window
from fanfold.phrases import speaker
from fanfold.settings import override
from fanfold.upstream import Upstream

PERSONAL_SHARE = 0.3  # of the room, for all pins together and for an edited narrative


class Compaction(msgspec.Struct, frozen=True):
    """What compacting by hand will do to a conversation as it stands."""

    sizes: Compacted
    fold: Fold
    narrated: bool  # with a fresh narrative; if not, the next request asks for one
    problem: str | None = None  # why the summariser gave none


class FoldStatus(msgspec.Struct, frozen=True):
    """A stored conversation's fold, and what waits for its next request."""

    fold: Fold | None  # that of its latest request
    orders: Orders
    resized: bool  # its window, threshold or budget has been changed in the settings since


class _Sizes(NamedTuple):
    """What the settings say of when a conversation folds."""

    window: int
    threshold: float
    budget: int | None


def status(core: Core, conversation: Conversation) -> FoldStatus:
    """Reads how a conversation stands, without loading its history."""

    def read(db: sa.Connection) -> FoldStatus:
        entries = reversed(folds.list_folds(db, conversation))
        stored = (folds.read_fold(db, entry.handle) for entry in entries)
        fold = next((f for f in stored if f and was_sent(db, conversation, f)), None)
        _, notes = folds.look_up(db, [conversation.head], conversation.id, fold)
        orders = read_orders(fold, notes, lambda name: folds.read_fold(db, name))
        return FoldStatus(fold, orders, then != now)

    then, now = _sizes_then_and_now(core, conversation)
    return core.writer.read(read)


def open_stored(
    core: Core,
    conversation: Conversation,
    upstream: Upstream | None = None,
    listener: Callable[[Event], object] | None = None,
) -> Preview:
    """A conversation under its last fold, with the window and budget that it last had.

    Those that have been changed in the settings since then are the new ones.
    """
    request = core.writer.read(lambda db: read_request(db, conversation))
    place = core, request, conversation.owner, upstream or Upstream()
    opened = Preview(*place, stored=conversation, listener=listener)
    snapshot = opened.snapshot
    settings, window = snapshot.settings, conversation.window
    then, now = _sizes_then_and_now(core, conversation)
    if then.window != now.window:
        window = snapshot.window
    elif settings.chosen("context_limit") or settings.chosen("context_cap"):
        window = min(window, snapshot.window)
    budget = conversation.due - snapshot.to_provider(snapshot.instructions.tokens)
    if budget > 0 and not settings.chosen("budget") and then == now:
        last = status(core, conversation).fold
        if not (last and last.suspended):  # or `due` says nothing of its budget
            opened.refresh(settings=override(settings, budget=budget), prices=None)
    opened.refresh(window=window)
    with opened.live.lock:
        opened.live.note_stored(conversation.id)
        opened.load_fold()
    return opened


def preview(core: Core, conversation: Conversation) -> Preview:
    """The view that the model gets, with any order that is still waiting."""
    opened = open_stored(core, conversation)
    opened.carry_out(policy.on_orders(opened.snapshot))
    return opened


def compact(
    opened: Preview, conversation: Conversation, focus: str, cancelled: threading.Event | None
) -> Compaction | None:
    """Orders a fold, with a fresh narrative if one can be had. None if it would free nothing."""
    _check_text("the focus", focus)
    core, snapshot = opened.core, opened.snapshot
    if not _fold_now(opened, focus):
        return None
    narrative, problem = _narrate(opened, snapshot, focus, cancelled)
    if cancelled and cancelled.is_set():
        raise TurnCancelled("the compaction was cancelled")
    if narrative:
        opened.recorder.save_narrative(snapshot.history, narrative)
    if problem:
        opened.recorder.emit(Notice(f"{problem} The next request will try again."))
    # The program that serves the next request may not know of a smaller window given here.
    order = CompactOrder(conversation.length, focus, max(0, snapshot.room(snapshot.limits.due)))
    _note(core, conversation, "compact", msgspec.json.encode(order).decode(), snapshot)
    core.writer.flush_if_room(opened.live)
    if not (fold := preview(core, conversation).snapshot.fold):
        return None
    return Compaction(
        Compacted(fold.before, fold.after, by_hand=True), fold, bool(narrative), problem
    )


def compact_request(
    core: Core, request: Request, owner: str, focus: str
) -> tuple[Preview, str | None]:
    """Folds a saved request afresh, and archives its originals so that the fold's refs resolve.

    The text goes to no model but a summariser that is named in the settings. Returns the view,
    which has no fold if that would free nothing, and why the summariser gave no narrative.
    """

    def fresh() -> Preview:
        return Preview(core, request, owner, Upstream(single_user=True))

    if not _fold_now(folded := fresh(), focus):
        return folded, None
    folded.live.note_stored(conversation := _store_request(core, folded.snapshot))
    problem = None
    if core.settings.summary.model:
        folded = fresh()
        narrative, problem = _narrate(folded, folded.snapshot, focus, None)
        _fold_now(folded, focus, narrative)
        _store_request(core, folded.snapshot)  # for the view's new size
    fold = folded.snapshot.fold
    assert fold
    core.writer.transaction(lambda db: _store_copy(db, conversation, fold))
    return folded, problem


def edit_summary(core: Core, conversation: Conversation, text: str) -> None:
    _check_room(open_stored(core, conversation).snapshot, [text], "the summary")
    _note(core, conversation, "edited", text.strip())


def pin(core: Core, conversation: Conversation, text: str) -> None:
    if not text.strip():
        raise InputError("there is nothing to pin: the text is empty")
    snapshot = open_stored(core, conversation).snapshot
    _check_room(snapshot, [*snapshot.orders.pins, text], "the pins")
    _note(core, conversation, "pin", text.strip(), snapshot)


def unpin(core: Core, conversation: Conversation, text: str) -> str:
    """Removes the pin that has this text, or the only one that starts with it. Returns it."""
    snapshot = open_stored(core, conversation).snapshot
    pins, start = snapshot.orders.pins, text.strip()
    found = [start] if start in pins else [pin for pin in pins if start and pin.startswith(start)]
    if len(found) != 1:
        raise InputError(
            f"{'several pins start' if found else 'no pin starts'} with {start[:60]!r}"
        )
    _note(core, conversation, "unpin", found[0], snapshot)
    return found[0]


def undo(core: Core, conversation: Conversation) -> Preview:
    """Goes back one fold, and suspends the budget. Returns the view that results."""
    opened = open_stored(core, conversation)
    orders = replace(opened.snapshot.orders)
    if not orders.compact and not (orders.base and (orders.base.cut or orders.base.clips)):
        raise InputError("there is no fold to undo")
    orders.undo(core.load_fold)
    decision = policy.SameCut(orders)
    size, fits = opened.builder(decision).restate(decision, True).after, opened.snapshot.limits.fits
    if size > fits:
        raise InputError(
            f"the fold can't be undone: the view would take {size:,} tokens, and {fits:,} fit"
        )
    _note(core, conversation, "undo")
    return preview(core, conversation)


def resume_budget(core: Core, conversation: Conversation) -> None:
    if not status(core, conversation).orders.suspended:
        raise InputError("the budget is not suspended in this conversation")
    _note(core, conversation, "resume")


def _sizes_then_and_now(core: Core, conversation: Conversation) -> list[_Sizes]:
    """At the conversation's latest request, and at present."""
    return [
        _Sizes(find_window(conversation.model, each).tokens, each.threshold, each.effective_budget)
        for each in (core.settings_at(conversation.updated), core.settings)
    ]


def _fold_now(opened: Preview, focus: str, narrative: Narrative | None = None) -> bool:
    snapshot = opened.snapshot
    orders = snapshot.orders.compacting(len(snapshot.history), focus)
    orders.narrative = narrative or orders.narrative
    return opened.carry_out(policy.by_hand(snapshot, orders))


def _narrate(
    opened: Preview, snapshot: Snapshot, focus: str, cancelled: threading.Event | None
) -> tuple[Narrative | None, str | None]:
    """A fresh narrative, or why the summariser gave none."""
    try:
        return opened.core.summaries.by_hand(snapshot, opened.recorder, focus, cancelled), None
    except SummaryError as error:
        if snapshot.settings.summary.on_failure == "stop":
            raise
        return None, str(error)
    finally:
        opened.core.writer.flush_if_room(opened.live)


def _store_request(core: Core, snapshot: Snapshot) -> str:
    """Returns the id of the conversation that holds it."""
    record, fold = records.file_record(snapshot), snapshot.fold
    assert fold
    query = sa.select(messages.c.conversation_id).where(messages.c.link == fold.anchor)

    def write(db: sa.Connection) -> str:
        lock_owners(db, [snapshot.owner])
        holder: str | None = db.scalar(query)
        return holder if holder and is_served(db, holder) else save_history(db, record)

    return core.writer.transaction(write)


def _store_copy(db: sa.Connection, conversation: str, fold: Fold) -> None:
    if is_served(db, conversation):
        # Folding a copy must not change what a running client's model sees.
        fold = replace(fold, anchor=secrets.token_bytes(len(fold.anchor)), basis=None)
    folds.save_fold(db, conversation, replace(fold, number=folds.last_number(db, fold.anchor) + 1))


def _newest_question(items: Sequence[Item]) -> int:
    """The position of the last message of the user's that follows a reply, or 0."""
    positions = reversed(range(1, len(items)))
    answered = (at for at in positions if items[at - 1].role == "assistant")
    return next((at for at in answered if speaker(items[at]) == "user"), 0)


def _check_text(what: str, text: str) -> None:
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise InputError(f"{what} must be text in UTF-8, not {text[error.start]!r}") from error


def _check_room(snapshot: Snapshot, texts: list[str], what: str) -> None:
    _check_text(what, texts[-1])
    most = int(snapshot.room(snapshot.limits.due) * PERSONAL_SHARE)
    if (size := sum(map(count_text, texts))) > most:
        raise InputError(f"{what} would take {size:,} tokens, and a fold has room for {most:,}")


def _note(
    core: Core,
    conversation: Conversation,
    kind: NoteKind,
    text: str = "",
    snapshot: Snapshot | None = None,
) -> None:
    """With a `snapshot`, a note for an agent's session holds whatever its next question is.

    The newest may be one that its user interrupted, or one that the client asked by itself.
    """
    place = conversation.id, conversation.head, conversation.length
    if snapshot and conversation.session and (asked := _newest_question(snapshot.history.items)):
        place = conversation.id, snapshot.history.links[asked - 1], asked
    core.writer.transaction(lambda db: folds.save_note(db, *place, kind, text))
