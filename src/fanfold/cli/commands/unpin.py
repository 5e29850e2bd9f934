import click

from fanfold.cli import options
from fanfold.cli.layout import paragraph
from fanfold.cli.stored import NEXT_REQUEST, open_archive


@click.command("unpin")
@options.conversation_id
@click.argument(
    "words", nargs=-1, required=True, metavar="TEXT...", help="The pin's text, or the start of it."
)
@options.owner
@options.database
def command(id: str, words: tuple[str, ...], owner: str, database: str | None) -> None:
    """Remove a pin."""
    with open_archive(database) as context:
        removed = context.unpin(id, " ".join(words), owner=owner)
    paragraph(f'Unpinned "{removed}". {NEXT_REQUEST}')
