from pathlib import Path

import click

from fanfold.cli import options
from fanfold.cli.stored import open_archive, refuse_overwriting, write_json


@click.command("export")
@options.conversation_id
@options.output
@options.owner
@options.database
def command(id: str, output: Path | None, owner: str, database: str | None) -> None:
    """Print a conversation's originals as a request body."""
    with open_archive(database) as context:
        refuse_overwriting(output, "the archive", context.archive.path)
        request = context.history(id, owner=owner)
    write_json(request.encode(request.entries), output)
