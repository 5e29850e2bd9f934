import sys

import click

from fanfold.cli import options
from fanfold.cli.layout import heading, paragraph
from fanfold.cli.stored import confirm
from fanfold.cli.terminal import complain
from fanfold.errors import InputError


@click.command("off")
@options.clients
@options.yes
def command(clients: tuple[str, ...], yes: bool) -> None:
    """Take back what `fanfold on` changed. Your own later edits and the archive stay."""
    from fanfold.cli.reports.setup import show_leftovers, show_outgrown, show_removal
    from fanfold.setup import switch
    from fanfold.setup.journal import exclusively
    from fanfold.setup.record import state_folder

    named, on = switch.known_clients(clients), switch.clients_that_are_on()
    names = [name for name in on if name in named or not named]
    last = names == on and state_folder().exists()
    if not (names or last):
        paragraph(f"Fanfold is off{' for ' * bool(named)}{', '.join(named)}. Nothing was changed.")
        show_outgrown(named)
        sys.exit(int(show_leftovers(named)))
    for owner in [*names, *[switch.SERVICE] * last]:
        show_removal(owner)
    show_outgrown(named)
    if not yes:
        confirm("Make these changes?")

    done = []
    with exclusively():
        for name in names:
            try:
                switch.turn_off(name)
                done.append(name)
            except InputError as error:
                complain(f"{name} is still on: {error}. Fix that, and run `fanfold off` again.")
        if not (still_on := switch.clients_that_are_on()):
            switch.remove_service()
    if done or not still_on:
        which = f" for {', '.join(done)}" if still_on else ""
        heading(f"Fanfold is off{which}. Start any running client again.")
    sys.exit(int(show_leftovers(named) or len(done) < len(names)))
