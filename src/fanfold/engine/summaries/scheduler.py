"""Schedules summaries: shortly before a fold is due, or while a request waits for one."""

import logging
import threading
import time
import weakref
from collections.abc import Callable
from concurrent.futures import CancelledError
from dataclasses import dataclass, field
from itertools import accumulate
from urllib.parse import urlsplit

from cachetools import LRUCache

from fanfold.concurrency import BackgroundLoop
from fanfold.dialects.summaries import Quirk
from fanfold.engine.conversations import LiveConversation
from fanfold.engine.orders import Orders
from fanfold.engine.policy import messages_until_due
from fanfold.engine.recorder import Recorder
from fanfold.engine.services import Services
from fanfold.engine.snapshot import Snapshot
from fanfold.engine.summaries.request import Refused, SummaryRequest, Unavailable
from fanfold.engine.summaries.summarisers import Function, Summariser, find_summariser, is_possible
from fanfold.errors import SummaryError, TurnCancelled
from fanfold.events import Interrupted, Notice, Resumed, Summarized, Summarizing
from fanfold.folding.summary_prompt import keeping
from fanfold.folding.types import Narrative
from fanfold.models.tokens import count_item
from fanfold.settings import Settings
from fanfold.summary_status import ProcessToken

log = logging.getLogger("fanfold")

Lease = Callable[[str], bool]  # takes a piece of work by its name; false if another server has it

# The call starts this far ahead of a fold: some twenty steps of an agent, where there is room.
LEAD, LEAD_SHARE = 16_000, 0.25
LEAD_MESSAGES = 4
QUIET = 1.0  # seconds for which a local server must have been idle
BACKOFF, LONGEST_BACKOFF = 10.0, 900.0  # seconds after a failure; each further one doubles it
ATTEMPTS = 2  # between two folds
_MOST_JOBS = 32
_MOST_SUMMARISERS = 10_000
_WORTH_TELLING = 500  # tokens
_POLL = 0.02


@dataclass(eq=False)
class _SummaryJob:
    request: SummaryRequest
    needed: bool  # someone waits for it, so nothing cancels it
    stores: bool  # its narrative is kept for the next fold
    done: threading.Event = field(default_factory=threading.Event)
    narrative: Narrative | None = None
    problem: str = "the call was dropped"


@dataclass
class _Attempts:
    """One conversation's summaries. This is lost on a restart, which costs one call at worst."""

    job: _SummaryJob | None = None
    answered: int = 0  # the length of the last history that got a reply
    since: int = -1  # the cut in force when `made` was last reset
    made: int = 0
    failed_at: int = 0  # the history's length
    failures: int = 0
    setback: str = ""
    refused: bool = False  # the provider refused the last attempt, so the next sends a transcript


@dataclass
class _Health:
    """What its failures have shown of one summariser."""

    quirks: set[Quirk] = field(default_factory=set)
    backoff: float = 0.0
    until: float = 0.0


