import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import msgspec

from fanfold.cli import options
from fanfold.cli.layout import aligned, heading, paragraph, table, width
from fanfold.cli.reports.view import print_view
from fanfold.cli.stored import open_archive
from fanfold.cli.terminal import complain, print_json, say
from fanfold.errors import InputError
from fanfold.items import Item, position_of, ref
from fanfold.phrases import count, happened, short, span, speaker, stamp

if TYPE_CHECKING:
    from fanfold.archive.records import Conversation
    from fanfold.engine import Context, View
    from fanfold.folding.types import Fold

FIRST, LAST = 4, 16  # the messages that a terminal shows of a long history
_COUNTED = 250_000  # tokens; the sizes of messages before those are judged by their length


@click.command("show")
@options.conversation_id
@click.argument(
    "refs", nargs=-1, metavar="[REF]...", help="Print these originals, such as m7 or m7-m12."
)
@click.option("--view", is_flag=True, help="Print all that the model gets.")
@click.option(
    "--fold", type=click.IntRange(min=1), metavar="N", help="Print the text of the Nth fold."
)
@click.option("--full", is_flag=True, help="Print every original in full.")
@click.option(
    "--save",
    type=options.PATH,
    metavar="DIR",
    help="Save the images and documents of the refs, or of all.",
)
@options.as_json
@options.owner
@options.database
def command(
    id: str,
    refs: tuple[str, ...],
    view: bool,
    fold: int | None,
    full: bool,
    save: Path | None,
    as_json: bool,
    owner: str,
    database: str | None,
) -> None:
    """Show a conversation's history, its folds and the view that the model gets."""
    from fanfold.archive.listing import describe

    if sum(map(bool, (refs, view, fold, full))) > 1:
        raise InputError("choose one of refs, --view, --fold and --full")
    if save and (view or fold or as_json):
        raise InputError("--save goes with refs, or alone")
    with open_archive(database) as context:
        found = context.conversation(id, owner=owner)
        if refs or full or save:
            originals = _read_originals(context, found, refs)
            return _print_originals(originals, found, as_json, save)
        folds = context.folds(found.id, owner=owner)
        if fold:
            return _print_fold(found, folds, fold, as_json)
        preview = context.preview(found.id, owner=owner)
    if view and as_json:
        print_json(msgspec.Raw(preview.encode()))
    elif view:
        _print_in_full(_viewed(preview))
    elif as_json:
        print_json(
            {
                **describe(found),
                "history": [msgspec.Raw(item.raw) for item in preview.items],
                "folds": [_describe_fold(made) for made in folds],
                "view": msgspec.Raw(preview.encode()),
            }
        )
    else:
        _print_overview(found, preview, folds)
    return None


def _save_attachments(originals: Sequence[tuple[str, Item]], folder: Path, id: str) -> None:
    """Writes private files, named by their place: a name in a message is not to be trusted."""
    from fanfold.dialects.attachments import attachments_of
    from fanfold.settings import replace_file

    found = [
        (f"{name}-{number}", attachment)
        for name, item in originals
        for number, attachment in enumerate(attachments_of(item), 1)
    ]
    if not found:
        raise InputError("these messages have no image or document")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"can't make the folder {folder}: {error.strerror}") from error
    for name, attachment in found:
        if attachment.data is None:
            complain(f"{name}: only its address was sent, {attachment.address or 'unknown'}")
        else:
            replace_file(path := folder / f"{id}-{name}{attachment.suffix}", attachment.data)
            say(str(path))


def _read_originals(
    context: "Context", found: "Conversation", refs: Sequence[str]
) -> list[tuple[str, Item]]:
    """Read the messages with these refs, or else all, each after its ref."""
    from fanfold.archive.conversations import read_originals

    spans = [_positions(text, found.length) for text in refs] or [range(found.length)]
    return context.read(
        lambda db: [
            (ref(at), item)
            for positions in spans
            for at, item in enumerate(read_originals(db, found, positions), positions.start)
        ]
    )


def _print_originals(
    originals: list[tuple[str, Item]], found: "Conversation", as_json: bool, save: Path | None
) -> None:
    if save:
        _save_attachments(originals, save, found.id)
    elif as_json:
        print_json([msgspec.Raw(item.raw) for _, item in originals])
    else:
        _print_in_full(originals)
        if any(item.has("media") for _, item in originals):
            complain("--save DIR writes their images and documents as files")


def _print_fold(found: "Conversation", folds: Sequence["Fold"], number: int, as_json: bool) -> None:
    if number > len(folds):
        raise InputError(f"there is no fold {number}: {found.id} has {count(len(folds), 'fold')}")
    print_json(_describe_fold(folds[number - 1])) if as_json else say(folds[number - 1].text)


