"""Folding a request that was saved to a file."""

import secrets

import msgspec
import sqlalchemy as sa
from msgspec.structs import replace

from fanfold.archive.filing import file_history
from fanfold.archive.folds import save_fold
from fanfold.archive.statements import lock_owners
from fanfold.archive.tables import calls, conversations, folds, messages
from fanfold.dialects.request import Request
from fanfold.engine.core import Core
from fanfold.engine.request import policy
from fanfold.engine.request.turn import Turn
from fanfold.engine.state import records
from fanfold.engine.upstream import Upstream
from fanfold.errors import SummaryError
from fanfold.folding.types import Fold


class Folded(msgspec.Struct, frozen=True):
    turn: Turn  # it has no fold if that would have freed nothing; then nothing was archived
    conversation: str | None = None
    problem: str | None = None  # why the summariser gave no narrative


def fold_saved(core: Core, request: Request, owner: str, focus: str = "") -> Folded:
    """Fold afresh, whatever the size, and archive the originals so that the fold's refs resolve.

    The text goes to no model but a summariser that is named in the settings.
    """

    def fresh() -> Turn:
        return Turn(core, request, owner, Upstream(single_user=True), preview=True)

    turn, problem, summary = fresh(), None, core.settings.summary
    if not (turn.compact(focus) and (fold := turn.fold)):
        return Folded(turn)
    conversation = turn.thread.conversation = _file(core, turn, fold)
    if summary.enabled and summary.model:
        try:
            narrative = core.narrator.narrate(turn := fresh(), focus)
        except SummaryError as error:
            if summary.on_failure == "stop":
                raise
            narrative, problem = None, str(error)
        orders = turn.orders().compacting(len(turn.history), focus)
        policy.compact(turn, replace(orders, narrative=narrative))
        assert turn.fold
        fold = turn.fold
        _file(core, turn, fold)  # for the view's new size
    core.journal.change(lambda db: _save(db, conversation, fold))
    return Folded(turn, conversation, problem)


def _file(core: Core, turn: Turn, fold: Fold) -> str:
    filing = records.filing(turn)()

    def write(db: sa.Connection) -> str:
        lock_owners(db, [turn.owner])
        query = sa.select(messages.c.conversation_id).where(messages.c.link == fold.anchor)
        holder: str | None = db.scalar(query)
        return holder if holder and _is_served(db, holder) else file_history(db, filing)

    return core.journal.change(write)


def _save(db: sa.Connection, conversation: str, fold: Fold) -> None:
    if _is_served(db, conversation):
        # Folding a copy must not change what a running client's model sees.
        fold = replace(fold, anchor=secrets.token_bytes(len(fold.anchor)), basis=None)
    last = db.scalar(sa.select(sa.func.max(folds.c.number)).where(folds.c.anchor == fold.anchor))
    save_fold(db, conversation, replace(fold, number=(last or 0) + 1))


def _is_served(db: sa.Connection, conversation: str) -> bool:
    sent = sa.exists().where(conversations.c.id == conversation, conversations.c.upstream != "")
    answered = sa.exists().where(
        calls.c.conversation_id == conversation, calls.c.purpose == "reply"
    )
    return bool(db.scalar(sa.select(sent | answered)))
