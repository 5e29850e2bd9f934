"""Sizes a fold that is due, and adopts it if it frees enough."""

from typing import TYPE_CHECKING

from msgspec.structs import replace

from fanfold.engine.request.folder import Folder
from fanfold.engine.request.orders import Orders
from fanfold.events import Folding
from fanfold.folding.plan import Plan, Room
from fanfold.folding.types import Fold, Model
from fanfold.settings import Strategy

if TYPE_CHECKING:
    from fanfold.engine.request.turn import Turn

BY_HAND = 0.6  # whoever compacts by hand wants a deeper fold than the usual one
SMALLEST_ROOM = 1_200  # a fold of a short history still needs this much to say anything


class Attempt:
    """Sizes are in o200k tokens. `pressed` says that the window forces the fold."""

    def __init__(self, turn: "Turn", orders: Orders, strategy: Strategy, pressed: bool) -> None:
        self.planned = False  # a cut was found with which the request fits
        self._turn, self._orders, self._strategy = turn, orders, strategy
        self._forced_by = Model(turn.request.model, turn.window) if pressed else None
        self._folder = Folder(turn, orders)
        self._fixed = turn.instructions.tokens
        self._held = turn.estimate.tokens - self._fixed
        self._narrative = orders.narrative

    def sparing(self, exempt: int, least: float) -> Fold | None:
        """A fold of old tool traffic alone, if that frees `least` tokens."""
        turn = self._turn
        room = Room(self._usual(exempt), int(turn.limits.fits / turn.route.scale) - self._fixed)
        plan = self._folder.plan(self._strategy, room, sparing=True)
        return self._adopt(plan, room, least, forced_by=None) if plan else None

    def whole(self, least: float, wide: int) -> Fold | None:
        """A fold of everything, in which the user's words may have their share of `wide`."""
        found, route, usual = self._turn.limits, self._turn.route, self._usual(0)
        # A short reply is better than none, and a scale that is still a guess may be too high.
        hopeful = route.scale if route.accepted else min(1, route.scale)
        for most in (found.fits / route.scale, found.window / route.scale, found.window / hopeful):
            room = Room(usual, int(most) - self._fixed, max(0, wide - usual))
            if plan := self._folder.plan(self._strategy, room):
                return self._adopt(plan, room, least, self._forced_by)
        return None

    def _usual(self, exempt: int) -> int:
        turn, order = self._turn, self._orders.compact
        found, scale, held = turn.limits, turn.route.scale, self._held - exempt
        usual = min(
            int(found.due / scale) - self._fixed - turn.volatile.tokens - exempt,
            int(
                (turn.settings.effective_budget or found.window) / scale
            ),  # a late one is no larger
            max(int(held * BY_HAND) if order else held, SMALLEST_ROOM),
            order.room if order and order.room else found.window,
        )
        return max(SMALLEST_ROOM if exempt else 1, usual)

    def _adopt(self, plan: Plan, room: Room, least: float, forced_by: Model | None) -> Fold | None:
        turn, folder, strategy = self._turn, self._folder, self._strategy
        if not self.planned:
            if turn.listener:
                turn.listener(Folding(turn.tokens, conversation=turn.thread.conversation))
            if strategy == "summarize" and plan.cut > folder.cut and not turn.preview:
                self._narrative = turn.core.narrator.for_fold(turn, self._orders, plan.cut)
        self.planned = True

        def frees_enough(fold: Fold) -> bool:
            return self._held - folder.held(fold) >= least

        def write(refs: bool) -> Fold:
            fold = folder.advance(plan, strategy, room, self._narrative, refs)
            if self._narrative and not frees_enough(fold):
                fold = folder.advance(plan, strategy, room, None, refs)
            return replace(fold, forced_by=forced_by)

        return turn.adopt(write, frees_enough)
