"""Records which conversations are setup chats. They stay the person's own, not the fleet's."""

from typing import Any

import sqlalchemy as sa

from fanfold.archive.tables import conversations
from fanfold.fleets.tables import setups
from fanfold.team.people import Person


def add_chat(db: sa.Connection, person: Person, conversation: str, name: str) -> None:
    db.execute(setups.insert().values(conversation=conversation, owner=person.owner, name=name))


def fleet_of(db: sa.Connection, owner: str, conversation: str) -> str | None:
    """The name of the fleet that a chat shapes, if it is a setup chat."""
    query = sa.select(setups.c.name).filter_by(owner=owner, conversation=conversation)
    name: str | None = db.scalar(query)
    return name


def list_chats(db: sa.Connection, person: Person) -> list[sa.Row[Any]]:
    c = conversations.c
    query = sa.select(c.id, c.title, c.updated, setups.c.name).where(
        setups.c.owner == person.owner, setups.c.conversation == c.id
    )
    return list(db.execute(query.order_by(c.updated.desc())))
