from typing import TYPE_CHECKING, Annotated

import typer

from fanfold.cli.options import LOCAL, AsJson, Database, Owner
from fanfold.cli.stored import open_archive
from fanfold.cli.terminal import print_json, say
from fanfold.phrases import ago, is_compaction, short

if TYPE_CHECKING:
    from fanfold.archive.records import Conversation
    from fanfold.events import Compacted

CELLS = 10


def command(
    id: Annotated[
        str, typer.Argument(metavar="[ID]", help="A conversation's id, or the start of it.")
    ] = "last",
    as_json: AsJson = False,
    owner: Owner = LOCAL,
    database: Database = None,
) -> None:
    """Print a conversation's gauge and last fold on one line, as for a status bar."""
    from fanfold.archive.conversations import list_conversations
    from fanfold.events import Compacted

    with open_archive(database) as context:
        if id == "last" and not context.read(lambda db: list_conversations(db, owner, limit=1)):
            return print_json(None) if as_json else say("no conversation yet")
        found = context.conversation(id, owner=owner)
        folds = [e for e in context.events(found.id, owner=owner) if isinstance(e, Compacted)]
        if not folds:  # a file's fold was never sent, so it is in no event
            stored = context.folds(found.id, owner=owner)
            made = [
                f
                for last, f in zip([None, *stored], stored, strict=False)
                if is_compaction(f, last)
            ]
            folds = [Compacted(fold.before, fold.after, at=found.updated) for fold in made]
    if as_json:
        gauge = {name: getattr(found, name) for name in ("id", "tokens", "window", "due")}
        last = {n: getattr(folds[-1], n) for n in ("before", "after", "at")} if folds else None
        return print_json({**gauge, "folds": len(folds), "last_fold": last})
    return say(" · ".join([*_gauge(found), _folds(folds)]))


def _gauge(found: "Conversation") -> list[str]:
    share = found.tokens / max(1, found.window)
    filled = min(CELLS, round(share * CELLS))
    bar = "█" * filled + "░" * (CELLS - filled)
    due = [f"folds at {short(found.due)}"] if found.due else []
    return [f"{bar} {share:.0%} {short(found.tokens)}/{short(found.window)}", *due]


def _folds(folds: list["Compacted"]) -> str:
    if not folds:
        return "no fold yet"
    last = folds[-1]
    return f"fold {len(folds)}: {short(last.before)} → {short(last.after)}, {ago(last.at)}"
