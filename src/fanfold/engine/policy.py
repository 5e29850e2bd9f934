"""Decides whether a request folds, and how much has to go. Nothing here has an effect.

Each rule returns its decisions in order of preference, and the pipeline carries out the first that
works.
"""

import msgspec
from msgspec.structs import replace

from fanfold.engine.orders import Orders
from fanfold.engine.snapshot import Snapshot
from fanfold.folding import timing
from fanfold.folding.analysis.speakers import user_words
from fanfold.folding.losses import count_losses
from fanfold.folding.plan import Room, follows_prices
from fanfold.folding.types import Model
from fanfold.identity.rewrites import stable_length
from fanfold.recall.offers import offered_as
from fanfold.settings import Strategy

WORTHWHILE = 0.1  # the least share of fold and tail that an unforced fold has to free
SPARED = 0.8  # of the room up to the threshold; with more that is exempt, some of it has to go
BY_HAND = 0.6  # whoever compacts by hand wants a deeper fold than the usual one
RECALL_SHARE, MOST_RECALLED = 0.24, 2_000  # of the room up to a fold; o200k tokens
SMALLEST_ROOM = 1_200  # a fold of a short history still needs this much to say anything


class FoldTarget(msgspec.Struct, frozen=True):
    """What a new cut has to achieve, in o200k tokens."""

    rooms: tuple[Room, ...]  # the first in which the request fits is taken
    least: float  # to be freed
    sparing: bool = False  # only tool traffic that has been answered may go
    forced_by: Model | None = None  # whose window asks for it


class NewCut(msgspec.Struct, frozen=True):
    """A decision to fold more of the history."""

    orders: Orders
    strategy: Strategy
    targets: tuple[FoldTarget, ...]  # in order of preference
    needed: bool  # if it fails, the user is told why
    retry_at: int  # if it frees too little, the size at which to try again


class SameCut(msgspec.Struct, frozen=True):
    """A decision to make the fold in `orders.base` again, with any new pins or edited narrative."""

    orders: Orders
    notice: str = ""
    most: int | None = None  # that the request may then take
    strip_thinking: bool | None = None  # leave out all thinking so far, or none, whatever the model
    anew: bool = False  # write and place the text again, even if it has nothing more to say
    may_carry: bool = True  # if not, all of the text goes in the fold's user message


Decision = NewCut | SameCut


def on_larger_model(snapshot: Snapshot) -> list[Decision]:
    """Takes back the folds that the window of a smaller model forced."""
    orders = snapshot.orders
    # An order to compact or undo is meant for the fold in force.
    if snapshot.unforced is snapshot.fold or orders.compact or orders.undone:
        return []
    notice = "This model's window is larger, so the last fold was taken back."
    return [SameCut(replace(orders, base=snapshot.unforced), notice)]


def on_orders(snapshot: Snapshot) -> list[Decision]:
    """Follows what a person has asked for since the last fold."""
    orders, request = snapshot.orders, snapshot.request
    base = orders.base
    exposed = bool(base and base.exposed and request.dialect.has_safeguards(request.fields))
    if not (orders.waiting or exposed or snapshot.hides_pins(base.cut if base else 0)):
        return []
    refused = "The fold was not undone: without it the request would not fit."
    return [
        *(by_hand(snapshot, orders) if orders.compact else ()),
        # Even an order that can't be followed takes a fold, or it would happen later, unasked.
        SameCut(orders, most=snapshot.limits.fits if orders.undone else None, anew=exposed),
        SameCut(replace(orders, base=snapshot.fold, undone=False), refused),
    ]


def by_hand(snapshot: Snapshot, orders: Orders) -> list[Decision]:
    """Folds whatever the size."""
    return [_new_cut(snapshot, orders, "summarize", forced=True)]


