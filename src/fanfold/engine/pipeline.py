"""Takes one request from its history to a view, and its reply's usage back.

The policy and the fold builder only work things out. Every effect of a request starts here.
"""

import threading
import time
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from msgspec.structs import replace

from fanfold.archive.database import Archive
from fanfold.archive.records import Conversation, HistoryRecord, Purpose
from fanfold.dialects.refusals import Overflow
from fanfold.dialects.request import Request
from fanfold.engine import policy, records
from fanfold.engine.fold_builder import FoldBuilder
from fanfold.engine.lookup import before_smaller_windows
from fanfold.engine.model_limits import learn_accepted, learn_limit
from fanfold.engine.orders import Orders, Recalled
from fanfold.engine.policy import Decision, NewCut, SameCut
from fanfold.engine.recognition import find_conversation
from fanfold.engine.recorder import Recorder
from fanfold.engine.reuse import for_any_question
from fanfold.engine.services import Services
from fanfold.engine.sizes import Estimate, Instructions, ReportedSize
from fanfold.engine.snapshot import Snapshot
from fanfold.engine.summaries.scheduler import SummaryScheduler, must_wait
from fanfold.engine.summaries.summarisers import Function
from fanfold.events import Compacted, Event, Folding, Notice, Resumed, Summarized, Usage
from fanfold.folding.losses import loss_notice
from fanfold.folding.plan import follows_prices
from fanfold.folding.types import Fold, Narrative
from fanfold.models.windows import LARGEST_USUAL_WINDOW
from fanfold.recall.automatic import recall_for
from fanfold.settings import Settings, Strategy
from fanfold.upstream import Upstream

PREFETCH_FROM = 0.4  # of the way to a fold, the ledger starts to read ahead of it

_CROWDED = (
    "The instructions and tools alone reach the size at which folding starts, and they are never "
    "folded, so little room is left for the conversation."
)
_TOO_LITTLE = "No fold was made: what has to stay in view leaves too little to free."
_TOO_LARGE = (
    "The instructions and the newest message are too large for the window by themselves, and are "
    "never cut, so the request goes out as it is."
)


class Core(Services):
    """The shared services, and the scheduler of summaries that works with them."""

    def __init__(self, settings: Settings, archive: Archive, summariser: Function | None) -> None:
        super().__init__(settings, archive)
        self.summaries = SummaryScheduler(self, summariser)

    def close(self) -> None:
        self.summaries.close()
        super().close()


