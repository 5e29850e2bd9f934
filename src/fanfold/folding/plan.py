"""When to fold, where to cut, and how the room is shared."""

import bisect
from collections.abc import Iterable, Sequence

import msgspec

from fanfold.folding.clips import SMALLEST_CLIP, result_sizes
from fanfold.folding.exempt import Exempt
from fanfold.folding.timing import Growth, priced_budget
from fanfold.items import Item
from fanfold.models.prices import Prices
from fanfold.models.tokens import count_item
from fanfold.settings import Settings, Strategy

DEPTH = 0.6  # a fold and its tail start at no more than this share of the room
TAIL, TAIL_SHARE = 1_500, 0.2  # the tail takes the smaller of these, but always the last exchange
LEDGER_SHARE = 0.25  # what the ledger keeps beside a long tail
WORDS_SHARE = 0.7  # how far the user's words may stretch a fold and its tail
CLIPPED_SHARE = 0.4  # what a tail gets once its results have to be shortened
SMALLEST_FOLD = 150
CARRIED_RESULT = 1_000  # the most for a result that only shares its turn with a carried message
AHEAD_OF_CLIENT = 0.85  # of its limit: a client also counts the last reply and the new results


class Limits(msgspec.Struct, frozen=True):
    """Sizes of a whole request, in the provider's tokens."""

    window: int
    fits: int  # the window, less the room that the reply needs
    threshold: int  # where a fold is due without a budget
    due: int
    crowded: bool  # the instructions alone fill the threshold, which was raised to leave some room