def when_due(snapshot: Snapshot) -> list[Decision]:
    """Folds at the budget or the threshold."""
    if not _is_due(snapshot):
        return []
    forced = snapshot.tokens > snapshot.limits.fits
    return [_new_cut(snapshot, snapshot.orders, "summarize", forced)]


def at_the_limit(snapshot: Snapshot, strategy: Strategy) -> list[Decision]:
    """Folds a request that is over the window."""
    return [_new_cut(snapshot, snapshot.orders, strategy, forced=True)]


def recalls(snapshot: Snapshot) -> bool:
    """Whether folded messages are quoted for the user's, since the model can't ask for them."""
    fold = snapshot.fold
    if not (fold and fold.floor < fold.cut and snapshot.settings.recall.automatic):
        return False
    return not offered_as(snapshot.request, snapshot.instructions.items, snapshot.history.items)


def recall_position(snapshot: Snapshot) -> int | None:
    """The user's newest message, if folded ones are to be quoted for it and have not yet been."""
    fold, items = snapshot.fold, snapshot.history.items
    position = stable_length(items) - 1
    # Nothing may come between a call and its result.
    if (
        not fold
        or position < fold.cut
        or items[position].has("result")
        or not user_words(items[position])
    ):
        return None
    if any(each.position == position for each in snapshot.recalled):
        return None
    return position if recalls(snapshot) else None


def recall_room(snapshot: Snapshot, most: int) -> int:
    """The o200k tokens for one recalled block, in a request that may grow to `most`."""
    share = int(snapshot.room(snapshot.limits.due) * RECALL_SHARE)
    return min(MOST_RECALLED, share, snapshot.to_o200k(most - snapshot.tokens))


def is_far_off(snapshot: Snapshot) -> bool:
    """Whether it shows without counting that no fold is due, as it does for most requests."""
    if not snapshot.settings.enabled:
        return True
    reported = snapshot.report.tokens if snapshot.report else 0
    most = reported + snapshot.to_provider(snapshot.estimate.most)
    return most < snapshot.soonest_due * timing.EARLY and not _too_many_messages(snapshot)


def outgrows_a_guess(snapshot: Snapshot) -> bool:
    """Whether a window that is only a guess would soon cut what the default budget spares."""
    if not follows_prices(snapshot.settings) or snapshot.settings.chosen("threshold"):
        return False
    return snapshot.to_provider(snapshot.estimate.exempt) > snapshot.limits.threshold // 2


def messages_until_due(snapshot: Snapshot) -> int | None:
    """How many more messages the view may take, if their number is a trigger."""
    settings, fold, history = snapshot.settings, snapshot.fold, snapshot.history
    if not settings.trigger_messages or (fold and fold.suspended) or snapshot.volatile.churns:
        return None
    opening = fold.text if fold and fold.text else history.items[0].plain()
    summarised = not settings.ledger and opening.startswith(settings.marker)
    in_view = len(history) - (fold.cut - bool(fold.text) if fold else 0)
    return settings.trigger_messages * (2 if summarised else 1) - in_view


def _too_many_messages(snapshot: Snapshot) -> bool:
    left = messages_until_due(snapshot)
    return left is not None and left <= 0


def _is_due(snapshot: Snapshot) -> bool:
    limits, tokens, fold = snapshot.limits, snapshot.tokens, snapshot.fold
    if tokens < snapshot.stalled_at and tokens <= limits.fits:
        return False
    if _too_many_messages(snapshot):
        return True
    if (
        not follows_prices(snapshot.settings)
        or tokens >= limits.threshold
        or (fold and fold.suspended)
    ):
        return tokens >= limits.due
    if tokens < limits.due * timing.EARLY:
        return False
    if snapshot.estimate.exempt > snapshot.held * (1 - WORTHWHILE):
        return False
    # A window that is smaller than the budget has no room to give away.
    newest = snapshot.history.items[snapshot.stable - 1]
    asked = limits.due < limits.threshold and bool(user_words(newest))
    expired = _cache_expired(snapshot)
    return timing.is_due(snapshot.growth, limits.due, snapshot.prices, expired, asked)


