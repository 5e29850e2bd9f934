from fanfold.cli.layout import heading, paragraph
from fanfold.cli.options import LOCAL, Database, Id, Owner
from fanfold.cli.reports.view import print_view
from fanfold.cli.stored import NEXT_REQUEST, existing
from fanfold.cli.terminal import say


def command(id: Id, owner: Owner = LOCAL, database: Database = None) -> None:
    """Go back one fold and suspend the budget, unless the view wouldn't fit."""
    from fanfold.engine import controls

    with existing(database) as context:
        found = context.conversation(id, owner=owner)
        before = controls.preview(context.core, found).tokens
        turn = controls.undo(context.core, found)
    heading(f"Undid the last fold: {before:,} → {turn.tokens:,} tokens")
    say()
    print_view(turn)
    say()
    suspended = turn.fold and turn.fold.undone
    paragraph(NEXT_REQUEST + " The budget is suspended until the next fold." * bool(suspended))