def find_limits(
    settings: Settings,
    window: int,
    reply_room: int,
    instructions: int,
    prices: Prices | None = None,
    growth: Growth | None = None,
    client_limit: int | None = None,
) -> Limits:
    fits = window - min(reply_room, window // 4)
    # Even with the first tier off, a fold that the second tier makes needs a size to aim under.
    threshold = min(fits, int(window * (settings.threshold or 0.8)))
    # A client whose limit its instructions half fill can't be kept from compacting.
    if client_limit and (ahead := int(client_limit * AHEAD_OF_CLIENT)) > 2 * instructions:
        threshold = min(threshold, ahead)
    if crowded := threshold - instructions < 2 * SMALLEST_FOLD:
        threshold = max(threshold, min(fits, instructions + int((fits - instructions) * 0.8)))
    budget = settings.effective_budget or window
    if follows_prices(settings):
        budget = priced_budget(budget, prices, instructions, growth)
    due = min(threshold, instructions + budget)
    return Limits(window, fits, threshold, due, crowded)


def follows_prices(settings: Settings) -> bool:
    """Whether prices move the budget, as they do only the default one."""
    return settings.has_default_budget


class Room(msgspec.Struct, frozen=True):
    """Tokens for fold and tail together."""

    usual: int  # up to where the next fold is due
    most: int  # up to where the request stops fitting
    outside: int = 0  # more than usual, for the user's words and the newest results alone


class Plan(msgspec.Struct, frozen=True):
    cut: int
    carried: tuple[int, ...]  # messages before the cut that still go out whole
    ledger: int
    spare: int
    clip_to: int | None  # the most that one result in the tail may take
    ahead: tuple[int, ...] = ()  # those of the carried messages that stand before the fold
    outside: int = 0  # for the user's words


class Cuts:
    def __init__(self, items: Sequence[Item]) -> None:
        self._items = items
        self._awaited = bytearray(len(items))  # where an earlier call's result is still to come
        # Calls that outlive their turn don't hold a cut back: they are carried over it.
        self._late: dict[str, list[int]] = {}
        self._open: set[str] = set()
        calls: dict[str, int] = {}
        unanswered: set[str] = set()
        own: dict[str, str] = {}  # the id of the newest call that goes by each
        for position, item in enumerate(items):
            for part in item.parts:
                if part.kind == "call":
                    calls[part.id] = position
                    own.update(dict.fromkeys(part.ids, part.id))
                    unanswered.add(part.id)
                    if part.late:
                        self._late[part.id] = [position]
                        self._open.add(part.id)
                elif part.kind == "result" and (id := own.get(part.id_in(own))) is not None:
                    call = calls[id]
                    unanswered.discard(id)
                    if id not in self._late:
                        self._awaited[call + 1 : position + 1] = b"\1" * (position - call)
                    if part.late or id in self._late:
                        self._late.setdefault(id, [call]).append(position)
                        (self._open.add if part.late else self._open.discard)(id)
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


def plan_fold(
    items: Sequence[Item],
    room: Room,
    *,
    earliest: int = 0,
    strategy: Strategy = "summarize",
    keep_recent: int | None = None,
    tool_window: int | None = None,
    request: int | None = None,
    staying: Sequence[int] = (),
    exempt: Exempt | None = None,
) -> Plan | None:
    """None if the newest message could never fit.

    The user's `request` and the messages `staying` remain in view with their turns. With `exempt`,
    only tool traffic that has been answered is cut.
    """
    cuts = Cuts(items)
    if not (legal := cuts.legal(earliest)):
        return None
    if strategy in ("truncate", "clear"):
        cut = _drop_cut(items, legal, room, strategy, request)
    elif keep_recent:
        cut = legal[max(0, bisect.bisect_right(legal, len(items) - keep_recent) - 1)]
        cut = max(cut, _reach(items, legal, int(room.usual * WORDS_SHARE)))
    else:
        cut = _reach(items, legal, min(TAIL, int(room.usual * TAIL_SHARE)))
        cut = _before_a_reply(items, legal, cut, room)
    if tool_window and strategy == "summarize":
        cut = min(cut, _holding_results(items, legal, tool_window, room) or cut)
    staying = [*staying, *([] if request is None else [request])]
    if exempt:
        cut = _sparing_cut(items, legal, cut, exempt)
        return _share_sparing(items, cuts, cut, room, staying, exempt)
    plan = _share(items, cuts, cut, room, staying)
    if not plan and cuts.closed and not any(part.kind == "text" for part in items[-1].parts):
        # The last call is itself too large. Nobody's words are lost by folding it too.
        return _share(items, cuts, len(items), room, staying)
    return plan


def _reach(items: Sequence[Item], legal: list[int], tokens: int) -> int:
    """The earliest cut whose tail takes at most `tokens`, or else the last cut."""
    position = len(items)
    while position > legal[0] and (tokens := tokens - count_item(items[position - 1])) >= 0:
        position -= 1
    return legal[min(bisect.bisect_left(legal, position), len(legal) - 1)]


def _before_a_reply(items: Sequence[Item], legal: list[int], cut: int, room: Room) -> int:
    """Start the tail with the assistant, so that roles alternate and an answer has its question."""
    if cut >= len(items) or items[cut].role == "assistant":
        return cut
    furthest = _reach(items, legal, int(room.usual * TAIL_SHARE * 1.5))
    replies = [c for c in legal if c >= furthest and items[c].role == "assistant"]
    return min(replies, key=lambda c: abs(c - cut), default=cut)


def _holding_results(items: Sequence[Item], legal: list[int], count: int, room: Room) -> int | None:
    """The cut that keeps the last `count` results, or as many as leave the ledger its share."""
    furthest = _reach(items, legal, int(room.usual * (DEPTH - LEDGER_SHARE)))
    positions = range(furthest, len(items))
    results = [at for at in positions for part in items[at].parts if part.kind == "result"]
    return legal[bisect.bisect_right(legal, results[-count:][0]) - 1] if results else None


def _drop_cut(
    items: Sequence[Item], legal: list[int], room: Room, strategy: Strategy, request: int | None
) -> int:
    cut = _reach(items, legal, int(room.usual * (WORDS_SHARE if strategy == "truncate" else DEPTH)))
    if request is None or request < cut:
        return cut if strategy == "truncate" else legal[-1]
    turns = [c for c in legal if cut <= c <= request and items[c].role == "user"]
    return turns[0 if strategy == "truncate" else -1] if turns else cut


def _sparing_cut(items: Sequence[Item], legal: list[int], cut: int, exempt: Exempt) -> int:
    """The tail takes in the calls of unanswered results, and whole messages that lead up to it."""
    if exempt.unanswered is not None:
        calls = (c for c in legal if c <= exempt.unanswered and items[c].role == "assistant")
        cut = min(cut, max(calls, default=legal[0]))
    while cut - 1 in exempt.whole:
        cut -= 1
    return legal[bisect.bisect_left(legal, cut)]


def _share_sparing(
    items: Sequence[Item], cuts: Cuts, cut: int, room: Room, staying: Sequence[int], exempt: Exempt
) -> Plan | None:
    after = cuts.carried(cut, [*staying, *exempt.beside_results])
    whole = (at for at in exempt.whole.difference(after) if at < cut)
    ahead = tuple(sorted(at for at in whole if items[at].role != "system"))
    tail = _kept_size(items, after, cut)
    free = room.most - tail - sum(count_item(items[at]) for at in ahead)
    if not cut or free < SMALLEST_FOLD:
        return None
    theirs = (*exempt.beside_results, *(at for at in exempt.whole if at >= cut))
    ledger, spare = _ledger_room(
        room, max(0, tail - sum(count_item(items[at]) for at in theirs)), free, cut
    )
    return Plan(
        cut, tuple(sorted((*ahead, *after))), ledger, spare, None, ahead, free - ledger - spare
    )


def _share(
    items: Sequence[Item], cuts: Cuts, cut: int, room: Room, staying: Sequence[int]
) -> Plan | None:
    carried = cuts.carried(cut, staying)
    tail, wide = _kept_size(items, carried, cut), room.usual + room.outside
    least = int(room.usual * LEDGER_SHARE) if cut else 0
    clip_to = None
    results = _result_sizes(items[cut:])
    if results and (tail > wide or tail + least > room.most * 0.9):
        others = max(0, tail - sum(results))
        clip_to = _level(results, max(int(wide * CLIPPED_SHARE) - others, wide // 8))
        tail = others + sum(min(size, clip_to) for size in results)
    free = room.most - tail
    if free < (SMALLEST_FOLD if cut else 0):
        return None
    ledger, spare = _ledger_room(room, tail, free, cut)
    outside = min(free, int(wide * WORDS_SHARE) - tail) - ledger - spare if room.outside else 0
    return Plan(cut, carried, ledger, spare, clip_to, outside=max(0, outside))


def _kept_size(items: Sequence[Item], carried: Sequence[int], cut: int) -> int:
    older = [items[position] for position in carried]
    clipped = sum(max(0, size - CARRIED_RESULT) for size in _result_sizes(older))
    return sum(map(count_item, [*older, *items[cut:]])) - clipped


def _ledger_room(room: Room, tail: int, free: int, cut: int) -> tuple[int, int]:
    """The ledger's own tokens, and the spare ones."""
    least = int(room.usual * LEDGER_SHARE) if cut else 0
    ledger = min(free, max(SMALLEST_FOLD, least, int(room.usual * DEPTH) - tail))
    # A long tail is gone at the next fold, and must not push the user's words out of this one.
    stretched = max(int(room.usual * WORDS_SHARE) - tail, 2 * least)
    return ledger, max(0, min(free, stretched) - ledger)


def _result_sizes(tail: Sequence[Item]) -> list[int]:
    return [size for item in tail for _, size in result_sizes(item)]


def _level(sizes: list[int], total: int) -> int:
    """The cap at which the sizes add up to `total`: small results stay whole."""
    for left, size in zip(range(len(sizes), 0, -1), sorted(sizes), strict=True):
        if size * left > total:
            return max(SMALLEST_CLIP, total // left)
        total -= size
    return max(sizes)
