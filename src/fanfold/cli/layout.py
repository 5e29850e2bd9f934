"""Tables, paragraphs and figures for a terminal. Into a pipe, no line is cut or wrapped."""

import shutil
import sys
import textwrap
from collections.abc import Sequence

import click

from fanfold.cli.terminal import escape_controls

_GAP = "  "
_NARROWEST = 12


def width() -> int | None:
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else None


def heading(text: str) -> None:
    click.secho(escape_controls(text), bold=True)


def paragraph(text: str, dim: bool = False, hanging: int = 0) -> None:
    text, columns = escape_controls(text), width()
    if columns:
        text = textwrap.fill(
            text,
            min(columns, 100),
            break_long_words=False,
            break_on_hyphens=False,
            subsequent_indent=" " * hanging,
        )
    click.secho(text, dim=dim or None)


def table(rows: Sequence[Sequence[str]], columns: str, header: bool = True) -> None:
    """Print a table. `columns` has a sign for each: `<` or `>` to align, `~` to cut to fit."""
    lines = aligned(rows, columns)
    if header and lines:
        lines[0] = click.style(lines[0], bold=True)
    click.echo("".join(f"{line}\n" for line in lines), nl=False)


def aligned(rows: Sequence[Sequence[str]], columns: str) -> list[str]:
    from rich.cells import cell_len, set_cell_size

    def length(cell: str) -> int:
        return len(cell) if cell.removesuffix("…").isascii() else cell_len(cell)

    def flat(cell: str) -> str:
        if cell.isprintable():
            return cell
        return escape_controls(cell).replace("\n", " ").replace("\t", " ")

    cells = [list(map(flat, row)) for row in rows]
    sizes = [max(map(length, column)) for column in zip(*cells, strict=True)]
    if "~" in columns and sizes and (most := width()):
        at = columns.index("~")
        over = sum(sizes) + len(_GAP) * (len(sizes) - 1) - most
        sizes[at] = min(sizes[at], max(_NARROWEST, sizes[at] - over))

    def fit(cell: str, size: int, sign: str) -> str:
        if (spare := size - length(cell)) < 0:
            return set_cell_size(cell, size - 1) + "…"
        return " " * spare + cell if sign == ">" else cell + " " * spare

    return [_GAP.join(map(fit, row, sizes, columns)).rstrip() for row in cells]
