from fanfold.cli.options import LOCAL, Database, Id, Output, Owner
from fanfold.cli.stored import open_archive, refuse_overwriting, write_json


def command(id: Id, output: Output = None, owner: Owner = LOCAL, database: Database = None) -> None:
    """Print a conversation's originals as a request body."""
    with open_archive(database) as context:
        refuse_overwriting(output, "the archive", context.archive.path)
        request = context.history(id, owner=owner)
    write_json(request.encode(request.entries), output)
