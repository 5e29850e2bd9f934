"""Conversations in the order in which people look for them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import sqlalchemy as sa

from fanfold.archive.records import Conversation
from fanfold.archive.tables import folds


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


def count_folds(db: sa.Connection) -> dict[str, int]:
    """By conversation, leaving out those that it inherited."""
    query = sa.select(folds.c.conversation_id, sa.func.count()).group_by(folds.c.conversation_id)
    return {row[0]: row[1] for row in db.execute(query)}
