"""Results as a Markdown table that also reads well in a terminal."""

from collections.abc import Iterable
from typing import NamedTuple

_COLUMNS = {
    "door": 8,
    "job": 38,
    "sizes": 34,
    "small": 16,
    "usual": 16,
    "tenfold": 16,
    "ratio to": 12,
}


class Row(NamedTuple):
    """One job at one size. A job's sizes come smallest first, and share a line of the table."""

    door: str
    job: str
    size: str  # a number and its unit, such as "400 kB"
    seconds: float | None  # None where there is only a ratio
    baseline: float | None = None  # seconds
    against: str = ""  # what the baseline is
    ratio: float | None = None  # of something other than time


def head() -> str:
    rules = ["-" * width for width in _COLUMNS.values()]
    rules[3:6] = [f"{rule[1:]}:" for rule in rules[3:6]]
    return f"{_line(_COLUMNS)}\n{_line(rules)}"


def lines(rows: Iterable[Row]) -> Iterable[str]:
    jobs: dict[tuple[str, str], list[Row]] = {}
    for row in rows:
        jobs.setdefault((row.door, row.job), []).append(row)
    for (door, job), sized in jobs.items():
        for start in range(0, len(sized), 3):
            some = sized[start : start + 3]
            cells = ["", *map(_cell, some), ""][:3] if len(some) < 3 else map(_cell, some)
            against = some[0].against if some[0].baseline or some[0].ratio else ""
            yield _line([door, job, _sizes(some), *(cell.rjust(16) for cell in cells), against])


def _sizes(rows: list[Row]) -> str:
    numbers, _, units = zip(*(row.size.partition(" ") for row in rows), strict=True)
    if len(set(units)) > 1:
        return " / ".join(row.size for row in rows)
    return f"{' / '.join(numbers)} {units[0]}"


def _cell(row: Row) -> str:
    if row.seconds is None:
        return f"{_rounded(row.ratio)}×"
    value, unit = (row.seconds, "s") if row.seconds >= 0.9995 else (row.seconds * 1000, "ms")
    ratio = f" ({_rounded(row.seconds / row.baseline)}×)" if row.baseline else ""
    return f"{_rounded(value)} {unit}{ratio}"


def _rounded(value: float) -> str:
    return f"{value:.{0 if value >= 10 else 1 if value >= 2 else 2}f}"


def _line(cells: Iterable[str]) -> str:
    padded = (cell.ljust(width) for cell, width in zip(cells, _COLUMNS.values(), strict=True))
    return f"| {' | '.join(padded)} |"
