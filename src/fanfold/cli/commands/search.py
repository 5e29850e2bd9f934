from typing import TYPE_CHECKING

import click

from fanfold.cli import options
from fanfold.cli.layout import paragraph
from fanfold.cli.stored import open_archive
from fanfold.cli.terminal import complain, escape_controls, print_json
from fanfold.phrases import ago

if TYPE_CHECKING:
    from fanfold.recall.answering import Hit

_WORTH_TELLING = 5_000  # messages, which take about a second to index


@click.command(
    "search",
    # A query may start with a dash, as the name of a flag does.
    context_settings={"ignore_unknown_options": True},
)
@click.argument(
    "words",
    nargs=-1,
    required=True,
    metavar="QUERY...",
    help="Words, a name, a path or an exact string.",
)
@click.option("--conversation", metavar="ID", help="Search only this conversation.")
@click.option(
    "--limit",
    type=click.IntRange(min=1),
    metavar="N",
    default=10,
    show_default=True,
    help="The most hits to show.",
)
@options.as_json
@options.owner
@options.database
def command(
    words: tuple[str, ...],
    conversation: str | None,
    limit: int,
    as_json: bool,
    owner: str,
    database: str | None,
) -> None:
    """Search the originals of all conversations, folded or not."""
    from fanfold.archive.search.indexing import count_unindexed

    with open_archive(database) as context:
        new = 0 if conversation else context.read(lambda db: count_unindexed(db, owner))
        if new >= _WORTH_TELLING:
            complain(f"indexing {new:,} new messages first")
        hits = context.search(" ".join(words), conversation, owner=owner, limit=limit)
        ids = {hit.conversation for hit in hits if hit.conversation}
        holders = {id: context.conversation(id, owner=owner) for id in ids}
    if as_json:
        print_json(hits)
        return
    if not hits:
        paragraph("No message matches.")
    for number, hit in enumerate(hits):
        holder = holders[hit.conversation or ""]
        place = click.style(f"{holder.id} {hit.ref}", bold=True)
        about = escape_controls(f"{ago(holder.updated)} · {holder.title or '(untitled)'}")
        gap = "\n" if number else ""
        speaker = "tool" if hit.source and hit.role == "user" else hit.role
        click.echo(f"{gap}{place} {speaker}  {click.style(about, dim=True)}")
        if hit.source:
            click.secho(f"  {escape_controls(hit.source[:100])}", fg="cyan")
        click.echo("  " + _highlighted(hit).replace("\n", "\n  "))


def _highlighted(hit: "Hit") -> str:
    shown, done = "", 0
    for start, end in hit.marks:
        shown += escape_controls(hit.excerpt[done:start])
        shown += click.style(escape_controls(hit.excerpt[start:end]), fg="red", bold=True)
        done = end
    return shown + escape_controls(hit.excerpt[done:])
