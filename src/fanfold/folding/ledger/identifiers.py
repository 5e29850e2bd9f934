"""Lists the identifiers and ids that someone could want, and that stand nowhere else in view."""

import re
from collections.abc import Iterator
from functools import partial

from fanfold.folding.analysis.passages import TextSource
from fanfold.folding.ledger.budget import Offer
from fanfold.folding.ledger.context import InView, SectionContext
from fanfold.folding.ranking.features import Signals
from fanfold.folding.ranking.scorer import need_of_name
from fanfold.models.tokens import count_text

WORTH = 2_000  # of a name that is sure to be needed: alone, it is seldom all that a step lacks
ID_WORTH = 2_000  # of an id that a tool has just returned as data: it can't be worked out again
_ID_AGE, _ID_DUMP = 40, 2_000  # messages and characters, at which that is down to an eighth
_RECENT = 150  # messages; a name that the assistant never typed is forgotten after these
_LABEL_TOKENS = 9
_ID = re.compile(r"[\d@]|^[A-Z]++$")
# Outside a tool's data, a figure or a hash means nothing without the line that it stood in.
_MEANINGLESS = re.compile(r"[$€£¥]?[\d.,_]+\w{0,2}|(?:0x)?[\da-f]+", re.IGNORECASE)


def worth_of_data(record: TextSource, cut: int) -> float:
    """The worth of an id in a tool's data. It falls with the result's age and size."""
    age = max(0, cut - record.position)
    return ID_WORTH / ((1 + age / _ID_AGE) * (1 + record.size / _ID_DUMP)) ** 3


class NameSection:
    """The names of one fold."""

    def __init__(self, signals: Signals, context: SectionContext, in_view: InView) -> None:
        self._signals, self._context, self._in_view = signals, context, in_view
        self._records = {s.position: s for s in signals.sources if s.origin == "record"}
        self._chosen: dict[str, None] = {}

    def offers(self) -> Iterator[Offer]:
        if not self._context.spec.quotes_tools:
            return
        credentials = self._context.credentials
        secret = "\n".join(credentials)
        seen = self._signals.name_seen_at
        stems = {name.rpartition(".")[0] for name in seen}  # of file names
        wanted = filter(self._could_be_wanted, seen.keys() - stems)
        ranked = [(self._worth(name), name) for name in wanted]
        for worth, name in sorted(ranked, reverse=True):
            hidden = name in secret or any(credential in name for credential in credentials)
            if not (hidden or self._in_view.has_name(name)):
                # An id brings its share of the label that it will stand under.
                tokens = count_text(f" {name}") + bool(self._record_of(name))
                yield Offer(worth, tokens, partial(self._chosen.setdefault, name))

    def lists(self, name: str) -> bool:
        return name in self._chosen and not self._in_view.has_name(name)

    def names(self) -> list[str]:
        """The chosen names that no other section came to show, the most recently seen last."""
        return sorted(filter(self.lists, self._chosen), key=self._signals.name_seen_at.__getitem__)

    def lines(self, spare: int) -> list[str]:
        """If tokens are spare, the ids from a result stand under its ref and tool, in its order."""
        loose: list[str] = []
        ids: dict[TextSource, list[str]] = {}
        for name in (names := self.names()):
            record = self._record_of(name)
            (ids.setdefault(record, []) if record else loose).append(name)
        lines = [" ".join(loose)] if loose else []
        for record, found in ids.items():
            found.sort(key="".join(passage.text for passage in record.passages).find)
            tool = record.title.partition(" ")[0]
            lines.append(f"{self._context.tag(record.position)}{tool}: {' '.join(found)}")
        labels = _LABEL_TOKENS * len(ids)
        return [" ".join(names)] if ids and labels > spare else lines

    def _could_be_wanted(self, name: str) -> bool:
        if self._is_id(name):
            return True
        recent = self._signals.name_seen_at[name] > self._context.spec.cut - _RECENT
        return (recent or self._signals.was_typed(name)) and not _MEANINGLESS.fullmatch(name)

    def _worth(self, name: str) -> float:
        worth = WORTH * need_of_name(self._signals, name)
        if self._is_id(name) and (record := self._record_of(name)):
            worth += worth_of_data(record, self._context.spec.cut)
        return worth

    def _is_id(self, name: str) -> bool:
        return bool(self._record_of(name) and _ID.search(name))

    def _record_of(self, name: str) -> TextSource | None:
        return self._records.get(self._signals.name_seen_at[name])