def _cache_expired(snapshot: Snapshot) -> bool:
    if not (snapshot.report and snapshot.report.at):
        return False
    request = snapshot.request
    lifetime = request.dialect.cache_lifetime(request.fields, snapshot.history.items[-2:])
    return snapshot.at - snapshot.report.at > lifetime


def _new_cut(snapshot: Snapshot, orders: Orders, strategy: Strategy, forced: bool) -> NewCut:
    """Sizes a fold. The default budget spares all but old tool traffic for as long as that fits."""
    settings, limits, held = snapshot.settings, snapshot.limits, snapshot.held
    counted = _too_many_messages(snapshot)
    chosen = bool(orders.compact) or counted or not follows_prices(settings)
    pressed = forced or snapshot.tokens >= limits.threshold
    exempt, wide = snapshot.estimate.exempt, snapshot.room(limits.threshold)
    # In a window that is too small for the default budget, everything competes for the room.
    roomy = not chosen and snapshot.to_provider(wide) > timing.SOONEST * settings.budget
    later = snapshot.tokens + snapshot.to_provider(held * WORTHWHILE)

    if not (chosen or pressed):
        target = _sparing(snapshot, orders, max(1, (held - exempt) * WORTHWHILE))
        return NewCut(orders, strategy, (target,), False, min(later, limits.threshold))
    least = 1 if forced or counted else max(1, held * WORTHWHILE)
    targets = [_whole(snapshot, orders, least, min(wide, held) if roomy else 0, pressed)]
    if roomy and strategy == "summarize" and exempt <= min(wide, held) * SPARED:
        least = max(1, held - wide) + min(wide, held) * WORTHWHILE / 2
        targets.insert(0, _sparing(snapshot, orders, least))
    return NewCut(orders, strategy, tuple(targets), True, later)


def _sparing(snapshot: Snapshot, orders: Orders, least: float) -> FoldTarget:
    """A fold of old tool traffic alone."""
    usual = _usual_room(snapshot, orders, snapshot.estimate.exempt)
    return FoldTarget((Room(usual, snapshot.room(snapshot.limits.fits)),), least, sparing=True)


def _whole(
    snapshot: Snapshot, orders: Orders, least: float, wide: int, pressed: bool
) -> FoldTarget:
    """A fold of everything, in which the user's words may have their share of `wide`."""
    limits, usual = snapshot.limits, _usual_room(snapshot, orders, 0)
    # A short reply is better than none, and a scale that is still a guess may be too high.
    most = [snapshot.room(limits.fits), snapshot.room(limits.window)]
    if not snapshot.model.accepted and snapshot.model.scale > 1:
        most.append(limits.window - snapshot.instructions.tokens)
    # Quotations that made this fold due will want their room under the next. The user's words
    # may take it, for as long as none of them has had to go.
    if not count_losses(snapshot.fold):
        wide = max(wide, usual)
    usual -= min(snapshot.estimate.recalled, int(usual * RECALL_SHARE))
    rooms = tuple(Room(usual, each, max(0, wide - usual)) for each in most)
    model = Model(snapshot.request.model, snapshot.window)
    return FoldTarget(rooms, least, forced_by=model if pressed and not orders.compact else None)


def _usual_room(snapshot: Snapshot, orders: Orders, exempt: int) -> int:
    order, window, held = orders.compact, snapshot.window, snapshot.held - exempt
    usual = min(
        snapshot.room(snapshot.limits.due) - snapshot.volatile.tokens - exempt,
        snapshot.to_o200k(snapshot.settings.effective_budget or window),  # a late fold is no larger
        max(int(held * BY_HAND) if order else held, SMALLEST_ROOM),
        order.room if order and order.room else window,
    )
    return max(SMALLEST_ROOM if exempt else 1, usual)
