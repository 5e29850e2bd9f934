"""A table of calls, tokens and cost."""

from typing import TYPE_CHECKING

from fanfold.cli.layout import table
from fanfold.phrases import short

if TYPE_CHECKING:
    from fanfold.costs.usage import Totals


def print_totals(title: str, rows: list[tuple[str, "Totals"]], with_costs: bool) -> None:
    lines = [[title, "Calls", "Input", "Cached", "Written", "Output", "Cost"]]
    for name, totals in rows:
        tokens = totals.fresh, totals.cache_read, totals.cache_write, totals.output
        cost, *others = totals.cost_text.split(" + ")
        lines.append([name, f"{totals.calls:,}", *map(short, tokens), cost + "*" * bool(others)])
    table([line if with_costs else line[:-1] for line in lines], "~>>>>>>")
