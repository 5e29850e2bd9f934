from fanfold.cli.options import LOCAL, AsJson, Database, Id, Owner, Yes
from fanfold.cli.stored import confirm, existing, report_deleted
from fanfold.cli.terminal import print_json
from fanfold.engine.phrases import count


def command(
    id: Id,
    yes: Yes = False,
    as_json: AsJson = False,
    owner: Owner = LOCAL,
    database: Database = None,
) -> None:
    """Erase a conversation, with its forks and sub-agents."""
    from fanfold.archive.erasure import with_descendants

    with existing(database) as context:
        found = context.conversation(id, owner=owner)
        if not yes:
            others = len(context.read(lambda db: with_descendants(db, [found.id]))) - 1
            also = f", and {count(others, 'conversation')} under it" if others else ""
            size = count(found.length, "message")
            confirm(f'{found.id} "{found.title}"\nErase its {size}{also}, for good?')
        deleted = context.delete(found.id, owner=owner)
    print_json(deleted) if as_json else report_deleted(deleted)
