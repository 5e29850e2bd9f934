"""Keys, invitations and console sessions. Each is shown once, and only its hash is stored."""

import hashlib
import secrets
import time
from typing import Literal

import msgspec
import sqlalchemy as sa

from fanfold.archive.statements import records
from fanfold.team.errors import NotFound
from fanfold.team.people import Person
from fanfold.team.tables import keys, people

Kind = Literal["key", "invitation", "session"]

LIFETIMES: dict[Kind, int] = {"invitation": 7 * 24 * 3600, "session": 12 * 3600}
_PREFIXES: dict[Kind, str] = {"key": "sk-ff-", "invitation": "join-", "session": ""}
_ID_BYTES = 6

_VALID = (
    (keys.c.digest == sa.bindparam("hashed"))
    & (keys.c.kind == sa.bindparam("wanted"))
    & (keys.c.expires.is_(None) | (keys.c.expires > sa.bindparam("now")))
)
_HOLDER = sa.select(people).join(keys).where(_VALID)


class Key(msgspec.Struct, frozen=True):
    """An API key as it is listed, without its secret."""

    id: str  # the secret's first characters after its prefix
    person: str
    created: float


class Invitation(msgspec.Struct, frozen=True):
    """An invitation that has not been used, without its secret."""

    person: str
    created: float
    expired: bool


def issue(db: sa.Connection, person: str, kind: Kind = "key", parent: str | None = None) -> str:
    id, now = secrets.token_hex(_ID_BYTES), time.time()
    secret = _PREFIXES[kind] + id + secrets.token_hex(24)
    expires = now + LIFETIMES[kind] if kind in LIFETIMES else None
    row = {"id": id, "person": person, "kind": kind, "created": now, "expires": expires}
    db.execute(keys.delete().where(keys.c.person == person, keys.c.expires < now))
    if kind != "session":  # an earlier invitation would be a way in for whoever else holds it
        db.execute(keys.delete().filter_by(person=person, kind="invitation"))
    db.execute(keys.insert().values(digest=_digest(secret), parent=parent, **row))
    return secret


def id_of(key: str) -> str:
    """A key's id, from the whole key, its start, or the id itself."""
    return key.strip().removeprefix(_PREFIXES["key"])[: 2 * _ID_BYTES]


def holder(db: sa.Connection, secret: str, kind: Kind = "key") -> Person | None:
    return next(iter(records(Person, db.execute(_HOLDER, _matching(secret, kind)))), None)


def redeem(db: sa.Connection, invitation: str) -> str | None:
    """Exchanges an invitation for a first key, once, so the inviter never holds that key."""
    used = keys.delete().where(_VALID).returning(keys.c.person)
    person = db.scalar(used, _matching(invitation, "invitation"))
    return person and issue(db, person)


def start_session(db: sa.Connection, key: str) -> str | None:
    """Starts a console session, which ends when the key is revoked."""
    found = db.execute(keys.select().where(_VALID), _matching(key, "key")).first()
    return issue(db, found.person, "session", found.id) if found else None


def end_session(db: sa.Connection, session: str) -> None:
    db.execute(keys.delete().where(_VALID), _matching(session, "session"))


def list_keys(db: sa.Connection, workspace: str) -> list[Key]:
    query = sa.select(keys.c.id, keys.c.person, keys.c.created).join(people)
    query = query.where(people.c.workspace == workspace, keys.c.kind == "key")
    return records(Key, db.execute(query.order_by(keys.c.created)))


def list_invitations(db: sa.Connection, workspace: str) -> list[Invitation]:
    """The invitations of the people who have yet to join."""
    joined = sa.select(keys.c.person).filter_by(kind="key")
    expired = (keys.c.expires <= time.time()).label("expired")
    query = sa.select(keys.c.person, keys.c.created, expired).join(people)
    query = query.where(people.c.workspace == workspace, keys.c.kind == "invitation")
    return records(Invitation, db.execute(query.where(keys.c.person.not_in(joined))))


def withdraw_invitation(db: sa.Connection, person: str) -> bool:
    """Whether there was one. As with `redeem`, only one of two callers can get it."""
    return bool(db.execute(keys.delete().filter_by(person=person, kind="invitation")).rowcount)


def revoke(db: sa.Connection, among: list[Key], id: str) -> None:
    if all(key.id != id for key in among):
        raise NotFound("there is no such key")
    db.execute(keys.delete().filter_by(id=id))


def _matching(secret: str, kind: Kind) -> dict[str, object]:
    return {"hashed": _digest(secret.strip()), "wanted": kind, "now": time.time()}


def _digest(secret: str) -> str:
    """Hashes a secret. It has 192 random bits, so a slow hash would add nothing."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
