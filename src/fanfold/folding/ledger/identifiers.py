"""Lists the identifiers and ids that stand nowhere else in the view."""

from collections.abc import Sequence

from fanfold.folding.analysis.passages import Source
from fanfold.folding.ledger.page import Page
from fanfold.folding.ranking.features import Signals
from fanfold.folding.ranking.scorer import rank_names
from fanfold.models.tokens import count_text

_DEARER = 2.5  # a name alone is seldom all that a step lacks
_SURE = 500  # tokens that are filled whatever the model says
_LABEL_TOKENS = 9


def room_for_all(signals: Signals, known: set[str]) -> int:
    """Roughly the tokens that every name not yet known would take."""
    names = signals.name_seen_at.keys() - known
    return sum(map(len, names)) * 3 // 5 + _LABEL_TOKENS * len(_records(signals))


def choose_names(
    signals: Signals, known: set[str], credentials: Sequence[str], room: int, least: float
) -> list[str]:
    """The best names that are not yet known, in the order in which they were last seen."""
    secret = "\n".join(credentials)
    names, stems, optional = [], set(), room - _SURE
    for need, name in rank_names(signals, known):
        if name in stems or name in secret or any(c in name for c in credentials):
            continue
        room -= count_text(f" {name}")
        if room < 0 or (room < optional and need < least * _DEARER):
            break
        names.append(name)
        stems.add(name.rpartition(".")[0])
    return sorted(names, key=signals.name_seen_at.__getitem__)


def list_names(page: Page, signals: Signals, names: list[str], room: int) -> list[str]:
    """If there is room, the ids from a record stand under its ref and tool, in its own order."""
    records, loose = _records(signals), []
    ids: dict[Source, list[str]] = {}
    for name in names:
        if record := records.get(signals.name_seen_at[name]):
            ids.setdefault(record, []).append(name)
        else:
            loose.append(name)
    lines = [" ".join(loose)] if loose else []
    for record, found in ids.items():
        found.sort(key="".join(passage.text for passage in record.passages).find)
        tool = record.title.partition(" ")[0]
        lines.append(f"{page.tag(record.position)}{tool}: {' '.join(found)}")
    return [" ".join(names)] if ids and page.size("\n".join(lines)) > room else lines


def _records(signals: Signals) -> dict[int, Source]:
    return {source.position: source for source in signals.sources if source.origin == "record"}
