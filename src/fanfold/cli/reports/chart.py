"""Sizes over time, as an area with a dotted line to compare it with. It needs no colour."""

from collections.abc import Sequence
from itertools import groupby, pairwise

import click

from fanfold.phrases import short

AREA, DOT = "█", "•"

_ROWS = 10
_LABEL = 6
_EIGHTHS = " ▁▂▃▄▅▆▇" + AREA


def chart(area: Sequence[int], line: Sequence[int], columns: int) -> list[str]:
    """Draw the chart as rows of text. The line is left out where it follows the area."""
    width = max(20, columns - _LABEL - 3)
    top = _rounded_up(max(*area, *line, 1))
    heights = [[round(8 * _ROWS * size / top) for size in _fitted(s, width)] for s in (area, line)]
    lines = []
    for row in reversed(range(_ROWS)):
        label = short(top * (row + 1) // _ROWS) if row + 1 in (_ROWS, _ROWS // 2) else ""
        cells = "".join(_cell(a - 8 * row, b - 8 * row) for a, b in zip(*heights, strict=True))
        axis = f"{label.replace('.0', ''):>{_LABEL}} {'┤' if label else '│'}"
        lines.append(axis + colour(cells.rstrip()))
    last = f"call {len(area):,}"
    return [*lines, f"{0:>{_LABEL}} └{'─' * (width - len(last) - 1)} {last}"]


def colour(cells: str) -> str:
    runs = groupby(cells, key=lambda cell: "yellow" if cell == DOT else "green")
    return "".join(click.style("".join(run), fg=colour) for colour, run in runs)


def _cell(area: int, line: int) -> str:
    """Pick a cell's character. Heights are in eighths of a row, from the row's bottom."""
    return DOT if 0 < line <= 8 and line != area else _EIGHTHS[max(0, min(8, area))]


def _fitted(sizes: Sequence[int], width: int) -> list[int]:
    """Resample the sizes to one a column, taking the largest."""
    edges = [len(sizes) * column // width for column in range(width + 1)]
    return [max(sizes[a : max(b, a + 1)]) for a, b in pairwise(edges)]


def _rounded_up(size: int) -> int:
    step: int = 2 * 10 ** max(0, len(str(size)) - 2)
    return size + -size % step
