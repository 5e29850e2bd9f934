"""What a person can do to a stored conversation. Each order waits for its next request."""

import msgspec

from fanfold.archive.conversations import read_request
from fanfold.archive.folds import save_note
from fanfold.archive.records import Conversation, NoteKind
from fanfold.engine.core import Core
from fanfold.engine.request.folder import Folder
from fanfold.engine.request.orders import Compaction
from fanfold.engine.request.turn import Turn
from fanfold.engine.upstream import Upstream
from fanfold.errors import InputError, SummaryError
from fanfold.events import Compacted
from fanfold.folding.types import Fold, Narrative
from fanfold.models.tokens import count_text

PERSONAL_SHARE = 0.3  # of the room, for all pins together and for an edited narrative


class Outcome(msgspec.Struct, frozen=True):
    """What a compaction will do to the conversation as it stands."""

    sizes: Compacted
    fold: Fold
    narrated: bool  # with a fresh narrative; if not, the next request asks for one
    problem: str | None = None  # why the summariser gave none


def preview(core: Core, conversation: Conversation, follow_orders: bool = True) -> Turn:
    """The view that the model gets, with any order that is still waiting."""
    request = core.journal.read(lambda db: read_request(db, conversation))
    turn = Turn(core, request, conversation.owner, Upstream(), preview=True, stored=conversation)
    turn.resume(conversation, follow_orders)
    return turn


def compact(
    core: Core, conversation: Conversation, focus: str = "", narrator: Turn | None = None
) -> Outcome | None:
    """None if a fold would free nothing. `narrator` is a turn whose upstream may be asked."""
    _check_text("the focus", focus)
    if not preview(core, conversation, follow_orders=False).compact(focus):
        return None
    turn = narrator or preview(core, conversation, follow_orders=False)
    narrative, problem = None, None
    try:
        narrative = core.narrator.narrate(turn, focus) if core.settings.summary.enabled else None
    except SummaryError as error:
        if core.settings.summary.on_failure == "stop":
            raise
        problem = str(error)
    if narrative:
        turn.keep_narrative(narrative)
    # The program that serves the next request may not know of a smaller window given here.
    room = int(turn.limits.due / turn.route.scale) - turn.instructions.tokens
    order = msgspec.json.encode(Compaction(conversation.length, focus, max(0, room))).decode()
    _note(core, conversation, "compact", order)
    if not (fold := preview(core, conversation).fold):
        return None
    return Outcome(Compacted(fold.before, fold.after, by_hand=True), fold, bool(narrative), problem)


def summary(core: Core, conversation: Conversation) -> Narrative | None:
    """The newest narrative: the one in the fold, or one that waits for the next."""
    return preview(core, conversation, follow_orders=False).orders().narrative


def edit_summary(core: Core, conversation: Conversation, text: str) -> None:
    _check_room(preview(core, conversation, follow_orders=False), [text], "the summary")
    _note(core, conversation, "edited", text.strip())


def pin(core: Core, conversation: Conversation, text: str) -> None:
    if not text.strip():
        raise InputError("there is nothing to pin: the text is empty")
    turn = preview(core, conversation, follow_orders=False)
    _check_room(turn, [*turn.orders().pins, text], "the pins")
    _note(core, conversation, "pin", text.strip())


def unpin(core: Core, conversation: Conversation, text: str) -> str:
    """Removes the pin that has this text, or the only one that starts with it. Returns it."""
    pins, start = preview(core, conversation, follow_orders=False).orders().pins, text.strip()
    found = [start] if start in pins else [pin for pin in pins if start and pin.startswith(start)]
    if len(found) != 1:
        raise InputError(
            f"{'several pins start' if found else 'no pin starts'} with {start[:60]!r}"
        )
    _note(core, conversation, "unpin", found[0])
    return found[0]


def undo(core: Core, conversation: Conversation) -> Turn:
    """Go back one fold, and suspend the budget. Returns the view that results."""
    turn = preview(core, conversation, follow_orders=False)
    orders = turn.orders()
    if not orders.compact and not (orders.base and (orders.base.cut or orders.base.clips)):
        raise InputError("there is no fold to undo")
    orders.undo(turn.load_fold)
    size, fits = Folder(turn, orders).restate(refs=True).after, turn.limits.fits
    if size > fits:
        raise InputError(
            f"the fold can't be undone: the view would take {size:,} tokens, and {fits:,} fit"
        )
    _note(core, conversation, "undo")
    return preview(core, conversation)


def _check_text(what: str, text: str) -> None:
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise InputError(f"{what} must be text in UTF-8, not {text[error.start]!r}") from error


def _check_room(turn: Turn, texts: list[str], what: str) -> None:
    _check_text(what, texts[-1])
    most = int((turn.limits.due / turn.route.scale - turn.instructions.tokens) * PERSONAL_SHARE)
    if (size := sum(map(count_text, texts))) > most:
        raise InputError(f"{what} would take {size:,} tokens, and a fold has room for {most:,}")


def _note(core: Core, conversation: Conversation, kind: NoteKind, text: str = "") -> None:
    place = conversation.id, conversation.head, conversation.length
    core.journal.change(lambda db: save_note(db, *place, kind, text))
