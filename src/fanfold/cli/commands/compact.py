import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fanfold.cli import options
from fanfold.cli.layout import heading, paragraph, table
from fanfold.cli.reports.view import print_view
from fanfold.cli.stored import (
    NEXT_REQUEST,
    confirm,
    is_id,
    open_archive,
    refuse_overwriting,
    write_json,
)
from fanfold.cli.terminal import complain, say
from fanfold.errors import InputError
from fanfold.events import Compacted, Notice
from fanfold.phrases import count

if TYPE_CHECKING:
    from fanfold.dialects.request import Request
    from fanfold.engine import Context, View
    from fanfold.transcripts import Transcript


@options.with_settings()
@click.command("compact")
@click.argument(
    "what",
    metavar="FILE|ID",
    help="A saved request, message list or transcript (- is standard input); or a stored "
    "conversation's id, or `last`.",
)
@options.output
@click.option(
    "--json", "as_json", is_flag=True, help="Print the folded request, and the account to stderr."
)
@click.option("--focus", metavar="TEXT", default="", help="What the narrative should dwell on.")
@options.yes
@options.owner
def command(
    given: dict[str, Any],
    what: str,
    output: Path | None,
    as_json: bool,
    focus: str,
    yes: bool,
    owner: str,
) -> None:
    """Fold a file or a stored conversation now, whatever its size. A file is never changed."""
    import msgspec

    from fanfold.engine import Context

    path = Path("/dev/stdin" if what == "-" else what)
    stored = is_id(what)
    refuse_overwriting(output, "the input", None if stored else path)
    piped = str(output) == "-"
    with redirect_stdout(sys.stderr) if as_json or piped else nullcontext():
        if stored:
            with open_archive(**given) as context:
                refuse_overwriting(output, "the archive", context.archive.path)
                body = _compact_stored(context, what, owner, focus, yes).encode()
        else:
            transcript = _read(path)
            with Context.stored(**given) as context, _naming(path):
                refuse_overwriting(output, "the archive", context.archive.path)
                view = _compact_saved(context, transcript.request, owner, focus)
                body = view.encode(transcript.bare)
        if output and not piped:
            write_json(msgspec.json.format(body), output)
            paragraph(f"Wrote the request to {output}.")
    if as_json or piped:
        write_json(msgspec.json.format(body), None)


def _read(path: Path) -> "Transcript":
    from fanfold.transcripts import read_transcripts

    main, *others = read_transcripts(path)
    if others:
        complain(f"{path} holds {len(others) + 1} conversations; folding the main one")
    if skipped := ", ".join(f"{count(n, 'line')} ({why})" for why, n in main.skipped.items()):
        if main.bare:  # each line was meant as a message, and the request would lack it
            raise InputError(f"{path}: not every line is a message: {skipped}")
        complain(f"{path}: left out {skipped}")
    return main


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def _compact_saved(context: "Context", request: "Request", owner: str, focus: str) -> "View":
    request.model = request.model or context.settings.model or ""
    view, problem = context.compact_request(request, focus, owner=owner)
    if not _print_result(view, bool(view.fold)):
        return view
    if problem:
        paragraph(f"{problem} The fold has no narrative.")
    elif not context.settings.summary.model and (focus or not context.settings.ledger):
        paragraph("The fold has no narrative: for a file, that needs the setting summary.model.")
    id = view.conversation
    paragraph(f"So that the refs resolve, the originals are now in {context.archive.name}")
    _suggest(
        (f"show {id} --view", "read what the model would get"),
        (f"show {id} m1", "read an original"),
        (f"delete {id}", "erase them"),
    )
    return view


def _compact_stored(context: "Context", id: str, owner: str, focus: str, yes: bool) -> "View":
    found = context.conversation(id, owner=owner)
    if not yes:
        size = f"{count(found.length, 'message')}, {found.tokens:,} tokens in view"
        confirm(f'{found.id} "{found.title}"\nFold it ({size})? The originals stay.')
    outcome = context.compact(found.id, focus, owner=owner)
    view = context.preview(found.id, owner=owner)
    if not _print_result(view, outcome is not None) or not outcome:
        return view
    if outcome.problem:
        paragraph(f"{outcome.problem} The next request will try again.")
    elif not outcome.narrated and context.settings.summary.enabled:
        paragraph(
            "With no summariser configured and no key for the provider in the environment, the "
            "narrative comes with the conversation's next request."
        )
    paragraph(NEXT_REQUEST)
    _suggest(
        (f"show {found.id} --view", "read what the model gets"), (f"undo {found.id}", "go back")
    )
    return view


def _suggest(*commands: tuple[str, str]) -> None:
    table([(f"  fanfold {words}", effect) for words, effect in commands], "<~", header=False)


def _print_result(view: "View", folded: bool) -> bool:
    if not (folded and view.fold):
        notices = (str(event) for event in view.events if isinstance(event, Notice))
        why = next(notices, "No fold was made: it would free nothing.")
        paragraph(f"{why} The request stays at {view.tokens:,} tokens.")
        return False
    heading(str(Compacted(view.fold.before, view.fold.after, by_hand=True)))
    say()
    print_view(view)
    say()
    return True
