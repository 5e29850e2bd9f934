"""Where a history can be cut without parting a call from its result."""

from collections.abc import Iterable, Sequence

from fanfold.items import Item


class Cuts:
    def __init__(self, items: Sequence[Item]) -> None:
        self._items = items
        self._awaited = bytearray(len(items))  # where an earlier call's result is still to come
        # Calls that outlive their turn don't hold a cut back: they are carried over it.
        self._late: dict[str, list[int]] = {}
        self._open: set[str] = set()
        calls: dict[str, int] = {}
        unanswered: set[str] = set()
        for position, item in enumerate(items):
            for part in item.parts:
                if part.kind == "call":
                    calls[part.id] = position
                    unanswered.add(part.id)
                    if part.late:
                        self._late[part.id] = [position]
                        self._open.add(part.id)
                elif part.kind == "result" and (call := calls.get(part.id)) is not None:
                    unanswered.discard(part.id)
                    if part.id not in self._late:
                        self._awaited[call + 1 : position + 1] = b"\1" * (position - call)
                    if part.late or part.id in self._late:
                        self._late.setdefault(part.id, [call]).append(position)
                        (self._open.add if part.late else self._open.discard)(part.id)
        # Whether the last turn could be folded as well.
        last = self._turn(len(items) - 1).start
        self.closed = items[-1].has("result") and all(
            calls[call] < last or call in self._late for call in unanswered
        )

    def legal(self, earliest: int) -> list[int]:
        return list(filter(self._is_legal, range(earliest, len(self._items))))

    def carried(self, cut: int, staying: Iterable[int] = ()) -> tuple[int, ...]:
        """The turns before the cut that hold an open call or one of the messages `staying`.

        Their instructions are left to take their place among the others that outlive the cut.
        """
        positions = {at for position in staying if position < cut for at in self._turn(position)}
        waiting = dict(self._late)
        while needed := [
            call
            for call, places in waiting.items()
            if call in self._open or places[-1] >= cut or positions.intersection(places)
        ]:
            for call in needed:
                positions.update(*(self._turn(at) for at in waiting.pop(call) if at < cut))
        return tuple(at for at in sorted(positions) if self._items[at].role != "system")

    def _turn(self, position: int) -> range:
        length = len(self._items)
        start = next(filter(self._is_legal, range(position, -1, -1)))
        return range(start, next(filter(self._is_legal, range(position + 1, length)), length))

    def _is_legal(self, cut: int) -> bool:
        return not cut or (not self._awaited[cut] and _opens_turn(*self._items[cut - 1 : cut + 1]))


def _opens_turn(previous: Item, item: Item) -> bool:
    if item.role == "assistant":
        return previous.role != "assistant"  # reasoning stays with the items that follow it
    return item.role == "user" and not item.has("result")
