"""Whether a turn folds: because a person asked, because a fold is due, or at the limit."""

from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING

from msgspec.structs import replace

from fanfold.dialects import MESSAGES
from fanfold.engine.request.folder import Folder
from fanfold.engine.request.orders import Orders
from fanfold.events import Compacted, Folding, Notice
from fanfold.folding import timing
from fanfold.folding.analysis.speakers import user_words
from fanfold.folding.plan import Limits, Room, find_limits, follows_prices
from fanfold.folding.types import Fold
from fanfold.settings import Strategy

if TYPE_CHECKING:
    from fanfold.engine.request.turn import Turn

HOUR = 3600
WORTHWHILE = 0.1  # the least share of fold and tail that an unforced fold has to free
BY_HAND = 0.6  # whoever compacts by hand wants a deeper fold than the usual one
SAMPLE = 200  # recent messages, from which the share of replies among many is judged
SMALLEST_ROOM = 1_200  # a fold of a short history still needs this much to say anything


def limits(turn: "Turn", instructions: int, tokens: int | None = None) -> Limits:
    """Without the view's size in `tokens`, a fold is due as soon as it ever could be."""
    settings = turn.settings
    prices = turn.prices if follows_prices(settings) else None
    growth = _growth(turn, tokens) if prices and tokens is not None else None
    reply_room = turn.request.reply_room()
    found = find_limits(
        settings, turn.window, reply_room, instructions, prices, growth, turn.client_limit
    )
    if turn.fold and turn.fold.undone:
        past = turn.fold.after >= found.threshold
        return replace(found, due=found.fits if past else found.threshold)
    if tokens is not None and (volatile := turn.volatile).churns:
        return replace(found, due=found.threshold)
    if tokens is not None and volatile.tokens:  # only the rest can be folded to any lasting gain
        later = found.due + round(volatile.tokens * turn.route.scale)
        return replace(found, due=min(later, found.threshold))
    return found


def follow_orders(turn: "Turn") -> None:
    orders = turn.orders()
    if orders.compact and compact(turn, orders):
        return
    # Even an order that can't be followed takes a fold, or it would happen later, unasked.
    hidden = orders.pins and turn.history.summaries and Folder(turn, orders).hides_pins
    request, base = turn.request, orders.base
    exposed = bool(base and base.exposed and request.dialect.has_safeguards(request.fields))
    if orders.compact or orders.undone or orders.restate or hidden or exposed:
        restate = partial(Folder(turn, orders).restate, anew=exposed)
        if not turn.adopt(restate, lambda f: not orders.undone or f.after <= turn.limits.fits):
            turn.adopt(Folder(turn, replace(orders, base=turn.fold, undone=False)).restate)
            turn.emit(Notice("The fold was not undone: without it the request would not fit."))


def compact(turn: "Turn", orders: Orders) -> bool:
    return _fold(turn, orders, "summarize", forced=True)


def is_far_off(turn: "Turn") -> bool:
    """Whether it shows without counting that no fold is due."""
    return not turn.settings.enabled or (_surely_small(turn) and not _too_many_messages(turn))


def fold_if_due(turn: "Turn") -> None:
    if is_far_off(turn):
        return
    if turn.tokens > turn.window:
        fold_at_the_limit(turn)
    elif turn.settings.threshold and _due(turn):
        _fold(turn, turn.orders(), "summarize", forced=turn.tokens > turn.limits.fits)


def fold_at_the_limit(turn: "Turn") -> bool:
    strategy = turn.settings.strategy
    if strategy == "prompt":
        strategy = turn.choose() if turn.choose else "summarize"
    return _fold(turn, turn.orders(), strategy, forced=True)


def messages_until_due(turn: "Turn") -> int | None:
    """How many more messages the view may take, if their number is a trigger."""
    settings, fold = turn.settings, turn.fold
    if not settings.trigger_messages or (fold and fold.undone) or turn.volatile.churns:
        return None
    opening = fold.text if fold and fold.text else turn.history.items[0].plain()
    summarised = not settings.ledger and opening.startswith(settings.marker)
    in_view = len(turn.history) - (fold.cut - bool(fold.text) if fold else 0)
    return settings.trigger_messages * (2 if summarised else 1) - in_view


def _too_many_messages(turn: "Turn") -> bool:
    left = messages_until_due(turn)
    return left is not None and left <= 0


def _surely_small(turn: "Turn") -> bool:
    """Most requests are far from a fold, and that shows without counting a token."""
    reported = turn.reading.reported if turn.reading else 0
    return reported + turn.estimate.most * turn.route.scale < limits(turn, 0).due * timing.EARLY


