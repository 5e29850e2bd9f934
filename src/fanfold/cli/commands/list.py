from typing import TYPE_CHECKING

import click

from fanfold.cli import options
from fanfold.cli.layout import paragraph, table, width
from fanfold.cli.stored import other_owners, reading_archive
from fanfold.cli.terminal import complain, print_json
from fanfold.phrases import RELATIONS, ago, short

if TYPE_CHECKING:
    from fanfold.archive.records import Conversation

SHOWN = 30
_DEEPEST = 4


@click.command("list")
@click.option(
    "--all", "-a", "everything", is_flag=True, help=f"More than the latest {SHOWN}, on a terminal."
)
@options.as_json
@options.owner
@options.database
def command(everything: bool, as_json: bool, owner: str, database: str | None) -> None:
    """List conversations, with sub-agents and forks under their parent."""
    from fanfold.archive.conversations import check_owner, list_conversations
    from fanfold.archive.listing import count_folds, describe, in_families

    with reading_archive(database) as db:
        listed = list(in_families(list_conversations(db, check_owner(owner))))
        folds = count_folds(db, [found.id for _, found in listed])
        others = other_owners(db, owner)
    if as_json:
        print_json([{**describe(found), "folds": folds.get(found.id, 0)} for _, found in listed])
        return
    if not listed:
        paragraph(
            f"The owner {owner} has no conversations. {others}"
            if others
            else "No conversations yet. They appear once a client talks through `fanfold serve`."
        )
        return
    shown = listed if everything or not width() else listed[:SHOWN]
    rows = [
        (c.id, _title(c, depth), ago(c.updated), f"{c.length:,}", short(c.tokens), str(folded))
        for depth, c in shown
        for folded in [folds.get(c.id, "-")]
    ]
    table([("ID", "Title", "Used", "Msgs", "Tokens", "Folds"), *rows], "<~>>>>")
    if hidden := len(listed) - len(shown):
        paragraph(f"{hidden:,} more with --all", dim=True)
    if others:
        complain(others)


def _title(found: "Conversation", depth: int) -> str:
    title = found.title or "(untitled)"
    if not depth or not found.relation:
        return title
    at = f" at m{found.shared + 1}" if found.relation == "fork" else ""
    return f"{' ' * (min(depth, _DEEPEST) - 1)}└ {RELATIONS[found.relation]}{at}: {title}"
