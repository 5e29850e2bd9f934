from pathlib import Path
from typing import TYPE_CHECKING

import click

from fanfold.cli import options
from fanfold.cli.layout import paragraph
from fanfold.cli.reading import files_in, finish, progress, skipped_text
from fanfold.cli.terminal import print_json
from fanfold.errors import InputError
from fanfold.phrases import count

if TYPE_CHECKING:
    from fanfold.transcripts.importing import Imported


@click.command("import")
@click.argument(
    "paths",
    nargs=-1,
    required=True,
    type=options.PATH,
    metavar="PATH…",
    help="Transcripts, or folders of them.",
)
@options.as_json
@options.owner
@options.database
def command(paths: tuple[Path, ...], as_json: bool, owner: str, database: str | None) -> None:
    """Copy transcripts into the archive, where they can be searched."""
    from fanfold.engine import Context, read_owner
    from fanfold.transcripts.importing import Importer

    files, errors = files_in(paths), {}
    with (
        Context.stored(**({"database": database} if database else {})) as context,
        progress("Importing", files) as advance,
    ):
        importer = Importer(context, read_owner(owner))
        for file in files:
            try:
                importer.add(file)
            except InputError as error:
                errors[file] = str(error)
            advance(file.size)
        imported = importer.finish()
    read_any = bool(imported.new or imported.extended or imported.unchanged)
    if not (read_any or errors):
        raise InputError(f"there are no transcripts in {', '.join(map(str, paths))}")
    if as_json:
        print_json(
            {**vars(imported), "skipped": dict(imported.skipped), "errors": [*errors.values()]}
        )
    elif read_any:
        _describe(imported)
    finish(errors, read_any)


def _describe(imported: "Imported") -> None:
    kinds = {
        "new": len(imported.new),
        "extended": len(imported.extended),
        "already in the archive": imported.unchanged,
    }
    some = ", ".join(f"{number:,} {kind}" for kind, number in kinds.items() if number)
    read = count(sum(kinds.values()), "conversation")
    paragraph(f"Read {read} ({some}) and added {count(imported.messages, 'message')}.")
    if imported.skipped:
        paragraph(skipped_text(imported.skipped))
    if imported.messages:
        paragraph("See them with `fanfold list`, or try `fanfold search WORDS`.", dim=True)
