"""Lists conversations and their folds as people look for them."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import sqlalchemy as sa

from fanfold.archive import activity, identities
from fanfold.archive import conversations as stored
from fanfold.archive.folds import read_fold
from fanfold.archive.records import Conversation
from fanfold.archive.statements import batches
from fanfold.archive.tables import calls, conversations, events, folds
from fanfold.events import Compacted
from fanfold.folding.types import Fold
from fanfold.phrases import is_compaction

_COMPACTED = '{"kind":"compacted"'  # how such an event starts


def in_families(conversations: Sequence[Conversation]) -> Iterator[tuple[int, Conversation]]:
    """Each with its depth, under its parent. The branch that was used last comes first."""
    by_id = {conversation.id: conversation for conversation in conversations}
    children: defaultdict[str | None, list[Conversation]] = defaultdict(list)
    placed: set[str] = set()
    for newest in sorted(conversations, key=lambda conversation: -conversation.updated):
        found: Conversation | None = newest
        while found and found.id not in placed:
            placed.add(found.id)
            parent = by_id.get(found.parent_id or "")
            children[parent.id if parent else None].append(found)
            found = parent
    waiting = [(0, root) for root in reversed(children[None])]
    while waiting:
        depth, conversation = waiting.pop()
        yield depth, conversation
        waiting += [(depth + 1, child) for child in reversed(children[conversation.id])]


def count_folds(db: sa.Connection, ids: Sequence[str]) -> Counter[str]:
    """Each conversation's compactions, leaving out those that it inherited."""
    counts, key = Counter[str](), events.c.conversation_id
    told = sa.select(key, sa.func.count()).where(events.c.data.startswith(_COMPACTED)).group_by(key)
    handles = sa.select(folds.c.conversation_id, folds.c.handle)
    for batch in batches(ids):
        counts.update({row[0]: row[1] for row in db.execute(told.where(key.in_(batch)))})
        # A file's fold was never sent, so it is in no event.
        silent = folds.c.conversation_id.in_([id for id in batch if id not in counts])
        for id, handle in db.execute(handles.where(silent, folds.c.number == 1)).all():
            if (fold := read_fold(db, handle)) and is_compaction(fold, None):
                counts[id] += 1
    return counts


def was_sent(db: sa.Connection, conversation: Conversation, fold: Fold) -> bool:
    """Whether a fold is in a conversation's requests, and not a saved copy's or a voided one."""
    identity = identities.read_identity(db, conversation.id)
    if identity and identity.rewrites and (basis := fold.basis):
        return bool(stored.find_history(db, basis.link)) or not basis.length
    if not fold.by_hand or stored.find_history(db, fold.anchor):
        return True
    told = activity.read_events(db, conversation.id)
    return any(isinstance(event, Compacted) and event.fold == fold.handle for event in told)


def count_owned(db: sa.Connection) -> dict[str, int]:
    """Every owner that has conversations or usage, by name, with its number of conversations."""
    owner = conversations.c.owner
    counted = db.execute(sa.select(owner, sa.func.count()).where(stored.LISTED).group_by(owner))
    billed = dict.fromkeys(db.scalars(sa.select(calls.c.owner).distinct()), 0)
    return dict(sorted((billed | {row[0]: row[1] for row in counted}).items()))


def name_other_owners(db: sa.Connection, owner: str, most: int = 5) -> str:
    """Names the other owners that have data, as in "a, b and 3 more". Empty if there are none."""
    names = [name for name in count_owned(db) if name != owner]
    return ", ".join(names[:most]) + f" and {len(names) - most:,} more" * (len(names) > most)


def describe(found: Conversation) -> dict[str, Any]:
    """A conversation as programs get it in JSON."""
    same = ("id", "title", "model", "dialect", "relation", "tokens", "window", "created", "updated")
    described = {name: getattr(found, name) for name in same}
    return {**described, "parent": found.parent_id, "messages": found.length}
