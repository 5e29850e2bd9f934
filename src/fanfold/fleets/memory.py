"""Findings that outlive a run. A memory is named like the account of its fleet or workspace."""

import time

import msgspec
import sqlalchemy as sa

from fanfold.archive.search.query import Query
from fanfold.archive.search.searcher import search_items
from fanfold.archive.statements import insert, lock_owners, records
from fanfold.errors import InputError
from fanfold.fleets import catalog
from fanfold.fleets.tables import findings
from fanfold.fleets.validation import check_text
from fanfold.items import Item, Part
from fanfold.secrets import mask
from fanfold.team.errors import Conflict, NotFound
from fanfold.team.owners import workspace_account

LONGEST_KEY, LONGEST_TEXT, MOST_FINDINGS = 100, 4_000, 1_000
HITS = 10  # that a search shows


class Finding(msgspec.Struct, frozen=True):
    """One saved text in a memory, under its key."""

    memory: str
    key: str
    text: str
    author: str
    updated: float

    @property
    def id(self) -> str:
        """The key, in a form that suits an element of a page."""
        return self.key.encode().hex()


def name_of(db: sa.Connection, workspace: str, fleet: str | None) -> str:
    """The memory of a fleet, or with none of the workspace."""
    return catalog.find(db, workspace, fleet).owner if fleet else workspace_account(workspace)


def read(db: sa.Connection, memories: list[str], query: str = "") -> list[Finding]:
    """All matches for a query, the best first, or else all findings, the newest first."""
    rows = findings.select().where(findings.c.memory.in_(memories))
    every = records(Finding, db.execute(rows.order_by(findings.c.updated.desc())))
    if not (every and query.strip()):
        return every
    items = [Item("user", (Part("text", f"{one.key}\n{one.text}"),)) for one in every]
    return [every[hit.position] for hit in search_items(items, Query(query), len(items)).found]


def check_unchanged(db: sa.Connection, memory: str, key: object, seen: str) -> None:
    """Refuses if a key holds another finding than the one updated at `seen`, and locks it."""
    lock_owners(db, [memory])
    for now in records(
        Finding, db.execute(findings.select().filter_by(memory=memory, key=_key(key)))
    ):
        if str(now.updated) != seen:
            what = "has changed since this page showed it" if seen else "is there already"
            says = f"As {now.author} saved it, it says: “{now.text}”"
            raise Conflict(f"the finding {now.key} {what}. {says}")


def save(db: sa.Connection, memory: str, key: object, text: object, author: str) -> str:
    """Saves a finding over what its key held, and returns the key. Credentials are masked."""
    name = _key(key)
    lock_owners(db, [memory])
    others = sa.select(sa.func.count()).where(findings.c.memory == memory, findings.c.key != name)
    if db.execute(others).scalar_one() >= MOST_FINDINGS:
        raise InputError(f"this memory is full at {MOST_FINDINGS:,} findings: forget some first")
    masked = mask(check_text("a finding", text, LONGEST_TEXT))
    row = {"text": masked, "author": author, "updated": time.time()}
    new = insert(db, findings).values(memory=memory, key=name, **row)
    db.execute(new.on_conflict_do_update(index_elements=["memory", "key"], set_=row))
    return name


def forget(db: sa.Connection, memory: str, key: object) -> None:
    if not db.execute(findings.delete().filter_by(memory=memory, key=_key(key))).rowcount:
        raise NotFound("there is no finding with that key")


def _key(given: object) -> str:
    return mask(" ".join(check_text("a finding's key", given, LONGEST_KEY).split()))
