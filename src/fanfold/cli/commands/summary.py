from typing import Annotated

import typer

from fanfold.cli import editor
from fanfold.cli.layout import paragraph
from fanfold.cli.options import LOCAL, AsJson, Database, Id, Owner
from fanfold.cli.stored import NEXT_REQUEST, open_archive
from fanfold.cli.terminal import complain, print_json, say
from fanfold.items import ref


def command(
    id: Id,
    edit: Annotated[
        bool, typer.Option("--edit", help="Open it, or an empty one, in $VISUAL or $EDITOR.")
    ] = False,
    as_json: AsJson = False,
    owner: Owner = LOCAL,
    database: Database = None,
) -> None:
    """Show or edit a conversation's narrative."""
    with open_archive(database) as context:
        found = context.conversation(id, owner=owner)
        narrative = context.summary(found.id, owner=owner)
        if context.status(found).orders.awaits_narrative and context.settings.summary.enabled:
            complain("a fresh narrative comes with the conversation's next request")
        if edit:
            old = narrative.text.strip() if narrative else ""
            if editor.edit(old, lambda text: context.edit_summary(found.id, text, owner=owner)):
                paragraph(f"Saved. {NEXT_REQUEST} Later narratives keep what you wrote.")
            else:
                paragraph("Nothing was changed.")
        elif as_json:
            print_json(narrative)
        elif narrative:
            author = "Edited by a person" if narrative.edited else "Written by a model"
            typer.secho(f"{author}, up to {ref(narrative.covers - 1)}:", dim=True, err=True)
            say(narrative.text)
        else:
            paragraph(
                f"There is no narrative yet. `fanfold compact {found.id}` asks for one, and "
                "--edit lets you write it."
            )