class SummaryScheduler:
    """Starts, cancels and waits for summaries. Each is written on a thread of its own."""

    def __init__(self, services: Services, function: Function | None) -> None:
        self.lease: Lease | None = None
        self._services, self._function = services, function
        self._loop = BackgroundLoop()
        self._process = ProcessToken()
        self._lock = threading.RLock()
        self._jobs: set[_SummaryJob] = set()
        self._attempts = weakref.WeakKeyDictionary[LiveConversation, _Attempts]()
        self._health = LRUCache[tuple[str, str, str], _Health](_MOST_SUMMARISERS)
        self._on_local_servers = weakref.WeakKeyDictionary[Recorder, str]()  # requests, and where
        self._closed = False

    @property
    def busy(self) -> bool:
        return bool(self._jobs)

    def request_arrived(self, snapshot: Snapshot, recorder: Recorder) -> None:
        """Cancels background calls to the same local server, which does one thing at a time."""
        if snapshot.server:
            with self._lock:
                host = self._on_local_servers[recorder] = urlsplit(snapshot.upstream.base).netloc
                for job in self._jobs:
                    if not job.needed and _host(job) == host:
                        job.request.cancel()

    def request_ended(self, recorder: Recorder) -> None:
        with self._lock:
            self._on_local_servers.pop(recorder, None)

    def reply_ended(self, snapshot: Snapshot, recorder: Recorder) -> None:
        """Starts a summary if a fold is near. Now is when the provider's cache is warm."""
        self.request_ended(recorder)
        if not (snapshot.settings.enabled and is_possible(snapshot, self._function)):
            return
        attempts = self._attempts_of(snapshot, recorder)
        answered, attempts.answered = attempts.answered, snapshot.stable
        answered = answered or (snapshot.fold.length if snapshot.fold else recorder.live.resumed_at)
        # Where the old part keeps changing, no later request could use a narrative.
        if snapshot.volatile.churns or not (_is_near(snapshot) and _goes_on(snapshot, answered)):
            return
        with self._lock:
            busy = len(self._jobs) >= _MOST_JOBS
            if busy or not _may_try(snapshot, attempts) or _has_fresh(snapshot):
                return
            summariser = self._find(snapshot)
            if summariser and time.monotonic() >= self._health_of(snapshot, summariser).until:
                self._start(snapshot, recorder, summariser, snapshot.stable, needed=False)

    def for_fold(
        self,
        snapshot: Snapshot,
        recorder: Recorder,
        orders: Orders,
        cut: int,
        cancelled: threading.Event | None,
    ) -> Narrative | None:
        """Waits for a narrative that covers a new cut. Failing that, gives the newest there is."""
        if not (summariser := self._find(snapshot)):
            return orders.narrative
        covers = max(cut, min(orders.compact.length, snapshot.stable) if orders.compact else 0)
        try:
            fresh = self._wait(
                snapshot, recorder, summariser, covers, orders.focus, cancelled, True
            )
        except SummaryError as error:
            if snapshot.settings.summary.on_failure == "stop":
                raise
            recorder.emit(Notice(f"{error} The fold is made without it."))
            return orders.narrative
        recorder.emit(Summarized(process=self._process.sign()))
        return keeping(orders.narrative, fresh)

    def by_hand(
        self, snapshot: Snapshot, recorder: Recorder, focus: str, cancelled: threading.Event | None
    ) -> Narrative | None:
        """Waits for a narrative of a whole history. None if there is nobody to ask."""
        if not (summariser := self._find(snapshot, by_hand=True)):
            return None
        covers = len(snapshot.history)
        try:
            narrative = self._wait(snapshot, recorder, summariser, covers, focus, cancelled, False)
        except TurnCancelled:
            recorder.emit(Resumed())  # nothing is left to finish, so no status stays
            raise
        recorder.emit(Resumed())
        return narrative

    def close(self) -> None:
        with self._lock:
            self._closed = True
            jobs = list(self._jobs)
        for job in jobs:
            job.request.cancel()
        for job in jobs:  # an answer that has come is still billed and kept
            job.done.wait(2)
        self._loop.close()
        self._process.close()

    def _find(self, snapshot: Snapshot, by_hand: bool = False) -> Summariser | None:
        return find_summariser(snapshot, self._function, self._services.servers, by_hand)

    def _wait(
        self,
        snapshot: Snapshot,
        recorder: Recorder,
        summariser: Summariser,
        covers: int,
        focus: str,
        cancelled: threading.Event | None,
        stores: bool,
    ) -> Narrative:
        """Shows the status while it waits for a summary, which it starts unless one will do."""
        recorder.emit(Summarizing(process=self._process.sign()))
        with self._lock:
            job = self._attempts_of(snapshot, recorder).job
            if (
                job
                and job.request.covers >= covers
                and not (focus or job.request.cancelled.is_set())
            ):
                job.needed = True
            else:
                if job:
                    job.request.cancel()
                job = self._start(snapshot, recorder, summariser, covers, True, focus, stores)
        try:
            while not job.done.wait(_POLL):
                if cancelled and cancelled.is_set():
                    raise TurnCancelled("the turn was cancelled while it waited for a summary")
            if not job.narrative:
                raise SummaryError(f"The conversation could not be summarised: {job.problem}.")
        except BaseException:
            job.request.cancel()
            recorder.emit(Interrupted(process=self._process.sign()))
            raise
        return job.narrative

    def _start(
        self,
        snapshot: Snapshot,
        recorder: Recorder,
        summariser: Summariser,
        covers: int,
        needed: bool,
        focus: str = "",
        stores: bool = True,
    ) -> _SummaryJob:
        attempts, health = (
            self._attempts_of(snapshot, recorder),
            self._health_of(snapshot, summariser),
        )
        request = SummaryRequest(
            snapshot,
            summariser,
            covers,
            services=self._services,
            recorder=recorder,
            loop=self._loop,
            quirks=health.quirks,
            answered=not needed,  # a request waits for a narrative before it goes out
            focus=focus,
            setback=attempts.setback,
        )
        job = attempts.job = _SummaryJob(request, needed, stores)
        self._jobs.add(job)
        if self._closed:
            request.cancel()
        arguments = job, attempts, health
        threading.Thread(
            target=self._run, args=arguments, name="fanfold-narrative", daemon=True
        ).start()
        return job

    def _run(self, job: _SummaryJob, attempts: _Attempts, health: _Health) -> None:
        request, snapshot, recorder = job.request, job.request.snapshot, job.request.recorder
        try:
            self._wait_for_quiet(job)
            self._take_lease(job)
            job.narrative = request.write(job.needed or _waits(snapshot.settings), attempts.refused)
            if job.stores and not _was_cleared(snapshot, recorder.live):
                recorder.save_narrative(snapshot.history, job.narrative)
            attempts.made, attempts.setback, attempts.refused = ATTEMPTS, "", False
            health.backoff = health.until = 0
        except CancelledError:
            pass
        except SummaryError as error:
            _note_failure(job, attempts, health, error)
        except Exception:
            log.exception("Writing a narrative failed.")
            _note_failure(job, attempts, health, Unavailable("of a fault in fanfold"))
        finally:
            with self._lock:
                self._jobs.discard(job)
                attempts.job = None if attempts.job is job else attempts.job
            job.done.set()

    def _wait_for_quiet(self, job: _SummaryJob) -> None:
        if job.needed or not job.request.server:
            return
        job.request.cancelled.wait(QUIET)
        with self._lock:
            if _host(job) in self._on_local_servers.values() and not job.needed:
                job.request.cancel()

    def _take_lease(self, job: _SummaryJob) -> None:
        """Cancels a background summary that another replica has begun."""
        if job.needed or not self.lease:
            return
        writer, live, fold = (
            self._services.writer,
            job.request.recorder.live,
            job.request.snapshot.fold,
        )
        writer.try_run(lambda: writer.flush(live))  # which gives the conversation its id
        if not (live.id and self.lease(f"{live.id} {fold.cut if fold else 0}")):
            with self._lock:
                if not job.needed:
                    job.request.cancel()
                    raise CancelledError

    def _attempts_of(self, snapshot: Snapshot, recorder: Recorder) -> _Attempts:
        with self._lock:
            attempts = self._attempts.setdefault(recorder.live, _Attempts())
        if (cut := snapshot.fold.cut if snapshot.fold else 0) != attempts.since:
            attempts.since, attempts.made = cut, 0
        return attempts

    def _health_of(self, snapshot: Snapshot, summariser: Summariser) -> _Health:
        return self._health.setdefault(
            (snapshot.owner, summariser.base, summariser.model), _Health()
        )


