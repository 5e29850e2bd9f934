"""Folding a request that was saved to a file."""

import secrets

import msgspec
import sqlalchemy as sa
from msgspec.structs import replace

from fanfold.archive.filing import file_history
from fanfold.archive.folds import save_fold
from fanfold.archive.records import Filing
from fanfold.archive.tables import calls, conversations, folds, messages
from fanfold.dialects.request import Request
from fanfold.engine import policy, records
from fanfold.engine.core import Core
from fanfold.engine.turn import Turn
from fanfold.engine.upstream import Upstream
from fanfold.errors import SummaryError
from fanfold.folding.fold import Fold


class Folded(msgspec.Struct, frozen=True):
    turn: Turn  # it has no fold if that would have freed nothing; then nothing was archived
    conversation: str | None = None
    problem: str | None = None  # why the summariser gave no narrative


def fold_saved(core: Core, request: Request, owner: str, focus: str = "") -> Folded:
    """Fold afresh, whatever the size, and archive the originals so that the fold's refs resolve.

    The text goes to no model but a summariser that is named in the settings.
    """

    def fresh() -> Turn:
        return Turn(core, request, owner, Upstream(), preview=True)

    turn, problem, summary = fresh(), None, core.settings.summary
    if not turn.compact(focus):
        return Folded(turn)
    if summary.enabled and summary.model:
        try:
            narrative = core.narrator.narrate(turn := fresh(), focus)
        except SummaryError as error:
            if summary.on_failure == "stop":
                raise
            narrative, problem = None, str(error)
        orders = turn.orders().compacting(len(turn.history), focus)
        policy.compact(turn, replace(orders, narrative=narrative))
    if not (fold := turn.fold):
        return Folded(turn)
    filing = records.filing(turn)()
    turn.thread.conversation = core.journal.change(lambda db: _archive(db, filing, fold))
    return Folded(turn, turn.thread.conversation, problem)


def _archive(db: sa.Connection, filing: Filing, fold: Fold) -> str:
    holder = sa.select(messages.c.conversation_id).where(messages.c.link == fold.anchor)
    conversation: str | None = db.scalar(holder)
    if not (conversation and _is_served(db, conversation)):
        conversation = file_history(db, filing)
    if _is_served(db, conversation):
        # Folding a copy must not change what a running client's model sees.
        fold = replace(fold, anchor=secrets.token_bytes(len(fold.anchor)))
    last = db.scalar(sa.select(sa.func.max(folds.c.number)).where(folds.c.anchor == fold.anchor))
    save_fold(db, conversation, replace(fold, number=(last or 0) + 1))
    return conversation


def _is_served(db: sa.Connection, conversation: str) -> bool:
    sent = sa.exists().where(conversations.c.id == conversation, conversations.c.upstream != "")
    answered = sa.exists().where(
        calls.c.conversation_id == conversation, calls.c.purpose == "reply"
    )
    return bool(db.scalar(sa.select(sent | answered)))
