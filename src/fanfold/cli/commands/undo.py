from fanfold.cli.layout import heading, paragraph
from fanfold.cli.options import LOCAL, Database, Id, Owner
from fanfold.cli.reports.view import print_view
from fanfold.cli.stored import NEXT_REQUEST, open_archive
from fanfold.cli.terminal import say


def command(id: Id, owner: Owner = LOCAL, database: Database = None) -> None:
    """Go back one fold and suspend the budget, unless the view wouldn't fit."""
    with open_archive(database) as context:
        found = context.conversation(id, owner=owner)
        before = context.preview(found.id, owner=owner).tokens
        view = context.undo(found.id, owner=owner)
    heading(f"Undid the last fold: {before:,} → {view.tokens:,} tokens")
    say()
    print_view(view)
    say()
    suspended = view.fold and view.fold.undone
    paragraph(NEXT_REQUEST + " The budget is suspended until the next fold." * bool(suspended))
