"""One request's way through the engine: to a view, through any refusals, to its reply's usage."""

import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar

from msgspec.structs import replace

from fanfold.archive.folds import read_fold, save_fold, save_note
from fanfold.archive.records import Conversation, Gauge, Note, Purpose
from fanfold.dialects.refusals import (
    Invalid,
    MissingThinking,
    Overflow,
    Refusal,
    RolesMustAlternate,
    StaleThinking,
)
from fanfold.dialects.request import Request
from fanfold.engine.core import Core
from fanfold.engine.request import policy
from fanfold.engine.request.folder import Folder
from fanfold.engine.request.lookup import bring_up_to_date, is_up_to_date
from fanfold.engine.request.orders import Orders, read_orders
from fanfold.engine.request.rendering import alternated, render
from fanfold.engine.request.reuse import for_any_question
from fanfold.engine.request.sizes import (
    Estimate,
    Instructions,
    Reading,
    count_state,
    provider_tokens,
)
from fanfold.engine.state import records
from fanfold.engine.state.journal import still_stored
from fanfold.engine.state.recognition import follow
from fanfold.engine.state.rewrites import Volatile, find_volatile
from fanfold.engine.state.routes import learn_accepted, learn_limit, learned_limit
from fanfold.engine.upstream import Upstream
from fanfold.events import Event, Notice, Resumed, Summarized, Usage
from fanfold.folding.plan import Limits, follows_prices
from fanfold.folding.types import Fold, Narrative
from fanfold.models.client_limits import find_client_limit
from fanfold.models.listings import LocalServer
from fanfold.models.prices import Prices
from fanfold.models.windows import find_window
from fanfold.settings import Settings, Strategy, override

T = TypeVar("T")

UNSAVED = 0  # the id of a note that the archive could not take
STUDY_FROM = 0.4  # of the way to a fold, the ledger starts reading along


