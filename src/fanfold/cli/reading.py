"""What `import` and `replay` have in common: many files, some of which may be unreadable."""

import sys
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from fanfold.cli.terminal import complain, console
from fanfold.errors import InputError
from fanfold.phrases import count

if TYPE_CHECKING:
    from fanfold.transcripts.finding import File


def files_in(paths: Sequence[Path]) -> list["File"]:
    """List the files at these paths, or with no paths the installed clients' transcripts."""
    from fanfold.transcripts.finding import client_places, find_files

    places = paths or client_places()
    if not (files := find_files(places)):
        raise InputError(f"there are no transcripts in {', '.join(map(str, places))}")
    return files if paths else [file._replace(named=False) for file in files]


@contextmanager
def progress(doing: str, files: list["File"]) -> Iterator[Callable[[float], None]]:
    """Show a bar on standard error, if that is a terminal. Call the result with bytes done."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.progress import Progress

    # With no thread of its own, it is safe to fork beside.
    with Progress(console=console(stderr=True), transient=True, auto_refresh=False) as bar:
        size = sum(file.size for file in files)
        task = bar.add_task(f"{doing} {count(len(files), 'file')}", total=size)
        bar.refresh()
        yield lambda done: bar.update(task, advance=done, refresh=True)


def skipped_text(skipped: Counter[str]) -> str:
    causes = ", ".join(f"{number:,} {cause}" for cause, number in skipped.most_common())
    return f"Skipped {count(skipped.total(), 'record')}: {causes}." if skipped else ""


def finish(errors: Mapping["File", str], read_any: bool) -> None:
    """Print the errors, and exit with 2 if a named file failed or nothing was read."""
    for error in errors.values():
        complain(error)
    if any(file.named for file in errors) or (errors and not read_any):
        sys.exit(2)
