from typing import Annotated

import typer

from fanfold.cli.layout import heading, paragraph
from fanfold.cli.options import LOCAL, Database, Id, Owner
from fanfold.cli.reports.view import print_view
from fanfold.cli.stored import NEXT_REQUEST, open_archive
from fanfold.cli.terminal import say


def command(
    id: Id,
    resume_budget: Annotated[
        bool, typer.Option("--resume-budget", help="Undo nothing, and end an undo's suspension.")
    ] = False,
    owner: Owner = LOCAL,
    database: Database = None,
) -> None:
    """Go back one fold and suspend the budget, unless the view wouldn't fit."""
    with open_archive(database) as context:
        found = context.conversation(id, owner=owner)
        if resume_budget:
            context.resume_budget(found.id, owner=owner)
            paragraph(f"The budget is resumed. {NEXT_REQUEST}")
            return
        before = context.preview(found.id, owner=owner).tokens
        view = context.undo(found.id, owner=owner)
    heading(f"Undid the last fold: {before:,} → {view.tokens:,} tokens")
    say()
    print_view(view)
    say()
    paragraph(NEXT_REQUEST)
    if view.fold and view.fold.suspended:
        paragraph(
            "The budget is suspended until the next fold, or until "
            f"`fanfold undo {found.id} --resume-budget`."
        )
