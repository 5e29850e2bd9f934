"""Finds another view after a provider has refused one."""

from fanfold.dialects.refusals import (
    Invalid,
    MissingThinking,
    Overflow,
    Refusal,
    RolesMustAlternate,
    StaleThinking,
)
from fanfold.engine.pipeline import Pipeline
from fanfold.engine.policy import SameCut

MOST_RETRIES = 4


class RefusalHandler:
    """Handles the refusals of one request, and remembers each rule that they show of its model."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._refused = self._carrier_dropped = False

    def handle(self, refusal: Refusal) -> bool:
        """True if there is another view to try."""
        pipeline, first = self._pipeline, not self._refused
        self._refused = True
        with pipeline.live.lock:
            # A new fold skips all notes up to the last that it saw, so none may be missed.
            pipeline.look_up_notes()
            handled = self._find_another(refusal)
            if handled and first:  # a new fold has dropped what was recalled
                pipeline.recall()
        return handled

    def _find_another(self, refusal: Refusal) -> bool:
        pipeline = self._pipeline
        match refusal:
            case Overflow():
                pipeline.learn(refusal)
                return pipeline.snapshot.settings.enabled and pipeline.fold_at_the_limit()
            case StaleThinking():
                return self._drop_thinking()
            case MissingThinking():
                return self._restore_thinking()
            case RolesMustAlternate():
                return self._alternate() or self._drop_carrier()
            case Invalid():
                return self._try_without_carrier()
        return False

    def _drop_thinking(self) -> bool:
        """True if the view had any."""
        snapshot = self._pipeline.snapshot
        items = snapshot.history.items[snapshot.fold.watermark if snapshot.fold else 0 :]
        # With folding switched off, thinking that was made under a fold is stale too.
        edited = snapshot.settings.enabled or self._pipeline.live.folds.current
        if not edited or not any(item.has("thinking") for item in items):
            return False
        notice = "The provider refused earlier thinking blocks, so they were left out."
        return self._restate_thinking(True, notice)

    def _restore_thinking(self) -> bool:
        """True if the view had left any out."""
        fold, items = self._pipeline.snapshot.fold, self._pipeline.snapshot.history.items
        if not fold:
            return False
        shown = (*fold.carried, *range(fold.cut, fold.watermark))
        if not any(at < fold.watermark and items[at].has("thinking") for at in shown):
            return False
        notice = "The provider needs earlier thinking blocks, so they were put back."
        return self._restate_thinking(False, notice)

    def _restate_thinking(self, strip: bool, notice: str) -> bool:
        pipeline = self._pipeline
        pipeline.core.models.learn_thinking(pipeline.model, binds=strip)
        return pipeline.carry_out([SameCut(pipeline.snapshot.orders, notice, strip_thinking=strip)])

    def _alternate(self) -> bool:
        """True if the fold was the first of two user messages in a row."""
        pipeline = self._pipeline
        before = len(pipeline.snapshot.entries())
        pipeline.core.models.learn_alternation(pipeline.model)
        pipeline.refresh()
        return len(pipeline.snapshot.entries()) < before

    def _try_without_carrier(self) -> bool:
        """For a refusal with no known cause. The carrier is to blame if the next view passes."""
        snapshot = self._pipeline.snapshot
        if self._carrier_dropped:
            self._pipeline.carry_out([SameCut(snapshot.orders, anew=True)])
            return False
        is_new = snapshot.fold and snapshot.fold.length == snapshot.stable
        return bool(is_new) and self._drop_carrier()

    def _drop_carrier(self) -> bool:
        snapshot = self._pipeline.snapshot
        self._carrier_dropped = bool(snapshot.fold and snapshot.fold.halves[1])
        notice = "The provider refused the view, so the fold went as one message."
        decision = SameCut(snapshot.orders, notice, anew=True, may_carry=False)
        return self._carrier_dropped and self._pipeline.carry_out([decision])
