"""Copies transcripts into the archive unchanged: nothing is folded, called or billed.

Like any new messages, they are indexed by an idle server, or else by the first search of them.
"""

from collections import Counter
from dataclasses import dataclass, field

import sqlalchemy as sa
from msgspec.structs import replace

from fanfold.archive.histories import save_history
from fanfold.archive.records import HistoryRecord
from fanfold.archive.tables import conversations, messages
from fanfold.dialects.headers import Session, find_session
from fanfold.engine import Context
from fanfold.errors import InputError
from fanfold.transcripts.finding import File
from fanfold.transcripts.reading import naming_errors
from fanfold.transcripts.transcript import Transcript


@dataclass
class Imported:
    new: list[str] = field(default_factory=list)  # conversations, by their ids in the archive
    extended: list[str] = field(default_factory=list)
    unchanged: int = 0
    messages: int = 0  # added
    skipped: Counter[str] = field(default_factory=Counter)


class Importer:
    def __init__(self, context: Context, owner: str) -> None:
        self.imported = Imported()
        self._context = context
        self._owner = owner
        self._orphans: list[tuple[str, Session, str]] = []

    def add(self, file: File) -> None:
        transcripts = file.read()
        with naming_errors(file.path):
            spoken = list(filter(_has_turns, transcripts))
            if transcripts and not spoken:
                raise InputError("it has only instructions, and no conversation to import")
            for transcript in spoken:
                transcript.times = transcript.times or {0: file.path.stat().st_mtime}
                self._add(transcript)

    def _add(self, transcript: Transcript) -> None:
        self.imported.skipped += transcript.skipped
        if record := self._context.record_of(transcript.request, self._owner):
            self._context.write(lambda db: self._store(db, record, transcript))
        else:
            self.imported.unchanged += 1

    def finish(self) -> Imported:
        """Link each to its parent, whichever came first."""
        self._context.write(self._link_parents)
        return self.imported

    def _store(self, db: sa.Connection, record: HistoryRecord, transcript: Transcript) -> None:
        times, parent = transcript.times.values(), transcript.parent
        ids = {"x-session-id": transcript.id, "x-parent-session-id": parent.id if parent else ""}
        session = find_session(ids)
        spawned = parent is not None and parent.relation == "sub-agent"
        record = replace(
            record,
            title=transcript.heading,
            at=max(times),
            session=session if spawned else Session(session.own),
        )
        latest = db.scalar(sa.select(sa.func.max(messages.c.id))) or 0
        id = save_history(db, record)
        own = messages.c.conversation_id == id
        added = db.execute(sa.select(sa.func.count()).where(own, messages.c.id > latest))
        self.imported.messages += added.scalar_one()
        if db.scalar(sa.select(sa.exists().where(own, messages.c.id <= latest))):
            self.imported.extended.append(id)
            return
        self.imported.new.append(id)
        began = transcript.times.get(parent.shared if parent else 0, min(times))
        db.execute(conversations.update().where(conversations.c.id == id).values(created=began))
        if parent:
            self._orphans.append((id, session, "subagent" if spawned else "fork"))

    def _link_parents(self, db: sa.Connection) -> None:
        c = conversations.c
        for id, session, relation in self._orphans:
            named = sa.select(c.id).where(c.owner == self._owner, c.session == session.parent)
            parent = db.scalar(named.order_by(c.created).limit(1))
            if parent and id not in _ancestry(db, parent):
                unlinked = conversations.update().where(c.id == id, c.parent_id.is_(None))
                db.execute(unlinked.values(parent_id=parent, relation=relation))


def _has_turns(transcript: Transcript) -> bool:
    items = (transcript.request.read(at)[0] for at in range(len(transcript.request.entries)))
    return any(item.role != "system" and item.parts for item in items)


def _ancestry(db: sa.Connection, id: str | None) -> list[str]:
    found = []
    while id and id not in found:
        found.append(id)
        id = db.scalar(sa.select(conversations.c.parent_id).where(conversations.c.id == id))
    return found
