"""Turns fanfold on and off. The service comes first and goes last, so no client is stranded."""

import copy
import os
import re
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.request import getproxies_environment

from fanfold.errors import FanfoldError, InputError
from fanfold.proxy.clients import Launch
from fanfold.proxy.routing import Router, join
from fanfold.settings import Settings
from fanfold.setup.changes import AddFile
from fanfold.setup.clients import CLIENTS
from fanfold.setup.files import read_file
from fanfold.setup.journal import FileUpdate, Journal
from fanfold.setup.launcher import launcher_file, launcher_path
from fanfold.setup.leftovers import find_leftover
from fanfold.setup.managers import MANAGERS
from fanfold.setup.plan import ClientPlan, RecordingRouter
from fanfold.setup.ports import PortHolder, free_port, is_free, port_holder
from fanfold.setup.record import (
    ANY_KEY,
    HOST,
    ROUTED_URL,
    ClientRecord,
    KeyCheck,
    SetupRecord,
    last_request_path,
    load_record,
    state_folder,
)

SERVICE = "service"  # as an owner in the journal


@dataclass
class Consent:
    """What the user's flags ask for."""

    give_up_managed: bool = False
    proxy: bool | None = None  # None: as before
    keys: Sequence[str] = field(default_factory=list)  # fingerprints to trust

    def __post_init__(self) -> None:
        if not all(re.fullmatch(f"{ANY_KEY}|[0-9a-f]{{12}}", key) for key in self.keys):
            raise InputError("--trust-key takes `any` or the 12 characters in a refusal, not a key")


def known_clients(names: Sequence[str] | None) -> list[str]:
    given = list(dict.fromkeys(name.lower() for name in names or ()))
    if unknown := [name for name in given if name not in CLIENTS]:
        raise InputError(f"{unknown[0]!r} is not one of {', '.join(CLIENTS)}")
    return given


def installed_clients(settings: Settings) -> list[str]:
    """Those with a command or a settings folder: an editor's extension brings its own program."""
    launch = plain_launch(settings)
    return [n for n, c in CLIENTS.items() if shutil.which(n) or os.path.isdir(c.folder(launch))]


def plan_client(name: str, settings: Settings, record: SetupRecord, consent: Consent) -> ClientPlan:
    """Raises `InputError`, with the cure, if the client can't be set up."""
    proxies = getproxies_environment()  # some clients use HTTPS_PROXY for plain HTTP too
    exempt = proxies.get("no", "").replace(",", " ").split()
    if {"http", "https", "all"} & proxies.keys() and not {HOST, "*"} & set(exempt):
        raise InputError(
            "it would send its requests for fanfold to your network's proxy: "
            f"add {HOST} to NO_PROXY in your shell's profile"
        )
    old = record.clients.get(name, ClientRecord())
    recorded = ClientRecord(gave_up_managed=consent.give_up_managed or old.gave_up_managed)
    recorded.proxy = old.proxy if consent.proxy is None else consent.proxy
    router = RecordingRouter(settings, record, name, recorded)
    plan = ClientPlan(name, plain_launch(settings, name, router, record.url), record, recorded)
    if leftover := find_leftover(name, plan.launch):
        raise InputError(leftover)
    see_through(plan.launch)
    CLIENTS[name].plan(plan)
    for route_name, route in recorded.routes.items():
        # A key that was trusted stays so, though this shell may not have it.
        if checks := [r.keys for r in (old.routes.get(route_name), route) if r and r.keys]:
            known = [*(key for check in checks for key in check.fingerprints), *consent.keys]
            route.keys = KeyCheck(list(dict.fromkeys(known)), checks[-1].vendors)
    return plan


def see_through(launch: Launch) -> None:
    """Has a launch find the upstreams that the client had before `on`, in place of the service."""
    launch.originals = Journal().originals()
    record = load_record() or SetupRecord(0, "")
    routes = {name: r for client in record.clients.values() for name, r in client.routes.items()}
    # A client passes the variables in its settings on to the commands that it runs.
    for variable, value in launch.environment.items():
        if (match := ROUTED_URL.match(value)) and (route := routes.get(match[1])):
            launch.environment[variable] = join(route.base, f"{route.suffix}/").removesuffix("/")


