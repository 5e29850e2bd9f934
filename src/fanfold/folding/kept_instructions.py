"""Instructions that arrived in the middle of a history outlive the cut, within bounds."""

from collections.abc import Sequence

from fanfold.folding.analysis.client_patterns.tools import kind_of
from fanfold.folding.analysis.speakers import spans_in_result, spans_of, topics_of
from fanfold.folding.plan import Room
from fanfold.items import Item, Part
from fanfold.models.tokens import count_item

SHARE = 0.3  # of the usual room; some clients add a reminder with every turn
BINDING_SHARE = 0.5  # of all that fits, for the mode, the environment, skills and the like
_MODE = {"mode", "mode reminder"}


def kept_instructions(state: Sequence[Item], room: Room, history: Sequence[Item]) -> list[Item]:
    """Each repeated message of a history's `state` once, and of those on one topic the last.

    Those with a topic stay whole. If other text must go, the newest and the first stay longest.
    """
    latest = {item.parts: position for position, item in enumerate(state) if _repeatable(item)}
    distinct = [item for at, item in enumerate(state) if latest.get(item.parts, at) == at]
    topics = {item: _topics(item) for item in distinct if _is_text(item)}
    newest = {topic: item for item, found in topics.items() for topic in found if topic}
    if "mode" in newest and _mode_changed_in_another_role(history):
        newest = {topic: item for topic, item in newest.items() if topic not in _MODE}
    current = set(newest.values())
    others = [item for item, found in topics.items() if "" in found and item not in current]
    binding = [item for item in reversed(topics) if item in current]
    kept = _fitting(binding, int(room.most * BINDING_SHARE))
    kept |= _fitting([*others[:1], *reversed(others[1:])], int(room.usual * SHARE))
    return [item for item in distinct if item in kept or item not in topics]


def _mode_changed_in_another_role(history: Sequence[Item]) -> bool:
    """Whether a reminder or an approved plan came after the last system message on the mode."""
    results: dict[str, Part] = {}
    for item in reversed(history):
        if item.role == "system" and _is_text(item) and "mode" in _topics(item):
            return False
        spans = list(spans_of(item)) if item.role == "user" and item.has("text") else []
        for part in item.parts:
            if part.kind == "result":
                results |= dict.fromkeys(part.ids, part)
            elif part.kind == "call" and kind_of(part.name) == "plan":
                result = results.get(part.id_in(results))
                spans += spans_in_result(part, result) if result else []
        if any(span.topic == "mode" for span in spans):
            return True
    return False


def _topics(item: Item) -> set[str]:
    return {topic for part in item.parts for topic in topics_of(part.text)} or {""}


def _fitting(items: Sequence[Item], room: int) -> set[Item]:
    kept = set()
    for item in items:
        if count_item(item) <= room:
            room -= count_item(item)
            kept.add(item)
    return kept


def _is_text(item: Item) -> bool:
    return all(part.kind == "text" for part in item.parts)


def _repeatable(item: Item) -> bool:
    """Whether saying it once, at its last place, means the same. Tool changes depend on order."""
    return all(part.kind == "text" or part.name == "output_config" for part in item.parts)
