import re
import sys
import time

import click

from fanfold.cli import options
from fanfold.cli.layout import paragraph
from fanfold.cli.stored import confirm, named, open_archive, report_deleted
from fanfold.cli.terminal import print_json, say
from fanfold.errors import InputError
from fanfold.phrases import count

_DAY = 86_400
_SECONDS = {
    spelling: seconds
    for spellings, seconds in (
        (("s", "sec", "second"), 1),
        (("min", "minute"), 60),
        (("h", "hr", "hour"), 3_600),
        (("", "d", "day"), _DAY),
        (("w", "week"), 7 * _DAY),
        (("mo", "month"), 30 * _DAY),
        (("y", "year"), 365 * _DAY),
    )
    for spelling in spellings
}


@click.command("prune")
@click.option(
    "--older-than",
    metavar="AGE",
    help="Such as 30d, 12h or 2w; a bare number is days. By default archive.keep_days.",
)
@click.option("--dry-run", is_flag=True, help="Only list their ids.")
@click.option("--all-owners", is_flag=True, help="Everyone's.")
@options.yes
@options.as_json
@options.owner
@options.database
def command(
    older_than: str | None,
    dry_run: bool,
    all_owners: bool,
    yes: bool,
    as_json: bool,
    owner: str,
    database: str | None,
) -> None:
    """Erase the conversations that have been idle for some time. On a terminal, it asks first."""
    from fanfold.archive.deletion import idle_since, read_conversations
    from fanfold.archive.records import Deleted

    with open_archive(database) as context:
        if older_than is None and not context.settings.archive.keep_days:
            raise InputError("say how old, as in --older-than 30d, or set archive.keep_days")
        age = f"{context.settings.archive.keep_days}d" if older_than is None else older_than
        seconds, whose = _seconds(age), None if all_owners else owner
        idle = context.read(lambda db: idle_since(db, time.time() - seconds, whose))
        if idle and not (yes or dry_run) and sys.stdin.isatty():
            listed = named(context.read(lambda db: read_conversations(db, idle)))
            confirm(f"{listed}\nErase {count(len(idle), 'conversation')}, for good?")
        deleted = (
            Deleted(idle, []) if dry_run else context.prune(seconds, owner=whose, only=set(idle))
        )
    if as_json:
        print_json(deleted)
    elif not deleted.conversations:
        paragraph("No conversation has been idle for that long.")
    elif dry_run:
        say("\n".join(idle))
    else:
        report_deleted(deleted)


def _seconds(age: str) -> float:
    match = re.fullmatch(r"(\d{1,9}(?:\.\d{1,9})?) ?([a-z]{0,7})", age.strip().lower())
    if match and match[2] == "m":
        raise InputError(f"--older-than {age} is ambiguous: write {match[1]}min or {match[1]}mo")
    unit = match and (match[2].removesuffix("s") if len(match[2]) > 2 else match[2])
    if not match or unit not in _SECONDS:
        raise InputError(f"--older-than takes an age such as 30d, 12h or 2w, not {age!r}")
    return float(match[1]) * _SECONDS[unit]
