import click

from fanfold.cli import editor, options
from fanfold.cli.layout import paragraph
from fanfold.cli.stored import NEXT_REQUEST, open_archive
from fanfold.cli.terminal import complain, print_json, say
from fanfold.items import ref


@click.command("summary")
@options.conversation_id
@click.option("--edit", is_flag=True, help="Open it, or an empty one, in $VISUAL or $EDITOR.")
@options.as_json
@options.owner
@options.database
def command(id: str, edit: bool, as_json: bool, owner: str, database: str | None) -> None:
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
            click.secho(f"{author}, up to {ref(narrative.covers - 1)}:", dim=True, err=True)
            say(narrative.text)
        else:
            paragraph(
                f"There is no narrative yet. `fanfold compact {found.id}` asks for one, and "
                "--edit lets you write it."
            )