def service_updates(record: SetupRecord) -> list[FileUpdate]:
    return Journal().preview(SERVICE, _service_files(record))


def start_service(record: SetupRecord) -> None:
    """Installs and starts it, at the record's port. A first attempt that fails leaves nothing."""
    stored, manager = load_record(), MANAGERS.get(record.manager)
    if stored and (stored.secret, stored.clients) != (record.secret, record.clients):
        raise InputError("another `fanfold on` or `off` ran meanwhile: run this one again")
    try:
        record.save()
        if not manager and port_holder(record) is PortHolder.OTHER:
            (stored or record).save()
            raise InputError(
                f"port {record.port} is in use, and not by your `fanfold serve`: give --port"
            )
        _install(record, _service_files(record))
        if manager and port_holder(record) is PortHolder.OTHER:
            raise FanfoldError(f"the service doesn't answer: see `{manager.log}`")
    except FanfoldError:
        if not clients_that_are_on():
            remove_service()
        raise


def turn_on(plan: ClientPlan) -> None:
    """Changes the client's files: all of them, or none if this is its first time."""
    record, journal = plan.record, Journal()
    was_on = plan.name in journal.owners
    earlier = record.clients.get(plan.name, ClientRecord()).routes
    record.clients[plan.name] = copy.deepcopy(plan.recorded)
    record.clients[plan.name].routes = earlier | plan.recorded.routes
    record.save()
    try:
        journal.apply(plan.name, plan.changes)
    except InputError:
        if not was_on:
            turn_off(plan.name)
            del record.clients[plan.name]
        raise
    last_request_path(plan.name).unlink(missing_ok=True)


def turn_off(name: str) -> None:
    Journal().apply(name, [])
    with suppress(InputError):  # a damaged record is no reason to stay on
        if (record := load_record()) and record.clients.pop(name, None):
            record.save()


def remove_service() -> None:
    journal = Journal()
    paths = journal.patches(SERVICE)
    managers = [m for m in MANAGERS.values() if any(path.suffix == m.suffix for path in paths)]
    for manager in managers:
        manager.stop()
    journal.apply(SERVICE, [])
    for manager in managers:
        manager.forget()
    shutil.rmtree(state_folder(), ignore_errors=True)


def clients_that_are_on() -> list[str]:
    return [owner for owner in Journal().owners if owner != SERVICE]


def usable_port(record: SetupRecord) -> int:
    """The service's port or, if another program has taken it, a free one."""
    if not record.manager or (holder := port_holder(record)) is PortHolder.FANFOLD:
        return record.port
    return record.port if holder is PortHolder.NOBODY and is_free(record.port) else free_port()


def move_service(record: SetupRecord) -> None:
    """Takes the service and its clients off a port that is taken, and changes nothing else."""
    record.port = usable_port(record)
    record.save()
    # The manager runs this, without the variables of the user's shell.
    launcher = AddFile(launcher_path(), read_file(launcher_path()) or "", 0o700)
    _install(record, [launcher, *_service_files(record)[1:]])


def _install(record: SetupRecord, files: Sequence[AddFile]) -> None:
    journal = Journal()
    for name in clients_that_are_on():  # first, since a stranger may have their old port
        journal.readdress(name, record.url)
    changed = bool(journal.preview(SERVICE, files))
    journal.apply(SERVICE, files)
    if manager := MANAGERS.get(record.manager):
        # A run that was killed here has left the files changed, and the old port open.
        manager.start(again=changed or port_holder(record) is not PortHolder.FANFOLD)


def _service_files(record: SetupRecord) -> list[AddFile]:
    """The launcher, and then the manager's."""
    manager = MANAGERS.get(record.manager)
    return [launcher_file(), *(manager.files(record.port) if manager else ())]


def plain_launch(
    settings: Settings, name: str = "", router: Router | None = None, url: str = ""
) -> Launch:
    """A start of a client with no arguments, in this shell."""
    return Launch(name, [], settings, router or Router({}, None), url, Path(os.devnull))
