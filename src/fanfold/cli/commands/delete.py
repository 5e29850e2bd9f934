import click

from fanfold.cli import options
from fanfold.cli.stored import confirm, named, open_archive, report_deleted
from fanfold.cli.terminal import print_json
from fanfold.phrases import count


@click.command("delete")
@options.conversation_id
@options.yes
@options.as_json
@options.owner
@options.database
def command(id: str, yes: bool, as_json: bool, owner: str, database: str | None) -> None:
    """Erase a conversation, with its forks and sub-agents."""
    with open_archive(database) as context:
        found = context.conversation(id, owner=owner)
        under = context.descendants(found.id, owner=owner)
        if not yes:
            also = f", and {count(len(under), 'conversation')} under it" if under else ""
            size = count(found.length, "message")
            confirm(f"{named([found, *under])}\nErase its {size}{also}, for good?")
        deleted = context.delete(found.id, owner=owner, along={child.id for child in under})
    print_json(deleted) if as_json else report_deleted(deleted)
