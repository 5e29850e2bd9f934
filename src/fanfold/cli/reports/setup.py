"""What `fanfold on` and `fanfold off` are about to do."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from fanfold.cli.layout import heading, paragraph
from fanfold.cli.stored import open_archive
from fanfold.cli.terminal import complain, say
from fanfold.errors import FanfoldError, InputError
from fanfold.phrases import ago, short
from fanfold.settings import Settings, without_secrets
from fanfold.setup.clients import CLIENTS
from fanfold.setup.files import read_file
from fanfold.setup.journal import FileUpdate, Journal
from fanfold.setup.launcher import carried_variables
from fanfold.setup.leftovers import find_leftover
from fanfold.setup.outgrown import find_outgrown
from fanfold.setup.patches import KeyEdit
from fanfold.setup.plan import ClientPlan
from fanfold.setup.record import SetupRecord
from fanfold.setup.switch import plain_launch


def show_client(plan: ClientPlan, updates: Sequence[FileUpdate]) -> None:
    heading(f"{plan.name}: {plan.recorded.destinations}")
    _show_updates(updates)
    for note in (*plan.notes, *plan.bypasses):
        say(f"  Note: {note.rstrip('.')}.")


def show_service(record: SetupRecord, settings: Settings, updates: Sequence[FileUpdate]) -> None:
    runs = f"{record.manager} starts it on demand" if record.manager else "you run `fanfold serve`"
    heading(f"service: {runs}, at {record.url}")
    _show_updates(updates)
    if record.manager and (names := carried_variables()):
        say(f"  It gets this shell's {', '.join(names)}.")
    if record.manager and (variable := settings.summary.key_variable):
        say(f"  Note: {variable} is not copied: for narratives, give it to {record.manager}.")


def show_removal(owner: str) -> None:
    heading(f"{owner}:")
    journal = Journal()
    try:
        updates = {update.path: update for update in journal.preview(owner, [])}
    except InputError as error:
        return say(f"  {error}")
    for path, patch in journal.patches(owner).items():
        if not (update := updates.get(path)):
            if not patch.edits and read_file(path) is not None:
                say(f"  keep {tidy(path)}, which you have changed")
        elif update.target is None:
            say(f"  delete {tidy(path)}")
        elif update.target == patch.before:
            say(f"  restore {tidy(path)}")
        else:
            say(f"  take fanfold out of {tidy(path)}, and keep its later edits")
    return None


def show_outgrown(clients: Sequence[str]) -> None:
    """Lists the sessions of these clients, or with none of all, that have to be handed back."""
    try:
        with open_archive() as context:
            every = list(find_outgrown(context, plain_launch(context.settings)))
    except FanfoldError as error:
        return complain(f"can't tell which sessions have outgrown their window: {error}")
    if sessions := [s for s in every if not clients or s.client in (*clients, None)]:
        heading("These sessions have outgrown their window.")
        paragraph("To go on with one without fanfold, first run its command in its project.")
    for session in sessions:
        found = session.conversation
        say(f'  "{found.title}", {short(session.tokens)} tokens, {ago(found.updated)}')
        say(f"    {session.command}")
    return None


def show_leftovers(clients: Sequence[str]) -> bool:
    """Names the addresses that `off` could not take out, and returns whether there are any."""
    launch, found = plain_launch(Settings()), False
    for name in clients or CLIENTS:
        with suppress(InputError):  # nor can the client read that file
            if leftover := find_leftover(name, launch):
                complain(f"{name}: {leftover}")
                found = True
    return found


def tidy(path: Path) -> str:
    return f"~/{path.relative_to(Path.home())}" if path.is_relative_to(Path.home()) else str(path)


def _show_updates(updates: Sequence[FileUpdate]) -> None:
    if not updates:
        say("  no file needs to change")
    for update in updates:
        verb = "add" if update.current is None else "delete" if update.target is None else "edit"
        say(f"  {verb} {tidy(update.path)}")
        for edit in update.patch.edits if update.patch else ():
            say("    " + " ".join(_describe(edit)))


def _describe(edit: KeyEdit) -> Iterator[str]:
    """Only what changes is shown, since the lines around it may hold keys."""
    yield f"{'.'.join(edit.keys)} {'+=' if edit.in_list else '='} {_shown(edit.value)}"
    if edit.previous:
        yield f"(was {_shown(edit.previous) if isinstance(edit.previous, str) else 'your own'})"


def _shown(value: Any) -> str:
    return json.dumps(
        without_secrets(value) if isinstance(value, str) else value, ensure_ascii=False
    )
