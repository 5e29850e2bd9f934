"""One allocation, in which the record, the files and the names compete for a fold's tokens."""

import heapq
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

# At its usual size, one more token of a fold must be worth 1. A room outside this range says
# that tokens matter more, or less, and moves that size with it.
USUAL_SIZE, USUAL_ROOMS = 20_000, (34_000, 60_000)
MIN_WORTH = 0.1
_MAX_MISSES = 30  # offers in a row that don't fit, after which the room counts as full


class Offer(NamedTuple):
    """Text that a section would like to add."""

    worth: float  # for each token
    tokens: int
    accept: Callable[[], object]


def allocate(sections: Iterable[Iterator[Offer]], room: int, taken: int) -> int:
    """Accepts offers, the worthiest first, until the room is full or none is worth its price.

    Each section makes its offers in falling order, and learns the answer before its next one.
    A token gets dearer as the fold grows, from the `taken` ones on. Returns the tokens used.
    """
    usual = USUAL_SIZE * max(1, room) / min(max(room, USUAL_ROOMS[0]), USUAL_ROOMS[1])
    used = misses = 0
    for offer in heapq.merge(*sections, key=lambda offer: -offer.worth):
        if offer.worth <= max(MIN_WORTH, ((taken + used) / usual) ** 2) or misses == _MAX_MISSES:
            break
        if used + offer.tokens > room:
            misses += 1
        else:
            used, misses = used + offer.tokens, 0
            offer.accept()
    return used
