from typing import Annotated

import typer

from fanfold.cli.layout import paragraph
from fanfold.cli.options import LOCAL, Database, Id, Owner
from fanfold.cli.stored import NEXT_REQUEST, open_archive


def command(
    id: Id,
    words: Annotated[
        list[str], typer.Argument(metavar="TEXT", help="The pin's text, or the start of it.")
    ],
    owner: Owner = LOCAL,
    database: Database = None,
) -> None:
    """Remove a pin."""
    with open_archive(database) as context:
        removed = context.unpin(id, " ".join(words), owner=owner)
    paragraph(f'Unpinned "{removed}". {NEXT_REQUEST}')
