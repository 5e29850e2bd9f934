from pathlib import Path
from typing import TYPE_CHECKING

import click

from fanfold.cli import options
from fanfold.cli.layout import heading, paragraph, table, width
from fanfold.cli.stored import is_id, open_archive
from fanfold.cli.terminal import print_json, say
from fanfold.phrases import count, dollars
from fanfold.settings import load_settings

if TYPE_CHECKING:
    from fanfold.prompts.anatomy import Anatomy

_ROWS = 10


@click.command("inspect")
@click.argument(
    "what",
    nargs=-1,
    required=True,
    metavar="FILE...|ID",
    help="Request bodies, request logs or a transcript (- is standard input); or a stored "
    "conversation's id, or `last`.",
)
@click.option("--full", is_flag=True, help="Cut no list short.")
@options.as_json
@options.owner
@options.database
def command(
    what: tuple[str, ...], full: bool, as_json: bool, owner: str, database: str | None
) -> None:
    """Show what a prompt is made of, where its rules land, and what breaks its cache."""
    from fanfold.prompts.anatomy import inspect_files, inspect_stored

    paths = [Path("/dev/stdin" if name == "-" else name) for name in what]
    if len(what) == 1 and is_id(what[0]):
        with open_archive(database) as context:
            anatomy = inspect_stored(context, what[0], owner)
    else:
        anatomy = inspect_files(paths, load_settings())
    if as_json:
        print_json(anatomy)
        return
    model = f"{anatomy.model}, " if anatomy.model else ""
    heading(f"{model}{anatomy.dialect}: {anatomy.tokens:,} tokens (o200k)")
    for note in anatomy.notes:
        paragraph(note, dim=True)
    for show in (_roles, _sections, _rules, _duplicates, _tools, _cache, _advice):
        say()
        show(anatomy, None if full else _ROWS)


def _roles(anatomy: "Anatomy", _: int | None) -> None:
    rows = [("Role", "messages", "tokens", "carries")]
    for use in anatomy.roles:
        carries = ", ".join(f"{kind} {n:,}" for kind, n in use.carries.items())
        shown = carries if len(use.carries) > 1 else next(iter(use.carries))
        rows.append((use.role, f"{use.messages:,}", f"{use.tokens:,}", shown))
    rows += [(role, "", "", "unused") for role in anatomy.unused_roles]
    rows.append(("prefill", "", "", "the last message" if anatomy.prefill else "unused"))
    table(rows, "<>>~")


def _sections(anatomy: "Anatomy", most: int | None) -> None:
    from fanfold.prompts.outline import first_words

    if not anatomy.sections:
        heading("No instructions")
        return
    total = sum(section.tokens for section in anatomy.sections) or 1
    cells = min(60, max(16, (width() or 100) - 62))
    chief = sorted(anatomy.sections, key=lambda section: (not section.project, -section.tokens))
    shown = set(map(id, chief[: most and 3 * most]))
    rows, before = [("Section", "role", "offset", "tokens", "█ platform ▒ project")], 0
    for section in anatomy.sections:
        start = min(cells - 1, round(cells * before / total))
        before += section.tokens
        length = max(1, round(cells * before / total) - start)
        bar = ("·" * start + "█▒"[section.project] * length).ljust(cells, "·")
        if id(section) in shown:
            name = first_words(section.name)
            rows.append((name, section.role, f"{section.offset:,}", f"{section.tokens:,}", bar))
    table(rows, "~<>><")
    _more(len(anatomy.sections) - len(shown), "smaller section")


def _rules(anatomy: "Anatomy", most: int | None) -> None:
    if not anatomy.rules:
        heading("No rules found in the instructions")
        return
    shown = sorted(anatomy.chief_rules()[:most], key=lambda rule: rule.offset)
    rows = [("Rule at", "role", "", "")]
    rows += [(f"{r.offset:,}", r.role, "buried" * r.buried, r.text) for r in shown]
    table(rows, "><<~")
    _more(len(anatomy.rules) - len(shown), "other rule")


def _duplicates(anatomy: "Anatomy", most: int | None) -> None:
    heading("Text that appears twice" if anatomy.duplicates else "No text appears twice")
    shown = anatomy.duplicates[: most and most // 2]
    for found in shown:
        cost = ""
        if found.cost_cached is not None and found.cost_uncached is not None:
            cost = f": about {dollars(found.cost_uncached)} per 1,000 requests"
            cost += f", {dollars(found.cost_cached)} if cached" * (
                found.cost_cached < found.cost_uncached
            )
        first, *again = found.places
        places = ", ".join(again[:3]) + (f" and {len(again) - 3:,} more" if again[3:] else "")
        lines = (
            f"{found.tokens:,} tokens{cost}",
            f"  in {first}",
            f"  again in {places}",
            f"  “{found.text}”",
        )
        table([(line,) for line in lines], "~", header=False)
    _more(len(anatomy.duplicates) - len(shown), "other")


def _tools(anatomy: "Anatomy", most: int | None) -> None:
    if not anatomy.tools:
        heading("No tools")
        return
    shown = anatomy.tools[:most]
    rows = [(tool.name, f"{tool.tokens:,}", f"{tool.calls:,}") for tool in shown]
    total = f"{sum(t.tokens for t in anatomy.tools):,}", f"{sum(t.calls for t in anatomy.tools):,}"
    table(
        [("Tool schema", "tokens", "calls"), *rows, (f"all {len(anatomy.tools):,}", *total)], "~>>"
    )


def _cache(anatomy: "Anatomy", most: int | None) -> None:
    breaks = anatomy.cache_breaks
    if anatomy.requests < 2:
        heading("Cache: one request, so there is nothing to compare")
        paragraph(
            "Give several, or a log such as the one that log_requests = true writes.", dim=True
        )
        return
    found_in = count(len(breaks), "break") if breaks else "no break"
    heading(f"Cache: {found_in} in {anatomy.requests:,} requests")
    # The first that nobody meant is what matters, however many folds came before it.
    shown = sorted(breaks, key=lambda found: found.expected)[: most and 3]
    for found in sorted(shown, key=lambda found: found.request):
        where = "" if found.place in ("usage", "model") else f" in {found.place}"
        paragraph(
            f"Request {found.request:,}: {found.cause}{where}, at token {found.kept:,}; "
            f"{found.lost:,} tokens lost."
        )
        if (found.was or found.now) and not found.expected:
            table([("  was", found.was), ("  now", found.now)], "<~", header=False)
    _more(len(breaks) - len(shown), "other")


def _advice(anatomy: "Anatomy", _: int | None) -> None:
    heading("Advice")
    for number, line in enumerate(anatomy.advice, 1):
        paragraph(f"{number}. {line}")
    if not anatomy.advice:
        paragraph("Nothing to change.")


def _more(number: int, noun: str) -> None:
    if number:
        paragraph(f"… and {count(number, noun)} (--full)", dim=True)