def _print_overview(found: "Conversation", preview: "View", folds: Sequence["Fold"]) -> None:
    heading(aligned([[found.title or "(untitled)"]], "~")[0])
    about = [found.id, found.model, found.dialect, f"last used {stamp(found.updated)}"]
    paragraph(" · ".join(filter(None, about)), dim=True)
    if found.parent_id:
        kin = {
            "fork": "A fork of",
            "subagent": "A sub-agent of",
            "removed": "Messages that a client took out of",
        }.get(found.relation or "")
        paragraph(f"{kin or 'Continues, after its client compacted,'} {found.parent_id}", dim=True)

    say()
    heading(f"History: {count(len(preview.items), 'message')}")
    _print_history(preview)
    if folds:
        say()
        heading("Folds")
        rows = [
            (f"  {number}", f"at {ref(made.length - 1)}", happened(made, before))
            for number, (before, made) in enumerate(zip([None, *folds], folds, strict=False), 1)
        ]
        table(rows, "><~", header=False)

    say()
    share = round(100 * preview.tokens / max(1, preview.gauge.window))
    heading(f"What the model gets: {preview.tokens:,} tokens, {share}% of {preview.gauge.window:,}")
    print_view(preview)
    if preview.fold and all(made.handle != preview.fold.handle for made in folds):
        paragraph("This includes a change that waits for the conversation's next request.")
    say()
    paragraph("In full: add --view, --fold N, --full, or refs such as m1 or m1-m5.", dim=True)


def _print_history(preview: "View") -> None:
    from fanfold.cli.reports.excerpts import excerpts
    from fanfold.models.tokens import estimate_each

    items, cut = preview.items, preview.fold.cut if preview.fold else 0
    shown = list(range(len(items)))
    if width() and len(items) > 2 * (FIRST + LAST):
        del shown[FIRST:-LAST]
    listed = [items[at] for at in shown]
    sizes = estimate_each(listed, _COUNTED)
    rows = [
        (f"  {ref(at)}", speaker(item), excerpt, "~" * (item.tokens is None) + short(size))
        for at, item, excerpt, size in zip(shown, listed, excerpts(listed), sizes, strict=True)
    ]
    lines = aligned(rows, "<<~>")
    if not width():  # nothing is left out or dimmed, and one write is far quicker than thousands
        lines[cut:cut] = [_folded_line(cut)] * (0 < cut < len(items))
        print("\n".join(lines))
        return
    for before, at, line in zip([-1, *shown], shown, lines, strict=False):
        if at - before > 1:
            paragraph(f"  ⋮ {count(at - before - 1, 'more message')}", dim=True)
        if cut and before < cut <= at:
            paragraph(_folded_line(cut))
        click.secho(line, dim=at < cut or None)


def _folded_line(cut: int) -> str:
    return f"  ── {span(0, cut)} are folded ──"


def _describe_fold(fold: "Fold") -> dict[str, Any]:
    same = ("handle", "length", "cut", "before", "after", "undone", "kept", "pins", "text")
    narrative = fold.narrative.text if fold.narrative else None
    return {**{name: getattr(fold, name) for name in same}, "narrative": narrative}


def _positions(text: str, length: int) -> range:
    ends = [position_of(f"m{end.removeprefix('m')}") for end in re.split("[-–]", text.lower())]
    first, last = ends[0], ends[-1]
    if first is None or last is None or len(ends) > 2 or first > last:
        raise InputError(f"{text!r} is not a ref such as m7, or a range such as m7-m12")
    if last >= length:
        raise InputError(f"there is no {ref(last)}: the conversation ends at {ref(length - 1)}")
    return range(first, last + 1)


def _viewed(preview: "View") -> list[tuple[str, Item]]:
    from fanfold.items import Part

    def labelled(item: Item) -> tuple[str, Item]:
        if item.raw:
            return "", item
        (field,) = item.parts
        return f"({field.name})", Item("system", (Part("text", field.text),))

    return list(map(labelled, preview.sent()))


def _print_in_full(messages: Sequence[tuple[str, Item]]) -> None:
    for label, item in messages:
        heading(" ".join(filter(None, ["──", label, speaker(item)])))
        for part in item.parts:
            if part.kind == "call":
                say(f"[calls {part.name}] {part.text}")
            elif part.kind in ("text", "result"):
                say(part.text)
            else:
                say(f"[{part.name or part.kind}] {part.text}")
        say()
