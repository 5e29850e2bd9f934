"""Lays out the charts. Positions are percentages, from the left and from the top."""

import math
from collections.abc import Sequence
from datetime import date, timedelta
from typing import Any, NamedTuple

from fanfold.costs.usage import Totals, UsageReport
from fanfold.phrases import dollars, short

DAYS = 30
SERIES = 5  # colours; the last is for all further models
_MOST_BARS = 120
_FEWEST_SLOTS = 16
_FAR = 2.5  # with a window this many times the tallest mark, the space between is squeezed
_SQUEEZED = 32  # to this much of the height


class Bar(NamedTuple):
    """One rectangle, with its CSS class and its tooltip."""

    x: float
    width: float
    y: float
    height: float
    kind: str
    title: str


class SpendingChart(NamedTuple):
    """The bars and axis labels of the chart of daily spending."""

    bars: list[Bar]
    levels: list[tuple[float, str]]
    days: list[tuple[float, str]]
    in_dollars: bool


class CallsChart(NamedTuple):
    """The bars and lines of the chart of a conversation's size at each call."""

    bars: list[Bar]
    folds: list[float]
    trigger: str  # the points of a line, as are the next two
    window: str
    unfolded: str
    levels: list[tuple[float, str]]
    to_scale: bool  # whether the window is
    total: int


def spending(report: UsageReport, today: date) -> SpendingChart:
    """Charts spending by day and model: in dollars, or in tokens where nothing has a cost."""
    in_dollars = bool(report.total.cost)

    def amount(totals: Totals) -> float:
        return totals.cost or 0 if in_dollars else totals.input + totals.output

    def format_amount(value: float) -> str:
        return dollars(value) if in_dollars else short(round(value))

    top, slot = _round_up(max(map(amount, report.daily.values()), default=0)), 100 / DAYS
    days = [today - timedelta(back) for back in reversed(range(DAYS))]
    bars = []
    for at, day in enumerate(days):
        y, used = 100.0, report.by_day.get(day, {})
        for rank, model in enumerate(report.by_model):
            if model in used:
                y -= (height := 100 * amount(used[model]) / top)
                title = f"{_day(day)}, {model}: {format_amount(amount(used[model]))}"
                kind = f"series-{min(rank, SERIES - 1)}"
                bars.append(Bar((at + 0.14) * slot, 0.72 * slot, y, height, kind, title))
    labels = [((at + 0.5) * slot, _day(days[at])) for at in range(DAYS - 1, 0, -9)]
    return SpendingChart(
        bars, [(0, format_amount(top)), (50, format_amount(top / 2))], labels, in_dollars
    )


def calls(rows: Sequence[Any]) -> CallsChart:
    """Charts the size of each call.

    Rows have a call's tokens, cache_read, unfolded, due, window and fold, oldest first.
    """
    step = math.ceil(len(rows) / _MOST_BARS)
    starts = range(0, len(rows), step)
    chosen = [max(range(s, min(s + step, len(rows))), key=lambda n: rows[n].tokens) for s in starts]
    shown, slot = [rows[n] for n in chosen], 100 / max(len(chosen), _FEWEST_SLOTS)
    tallest = max(1, *(max(row.tokens, row.due) for row in shown))
    window = max(row.window for row in shown)
    to_scale = window <= _FAR * tallest

    def y(tokens: float) -> float:
        if to_scale:
            return 100 * (1 - tokens / max(window, tallest))
        if tokens <= tallest:
            return 100 - (100 - _SQUEEZED) * tokens / tallest
        return _SQUEEZED * (1 - math.log(tokens / tallest, window / tallest))

    def line(levels: list[float]) -> str:
        edges = [*(at * slot for at in range(len(levels))), 100]
        return " ".join(
            f"{edges[at]:.2f},{level:.2f} {edges[at + 1]:.2f},{level:.2f}"
            for at, level in enumerate(levels)
        )

    bars = []
    for at, (number, row) in enumerate(zip(chosen, shown, strict=True)):
        cached = min(row.cache_read, row.tokens)
        title = f"Call {number + 1:,}: {row.tokens:,} tokens, {cached:,} from the cache"
        place = (at + 0.1) * slot, 0.8 * slot
        top = min(y(row.tokens), 99)  # the smallest call is still seen
        bars.append(Bar(*place, top, y(cached) - top, "fresh", title))
        bars.append(Bar(*place, y(cached), 100 - y(cached), "cached", title))
    freed = [row.unfolded - row.tokens for row in shown]  # a pin or an undo frees nothing
    folds = [at * slot for at in range(1, len(shown)) if freed[at] > freed[at - 1]]
    unfolded = [f"{(at + 0.5) * slot:.2f},{y(row.unfolded):.2f}" for at, row in enumerate(shown)]
    parted = next((at for at, row in enumerate(shown) if row.unfolded > row.tokens), len(shown))
    last = rows[-1]
    levels = [(max(0.0, y(last.window)), short(last.window))]
    if last.due and y(last.due) - levels[0][0] > 9:
        levels.append((y(last.due), short(last.due)))
    return CallsChart(
        [bar for bar in bars if bar.height],
        folds,
        line([y(row.due) for row in shown]),
        line([max(0.0, y(row.window)) for row in shown]),
        " ".join(unfolded[max(0, parted - 1) :]),
        levels,
        to_scale,
        len(rows),
    )


def _round_up(value: float) -> float:
    unit: float = 10 ** math.floor(math.log10(value or 1))
    return next(step * unit for step in (1, 2, 3, 4, 6, 8, 10) if step * unit >= value)


def _day(day: date) -> str:
    return f"{day:%b} {day.day}"
