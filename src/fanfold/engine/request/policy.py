"""Whether a turn folds: because a person asked, because a fold is due, or at the limit."""

from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING

from msgspec.structs import replace

from fanfold.dialects import MESSAGES
from fanfold.engine.request.attempt import Attempt
from fanfold.engine.request.folder import Folder
from fanfold.engine.request.losses import loss_notice
from fanfold.engine.request.orders import Orders
from fanfold.events import Compacted, Notice
from fanfold.folding import timing
from fanfold.folding.analysis.speakers import user_words
from fanfold.folding.plan import Limits, find_limits, follows_prices
from fanfold.folding.types import Fold
from fanfold.settings import Strategy

if TYPE_CHECKING:
    from fanfold.engine.request.turn import Turn

HOUR = 3600
WORTHWHILE = 0.1  # the least share of fold and tail that an unforced fold has to free
SPARED = 0.8  # of the room up to the threshold; with more that is exempt, some of it has to go
LARGER = 1.25  # times a window, from where another is worth the new fold that it takes
SAMPLE = 200  # recent messages, from which the share of replies among many is judged

_TOO_LITTLE = "No fold was made: what has to stay in view leaves too little to free."
_TOO_LARGE = (
    "The instructions and the newest message are too large for the window by themselves, "
    "and are never cut, so the request goes out as it is."
)


def limits(turn: "Turn", instructions: int, tokens: int | None = None) -> Limits:
    """Without the view's size in `tokens`, a fold is due as soon as it ever could be."""
    settings = turn.settings
    prices = turn.prices if follows_prices(settings) else None
    growth = _growth(turn, tokens) if follows_prices(settings) and tokens is not None else None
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


def widen(turn: "Turn") -> None:
    """Take back the folds that the window of a smaller model forced."""
    base = turn.fold
    while base and _outgrown(base, turn):
        base = turn.load_fold(base.previous) if base.previous else None
    if base is not turn.fold:
        orders = turn.orders()
        if not (orders.compact or orders.undone):  # they are meant for the fold in force
            turn.adopt(Folder(turn, replace(orders, base=base)).restate)
            if not turn.preview:
                turn.thread.stalled_at = 0
            turn.emit(Notice("This model's window is larger, so the last fold was taken back."))


def _outgrown(fold: Fold, turn: "Turn") -> bool:
    small = fold.forced_by
    return bool(small and small.name != turn.request.model and small.window * LARGER <= turn.window)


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
    replies = replies * (len(items) - first) // max(1, len(recent))
    fixed, estimate = turn.instructions.tokens, turn.estimate
    share = min(1, estimate.exempt / max(1, estimate.tokens - fixed))
    exempt = round(share * max(0, tokens - fixed * turn.route.scale))
    return timing.Growth(turn.fold, replies, tokens, exempt)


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
    held = turn.estimate.tokens - turn.instructions.tokens
    if turn.tokens < found.due * timing.EARLY or turn.estimate.exempt > held * (1 - WORTHWHILE):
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
    """Under the default budget, all but old tool traffic is spared for as long as it fits."""
    size, found, scale = turn.tokens, turn.limits, turn.route.scale
    held, before = turn.estimate.tokens - turn.instructions.tokens, turn.fold
    chosen = bool(orders.compact) or _too_many_messages(turn) or not follows_prices(turn.settings)
    pressed = forced or size >= found.threshold
    least = 1 if forced or _too_many_messages(turn) else max(1, held * WORTHWHILE)
    attempt = Attempt(turn, orders, strategy, pressed and not orders.compact)
    wide = int(found.threshold / scale) - turn.instructions.tokens
    # In a window that is too small for the default budget, everything competes for the room.
    roomy = not chosen and wide * scale > timing.SOONEST * turn.settings.budget
    exempt, fold = turn.estimate.exempt, None
    if not (chosen or pressed):
        fold = attempt.sparing(exempt, max(1, (held - exempt) * WORTHWHILE))
    elif roomy and strategy == "summarize" and exempt <= min(wide, held) * SPARED:
        fold = attempt.sparing(exempt, max(1, held - wide) + min(wide, held) * WORTHWHILE / 2)
    if not fold and (chosen or pressed):
        fold = attempt.whole(least, min(wide, held) if roomy else 0)
    if not fold:
        if attempt.planned and not turn.preview:
            later = size + round(held * scale * WORTHWHILE)
            turn.thread.stalled_at = later if chosen or pressed else min(later, found.threshold)
        if chosen or pressed:
            _explain(turn, _TOO_LITTLE if attempt.planned else _TOO_LARGE)
        return False
    turn.thread.stalled_at = 0
    turn.emit(Compacted(fold.before, fold.after, fold.handle, bool(orders.compact)))
    if notice := loss_notice(fold, before):
        turn.emit(Notice(notice))
    return True


def _explain(turn: "Turn", text: str) -> None:
    """Once between folds: the same trouble would otherwise be told at every turn."""
    number = turn.fold.number if turn.fold else 0
    if turn.preview or turn.thread.explained_at != number:
        if not turn.preview:
            turn.thread.explained_at = number
        turn.emit(Notice(text))
