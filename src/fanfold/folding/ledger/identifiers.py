"""Lists the identifiers and ids that someone could want, and that stand nowhere else in view."""

import re
from collections.abc import Iterator
from functools import partial

from fanfold.folding.analysis.passages import Source
from fanfold.folding.ledger.budget import Offer
from fanfold.folding.ledger.context import InView, SectionContext
from fanfold.folding.ranking.features import Signals
from fanfold.folding.ranking.scorer import rank_names
from fanfold.models.tokens import count_text

WORTH = 1_500  # of a name that is sure to be needed: alone, it is seldom all that a step lacks
ID_WORTH = 2_000  # of an id that a tool has just returned as data: it can't be worked out again
_ID_AGE, _ID_DUMP = 40, 2_000  # messages and characters, at which that is down to an eighth
_ID = re.compile(r"[\d@]|^[A-Z]++$")
# Outside a tool's data, a figure or a hash means nothing without the line that it stood in.
_MEANINGLESS = re.compile(r"[$€£¥]?[\d.,_]+\w{0,2}|(?:0x)?[\da-f]+", re.IGNORECASE)


class NameSection:
    """The names of one fold."""

    def __init__(self, signals: Signals, context: SectionContext, in_view: InView) -> None:
        self._signals, self._context, self._in_view = signals, context, in_view
        self._records = {s.position: s for s in signals.sources if s.origin == "record"}
        self._chosen: list[str] = []

    def offers(self) -> Iterator[Offer]:
        if not self._context.spec.quotes_tools:
            return
        credentials, known = self._context.credentials, self._in_view.names
        secret = "\n".join(credentials)
        stems = {name.rpartition(".")[0] for name in self._signals.name_seen_at}  # of file names
        needs = rank_names(self._signals, known | stems)
        ranked = [(self._worth(need, name), name) for need, name in needs]
        for worth, name in sorted(ranked, reverse=True):
            if not (name in known or name in secret or any(c in name for c in credentials)):
                yield Offer(worth, count_text(f" {name}"), partial(self._chosen.append, name))

    def names(self) -> list[str]:
        """The chosen names that no other section came to show, the most recently seen last."""
        names = (name for name in self._chosen if name not in self._in_view.names)
        return sorted(names, key=self._signals.name_seen_at.__getitem__)

    def lines(self, room: int) -> list[str]:
        """If there is room, the ids from a result stand under its ref and tool, in its order."""
        loose: list[str] = []
        ids: dict[Source, list[str]] = {}
        for name in (names := self.names()):
            record = self._record_of(name)
            (ids.setdefault(record, []) if record else loose).append(name)
        lines = [" ".join(loose)] if loose else []
        for record, found in ids.items():
            found.sort(key="".join(passage.text for passage in record.passages).find)
            tool = record.title.partition(" ")[0]
            lines.append(f"{self._context.tag(record.position)}{tool}: {' '.join(found)}")
        return [" ".join(names)] if ids and count_text("\n".join(lines)) > room else lines

    def _worth(self, need: float, name: str) -> float:
        if (record := self._record_of(name)) and _ID.search(name):
            age = max(0, self._context.spec.cut - record.position)
            return (
                need * WORTH + ID_WORTH / ((1 + age / _ID_AGE) * (1 + record.size / _ID_DUMP)) ** 3
            )
        return 0 if _MEANINGLESS.fullmatch(name) else need * WORTH

    def _record_of(self, name: str) -> Source | None:
        return self._records.get(self._signals.name_seen_at[name])
