"""Tables, paragraphs and figures for a terminal. Into a pipe, no line is cut or wrapped."""

import shutil
import sys
import textwrap
import time
from collections.abc import Sequence

import typer

from fanfold.cli.terminal import harmless

_GAP = "  "
_NARROWEST = 12
_UNITS = ((86_400, "d"), (3_600, "h"), (60, "min"))


def width() -> int | None:
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else None


def heading(text: str) -> None:
    typer.secho(harmless(text), bold=True)


def paragraph(text: str, dim: bool = False) -> None:
    text, columns = harmless(text), width()
    if columns:
        text = textwrap.fill(
            text, min(columns, 100), break_long_words=False, break_on_hyphens=False
        )
    typer.secho(text, dim=dim or None)


def table(rows: Sequence[Sequence[str]], columns: str, header: bool = True) -> None:
    """`columns` has a sign for each: `<` or `>` to align it, or `~` to cut it to the terminal."""
    for number, line in enumerate(aligned(rows, columns)):
        typer.secho(line, bold=(header and not number) or None)


def aligned(rows: Sequence[Sequence[str]], columns: str) -> list[str]:
    from rich.cells import cell_len, set_cell_size

    cells = [[harmless(cell).replace("\n", " ").replace("\t", " ") for cell in row] for row in rows]
    sizes = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    if "~" in columns and sizes and (most := width()):
        at = columns.index("~")
        over = sum(sizes) + len(_GAP) * (len(sizes) - 1) - most
        sizes[at] = min(sizes[at], max(_NARROWEST, sizes[at] - over))

    def fit(cell: str, size: int, sign: str) -> str:
        if (spare := size - cell_len(cell)) < 0:
            return set_cell_size(cell, size - 1) + "…"
        return " " * spare + cell if sign == ">" else cell + " " * spare

    return [_GAP.join(map(fit, row, sizes, columns)).rstrip() for row in cells]


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def short(number: int) -> str:
    """Such as 950, 12.4k or 1.3M."""
    for size, unit in ((10**9, "B"), (10**6, "M"), (10**3, "k")):
        if abs(number) >= size * 0.9995:
            return f"{number / size:.{0 if abs(number) >= size * 99.95 else 1}f}{unit}"
    return str(number)


def ago(moment: float) -> str:
    """How long ago within a month, and before that the date."""
    passed = time.time() - moment
    if passed >= 30 * 86_400:
        return time.strftime("%Y-%m-%d", time.localtime(moment))
    return next((f"{passed // s:.0f} {unit} ago" for s, unit in _UNITS if passed >= s), "just now")


def stamp(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(moment))
