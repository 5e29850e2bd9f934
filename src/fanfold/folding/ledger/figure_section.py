"""Tabulates the amounts that tools returned as data, each beside the id that it belongs to."""

from collections.abc import Iterator
from functools import partial
from itertools import groupby

from fanfold.folding.analysis.figures import Figures
from fanfold.folding.analysis.passages import TextSource
from fanfold.folding.ledger.budget import Offer
from fanfold.folding.ledger.context import InView, SectionContext
from fanfold.folding.ledger.identifiers import NameSection, worth_of_data
from fanfold.models.tokens import count_text

FIGURES_HEADING = "## Amounts in results, by id"
_SHARE = 0.2  # of an id's worth: without the id, nobody could even look them up again
_MOST_ROOM = 0.6
_REF_TOKENS = 5


class FigureSection:
    """The figures of one fold. An id that `names` has chosen moves here with its figures."""

    def __init__(
        self,
        sources: list[TextSource],
        context: SectionContext,
        in_view: InView,
        names: NameSection,
    ) -> None:
        self._context, self._in_view, self._names = context, in_view, names
        self._tokens = 0
        self._sources = [s for s in sources if s.figures and context.covers(s.position, True)]
        self._tables: dict[tuple[str, ...], list[tuple[int, Figures]]] = {}  # by their fields

    def offers(self, room: int) -> Iterator[Offer]:
        """They leave a part of the room, since figures mean little without what happened."""
        if not self._context.spec.quotes_tools:
            return
        cut, offered = self._context.spec.cut, set()
        for source in sorted(self._sources, key=partial(worth_of_data, cut=cut), reverse=True):
            for row in source.figures:
                if row not in offered and not self._is_shown(row):
                    offered.add(row)
                    tokens = self._cost(source.position, row)
                    if self._tokens + tokens > room * _MOST_ROOM:
                        return
                    accept = partial(self._add, source.position, row, tokens)
                    yield Offer(worth_of_data(source, cut) * _SHARE, tokens, accept)

    def lines(self) -> list[str]:
        """A line for each table, without the rows that another section came to show."""
        tables = {
            fields: sorted(each for each in rows if not self._is_shown(each[1]))
            for fields, rows in self._tables.items()
        }
        self._in_view.add(" ".join(row.id for rows in tables.values() for _, row in rows))
        return [self._line(fields, rows) for fields, rows in tables.items() if rows]

    def _line(self, fields: tuple[str, ...], rows: list[tuple[int, Figures]]) -> str:
        cells = (
            self._context.tag(position) + ", ".join(_cell(row) for _, row in found)
            for position, found in groupby(rows, key=lambda row: row[0])
        )
        return self._context.without_known(f"{_legend(fields)}: {'; '.join(cells)}")

    def _is_shown(self, row: Figures) -> bool:
        fields = (field.rpartition(".")[2] for field in row.fields)
        pairs = map("=".join, zip(fields, row.values, strict=True))
        return all(map(self._in_view.has_name, (row.id, *pairs)))

    def _cost(self, position: int, row: Figures) -> int:
        rows = self._tables.get(row.fields, [])
        framing = [FIGURES_HEADING] * (not self._tables) + [_legend(row.fields)] * (not rows)
        tagged = rows and rows[-1][0] == position
        tokens = count_text(" ".join([*framing, _cell(row), ","])) + (0 if tagged else _REF_TOKENS)
        return tokens - (count_text(f" {row.id}") if self._names.lists(row.id) else 0)

    def _add(self, position: int, row: Figures, tokens: int) -> None:
        self._tokens += tokens
        self._tables.setdefault(row.fields, []).append((position, row))


def _legend(fields: tuple[str, ...]) -> str:
    return " / ".join(" ".join(field.split())[:40] for field in fields)


def _cell(row: Figures) -> str:
    return f"{row.id} {'/'.join(row.values)}"
