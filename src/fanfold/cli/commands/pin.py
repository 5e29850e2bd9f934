import click

from fanfold.cli import options
from fanfold.cli.layout import paragraph
from fanfold.cli.stored import NEXT_REQUEST, open_archive
from fanfold.cli.terminal import say


@click.command("pin")
@options.conversation_id
@click.argument(
    "words", nargs=-1, metavar="[TEXT]...", help="What to keep. Without it, the pins are listed."
)
@options.owner
@options.database
def command(id: str, words: tuple[str, ...], owner: str, database: str | None) -> None:
    """Keep a text, word for word, in every later fold."""
    with open_archive(database) as context:
        found = context.conversation(id, owner=owner)
        if words:
            context.pin(found.id, " ".join(words), owner=owner)
            paragraph(f"Pinned in {found.id}. {NEXT_REQUEST}")
        else:
            pins = context.preview(found.id, owner=owner).pins
            say("\n".join(f"- {pin}" for pin in pins) or "Nothing is pinned.")
