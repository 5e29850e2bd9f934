"""Instructions that arrived in the middle of a history outlive the cut, within bounds."""

from collections.abc import Sequence

from fanfold.items import Item
from fanfold.models.tokens import count_item

SHARE = 0.3  # of the room; some clients add a reminder with every turn


def keep_standing(state: Sequence[Item], room: int) -> list[Item]:
    """Each repeated message once. If text must go, the newest and the first stay longest."""
    latest = {item.parts: position for position, item in enumerate(state) if _repeatable(item)}
    distinct = [item for at, item in enumerate(state) if latest.get(item.parts, at) == at]
    texts = [item for item in distinct if all(part.kind == "text" for part in item.parts)]
    left = int(room * SHARE)
    dropped = set()
    for item in [*texts[:1], *reversed(texts[1:])]:
        if count_item(item) <= left:
            left -= count_item(item)
        else:
            dropped.add(item)
    return [item for item in distinct if item not in dropped]


def _repeatable(item: Item) -> bool:
    """Whether saying it once, at its last place, means the same. Tool changes depend on order."""
    return all(part.kind == "text" or part.name == "output_config" for part in item.parts)
