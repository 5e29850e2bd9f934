"""One request's way through the engine: to a view, through any refusals, to its reply's usage."""

import time
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from fanfold.archive.folds import read_fold, save_fold
from fanfold.archive.records import Conversation, Gauge, Purpose
from fanfold.dialects.refusals import Overflow
from fanfold.dialects.request import Request
from fanfold.engine import records
from fanfold.engine.core import Core
from fanfold.engine.folder import Folder
from fanfold.engine.lookup import bring_up_to_date
from fanfold.engine.orders import Orders, read_orders
from fanfold.engine.rendering import render
from fanfold.engine.routes import learn_accepted, learn_limit, learned_limit
from fanfold.engine.sizes import Estimate, Instructions, Reading, provider_tokens
from fanfold.engine.upstream import Upstream
from fanfold.events import Compacted, Event, Notice, Usage
from fanfold.folding.fold import Fold
from fanfold.folding.plan import Limits, Room, find_limits
from fanfold.models.local import LocalServer
from fanfold.models.tokens import count_item
from fanfold.models.windows import find_window
from fanfold.settings import Settings, Strategy, without_secrets

WORTHWHILE = 0.1  # the least share of fold and tail that an unforced fold has to free
SMALLEST_ROOM = 1_200  # a fold of a short history still needs this much to say anything
STUDY_FROM = 0.4  # of the way to a fold, the ledger starts reading along


