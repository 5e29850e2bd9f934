"""Runs as they are stored: queued, then running, then done, or stopped until they are resumed."""

import secrets
import time
from typing import Any, Literal

import msgspec
import sqlalchemy as sa

from fanfold.archive.drafts import read_draft
from fanfold.archive.spending import Balance, read_balance
from fanfold.archive.statements import records, upsert
from fanfold.fleets import catalog, queue
from fanfold.fleets.catalog import Fleet
from fanfold.fleets.tables import fleets, resumptions, runs
from fanfold.fleets.validation import check_text
from fanfold.team.errors import Conflict, NotFound
from fanfold.team.people import Person

State = Literal["queued", "running", "stopping", "stopped", "done"]

LONGEST_EVENT, LONGEST_KEY = 200_000, 255
PER_PAGE = 50


class Run(msgspec.Struct, frozen=True):
    """A fleet's work on one event."""

    id: str
    fleet: str  # its name
    key: str
    event: str
    sender: str
    version: int
    created: float
    state: State = "queued"
    outcome: str = ""  # the last reply, or why it stopped
    conversation: str | None = None
    turns: int = 0
    seconds: float = 0
    attempt: int = 1

    @property
    def account(self) -> str:
        return f"run {self.id}"

    @property
    def ended(self) -> bool:
        return self.state in ("done", "stopped")


class Claim(msgspec.Struct, frozen=True):
    """A worker's right to a run, until another takes it over."""

    token: str
    run: Run
    fleet: Fleet
    payer: str | None
    briefing: str | None
    turns_before: int = 0  # these two are from before it was last resumed
    seconds_before: float = 0


_RUNS = sa.select(
    *(fleets.c.name.label(name) if name == "fleet" else runs.c[name] for name in Run.__match_args__)
).join_from(runs, fleets)


def start(db: sa.Connection, person: Person, name: str, event: str, key: str) -> tuple[Run, bool]:
    """The run for an event, and whether it is new. It is stored and queued in one transaction."""
    check_text("an event", event, LONGEST_EVENT)
    check_text("the idempotency key", key, LONGEST_KEY)
    catalog.lock(db, person.workspace, name)
    fleet = catalog.find(db, person.workspace, name)
    if earlier := _read(db, _RUNS.where(runs.c.fleet == fleet.id, runs.c.key == key)):
        if earlier[0].event != event:
            raise Conflict("this idempotency key was used for another event")
        return earlier[0], False
    run = Run(secrets.token_hex(8), name, key, event, person.name, fleet.version, time.time())
    row = msgspec.structs.asdict(run) | {"fleet": fleet.id, "payer": _payer(person)}
    db.execute(runs.insert(), row)
    queue.enqueue(db, run.id, run.attempt)
    return run, True


def find(db: sa.Connection, workspace: str, id: str) -> Run:
    if not (found := _read(db, _RUNS.where(fleets.c.workspace == workspace, runs.c.id == id))):
        raise NotFound("there is no such run")
    return found[0]


def newest(db: sa.Connection, workspace: str, name: str | None = None, skip: int = 0) -> list[Run]:
    query = _RUNS.where(fleets.c.workspace == workspace)
    if name:
        query = query.where(runs.c.fleet == catalog.find(db, workspace, name).id)
    return _read(db, query.order_by(runs.c.created.desc()).offset(skip).limit(PER_PAGE))


def balance(db: sa.Connection, run: Run) -> Balance:
    return read_balance(db, run.account, None)


def is_silent(db: sa.Connection, run: Run) -> bool:
    """Whether a running run's provider has sent nothing for a long time."""
    draft = read_draft(db, run.conversation) if run.conversation else None
    return bool(run.state == "running" and draft and draft.silent)


def stop(db: sa.Connection, person: Person, id: str) -> Run:
    """Stops a run. A running one stays `stopping` until its worker has saved it."""
    find(db, person.workspace, id)
    for before, after in (("queued", "stopped"), ("running", "stopping")):
        change = runs.update().filter_by(id=id, state=before)
        db.execute(change.values(state=after, outcome=f"it was stopped by {person.name}"))
    return find(db, person.workspace, id)


def resume(db: sa.Connection, person: Person, id: str) -> Run:
    catalog.lock(db, person.workspace, find(db, person.workspace, id).fleet)
    if (run := find(db, person.workspace, id)).state != "stopped":
        raise Conflict(f"only a stopped run can be resumed, and this one is {run.state}")
    afresh = {"state": "queued", "outcome": "", "payer": _payer(person)}
    so_far = {"run": id, "turns": run.turns, "seconds": run.seconds}
    upsert(db, resumptions, [so_far], replacing=("turns", "seconds"))
    db.execute(runs.update().filter_by(id=id).values(**afresh, attempt=run.attempt + 1))
    queue.enqueue(db, id, run.attempt + 1)
    return find(db, person.workspace, id)


def claim(db: sa.Connection, id: str, attempt: int) -> Claim | None:
    """Takes a run for this worker. None if there is nothing left to do."""
    token, this = secrets.token_hex(8), runs.update().filter_by(id=id, attempt=attempt)
    db.execute(this.filter_by(state="stopping").values(state="stopped", claim=None))
    taken = this.where(runs.c.state.in_(["queued", "running"])).values(state="running", claim=token)
    if not (
        row := db.execute(taken.returning(runs.c.fleet, runs.c.payer, runs.c.briefing)).first()
    ):
        return None
    fleet = records(Fleet, db.execute(fleets.select().filter_by(id=row.fleet)))[0]
    resumed = sa.select(resumptions.c.turns, resumptions.c.seconds).filter_by(run=id)
    before = db.execute(resumed).first() or (0, 0)
    return Claim(token, find(db, fleet.workspace, id), fleet, row.payer, row.briefing, *before)


def save_progress(db: sa.Connection, claim: Claim, **progress: Any) -> bool:
    """Saves a run's progress, and returns whether the worker is to go on."""
    change = _claimed(claim).values(**progress).returning(runs.c.state)
    return bool(db.scalar(change) == "running")


def finish(db: sa.Connection, claim: Claim, state: State, outcome: str | None) -> None:
    """Ends a run. With no outcome, it keeps the one that says who stopped it."""
    said = {} if outcome is None else {"outcome": outcome}
    db.execute(_claimed(claim).values(state=state, claim=None, **said))


def _claimed(claim: Claim) -> sa.Update:
    return runs.update().filter_by(id=claim.run.id, claim=claim.token)


def _payer(person: Person) -> str | None:
    """The person's account, so that a fleet is no way round their limit. The operator has none."""
    return person.owner if person.id else None


def _read(db: sa.Connection, query: sa.Select[Any]) -> list[Run]:
    return records(Run, db.execute(query))
