"""Records which conversations are setup chats. They stay the person's own, not the fleet's."""

from typing import Any, NamedTuple

import sqlalchemy as sa

from fanfold.archive.statements import upsert
from fanfold.archive.tables import conversations
from fanfold.fleets.tables import setup_states, setups
from fanfold.team.people import Person


class Setup(NamedTuple):
    """What a setup chat is for, and how far it has been reviewed."""

    name: str  # of the fleet
    upstream: str = ""  # of a fleet that doesn't exist yet
    reviewed: int = 0  # the chat's length when its instructions were last saved


def save_setup(db: sa.Connection, owner: str, conversation: str, setup: Setup) -> None:
    chat = {"conversation": conversation, "owner": owner, "name": setup.name}
    state = {"conversation": conversation, "upstream": setup.upstream, "reviewed": setup.reviewed}
    upsert(db, setups, [chat], replacing=("name",))
    upsert(db, setup_states, [state], replacing=("upstream", "reviewed"))


def read_setup(db: sa.Connection, owner: str, conversation: str) -> Setup | None:
    """Returns None unless the conversation is one of this owner's setup chats."""
    chat = sa.select(setups.c.name).filter_by(owner=owner, conversation=conversation)
    if not (name := db.scalar(chat)):
        return None
    state = sa.select(setup_states.c.upstream, setup_states.c.reviewed)
    return Setup(name, *db.execute(state.filter_by(conversation=conversation)).first() or ())


def list_chats(db: sa.Connection, person: Person) -> list[sa.Row[Any]]:
    c = conversations.c
    query = sa.select(c.id, c.title, c.updated, setups.c.name).where(
        setups.c.owner == person.owner, setups.c.conversation == c.id
    )
    return list(db.execute(query.order_by(c.updated.desc())))
