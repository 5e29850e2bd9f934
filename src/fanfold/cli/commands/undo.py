import click

from fanfold.cli import options
from fanfold.cli.layout import heading, paragraph
from fanfold.cli.reports.view import print_view
from fanfold.cli.stored import NEXT_REQUEST, open_archive
from fanfold.cli.terminal import say


@click.command("undo")
@options.conversation_id
@click.option("--resume-budget", is_flag=True, help="Undo nothing, and end an undo's suspension.")
@options.owner
@options.database
def command(id: str, resume_budget: bool, owner: str, database: str | None) -> None:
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