def must_wait(snapshot: Snapshot, orders: Orders, cut: int) -> bool:
    """Whether a fold with this cut needs a narrative that has yet to be written."""
    if cut <= (orders.base.cut if orders.base else 0):
        return False
    current, order = orders.narrative, orders.compact
    covered = current.covers if current else 0
    if order and orders.narrated:
        return covered < cut and not snapshot.settings.ledger
    if current and current.edited:
        covered = 0  # it is as old as the narrative that it was made from
    if order:
        return covered < max(cut, order.length) or bool(order.focus)
    return _waits(snapshot.settings) and covered < cut and not _is_trifling(snapshot, cut)


def _waits(settings: Settings) -> bool:
    """Whether folds wait: if the narrative is all that is left, or a failure has to show."""
    return settings.summary.wait or settings.summary.on_failure == "stop" or not settings.ledger


def _note_failure(
    job: _SummaryJob, attempts: _Attempts, health: _Health, error: SummaryError
) -> None:
    job.problem = str(error)
    attempts.made += 1
    attempts.failures += 1
    attempts.failed_at = len(job.request.snapshot.history)
    attempts.refused = isinstance(error, Refused)
    if isinstance(error, Unavailable):
        health.backoff = min(LONGEST_BACKOFF, max(BACKOFF, 2 * health.backoff))
        health.until = time.monotonic() + min(
            LONGEST_BACKOFF, max(health.backoff, error.retry_after)
        )
    else:
        attempts.setback = f"Attempt {attempts.failures} was of no use, since {error}."
    if not job.needed and attempts.made == 1:
        job.request.recorder.emit(Notice(f"No narrative was written for the next fold: {error}."))