class Pipeline:
    """One request on its way. `snapshot` is replaced whenever something about it changes.

    `listener` hears this request's events only, and `choose` is asked if the strategy is `prompt`.
    `stored` and `wait` are those of `find_conversation`.
    """

    def __init__(
        self,
        core: Core,
        request: Request,
        owner: str,
        upstream: Upstream,
        *,
        settings: Settings | None = None,
        listener: Callable[[Event], object] | None = None,
        choose: Callable[[], Strategy] | None = None,
        cancelled: threading.Event | None = None,
        stored: Conversation | None = None,
        wait: bool = True,
    ) -> None:
        self.core, self._choose, self._cancelled = core, choose, cancelled
        self._ended = False
        at, settings = time.time(), settings or core.settings_for(upstream)
        self.live, history, identity, lead = find_conversation(
            core.conversations, core.writer, owner, request, upstream, stored, wait
        )
        address = (stored.upstream, stored.model) if stored else (upstream.base, request.model)
        self.model = core.models.find(owner, *address)
        self.recorder = Recorder(core, self.live, self.model, listener)
        server, window = core.window(request, upstream, settings, self.model)
        if window.notice:
            self._tell_once(window.notice)
        # Only where the provider's refusal comes back here can it correct a guess.
        self._window_guessed = window.guessed and bool(upstream.url or upstream.post)
        instructions = Instructions(request, lead, self.live.report)
        self.snapshot = Snapshot(
            owner=owner,
            request=request,
            upstream=upstream,
            settings=settings,
            at=at,
            history=history,
            identity=identity,
            instructions=instructions,
            estimate=Estimate(
                instructions, history, None, settings, window.tokens, self.live.counted
            ),
            orders=Orders(None),
            report=self.live.report,
            server=server,
            window=window.tokens,
            client_limit=upstream.client_limit(settings, request.model, window.tokens),
            prices=core.prices(request.model, settings, bool(server))
            if follows_prices(settings)
            else None,
            **core.models.facts(self.model),
        )

    # From history to view

    def prepare_at_once(self) -> bool:
        """Whether the history goes out as it is. If not, `prepare` is still to do."""
        live, snapshot = self.live, self.snapshot
        if not live.lock.acquire(blocking=False):
            return False
        try:
            if not (self._is_plain() and live.is_up_to_date(self.core.writer, snapshot.history)):
                return False
        finally:
            live.lock.release()
        self._begin()
        self._store_history()
        return True

    def prepare(self, may_fold: bool = True) -> None:
        """Finds the fold in force, and makes a new one if a person asked for that or one is due."""
        self._begin()
        request, newest = self.snapshot.request, self.snapshot.history.items[-1]
        try:
            with self.live.lock:
                self._look_up()
                if self._is_plain():
                    return
                self._take_up_fold()
                if may_fold and request.dialect.mode(request.fields, newest) == "fold":
                    self.carry_out(policy.on_larger_model(self.snapshot))
                    self.carry_out(policy.on_orders(self.snapshot))
                    self._fold_and_recall()
        finally:
            self._store_history()

    def load_fold(self) -> None:
        """Takes up the conversation's fold and its waiting notes, whichever program made them."""
        self._look_up()
        self._take_up_fold()

    def _look_up(self) -> None:
        self.live.look_up(self.core.writer, self.snapshot.history, self.snapshot.request.dialect)

    def _is_plain(self) -> bool:
        """Whether there is no fold or note, and no fold near. Most requests then need no more."""
        folds = self.live.folds
        return not (folds.last or folds.notes) and policy.is_far_off(self.snapshot)

    def _take_up_fold(self) -> None:
        snapshot, folds = self.snapshot, self.live.folds
        self._use(fold := folds.current)
        # With folding switched off, only what a person asked for still applies.
        if fold and not (snapshot.settings.enabled or fold.by_hand or self.snapshot.orders.compact):
            self._use(None)
        elif fold and fold.forced_by:
            model, load = snapshot.request.model, self.core.load_fold
            self.refresh(unforced=before_smaller_windows(fold, model, snapshot.window, load))
        if fold or folds.notes or not policy.is_far_off(self.snapshot):
            self._calibrate()

    def look_up_notes(self) -> None:
        """Takes up notes that have come since the request was prepared."""
        self._look_up()
        self.refresh()

    def _fold_and_recall(self) -> None:
        """Quotations for the user's message count towards the view, so they can make a fold due."""
        before = self.snapshot
        if block := self._choose_recalled(before.window):
            self._use(before.fold, block)
        self._fold_if_due()
        after = self.snapshot
        if block and after.fold is before.fold and after.tokens <= after.limits.fits:
            self._keep_recalled(block)
        elif block or after.fold is not before.fold:
            self.recall()

    def recall(self) -> None:
        """Quotes the folded messages that bear on the user's newest, as far as they fit."""
        with self.live.lock:
            self._use(self.snapshot.fold)
            if block := self._choose_recalled(self.snapshot.limits.fits):
                self._keep_recalled(block)

    def _choose_recalled(self, most: int) -> Recalled | None:
        snapshot, fold = self.snapshot, self.snapshot.fold
        if not fold or (position := policy.recall_position(snapshot)) is None:
            return None
        text = recall_for(
            snapshot.history.items,
            position,
            fold,
            self.core.quotes.of(snapshot.history, fold.floor, fold.cut),
            shown="\n".join([fold.text, *(each.text for each in snapshot.recalled)]),
            room=policy.recall_room(snapshot, most),
            # Such a provider would take the assistant's words in a user message for consent.
            users_only=snapshot.request.dialect.has_safeguards(snapshot.request.fields),
        )
        return Recalled(position, text) if text else None

    def _keep_recalled(self, block: Recalled) -> None:
        """Commits a block before it is first sent. One that can't be stored isn't sent."""
        snapshot = self.snapshot
        assert snapshot.fold
        self._store_history()
        self.recorder.save_recalled(snapshot.history, snapshot.fold, block)
        self._use(snapshot.fold)

    def _fold_if_due(self) -> None:
        snapshot = self.snapshot
        if policy.is_far_off(snapshot):
            return
        if self._window_guessed and policy.outgrows_a_guess(snapshot):
            self.refresh(window=LARGEST_USUAL_WINDOW)
            self._use(snapshot.fold)
            snapshot = self.snapshot
        if snapshot.tokens > snapshot.window:
            self.fold_at_the_limit()
        elif snapshot.settings.threshold:
            if snapshot.limits.crowded and not snapshot.fold:
                self._explain(_CROWDED)
            self.carry_out(policy.when_due(snapshot))

    def fold_at_the_limit(self) -> bool:
        """Applies the strategy for a full window. True if the view is smaller now."""
        with self.live.lock:
            if (strategy := self.snapshot.settings.strategy) == "prompt":
                strategy = self._choose() if self._choose else "summarize"
            return self.carry_out(policy.at_the_limit(self.snapshot, strategy))

    def carry_out(self, decisions: Iterable[Decision]) -> bool:
        """Makes the fold of the first decision that works. False if none does."""
        with self.live.lock:
            return any(
                self._cut(decision) if isinstance(decision, NewCut) else self._restate(decision)
                for decision in decisions
            )

    def _cut(self, decision: NewCut) -> bool:
        """Plans the cut, gets the narrative, builds the fold, commits it and announces it."""
        before, builder = self.snapshot.fold, self.builder(decision)
        narrative, planned = None, False
        for target in decision.targets:
            if not (cut := builder.plan(decision.strategy, target)):
                continue
            if not planned:
                self.recorder.show(Folding(self.snapshot.tokens, conversation=self.live.id))
                narrative, planned = self._narrative(decision, cut.plan.cut), True
            build = partial(builder.build, cut, narrative)
            if fold := self._adopt(build, partial(builder.frees_enough, target)):
                self._stall(0)
                self.emit(Compacted(fold.before, fold.after, fold.handle, fold.by_hand))
                if notice := loss_notice(fold, before):
                    self.emit(Notice(notice))
                return True
        if planned:
            self._stall(decision.retry_at)
        if decision.needed:
            self._explain(_TOO_LITTLE if planned else _TOO_LARGE)
        return False

    def _restate(self, decision: SameCut) -> bool:
        cut = self.snapshot.fold.cut if self.snapshot.fold else 0
        build, most = partial(self.builder(decision).restate, decision), decision.most
        if not (fold := self._adopt(build, lambda fold: most is None or fold.after <= most)):
            return False
        if fold.cut != cut:
            self._stall(0)
        if decision.notice:
            self.emit(Notice(decision.notice))
        return True

    def builder(self, decision: Decision) -> FoldBuilder:
        snapshot = self.snapshot
        return FoldBuilder(snapshot, decision.orders, self.live.ledger.writer(snapshot.history))

    def _narrative(self, decision: NewCut, cut: int) -> Narrative | None:
        """The newest finished narrative, or a fresh one where the fold has to wait for that."""
        orders, summaries = decision.orders, self.core.summaries
        if decision.strategy != "summarize" or not must_wait(self.snapshot, orders, cut):
            return orders.narrative
        self._store_history()  # so that its status can be shown meanwhile
        return summaries.for_fold(self.snapshot, self.recorder, orders, cut, self._cancelled)

    def _adopt(self, build: Callable[[bool], Fold], accepts: Callable[[Fold], bool]) -> Fold | None:
        """Builds a fold, with refs or without, and commits it before it is first sent."""
        snapshot, live = self.snapshot, self.live
        self.core.writer.save_in_background(live, self._history_record, snapshot.history)
        if not accepts(fold := build(True)):
            return None
        stored = for_any_question(fold, live.folds.last, snapshot.history, snapshot.request.dialect)
        self._store_history()
        if (saved := self.recorder.save_fold(stored)) is not stored:
            # Another program's came first, or the archive has failed and no ref would resolve.
            fold = stored = saved or build(False)
        live.folds.adopt(stored)
        self._use(fold)
        return fold

    # After the provider has answered

    def observe(self, usage: Usage | None, summed: bool = False, billed: bool = False) -> None:
        """Notes that the view was accepted. `summed` usage adds up the provider's own passes.

        If the call is `billed` already, at an estimate, its usage only shows the prompt's size.
        """
        self.clear_status()
        snapshot = self.snapshot
        if usage and summed and not usage.context:
            usage = replace(usage, context=min(usage.input, snapshot.tokens))
        if usage and usage.prompt:
            if (instructions := snapshot.instructions).partly_stored:
                unexplained = snapshot.to_o200k(usage.prompt) - snapshot.estimate.tokens
                instructions.stored = max(0, instructions.stored + unexplained)
            report = ReportedSize(snapshot.estimate, usage.prompt, self.model, snapshot.at)
            self.live.note_report(report)
            if snapshot.estimate.is_counted:  # it is free now, and is stored with this call
                report.calibrate()
        self.refresh(reported=usage.prompt if usage else 0)
        learn_accepted(self.model, self.snapshot.tokens)
        self.bill(None if billed else usage)
        self._ended = True
        self.core.summaries.reply_ended(self.snapshot, self.recorder)
        if not self.core.archive.in_memory:
            self.core.worker.add(self.live, self._prefetch)

    def learn(self, overflow: Overflow) -> None:
        """Takes the model's real window from a refusal."""
        if overflow.of_bytes:
            return
        snapshot = self.snapshot
        if overflow.sent:
            self.refresh(report=ReportedSize(snapshot.estimate, overflow.sent, self.model))
        self._calibrate()
        learn_limit(self.model, overflow, self.snapshot.tokens)
        _, window = self.core.window(
            snapshot.request, snapshot.upstream, snapshot.settings, self.model
        )
        self.refresh(window=window.tokens)
        self._store_history()

    def bill(self, usage: Usage | None, purpose: Purpose = "reply") -> None:
        self._store_history()
        self.recorder.bill(self.snapshot, usage, purpose)

    def clear_status(self) -> None:
        """Ends the status of a summary, once the reply has begun or never will."""
        statuses = [e for e in self.recorder.events if isinstance(e, Summarized | Resumed)]
        if statuses and isinstance(statuses[-1], Summarized):
            self.emit(Resumed())

    def close(self) -> None:
        """Ends the request, however it went."""
        self.clear_status()
        self._ended = True
        self.core.summaries.request_ended(self.recorder)

    # The snapshot

    def refresh(self, **changes: Any) -> None:
        """Takes a new snapshot, with these changes and all that has been learned meanwhile."""
        last, folds = self.snapshot, self.live.folds
        fold = changes.get("fold", last.fold)
        self.snapshot = replace(
            last,
            orders=folds.orders(fold, last.history, last.identity, self.core.load_fold),
            last_number=max([each.number for each in (fold, folds.outdated) if each], default=0),
            stalled_at=folds.stalled_at,
            **self.core.models.facts(self.model),
            **changes,
        )

    def _use(self, fold: Fold | None, *trial: Recalled) -> None:
        """Puts the view under a fold, with what was recalled under it and any block on trial."""
        self.refresh(fold=fold, unforced=fold)
        last = self.snapshot
        recalled = (*last.orders.recalled, *trial) if fold else ()
        facts = last.instructions, last.history, fold, last.settings, last.window
        estimate = Estimate(*facts, self.live.counted, recalled)
        self.snapshot = replace(last, recalled=recalled, estimate=estimate)

    def _calibrate(self) -> None:
        """Learns the model's token scale from the last report, which takes counting that view."""
        if self.snapshot.report:
            self.snapshot.report.calibrate()
        if self.model.scale != self.snapshot.model.scale:
            self.refresh()

    # Effects that a preview leaves out

    def emit(self, event: Event) -> None:
        self._store_history()
        self.recorder.emit(event)

    def _begin(self) -> None:
        self.core.summaries.request_arrived(self.snapshot, self.recorder)

    def _store_history(self) -> None:
        if not self._ended:  # or a late record could bring a deleted conversation back
            self.recorder.save_history(self._history_record, self.snapshot.history)

    def _history_record(self) -> HistoryRecord:
        return records.history_record(self.snapshot)

    def _stall(self, until: int) -> None:
        self.live.folds.stall(until)

    def _explain(self, text: str) -> None:
        """Tells of a trouble once between folds, and not at every turn."""
        if self.live.folds.is_first_trouble(self.snapshot.fold):
            self.emit(Notice(text))

    def _tell_once(self, text: str) -> None:
        self.core.tell_once(text)

    def _prefetch(self) -> None:
        if self.live.report:
            self.live.report.calibrate()
        snapshot = self.snapshot
        near = snapshot.fold or snapshot.tokens > snapshot.limits.due * PREFETCH_FROM
        if (fold := snapshot.fold) and policy.recalls(snapshot):
            self.core.quotes.of(snapshot.history, fold.floor, fold.cut)
        if snapshot.settings.ledger and near:
            self.core.ledgers.prefetch(self.live.ledger, self.live.history, self.live.identity)


class Preview(Pipeline):
    """Works out a view in the same way, but stores nothing, announces nothing and asks no model."""

    def emit(self, event: Event) -> None:
        self.recorder.events.append(event)

    def _narrative(self, decision: NewCut, cut: int) -> Narrative | None:
        return decision.orders.narrative

    def _adopt(self, build: Callable[[bool], Fold], accepts: Callable[[Fold], bool]) -> Fold | None:
        if not accepts(fold := build(True)):
            return None
        self._use(fold)
        return fold

    def _explain(self, text: str) -> None:
        self.emit(Notice(text))

    def _choose_recalled(self, most: int) -> None: ...

    def _begin(self) -> None: ...

    def _store_history(self) -> None: ...

    def _stall(self, until: int) -> None: ...

    def _tell_once(self, text: str) -> None: ...