def _growth(turn: "Turn", tokens: int) -> timing.Growth:
    items, first = turn.history.items, turn.fold.length - 1 if turn.fold else 0
    recent = items[max(first, len(items) - SAMPLE) :]
    replies = sum([item.role == "assistant" != before.role for before, item in pairwise(recent)])
    return timing.Growth(turn.fold, replies * (len(items) - first) // max(1, len(recent)), tokens)


def _due(turn: "Turn") -> bool:
    found = turn.limits
    if found.crowded and not turn.fold:
        _explain(
            turn,
            "The instructions and tools alone reach the size at which folding starts, and they "
            "are never folded, so little room is left for the conversation.",
        )
    if turn.tokens < turn.thread.stalled_at and turn.tokens <= found.fits:
        return False
    if _too_many_messages(turn):
        return True
    fold = turn.fold
    if (
        not follows_prices(turn.settings)
        or turn.tokens >= found.threshold
        or (fold and fold.undone)
    ):
        return turn.tokens >= found.due
    if turn.tokens < found.due * timing.EARLY:
        return False
    # A window that is smaller than the budget has no room to give away.
    asked = found.due < found.threshold and bool(user_words(turn.history.items[turn.lasting - 1]))
    growth = _growth(turn, turn.tokens)
    return timing.is_due(growth, found.due, turn.prices, _cache_expired(turn), asked)


def _cache_expired(turn: "Turn") -> bool:
    if not (turn.reading and turn.reading.at):
        return False
    request = turn.request
    if request.dialect is MESSAGES:
        marked = [item.raw for item in turn.history.items[-2:] if item.marked]
        places = [*marked, bytes(request.fields.raw.get("cache_control", b""))]
        lifetime = HOUR if any(b'"1h"' in place for place in places) else 300
    else:  # others promise a least lifetime only, so these are on the long side
        kept = (
            "prompt_cache_retention" in request.fields or "prompt_cache_options" in request.fields
        )
        lifetime = 24 * HOUR if kept else HOUR
    return turn.at - turn.reading.at > lifetime


def _fold(turn: "Turn", orders: Orders, strategy: Strategy, forced: bool) -> bool:
    size, found, scale = turn.tokens, turn.limits, turn.route.scale
    fixed = turn.instructions.tokens
    held = turn.estimate.tokens - fixed
    folder = Folder(turn, orders)
    usual = min(
        int(found.due / scale) - fixed - turn.volatile.tokens,
        int((turn.settings.effective_budget or found.window) / scale),  # a late fold is no larger
        max(int(held * BY_HAND) if orders.compact else held, SMALLEST_ROOM),
        orders.compact.room if orders.compact and orders.compact.room else found.window,
    )
    # A short reply is better than none, and a scale that is still a guess may be too high.
    hopeful = scale if turn.route.accepted else min(1, scale)
    for most in (found.fits / scale, found.window / scale, found.window / hopeful):
        room = Room(max(1, usual), int(most) - fixed)
        if plan := folder.plan(strategy, room):
            break
    else:
        _explain(
            turn,
            "The instructions and the newest message are too large for the window by themselves, "
            "and are never cut, so the request goes out as it is.",
        )
        return False

    if turn.listener:
        turn.listener(Folding(size, conversation=turn.thread.conversation))
    narrative = orders.narrative
    if strategy == "summarize" and plan.cut > folder.cut and not turn.preview:
        narrative = turn.core.narrator.for_fold(turn, orders, plan.cut)
    least = 1 if forced or _too_many_messages(turn) else max(1, held * WORTHWHILE)

    def frees_enough(fold: Fold) -> bool:
        return held - folder.held(fold) >= least

    def write(refs: bool) -> Fold:
        fold = folder.advance(plan, strategy, room, narrative, refs)
        if narrative and not frees_enough(fold):
            return folder.advance(plan, strategy, room, None, refs)
        return fold

    if not (fold := turn.adopt(write, frees_enough)):
        if not turn.preview:
            turn.thread.stalled_at = size + round(held * scale * WORTHWHILE)
        _explain(turn, "No fold was made: what has to stay in view leaves too little to free.")
        return False
    turn.thread.stalled_at = 0
    turn.emit(Compacted(fold.before, fold.after, fold.handle, bool(orders.compact)))
    return True


def _explain(turn: "Turn", text: str) -> None:
    """Once between folds: the same trouble would otherwise be told at every turn."""
    number = turn.fold.number if turn.fold else 0
    if turn.preview or turn.thread.explained_at != number:
        if not turn.preview:
            turn.thread.explained_at = number
        turn.emit(Notice(text))
