"""Checks whether each client really goes through fanfold, and finds the cure where it doesn't."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from fanfold.archive.disk import free_bytes
from fanfold.engine import Context
from fanfold.errors import InputError
from fanfold.phrases import ago, count
from fanfold.settings import Settings
from fanfold.setup.clients import CLIENTS
from fanfold.setup.files import read_file
from fanfold.setup.journal import Journal
from fanfold.setup.launcher import launcher_problem
from fanfold.setup.leftovers import find_leftover
from fanfold.setup.managers import MANAGERS
from fanfold.setup.ports import PortHolder, port_holder
from fanfold.setup.record import SetupRecord, last_request_path
from fanfold.setup.switch import SERVICE, Consent, installed_clients, plain_launch, plan_client

_LITTLE_ROOM = 200_000_000  # bytes


@dataclass
class Diagnosis:
    subject: str
    state: str
    problems: list[str] = field(default_factory=list)  # each with its cure


def check_service(record: SetupRecord | None) -> Diagnosis:
    if not record:
        return Diagnosis(SERVICE, "not installed: `fanfold on` sets it up")
    manager, holder = MANAGERS.get(record.manager), port_holder(record)
    runs = f"started on demand by {manager.name}" if manager else "run by you"
    answers = "answers" if holder is PortHolder.FANFOLD else "does not answer"
    diagnosis = Diagnosis(SERVICE, f"{answers} at {record.url}, {runs}")
    problems = diagnosis.problems
    if holder is PortHolder.NOBODY:
        problems.append(f"nothing listens there: {record.cure}")
    elif holder is PortHolder.OTHER:
        cure = (
            f"run `fanfold on`, and see `{manager.log}`" if manager else "run `fanfold on --port N`"
        )
        problems.append(f"another program may hold its port and get your clients' keys: {cure}")
    if missing := [path for path in Journal().patches(SERVICE) if not path.exists()]:
        problems.append(f"{missing[0]} is gone: run `fanfold on`")
    elif problem := launcher_problem():
        problems.append(f"{problem}: run `fanfold on`")
    if manager and not manager.is_enabled():
        problems.append("it won't be there after the next login: run `fanfold on`")
    return diagnosis


def check_clients(settings: Settings, record: SetupRecord | None) -> list[Diagnosis]:
    on, installed = Journal().owners, installed_clients(settings)
    return [
        _check_client(name, settings, record)
        if name in on
        else _check_off(name, settings)
        if name in installed
        else Diagnosis(name, "not installed")
        for name in CLIENTS
    ]


def check_archive(context: Context) -> Diagnosis:
    if context.archive.in_memory:
        return Diagnosis("archive", "none yet")
    place, held = context.archive.name, count(len(context.conversations()), "conversation")
    size = f"{context.archive.size() / 1e6:,.1f} MB"
    diagnosis = Diagnosis("archive", f"{held} and {size} in {place}")
    if os.path.isfile(place) and (free := free_bytes(Path(place))) < _LITTLE_ROOM:
        diagnosis.problems.append(
            f"its disk has only {free / 1e6:.0f} MB left: free some, as with `fanfold prune`"
        )
    return diagnosis


def _check_off(name: str, settings: Settings) -> Diagnosis:
    try:
        problem = find_leftover(name, plain_launch(settings))
    except InputError as error:
        problem = str(error)
    return Diagnosis(name, f"off: `fanfold on {name}`", [problem] if problem else [])


def _check_client(name: str, settings: Settings, record: SetupRecord | None) -> Diagnosis:
    again = f"run `fanfold on {name}`"
    if not record or name not in record.clients:
        return Diagnosis(name, "half set up", [f"the service has no route for it: {again}"])
    recorded, last = record.clients[name], last_request_path(name)
    used = f"last request {ago(last.stat().st_mtime)}" if last.exists() else "no request yet"
    diagnosis = Diagnosis(name, f"on, {used}" if recorded.routes or recorded.relay else "on")
    if refusal := read_file(last):
        diagnosis.problems.append(refusal)
    try:
        plan = plan_client(name, settings, record, Consent())
        updates = Journal().preview(name, plan.changes)
    except InputError as error:
        diagnosis.problems.append(f"{str(error).rstrip('.')}; or run `fanfold off {name}`")
        return diagnosis
    diagnosis.problems += plan.bypasses
    if not plan.recorded.routes.keys() <= recorded.routes.keys():
        diagnosis.problems.append(
            f"by its settings and this shell, {plan.recorded.destinations}, "
            f"which is not what was recorded: {again}"
        )
    elif updates:
        diagnosis.problems.append(f"{updates[0].path} is not as fanfold needs it: {again}")
    else:
        diagnosis.state += f"; {plan.recorded.destinations}"
    return diagnosis
