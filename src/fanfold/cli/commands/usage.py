import time
from typing import TYPE_CHECKING, Annotated

import typer

from fanfold.cli.layout import count, heading, paragraph, short, table
from fanfold.cli.stored import LOCAL, AsJson, Database, Owner, existing
from fanfold.cli.terminal import print_json, say

if TYPE_CHECKING:
    from fanfold.engine.usage import Report, Totals


def command(
    id: Annotated[
        str | None, typer.Argument(metavar="[ID]", help="One conversation, if not all.")
    ] = None,
    days: Annotated[
        int | None, typer.Option(metavar="N", min=1, max=36_500, help="Only the last N days.")
    ] = None,
    by_day: Annotated[bool, typer.Option("--by-day", help="Add a line for each day.")] = False,
    as_json: AsJson = False,
    owner: Owner = LOCAL,
    database: Database = None,
) -> None:
    """Show tokens, estimated cost and what folding saved."""
    from fanfold.engine import usage

    with existing(database) as context:
        since = time.time() - days * 86_400 if days else 0
        report = usage.report(context, id, owner=owner, since=since)
        found = None if id is None else context.conversation(id, owner=owner)
        with_costs = context.settings.cost_tracking
    if as_json:
        print_json(report)
        return
    if not report.total.calls:
        paragraph("No calls have been recorded" + (" in that time." if days else " yet."))
        return
    period = f", last {count(days, 'day')}" if days else ""
    heading(f"Usage of {found.id if found else 'all conversations'}{period}")
    say()
    by_model = [(name or "(unnamed)", totals) for name, totals in report.by_model.items()]
    by_model += [("Total", report.total)] * (len(by_model) > 1)
    by_model += [("  of which summaries", report.summaries)] * bool(report.summaries.calls)
    _print_totals("Model", by_model, with_costs)
    if by_day:
        say()
        rows = [(str(day), totals) for day, totals in report.daily.items()]
        _print_totals("Day", rows, with_costs)
    if with_costs:
        _print_costs(report)


def _print_totals(title: str, rows: list[tuple[str, "Totals"]], with_costs: bool) -> None:
    lines = [[title, "Calls", "Input", "Cache read", "Cache write", "Output", "Cost"]]
    for name, t in rows:
        tokens = t.fresh, t.cache_read, t.cache_write, t.output
        lines.append([name, f"{t.calls:,}", *map(short, tokens), t.cost_text])
    table([line if with_costs else line[:-1] for line in lines], "~>>>>>>")


def _print_costs(report: "Report") -> None:
    from fanfold.engine.usage import BASELINE, dollars

    total = report.total
    say()
    if total.cost and (kinds := total.by_kind):
        paragraph(
            f"By kind: input {dollars(kinds.input)}, cache read {dollars(kinds.cache_read)}, "
            f"cache write {dollars(kinds.cache_write)}, output {dollars(kinds.output)}."
        )
    saving = f"{total.saved_tokens:,} prompt tokens"
    if total.cost and total.saved is not None:
        instead = total.cost + total.saved
        share = f" ({round(100 * total.saved / instead)}% of {dollars(instead)})" if instead else ""
        priced = " on the priced calls" * bool(total.unpriced or total.subscription)
        saving = f"{dollars(total.saved)}{share}{priced}, {saving}"
    heading(f"Estimated saving: {saving}")
    say()
    notes = [
        f"These are estimates. The saving is against {BASELINE}, and is net of summaries and "
        "cache rewrites."
    ]
    if total.unpriced:
        notes.append(
            f"The price of {count(total.unpriced, 'call')} is unknown: see `fanfold models NAME`."
        )
    if total.subscription:
        notes.append("Calls on a subscription are counted in tokens only.")
    paragraph(" ".join(notes), dim=True)