def _goes_on(snapshot: Snapshot, answered: int) -> bool:
    """Whether this request carries on from a reply to an earlier one.

    A history's length alone doesn't show that: a one-off request may bring many messages.
    """
    since = snapshot.history.items[answered : snapshot.stable] if answered else ()
    return any(item.role == "assistant" for item in since)


def _is_near(snapshot: Snapshot) -> bool:
    """Whether the next fold is close enough to start its summary."""
    settings, messages = snapshot.settings, messages_until_due(snapshot)
    if not settings.threshold:
        return False
    if _waits(settings):
        # Such a fold needs all before its cut covered, which only a long tail makes certain.
        ahead = min(LEAD_MESSAGES, (settings.keep_recent or 0) // 2)
        return messages is not None and 0 < messages <= ahead
    if messages is not None and messages <= LEAD_MESSAGES:
        return True
    if snapshot.tokens < snapshot.soonest_due - snapshot.to_provider(LEAD):
        return False  # which shows without counting
    due, fixed = snapshot.limits.due, snapshot.to_provider(snapshot.instructions.tokens)
    lead = min(snapshot.to_provider(LEAD), LEAD_SHARE * (due - fixed))
    return snapshot.tokens >= max(due - lead, fixed + _WORTH_TELLING)


def _is_trifling(snapshot: Snapshot, cut: int) -> bool:
    """Whether a fold takes in too little to be worth a call, as when it is forced at every turn."""
    if not snapshot.settings.ledger or snapshot.settings.trigger_messages:
        return False
    sizes = map(count_item, snapshot.history.items[snapshot.fold.cut if snapshot.fold else 0 : cut])
    return all(total < _WORTH_TELLING for total in accumulate(sizes))


def _may_try(snapshot: Snapshot, attempts: _Attempts) -> bool:
    if attempts.job and not attempts.job.request.cancelled.is_set():
        return False
    return attempts.made < ATTEMPTS and len(snapshot.history) > attempts.failed_at


def _has_fresh(snapshot: Snapshot) -> bool:
    """Whether a narrative written since the last fold is waiting, perhaps from another program."""
    narrative, fold = snapshot.orders.narrative, snapshot.fold
    if not narrative or narrative.edited:
        return False
    return not fold or (narrative != fold.narrative and narrative.covers >= fold.length)


def _was_cleared(snapshot: Snapshot, live: LiveConversation) -> bool:
    """Whether messages that this request saw have since been dropped, and must stay out."""
    latest = live.folds.current
    return bool(latest and latest.floor > (snapshot.fold.floor if snapshot.fold else 0))


def _host(job: _SummaryJob) -> str:
    return urlsplit(job.request.summariser.base).netloc
