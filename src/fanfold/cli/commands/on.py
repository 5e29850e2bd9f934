import sys
from typing import TYPE_CHECKING

import click

from fanfold.cli import options
from fanfold.cli.layout import heading, paragraph
from fanfold.cli.stored import confirm
from fanfold.cli.terminal import complain
from fanfold.errors import InputError
from fanfold.settings import Settings, load_settings

if TYPE_CHECKING:
    from fanfold.setup.plan import ClientPlan
    from fanfold.setup.record import SetupRecord
    from fanfold.setup.switch import Consent


@click.command("on")
@options.clients
@options.yes
@click.option("--no-service", is_flag=True, help="Install no service: you run `fanfold serve`.")
@click.option(
    "--port",
    type=click.IntRange(1, 65535),
    metavar="PORT",
    help=f"A free one, or {options.DEFAULT_PORT} with --no-service.",
)
@click.option(
    "--give-up-managed-settings",
    is_flag=True,
    help="Use the proxy even if Claude Code loses your organisation's settings.",
)
@click.option(
    "--proxy/--no-proxy",
    default=None,
    help="Without it, Claude Code keeps its own address, and a plug-in supplies its folds.",
)
@click.option(
    "--trust-key",
    multiple=True,
    metavar="ID",
    help="Forward the key that a refusal named, or `any`.",
)
@click.option("--move", is_flag=True, help="Only leave a port that another program has taken.")
def command(
    clients: tuple[str, ...],
    yes: bool,
    no_service: bool,
    port: int | None,
    give_up_managed_settings: bool,
    proxy: bool | None,
    trust_key: tuple[str, ...],
    move: bool,
) -> None:
    """Send your coding agents through fanfold from now on, however they are started."""
    from fanfold.cli.reports.setup import show_client, show_service
    from fanfold.setup import switch
    from fanfold.setup.clients import CLIENTS
    from fanfold.setup.journal import Journal, exclusively

    if move:
        return _move()
    settings = load_settings()
    consent = switch.Consent(give_up_managed_settings, proxy, list(trust_key))
    if trust_key and len(clients) != 1:
        raise InputError("--trust-key is for one client: name it")
    if not (names := switch.known_clients(clients) or switch.installed_clients(settings)):
        raise InputError(f"found none of {', '.join(CLIENTS)}: name the client to set up")
    record = _record(no_service, port)
    plans = _plans(names, settings, record, consent)
    updates = {plan.name: Journal().preview(plan.name, plan.changes) for plan in plans}
    for plan in plans:
        show_client(plan, updates[plan.name])
    show_service(record, settings, for_service := switch.service_updates(record))
    if not yes and (for_service or any(updates.values()) or _widens(plans, record)):
        confirm("Make these changes?")

    done = []
    with exclusively():
        switch.start_service(record)
        for plan in plans:
            try:
                switch.turn_on(plan)
                done.append(plan.name)
            except InputError as error:
                complain(f"{plan.name} is not set up: {error}")
        if not switch.clients_that_are_on():
            switch.remove_service()
    if done:
        _say_done(done, record)
    sys.exit(int(len(done) < len(names)))


def _record(no_service: bool, port: int | None) -> "SetupRecord":
    """The record to go on with: the stored one if there is one, and on a port that can be used."""
    from fanfold.setup.managers import find_manager
    from fanfold.setup.ports import free_port, is_free
    from fanfold.setup.record import SetupRecord, load_record
    from fanfold.setup.switch import usable_port

    stored = load_record()
    if stored and stored.manager and no_service:
        raise InputError("the service is installed: run `fanfold off` before --no-service")
    if no_service or (stored and not stored.manager):
        record = stored or SetupRecord(options.DEFAULT_PORT, "")
    elif not (manager := find_manager()):
        raise InputError(
            "nothing was changed: no service manager (systemd or launchd) runs for you here. "
            "Use `fanfold run`, or add --no-service and keep `fanfold serve` running yourself."
        )
    elif port and not (stored and stored.port == port) and not is_free(port):
        raise InputError(f"nothing was changed: port {port} is in use")
    else:
        record = stored or SetupRecord(free_port(), manager.name)
    record.port = port or (usable_port(record) if stored else record.port)
    return record


def _plans(
    names: list[str], settings: Settings, record: "SetupRecord", consent: "Consent"
) -> list["ClientPlan"]:
    from fanfold.setup.journal import Journal
    from fanfold.setup.switch import plan_client

    plans = []
    for name in names:
        try:
            plan = plan_client(name, settings, record, consent)
            Journal().preview(name, plan.changes)
            plans.append(plan)
        except InputError as error:
            complain(f"{name} is left as it is: {error}")
    if not plans:
        raise InputError("nothing was changed")
    return plans


def _widens(plans: list["ClientPlan"], record: "SetupRecord") -> bool:
    """Whether a key would go where it could not before, though no file changes."""
    return any(
        plan.name not in record.clients or record.clients[plan.name].routes.get(name) != route
        for plan in plans
        for name, route in plan.recorded.routes.items()
    )


def _say_done(names: list[str], record: "SetupRecord") -> None:
    from fanfold.setup.ports import PortHolder, port_holder

    heading(f"Fanfold is on for {', '.join(names)}, from the next start of each.")
    if port_holder(record) is not PortHolder.FANFOLD:
        paragraph(f"Nothing answers at {record.url} yet: {record.cure}.")
    paragraph("`fanfold doctor` checks it, and `fanfold off` takes it back.")


def _move() -> None:
    from fanfold.setup.journal import exclusively
    from fanfold.setup.record import load_record
    from fanfold.setup.switch import move_service

    if not load_record():
        raise InputError("fanfold is off")
    with exclusively():
        if record := load_record():  # unless an `off` held the lock
            move_service(record)
            paragraph(f"The service is at {record.url}.")