class Turn:
    """A `preview` works out the view, but stores and announces nothing.

    `listener` hears this turn's events only. `choose` is asked when the strategy is `prompt`.
    `stored` and `wait` are for finding the conversation: see `follow`.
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
        preview: bool = False,
        stored: Conversation | None = None,
        wait: bool = True,
    ) -> None:
        self.core = core
        self.request = request
        self.owner = owner
        self.upstream = upstream
        self.settings = settings or (
            core.on_subscription if upstream.subscription else core.settings
        )
        self.listener = listener
        self.choose = choose
        self.cancelled = cancelled or threading.Event()
        self.preview = preview
        self.events: list[Event] = []
        self.at = time.time()
        self.thread, self.history, self.identity, lead = follow(
            core.threads, core.journal, owner, request, upstream, stored, wait
        )
        self.instructions = Instructions(request, lead)
        self.route = core.routes.find(owner, upstream.base, request.model)
        self.server: LocalServer | None = None
        self.window = self._find_window()
        self.client_limit = self._find_client_limit()  # where the client would compact by itself
        self.reading = self.thread.reading
        self._reported = 0
        self._volatile: Volatile | None = None
        self._limits: tuple[object, Limits] | None = None  # what they were found from, and they
        self._ended = False  # after this, what is recorded doesn't file the history again
        self._carrier_dropped = False
        self._use(None)

    # What the view is

    @property
    def tokens(self) -> int:
        """The view's size, in the provider's tokens."""
        return self._reported or provider_tokens(self.estimate, self.reading, self.route)

    @property
    def prices(self) -> Prices | None:
        """For timing folds."""
        return self.core.prices(self.request.model, self.settings, self.server is not None)

    @property
    def limits(self) -> Limits:
        # Settings carried over the cut are instructions too: no fold can free them.
        fixed = self.instructions.tokens + (count_state(self.fold) if self.fold else 0)
        instructions, tokens = round(fixed * self.route.scale), self.tokens
        given = instructions, tokens, self.window, self.settings, self.fold
        if not (known := self._limits) or known[0] != given:
            known = self._limits = given, policy.limits(self, instructions, tokens)
        return known[1]

    @property
    def gauge(self) -> Gauge:
        automatic = self.settings.enabled and self.settings.threshold
        return Gauge(self.tokens, self.window, self.limits.due if automatic else 0)

    @property
    def lasting(self) -> int:
        """How much of the history the next request will repeat. Folds are anchored there."""
        return max(self.volatile.start, self.fold.length if self.fold else 0)

    @property
    def volatile(self) -> Volatile:
        """The end of the history that its client is expected to change."""
        if self._volatile is None:
            room = round(self.window / self.route.scale)
            self._volatile = find_volatile(self.history, self.identity.rewrites, room)
        return self._volatile

    def entries(self) -> list[Any]:
        lead = len(self.instructions.items)
        entries = render(self.request, lead, self.history, self.fold)
        if self.fold and (self.route.upstream, self.route.model) in self.core.alternating:
            return alternated(self.request.dialect, entries, lead, len(self.fold.ahead))
        return entries

    def orders(self) -> Orders:
        outdated = self.thread.outdated_for(self.fold)
        seen = last.last_note if (last := outdated or self.fold) else 0
        waiting = [
            note
            for note in tuple(self.thread.notes.values())
            if not UNSAVED < note.id <= seen and self._is_meant(note)
        ]
        return read_orders(self.fold, waiting, self.load_fold, outdated)

    def _is_meant(self, note: Note) -> bool:
        """A person's orders outlast a rewrite of the history that they were given for."""
        outlasts = self.identity.rewrites and note.kind != "narrative"
        return bool(outlasts) or self.history.starts_with(note.anchor, note.length)

    # What a door does with it

    def prepare(self, may_fold: bool = True) -> None:
        if not self.preview:
            self.core.narrator.request_arrived(self)
        try:
            with self.thread.lock:
                self._look_up()
                mode = self.request.dialect.mode(self.request.fields, self.history.items[-1])
                if may_fold and mode == "fold":
                    policy.widen(self)
                    policy.follow_orders(self)
                    policy.fold_if_due(self)
        finally:
            self.record()

    def prepare_at_once(self) -> bool:
        """Whether the history goes out as it is. If not, `prepare` is still to do."""
        thread = self.thread
        if not thread.lock.acquire(blocking=False):
            return False
        try:
            plain = not thread.last_fold and policy.is_far_off(self)
            if not (plain and is_up_to_date(self.core.journal, thread, self.history)):
                return False
        finally:
            thread.lock.release()
        if not self.preview:
            self.core.narrator.request_arrived(self)
        self.record()
        return True

    def resume(self, conversation: Conversation, follow_orders: bool = True) -> None:
        """Prepare a stored conversation, with the window and budget that it was last sent under."""
        self.route = self.core.routes.find(self.owner, conversation.upstream, conversation.model)
        chosen = self.settings.chosen("context_limit") or self.settings.chosen("context_cap")
        self.window = min(self.window, conversation.window) if chosen else conversation.window
        budget = conversation.due - round(self.instructions.tokens * self.route.scale)
        if budget > 0 and not self.settings.chosen("budget"):
            self.settings = override(self.settings, budget=budget)
        with self.thread.lock:
            self.thread.conversation = conversation.id
            self._look_up()
            if follow_orders:
                policy.follow_orders(self)

    def compact(self, focus: str = "") -> bool:
        """Fold now, whatever the size. False if that would free nothing."""
        with self.thread.lock:
            return policy.compact(self, self.orders().compacting(len(self.history), focus))

    def cure(self, refusal: Refusal) -> bool:
        """True if there is another view to try after the provider refused this one."""
        match refusal:
            case Overflow():
                return self._overflowed(refusal)
            case StaleThinking():
                return self._drop_thinking()
            case MissingThinking():
                return self._restore_thinking()
            case RolesMustAlternate():
                return self._alternate() or self._drop_carrier()
            case Invalid():
                return self._try_without_carrier()
        return False

    def _overflowed(self, overflow: Overflow) -> bool:
        """Learn from the provider's refusal. True if there is a smaller view to try."""
        self.learn(overflow)
        with self.thread.lock:
            return self.settings.enabled and policy.fold_at_the_limit(self)

    def learn(self, overflow: Overflow) -> None:
        if overflow.of_bytes:
            return
        if overflow.sent:
            self.reading = Reading(self.estimate, overflow.sent, self.route)
        learn_limit(self.route, overflow, self.tokens)
        self.window, self._volatile = self._find_window(), None
        self.record()

    def _drop_thinking(self) -> bool:
        """After a refusal of stale thinking. True if the view had any."""
        items = self.history.items[self.fold.watermark if self.fold else 0 :]
        # With folding switched off, thinking that was made under a fold is stale too.
        edited = self.settings.enabled or self.thread.fold
        if not edited or not any(item.has("thinking") for item in items):
            return False
        self.core.binds_thinking[self.route.upstream, self.route.model] = True
        self._restate(strip_thinking=True)
        self.emit(Notice("The provider refused earlier thinking blocks, so they were left out."))
        return True

    def _restore_thinking(self) -> bool:
        """After a refusal of a turn without its thinking. True if the view had left any out."""
        if not (fold := self.fold):
            return False
        shown = (*fold.carried, *range(fold.cut, fold.watermark))
        if not any(at < fold.watermark and self.history.items[at].has("thinking") for at in shown):
            return False
        self.core.binds_thinking[self.route.upstream, self.route.model] = False
        self._restate(strip_thinking=False)
        self.emit(Notice("The provider needs earlier thinking blocks, so they were put back."))
        return True

    def _restate(self, strip_thinking: bool) -> None:
        with self.thread.lock:
            folder = Folder(self, self.orders())
            self.adopt(lambda refs: folder.restate(refs, strip_thinking))

    def _alternate(self) -> bool:
        """After a refusal of two user messages in a row. True if the fold was the first."""
        before = len(self.entries())
        self.core.alternating.add((self.route.upstream, self.route.model))
        return len(self.entries()) < before

    def _try_without_carrier(self) -> bool:
        """After an unexplained refusal. The carrier is to blame only if the next view passes."""
        if self._carrier_dropped:
            self._place_record(may_carry=True)
            return False
        is_new = self.fold and self.fold.length == self.lasting
        return bool(is_new) and self._drop_carrier()

    def _drop_carrier(self) -> bool:
        self._carrier_dropped = bool(self.fold and self.fold.halves[1])
        if self._carrier_dropped:
            self._place_record(may_carry=False)
            self.emit(Notice("The provider refused the view, so the fold went as one message."))
        return self._carrier_dropped

    def _place_record(self, may_carry: bool) -> None:
        with self.thread.lock:
            folder = Folder(self, self.orders(), may_carry)
            self.adopt(lambda refs: folder.restate(refs, anew=True))

    def clear_status(self) -> None:
        """The reply has begun, or never will."""
        statuses = [event for event in self.events if isinstance(event, Summarized | Resumed)]
        if statuses and isinstance(statuses[-1], Summarized):
            self.emit(Resumed())

    def observe(self, usage: Usage | None, summed: bool = False) -> None:
        """The provider accepted the view. `summed` usage adds up the passes of its own tools."""
        self.clear_status()
        if usage and summed and not usage.context:
            usage = replace(usage, context=min(usage.input, self.tokens))
        if usage and usage.prompt:
            self._reported = usage.prompt
            self.thread.reading = Reading(self.estimate, usage.prompt, self.route, self.at)
            if self.estimate.is_counted:  # it is free now, and is stored with this call
                self.thread.reading.calibrate()
        learn_accepted(self.route, self.tokens)
        self.bill(usage, self.request.model, "reply")
        self._ended = True
        self.core.narrator.reply_ended(self)
        if not self.core.archive.in_memory:
            self.core.chores.add(self.thread, self._read_along)

    def close(self) -> None:
        """However the request ended."""
        self.clear_status()
        if not self._ended and not self.preview:
            self._ended = True
            self.core.narrator.request_ended(self)

    # What is kept of it

    def adopt(
        self, write: Callable[[bool], Fold], acceptable: Callable[[Fold], bool] = lambda _: True
    ) -> Fold | None:
        """Make a fold, with refs or without, and commit it before it is first sent."""
        thread = self.thread
        if not self.preview:
            self.core.journal.file_meanwhile(thread, records.filing(self), self.history)
        if not acceptable(fold := write(True)):
            return None
        if not self.preview:
            kept = for_any_question(fold, thread.last_fold, self.history, self.request.dialect)
            saved = self._store(lambda db, conversation: save_fold(db, conversation, kept))
            thread.fold = saved or write(False)
            fold = fold if saved is kept else thread.fold
            thread.notes = {i: note for i, note in thread.notes.items() if i > fold.last_note}
        self._use(fold)
        return fold

    def keep_narrative(self, narrative: Narrative) -> None:
        """Store a finished narrative for the next fold, whichever program makes it."""
        place = self.history.links[narrative.covers - 1], narrative.covers
        saved = self._store(lambda db, at: save_note(db, at, *place, "narrative", narrative.text))
        # A fold skips the notes up to the last id that it saw, so an unsaved one takes none.
        note = saved or Note(UNSAVED, *place, "narrative", narrative.text)
        self.thread.notes = {**self.thread.notes, note.id: note}

    def bill(
        self, usage: Usage | None, model: str, purpose: Purpose, local: bool | None = None
    ) -> None:
        local = self.server is not None if local is None else local
        self._journal(call=records.call(self, usage, model, purpose, local) if usage else None)

    def emit(self, event: Event) -> None:
        event = replace(event, at=time.time(), conversation=self.thread.conversation)
        self.events.append(event)
        if not self.preview:
            self._journal(event=event)
            self.core.announce(event)
        if self.listener:
            self.listener(event)

    def record(self) -> None:
        if not self.preview:
            self._journal()

    def _journal(self, **more: Any) -> None:
        filing = None if self.preview or self._ended else records.filing(self)
        self.core.journal.add(self.thread, filing, self.history, route=self.route, **more)
        self.core.write_soon()

    def _store(self, write: Callable[[Any, str], T]) -> T | None:
        """Write something that refers to this history, after the history itself."""
        journal, thread = self.core.journal, self.thread

        def unless_deleted(db: Any) -> T | None:
            found = still_stored(db, thread)
            return write(db, found) if found else None

        def commit() -> T | None:
            self.core.trim()
            journal.flush(thread)
            return journal.change(unless_deleted)

        self.record()
        return journal.attempt(commit)

    def load_fold(self, handle: str) -> Fold | None:
        return self.core.journal.consult(lambda db: read_fold(db, handle))

    def _look_up(self) -> None:
        bring_up_to_date(self.core.journal, self.thread, self.history, self.request.dialect)
        self._use(fold := self.thread.fold)
        # With folding switched off, only what a person asked for still applies.
        if fold and not (self.settings.enabled or fold.by_hand or self.orders().compact):
            self._use(None)

    def _use(self, fold: Fold | None) -> None:
        self.fold = fold
        enough = 2 * min(self.window, self.settings.effective_budget or self.window)
        counted, exempt = self.thread.counted, self.window * follows_prices(self.settings)
        self.estimate = Estimate(self.instructions, self.history, fold, enough, counted, exempt)

    def _find_window(self) -> int:
        upstream, model = self.upstream, self.request.model
        if upstream.base:
            self.server = self.core.servers.look(upstream.base, model, upstream.headers)
        reported = (self.server.window, self.server.assumed) if self.server else (None, False)
        if asked := self.request.dialect.window(self.request.fields):
            reported = asked, False
        window = find_window(model, self.settings, *reported)
        if window.notice and not self.preview:
            self.core.tell_once(window.notice)
        return min(window.tokens, learned_limit(self.route) or window.tokens)

    def _find_client_limit(self) -> int | None:
        upstream, model = self.upstream, self.request.model
        configured = upstream.client_limits.get(model, upstream.client_limits.get(""))
        for limit in (self.settings.client_limit, configured):
            if limit is not None:
                return limit or None
        return find_client_limit(upstream.headers, model, self.window)

    def _read_along(self) -> None:
        if self.thread.reading:
            self.thread.reading.calibrate()
        if self.settings.ledger and (self.fold or self.tokens > self.limits.due * STUDY_FROM):
            self.core.studies.read_along(self.thread)
