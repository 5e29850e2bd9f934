from typing import TYPE_CHECKING

import click

from fanfold.cli import options
from fanfold.cli.stored import open_archive
from fanfold.cli.terminal import print_json
from fanfold.phrases import is_compaction
from fanfold.status.client import read_client
from fanfold.status.line import describe, describe_session
from fanfold.status.reading import FoldSizes, Reading, read_latest

if TYPE_CHECKING:
    from fanfold.engine import Context


@click.command("status")
@click.argument(
    "id",
    required=False,
    help="A conversation's id, or the start of it. Without it, the session that the JSON "
    "on standard input names, or else `last`.",
)
@options.as_json
@options.owner
@options.database
def command(id: str | None, as_json: bool, owner: str, database: str | None) -> None:
    """Print a conversation's gauge and last fold on one line, as for a status bar."""
    from fanfold.plugins.sessions import plain_sql

    client = None if id else read_client()
    with open_archive(database) as context:
        query = plain_sql(context)
        if client and not as_json:
            return print(describe_session(query, owner, client))
        match = {"session": client.session} if client else {}
        if id and id != "last":
            match = {"id": context.conversation(id, owner=owner).id}
        reading = read_latest(query, owner, **match)
        if reading and not reading.folds:
            reading = _with_unsent_folds(context, reading, owner)
    if not as_json:
        return print(describe(reading))
    if not reading:
        return print_json(None)
    last = reading.folds[-1]._asdict() if reading.folds else None
    return print_json({**reading._asdict(), "folds": len(reading.folds), "last_fold": last})


def _with_unsent_folds(context: "Context", reading: Reading, owner: str) -> Reading:
    """A file's fold was never sent, so it is in no event."""
    stored = context.folds(reading.id, owner=owner)
    at = context.conversation(reading.id, owner=owner).updated
    made = [f for last, f in zip([None, *stored], stored, strict=False) if is_compaction(f, last)]
    return reading._replace(folds=[FoldSizes(fold.before, fold.after, at) for fold in made])