class Turn:
    """A turn with `preview` set works out the view, but stores and announces nothing."""

    def __init__(
        self,
        core: Core,
        request: Request,
        owner: str,
        upstream: Upstream,
        *,
        settings: Settings | None = None,
        listener: Callable[[Event], object] | None = None,
        preview: bool = False,
    ) -> None:
        self.core = core
        self.settings = settings or core.settings
        self.request = request
        self.owner = owner
        self.upstream = upstream
        self.preview = preview
        self.listener = listener
        self.events: list[Event] = []
        self.at = time.time()
        self.thread, self.history, lead = core.threads.follow(owner, request)
        self.instructions = Instructions(request, lead)
        self.route = core.routes.find(owner, without_secrets(upstream.base), request.model)
        self.server: LocalServer | None = None
        self.window = 0
        self.find_window()
        self._reading = self.thread.reading
        self._reported = 0
        self._use(None)

    # What the view is

    @property
    def tokens(self) -> int:
        """The view's size, in the provider's tokens."""
        return self._reported or provider_tokens(self.estimate, self._reading, self.route)

    @property
    def limits(self) -> Limits:
        return self._limits(round(self.instructions.tokens * self.route.scale))

    @property
    def gauge(self) -> Gauge:
        automatic = self.settings.enabled and self.settings.threshold
        return Gauge(self.tokens, self.window, self.limits.due if automatic else 0)

    def entries(self) -> list[Any]:
        return render(self.request, len(self.instructions.items), self.history, self.fold)

    def orders(self) -> Orders:
        seen = self.fold.last_note if self.fold else 0
        waiting = [
            note
            for note in tuple(self.thread.notes.values())
            if note.id > seen and self.history.starts_with(note.anchor, note.length)
        ]
        return read_orders(self.fold, waiting, self._load)

    # What a door does with it

    def prepare(self, may_fold: bool = True) -> None:
        if self.settings.enabled:
            with self.thread.lock:
                bring_up_to_date(self.core.journal, self.thread, self.history)
                self._use(self.thread.fold)
                mode = self.request.dialect.mode(self.request.fields, self.history.items[-1])
                if may_fold and mode == "fold":
                    self._decide()
        self.record()

    def resume(self, conversation: Conversation) -> None:
        """Prepare a stored conversation, in the window that it was last sent to."""
        self.route = self.core.routes.find(self.owner, conversation.upstream, conversation.model)
        chosen = self.settings.chosen("context_limit") or self.settings.chosen("context_cap")
        self.window = min(self.window, conversation.window) if chosen else conversation.window
        self.prepare(may_fold=False)
        with self.thread.lock:
            self._follow_orders()

    def compact(self, focus: str = "", strategy: Strategy = "summarize") -> bool:
        """Fold now, whatever the size. False if that would free nothing."""
        with self.thread.lock:
            orders = replace(self.orders(), compact=True, focus=focus)
            return self._fold(orders, strategy, forced=True)

    def overflowed(self, overflow: Overflow) -> bool:
        """Learn from the provider's refusal. True if there is a smaller view to try."""
        self.learn(overflow)
        if not self.settings.enabled:
            return False
        with self.thread.lock:
            return self._fold(self.orders(), self._at_the_limit(), forced=True)

    def learn(self, overflow: Overflow) -> None:
        if overflow.of_bytes:
            return
        if overflow.sent:
            self._reading = Reading(self.estimate, overflow.sent, self.route)
        learn_limit(self.route, overflow, self.tokens)
        self.find_window()
        self.record()

    def drop_thinking(self) -> bool:
        """After a refusal of stale thinking. True if the view had any."""
        items = self.history.items[self.fold.watermark if self.fold else 0 :]
        if not (self.settings.enabled and any(item.has("thinking") for item in items)):
            return False
        with self.thread.lock:
            folder = Folder(self, self.orders())
            self._adopt(lambda refs: folder.restate(refs, strip_thinking=True))
        self.emit(Notice("The provider refused earlier thinking blocks, so they were left out."))
        return True

    def observe(self, usage: Usage | None) -> None:
        """The provider accepted the view."""
        if usage and usage.prompt:
            self._reported = usage.prompt
            self.thread.reading = Reading(self.estimate, usage.prompt, self.route)
            learn_accepted(self.route, usage.prompt)
        else:
            learn_accepted(self.route, self.tokens)
        self.bill(usage, self.request.model, "reply")
        if not self.core.archive.in_memory:
            self.core.chores.add(self.thread, self._read_along)

    def bill(self, usage: Usage | None, model: str, purpose: Purpose) -> None:
        self.record(call=records.call(self, usage, model, purpose) if usage else None)

    def emit(self, event: Event) -> None:
        event = replace(event, at=time.time(), conversation=self.thread.conversation)
        self.events.append(event)
        if not self.preview:
            self.record(event=event)
            self.core.announce(event)
            if self.listener:
                self.listener(event)

    def record(self, **more: Any) -> None:
        if not self.preview:
            filing = records.filing(self)
            self.core.journal.add(self.thread, filing, len(self.history), route=self.route, **more)
            self.core.write_soon()

    def find_window(self) -> None:
        upstream, model = self.upstream, self.request.model
        if upstream.base:
            self.server = self.core.servers.look(upstream.base, model, upstream.headers)
        reported = (self.server.window, self.server.assumed) if self.server else (None, False)
        window = find_window(model, self.settings, *reported)
        if window.notice and not self.preview:
            self.core.tell_once(window.notice)
        self.window = min(window.tokens, learned_limit(self.route) or window.tokens)

    # Deciding

    def _follow_orders(self) -> None:
        orders = self.orders()
        if orders.compact and self._fold(orders, "summarize", forced=True):
            return
        # Even an order that can't be followed takes a fold, or it would happen later, unasked.
        if orders.compact or orders.undone or orders.restate:
            restate = Folder(self, orders).restate
            if not self._adopt(
                restate, lambda fold: not orders.undone or fold.after <= self.limits.fits
            ):
                self._adopt(Folder(self, replace(orders, base=self.fold, undone=False)).restate)
                self.emit(Notice("The fold was not undone: without it the request would not fit."))

    def _decide(self) -> None:
        self._follow_orders()
        if self._surely_small() and not self._too_many_messages():
            return
        if self.tokens > self.window:
            self._fold(self.orders(), self._at_the_limit(), forced=True)
        elif self.settings.threshold and self._due():
            self._fold(self.orders(), "summarize", forced=self.tokens > self.limits.fits)

    def _surely_small(self) -> bool:
        reported = self._reading.reported if self._reading else 0
        return reported + self.estimate.most * self.route.scale < self._limits(0).due

    def _due(self) -> bool:
        limits = self.limits
        if limits.crowded:
            self._tell(
                "The instructions and tools alone reach the size at which folding starts, and "
                "they are never folded, so little room is left for the conversation."
            )
        if self.tokens < self.thread.stalled_at and self.tokens <= limits.fits:
            return False
        return self.tokens >= limits.due or self._too_many_messages()

    def _too_many_messages(self) -> bool:
        settings, fold = self.settings, self.fold
        if not settings.trigger_messages or (fold and fold.undone):
            return False
        opening = fold.text if fold and fold.text else self.history.items[0].plain()
        summarised = not settings.ledger and opening.startswith(settings.marker)
        in_view = len(self.history) - (fold.cut - bool(fold.text) if fold else 0)
        return in_view >= settings.trigger_messages * (2 if summarised else 1)

    def _limits(self, instructions: int) -> Limits:
        limits = find_limits(self.settings, self.window, self.request.reply_room(), instructions)
        if self.fold and self.fold.undone:
            past = self.fold.after >= limits.threshold
            return replace(limits, due=limits.fits if past else limits.threshold)
        return limits

    def _at_the_limit(self) -> Strategy:
        return "summarize" if self.settings.strategy == "prompt" else self.settings.strategy

    def _fold(self, orders: Orders, strategy: Strategy, forced: bool) -> bool:
        size, limits, scale = self.tokens, self.limits, self.route.scale
        fixed = self.instructions.tokens
        held = self.estimate.tokens - fixed
        folder = Folder(self, orders)
        usual = int(limits.due / scale) - fixed
        for most in (limits.fits, limits.window):  # a short reply is better than none
            room = Room(min(usual, max(held, SMALLEST_ROOM)), int(most / scale) - fixed)
            if plan := folder.plan(strategy, room):
                break
        else:
            self._tell(
                "The instructions and the newest message are too large for the window by "
                "themselves, and are never cut, so the request goes out as it is."
            )
            return False

        least = 1 if forced or self._too_many_messages() else max(1, held * WORTHWHILE)

        def frees_enough(fold: Fold) -> bool:
            return held - fold.tokens - count_item(self.history.items[-1]) >= least

        def write(refs: bool) -> Fold:
            fold = folder.advance(plan, strategy, room, narrative, refs)
            if narrative and not frees_enough(fold):
                return folder.advance(plan, strategy, room, None, refs)
            return fold

        narrative = orders.narrative
        if not self._adopt(write, frees_enough):
            self.thread.stalled_at = size + round(held * scale * WORTHWHILE)
            self._tell("No fold was made: what has to stay in view leaves too little to free.")
            return False
        assert self.fold
        self.thread.stalled_at = 0
        self.emit(Compacted(self.fold.before, self.fold.after, self.fold.handle))
        return True

    def _adopt(
        self, write: Callable[[bool], Fold], acceptable: Callable[[Fold], bool] = lambda _: True
    ) -> bool:
        """Make a fold and commit it, after its originals and before it is first sent."""
        journal, thread = self.core.journal, self.thread
        if not acceptable(fold := write(True)):
            return False
        if not self.preview:
            self.record()
            fold = journal.attempt(lambda: self._commit(fold)) or write(False)
            thread.fold = fold
            thread.notes = {i: note for i, note in thread.notes.items() if i > fold.last_note}
        self._use(fold)
        return True

    def _commit(self, fold: Fold) -> Fold:
        self.core.trim()
        self.core.journal.flush(self.thread)
        conversation = self.thread.conversation
        assert conversation
        return self.core.journal.change(lambda db: save_fold(db, conversation, fold))

    def _use(self, fold: Fold | None) -> None:
        self.fold = fold
        enough = 2 * min(self.window, self.settings.effective_budget or self.window)
        self.estimate = Estimate(self.instructions, self.history, fold, enough)

    def _load(self, handle: str) -> Fold | None:
        journal = self.core.journal
        return journal.attempt(lambda: journal.read(lambda db: read_fold(db, handle)), writes=False)

    def _tell(self, text: str) -> None:
        """One notice for a conversation: a second reason for the same trouble is noise."""
        if not self.thread.told or self.preview:
            self.thread.told |= set() if self.preview else {text}
            self.emit(Notice(text))

    def _read_along(self) -> None:
        if self.thread.reading:
            self.thread.reading.calibrate()
        if self.settings.ledger and self.tokens > self.limits.due * STUDY_FROM:
            with self.thread.ledger_lock:
                self.thread.ledger.study(self.history.items)
