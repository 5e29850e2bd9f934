import time
from typing import TYPE_CHECKING

import click
from msgspec.structs import asdict

from fanfold.cli import options
from fanfold.cli.layout import heading, paragraph
from fanfold.cli.reports.usage import print_totals
from fanfold.cli.stored import open_archive, other_owners
from fanfold.cli.terminal import complain, print_json, say
from fanfold.phrases import count, dollars, short

if TYPE_CHECKING:
    from fanfold.costs.usage import Totals


@click.command("usage")
@click.argument("id", required=False, help="One conversation, if not all.")
@click.option("--days", type=click.IntRange(1, 36_500), metavar="N", help="Only the last N days.")
@click.option("--by-day", is_flag=True, help="Add a line for each day.")
@options.as_json
@options.owner
@options.database
def command(
    id: str | None, days: int | None, by_day: bool, as_json: bool, owner: str, database: str | None
) -> None:
    """Show tokens, estimated cost and what folding saved."""
    with open_archive(database) as context:
        since = time.time() - days * 86_400 if days else 0
        report = context.usage(id, owner=owner, since=since)
        found = None if id is None else context.conversation(id, owner=owner)
        with_costs = context.settings.cost_tracking
        others = "" if found else context.read(lambda db: other_owners(db, owner))
    if as_json:
        print_json(report)
        return
    if not report.total.calls:
        whose, when = f" for the owner {owner}" * bool(others), " in that time" if days else " yet"
        paragraph(f"No calls have been recorded{whose}{when}. {others}".strip())
        return
    period = f", last {count(days, 'day')}" if days else ""
    scope = f"the conversations of {owner}" if others else "all conversations"
    heading(f"Usage of {found.id if found else scope}{period}")
    say()
    by_model = [(name or "(unnamed)", totals) for name, totals in report.by_model.items()]
    by_model += [("Total", report.total)] * (len(by_model) > 1)
    by_model += [("  of which summaries", report.summaries)] * bool(report.summaries.calls)
    print_totals("Model", by_model, with_costs)
    if by_day:
        say()
        rows = [(str(day), totals) for day, totals in report.daily.items()]
        print_totals("Day", rows, with_costs)
    if with_costs:
        _print_costs(report.total)
    if others:
        complain(others)


def _print_costs(total: "Totals") -> None:
    from fanfold.costs.usage import BASELINE

    left_out = [f"{count(total.unpriced, 'call')} whose price is unknown"] * bool(total.unpriced)
    left_out += [f"{count(total.subscription, 'call')} on a subscription"] * bool(
        total.subscription
    )
    if len(left_out) + (total.cost is not None) > 1:
        paragraph(f"* Leaves out {' and '.join(left_out)}.", dim=True)
    say()
    tokens = f"{short(abs(total.saved_tokens))} {'more' if total.saved_tokens < 0 else 'fewer'}"
    if total.cost and total.by_kind and total.saved is not None:
        kinds = asdict(total.by_kind).items()
        listed = ", ".join(f"{kind.replace('_', ' ')} {dollars(cost)}" for kind, cost in kinds)
        paragraph(f"By kind: {listed}")
        instead = total.cost + total.saved
        share = f" ({round(100 * total.saved / instead)}%)" if instead else ""
        heading(f"Estimated saving: {dollars(total.saved)} of {dollars(instead)}{share}")
        if total.saved_tokens:
            paragraph(f"The prompts had {tokens} tokens.")
    else:
        heading(f"Estimated saving: {total.saved_tokens:,} prompt tokens")
    say()
    paragraph(
        f"These are estimates. The saving is against {BASELINE}, and is net of summaries and "
        "cache rewrites.",
        dim=True,
    )
