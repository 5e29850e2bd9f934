"""What the commands on stored conversations have in common."""

import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from fanfold.cli.layout import paragraph
from fanfold.cli.terminal import complain, escape_controls
from fanfold.errors import InputError
from fanfold.phrases import RELATIONS, count
from fanfold.settings import Settings, load_settings, replace_file

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from fanfold.archive.records import Conversation, Deleted
    from fanfold.engine import Context

NEXT_REQUEST = "It takes effect at the conversation's next request."

# JSON lets these stand unescaped in a string, and a terminal would obey them.
_UNESCAPED = re.compile(r"[\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def is_id(name: str) -> bool:
    """Whether an argument that may name a file or a conversation names a conversation."""
    return bool(re.fullmatch(r"last|[0-9a-fA-F]{1,32}", name)) and not Path(name).is_file()


def open_archive(database: str | None = None, **given: object) -> "Context":
    """Open a context on the archive. If there is no archive yet, none is created."""
    from fanfold.engine import Context

    settings = load_settings(**given, **({"database": database} if database else {}))
    return Context(archive=_existing_archive(settings), settings=settings)


@contextmanager
def reading_archive(database: str | None) -> Iterator["Connection"]:
    """Like `open_archive`, for a command that only runs queries and need not load the engine."""
    from fanfold.archive.database import Archive

    settings = load_settings(**({"database": database} if database else {}))
    with closing(Archive(_existing_archive(settings))) as archive, archive.reading() as db:
        yield db


def _existing_archive(settings: Settings) -> str | None:
    place = settings.archive_place
    if "://" in place or os.path.lexists(os.path.expanduser(place)):
        return place
    if settings.database:
        raise InputError(f"there is no archive at {place} ({settings.source('database')})")
    return None


def other_owners(db: "Connection", owner: str) -> str:
    """Says who else has data in the archive, if anyone."""
    from fanfold.archive.listing import name_other_owners

    names = name_other_owners(db, owner)
    return names and f"Other owners have data: {names}. Choose one with --owner."


def confirm(question: str) -> None:
    """Ask a question, and exit unless the answer is yes."""
    sys.stdout.flush()  # into a pipe, what is asked about would come after the question
    print(f"{escape_controls(question)} [y/N] ", end="", file=sys.stderr, flush=True)
    answer = sys.stdin.readline()
    if not (answer and sys.stdin.isatty()):
        print(file=sys.stderr)
    if not answer:
        raise InputError("nothing was changed: there was no answer; add --yes to go ahead")
    if answer.strip().lower() not in ("y", "yes"):
        complain("nothing was changed")
        sys.exit(1)


def write_json(body: bytes, output: Path | None) -> None:
    """Write JSON to a private file, or else to standard output."""
    if output is None or str(output) == "-":
        if sys.stdout.isatty():
            body = _UNESCAPED.sub(lambda match: f"\\u{ord(match[0]):04x}", body.decode()).encode()
        sys.stdout.flush()
        sys.stdout.buffer.write(body + b"\n")
    elif output.exists() and not output.is_file():  # a pipe or a device stays what it is
        try:
            output.write_bytes(body + b"\n")
        except OSError as error:
            raise InputError(f"can't write {output}: {error.strerror}") from error
    else:
        replace_file(output, body + b"\n")


def refuse_overwriting(output: Path | None, what: str, path: Path | None) -> None:
    if output and path and output.exists() and path.exists() and output.samefile(path):
        raise InputError(f"{output} is {what}, which is never overwritten: choose another name")


def named(conversations: Iterable["Conversation"]) -> str:
    """List conversations one a line, for a confirmation."""
    return "\n".join(
        f'{found.id} "{found.title}"'
        + (f" ({RELATIONS[found.relation]})" if found.relation else "")
        for found in conversations
    )


def report_deleted(deleted: "Deleted") -> None:
    gone, sharing = deleted.conversations, deleted.sharing
    paragraph(f"Deleted {count(len(gone), 'conversation')}: {', '.join(gone)}.")
    if sharing:
        paragraph(f"Some of the same text is still held by {', '.join(sharing)}.")
