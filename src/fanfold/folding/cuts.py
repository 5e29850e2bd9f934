"""Where a history can be cut without parting a call from its result."""

import bisect
from collections.abc import Sequence

from fanfold.items import Item


class Cuts:
    def __init__(self, items: Sequence[Item]) -> None:
        calls: dict[str, int] = {}
        answered_at: dict[int, int] = {}
        unanswered: set[str] = set()
        # Calls that outlive their turn don't hold a cut back: they are carried over it.
        self._late: dict[str, list[int]] = {}
        self._open: set[str] = set()
        for position, item in enumerate(items):
            for part in item.parts:
                if part.kind == "call":
                    calls[part.id] = position
                    unanswered.add(part.id)
                    if part.late:
                        self._late[part.id] = [position]
                        self._open.add(part.id)
                elif part.kind == "result" and part.id in calls:
                    unanswered.discard(part.id)
                    if part.id not in self._late:
                        answered_at[calls[part.id]] = position
                    if part.late or part.id in self._late:
                        self._late.setdefault(part.id, [calls[part.id]]).append(position)
                        (self._open.add if part.late else self._open.discard)(part.id)

        self.legal: list[int] = [0]
        reach = -1
        for position, item in enumerate(items):
            if position > max(reach, 0) and _opens_turn(items[position - 1], item):
                self.legal.append(position)
            reach = max(reach, answered_at.get(position, -1))
        self._length = len(items)
        # Whether the last turn could be folded as well.
        self.closed = items[-1].has("result") and all(
            calls[call] < self.legal[-1] or call in self._late for call in unanswered
        )

    def carried(self, cut: int, request: int | None = None) -> tuple[int, ...]:
        """The whole turns before the cut that hold an open call, or the message `request`."""
        positions = set(self._turn(request)) if request is not None and request < cut else set()
        waiting = dict(self._late)
        while needed := [
            call
            for call, places in waiting.items()
            if call in self._open or places[-1] >= cut or positions.intersection(places)
        ]:
            for call in needed:
                positions.update(*(self._turn(at) for at in waiting.pop(call) if at < cut))
        return tuple(sorted(positions))

    def _turn(self, position: int) -> range:
        after = bisect.bisect_right(self.legal, position)
        end = self.legal[after] if after < len(self.legal) else self._length
        return range(self.legal[after - 1], end)


def _opens_turn(previous: Item, item: Item) -> bool:
    if item.role == "assistant":
        return previous.role != "assistant"  # reasoning stays with the items that follow it
    return item.role == "user" and not item.has("result")
