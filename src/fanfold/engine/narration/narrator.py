"""When a narrative is written: shortly before a fold is due, or while a turn waits for it."""

import logging
import threading
import time
import weakref
from collections.abc import Callable
from concurrent.futures import CancelledError
from dataclasses import dataclass, field
from itertools import accumulate
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from fanfold.dialects.asking import Quirk
from fanfold.engine.narration.draft import Draft, Refused, Unavailable
from fanfold.engine.narration.line import Line
from fanfold.engine.narration.status import Presence
from fanfold.engine.narration.summarisers import Function, Summariser, find_summariser, is_possible
from fanfold.engine.request.orders import Orders
from fanfold.engine.request.policy import messages_until_due
from fanfold.errors import SummaryError, TurnCancelled
from fanfold.events import Interrupted, Notice, Summarized, Summarizing
from fanfold.folding.summary_prompt import keeping
from fanfold.folding.types import Narrative
from fanfold.models.tokens import count_item
from fanfold.settings import Settings

if TYPE_CHECKING:
    from fanfold.engine.request.turn import Turn

log = logging.getLogger("fanfold")

# The call starts this far ahead of a fold: some twenty steps of an agent, where there is room.
LEAD, LEAD_SHARE = 16_000, 0.25
LEAD_MESSAGES = 4
QUIET = 1.0  # seconds for which a local server must have been idle
REST, LONGEST_REST = (
    10.0,
    900.0,
)  # seconds after a summariser's failure; each further one doubles it
ATTEMPTS = 2  # between two folds
_MOST_JOBS = 32
_MOST_RESTING = 10_000
_WORTH_TELLING = 500  # tokens
_POLL = 0.02


@dataclass(eq=False)
class _Job:
    draft: Draft
    needed: bool  # someone waits for it, so it gives way to nothing
    done: threading.Event = field(default_factory=threading.Event)
    narrative: Narrative | None = None
    problem: str = "the call was dropped"


@dataclass
class _Record:
    """A conversation's own. It is lost on a restart, which at worst costs one more call."""

    job: _Job | None = None
    answered: int = 0  # the length of the last history that got a reply
    since: int = -1  # the cut in force when attempts were last counted
    attempts: int = 0
    failed_at: int = 0  # the history's length
    failures: int = 0
    setback: str = ""
    refused: bool = False  # the provider refused the last attempt, so the next sends a transcript


class Narrator:
    def __init__(self, summariser: Function | None = None) -> None:
        self.claim: Callable[[Turn], bool] = lambda _: True  # false if another server has begun
        self._function = summariser
        self._line = Line()
        self._presence = Presence()
        self._lock = threading.RLock()
        self._jobs: set[_Job] = set()
        self._resting: dict[tuple[str, str, str], tuple[float, float]] = {}  # until, and how long
        self._quirks: dict[tuple[str, str, str], set[Quirk]] = {}
        self._on_local_servers: weakref.WeakSet[Turn] = weakref.WeakSet()
        self._closed = False

    def request_arrived(self, turn: "Turn") -> None:
        """A local server does one thing at a time, and the user's request comes first."""
        if turn.server:
            with self._lock:
                self._on_local_servers.add(turn)
                for job in self._jobs:
                    if not job.needed and _shares_a_server(turn, job.draft.summariser):
                        job.draft.cancel()

    def request_ended(self, turn: "Turn") -> None:
        if turn.server:
            with self._lock:
                self._on_local_servers.discard(turn)

    def reply_ended(self, turn: "Turn") -> None:
        """Starts the call if a fold is near. Now is when the provider's cache is warm."""
        self.request_ended(turn)
        if not (turn.settings.enabled and is_possible(turn, self._function)):
            return
        record = _record(turn)
        answered, record.answered = record.answered, turn.lasting
        # Where the old part keeps changing, no later request could use a narrative.
        if turn.volatile.churns or not (_is_near(turn) and _goes_on(turn, answered)):
            return
        with self._lock:
            if not _may_try(turn, record) or len(self._jobs) >= _MOST_JOBS or _has_fresh(turn):
                return
            summariser = find_summariser(turn, self._function)
            if summariser and time.monotonic() >= self._rest(turn, summariser)[0]:
                self._start(turn, summariser, turn.lasting, needed=False)

    def for_fold(self, turn: "Turn", orders: Orders, cut: int) -> Narrative | None:
        """The narrative for a fold that is about to be written."""
        current = orders.narrative
        if not _must_wait(turn, orders, cut):
            return current
        if not (summariser := find_summariser(turn, self._function)):
            return current
        covers = max(cut, min(orders.compact.length, turn.lasting) if orders.compact else 0)
        turn.emit(Summarizing(process=self._presence.sign()))
        try:
            fresh = self._await(turn, summariser, covers, orders.focus)
        except BaseException as error:
            turn.emit(Interrupted(process=self._presence.sign()))
            if not isinstance(error, SummaryError) or turn.settings.summary.on_failure == "stop":
                raise
            turn.emit(Notice(f"{error} The fold is made without it."))
            return current
        turn.emit(Summarized(process=self._presence.sign()))
        return keeping(current, fresh)

    def narrate(self, turn: "Turn", focus: str) -> Narrative | None:
        """A fresh narrative for a stored conversation. None if there is nobody to ask."""
        if not (summariser := find_summariser(turn, self._function, by_hand=True)):
            return None
        return self._await(turn, summariser, len(turn.history), focus)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            jobs = list(self._jobs)
        for job in jobs:
            job.draft.cancel()
        for job in jobs:  # an answer that has come is still billed and kept
            job.done.wait(2)
        self._line.close()
        self._presence.close()

    def _await(self, turn: "Turn", summariser: Summariser, covers: int, focus: str) -> Narrative:
        with self._lock:
            job = _record(turn).job
            if job and job.draft.covers >= covers and not (focus or job.draft.cancelled.is_set()):
                job.needed = True
            else:
                if job:
                    job.draft.cancel()
                job = self._start(turn, summariser, covers, needed=True, focus=focus)
        try:
            while not job.done.wait(_POLL):
                if turn.cancelled.is_set():
                    raise TurnCancelled("the turn was cancelled while it waited for a summary")
        finally:
            job.draft.cancel()
        if not job.narrative:
            raise SummaryError(f"The conversation could not be summarised: {job.problem}.")
        return job.narrative

    def _start(
        self, turn: "Turn", summariser: Summariser, covers: int, needed: bool, focus: str = ""
    ) -> _Job:
        record = _record(turn)
        if len(self._quirks) >= _MOST_RESTING:
            self._quirks.clear()
        quirks = self._quirks.setdefault(_key(turn, summariser), set())
        answered = not needed  # a turn waits for a narrative before its request goes out
        draft = Draft(turn, summariser, self._line, covers, quirks, answered, focus, record.setback)
        job = record.job = _Job(draft, needed)
        self._jobs.add(job)
        if self._closed:
            draft.cancel()
        name = "fanfold-narrative"
        threading.Thread(target=self._run, args=[job, record], name=name, daemon=True).start()
        return job

    def _run(self, job: _Job, record: _Record) -> None:
        draft, turn = job.draft, job.draft.turn
        try:
            self._wait_for_quiet(job)
            self._give_way_to_a_replica(job)
            job.narrative = draft.write(job.needed or _waits(turn.settings), record.refused)
            if not (turn.preview or _was_cleared(turn)):
                turn.keep_narrative(job.narrative)
            record.attempts, record.setback, record.refused = ATTEMPTS, "", False
            self._resting.pop(_key(turn, draft.summariser), None)
        except CancelledError:
            pass
        except SummaryError as error:
            self._fail(job, record, error)
        except Exception:
            log.exception("Writing a narrative failed.")
            self._fail(job, record, Unavailable("of a fault in fanfold"))
        finally:
            with self._lock:
                self._jobs.discard(job)
                record.job = None if record.job is job else record.job
            job.done.set()

    def _wait_for_quiet(self, job: _Job) -> None:
        draft = job.draft
        if job.needed or not draft.server:
            return
        draft.cancelled.wait(QUIET)
        with self._lock:
            busy = any(_shares_a_server(t, draft.summariser) for t in self._on_local_servers)
            if busy and not job.needed:
                draft.cancel()

    def _give_way_to_a_replica(self, job: _Job) -> None:
        if not (job.needed or self.claim(job.draft.turn)):
            with self._lock:
                if not job.needed:
                    job.draft.cancel()
                    raise CancelledError

    def _fail(self, job: _Job, record: _Record, error: SummaryError) -> None:
        turn, job.problem = job.draft.turn, str(error)
        record.attempts += 1
        record.failures += 1
        record.failed_at = len(turn.history)
        record.refused = isinstance(error, Refused)
        if isinstance(error, Unavailable):
            rest = min(LONGEST_REST, max(REST, 2 * self._rest(turn, job.draft.summariser)[1]))
            until = time.monotonic() + min(LONGEST_REST, max(rest, error.retry_after))
            if len(self._resting) >= _MOST_RESTING:
                self._resting.clear()
            self._resting[_key(turn, job.draft.summariser)] = until, rest
        else:
            record.setback = f"Attempt {record.failures} was of no use, since {error}."
        if not job.needed and record.attempts == 1:
            turn.emit(Notice(f"No narrative was written for the next fold: {error}."))

    def _rest(self, turn: "Turn", summariser: Summariser) -> tuple[float, float]:
        return self._resting.get(_key(turn, summariser), (0.0, 0.0))


def _waits(settings: Settings) -> bool:
    """Without a ledger the narrative is all that is left, and a failure shows only to who waits."""
    return settings.summary.wait or settings.summary.on_failure == "stop" or not settings.ledger


def _must_wait(turn: "Turn", orders: Orders, cut: int) -> bool:
    current, order = orders.narrative, orders.compact
    covered = current.covers if current else 0
    if order and orders.narrated:
        return covered < cut and not turn.settings.ledger
    if current and current.edited:
        covered = 0  # it is as old as the narrative that it was made from
    if order:
        return covered < max(cut, order.length) or bool(order.focus)
    return _waits(turn.settings) and covered < cut and not _is_trifling(turn, cut)


def _goes_on(turn: "Turn", answered: int) -> bool:
    """Whether this request carries on from a reply to an earlier one.

    A history's length alone doesn't show that: a one-off request may bring many messages.
    """
    earlier = answered or (turn.fold.length if turn.fold else turn.thread.resumed_at)
    since = turn.history.items[earlier : turn.lasting] if earlier else ()
    return any(item.role == "assistant" for item in since)


def _is_near(turn: "Turn") -> bool:
    settings, messages = turn.settings, messages_until_due(turn)
    if not settings.threshold:
        return False
    if _waits(settings):
        # Such a fold needs all before its cut covered, which only a long tail makes certain.
        ahead = min(LEAD_MESSAGES, (settings.keep_recent or 0) // 2)
        return messages is not None and 0 < messages <= ahead
    if messages is not None and messages <= LEAD_MESSAGES:
        return True
    due, fixed = turn.limits.due, turn.instructions.tokens * turn.route.scale
    lead = min(LEAD * turn.route.scale, LEAD_SHARE * (due - fixed))
    return turn.tokens >= max(due - lead, fixed + _WORTH_TELLING)


def _is_trifling(turn: "Turn", cut: int) -> bool:
    """Whether a fold takes in too little to be worth a call, as when it is forced at every turn."""
    if not turn.settings.ledger or turn.settings.trigger_messages:
        return False
    sizes = map(count_item, turn.history.items[turn.fold.cut if turn.fold else 0 : cut])
    return all(total < _WORTH_TELLING for total in accumulate(sizes))


def _record(turn: "Turn") -> _Record:
    record: _Record = turn.thread.narration or _Record()
    turn.thread.narration = record
    if (cut := turn.fold.cut if turn.fold else 0) != record.since:
        record.since, record.attempts = cut, 0
    return record


def _may_try(turn: "Turn", record: _Record) -> bool:
    if record.job and not record.job.draft.cancelled.is_set():
        return False
    return record.attempts < ATTEMPTS and len(turn.history) > record.failed_at


def _has_fresh(turn: "Turn") -> bool:
    """Whether a narrative written since the last fold is waiting, perhaps from another program."""
    narrative, fold = turn.orders().narrative, turn.fold
    if not narrative or narrative.edited:
        return False
    return not fold or (narrative != fold.narrative and narrative.covers >= fold.length)


def _was_cleared(turn: "Turn") -> bool:
    """Whether messages that this turn saw have since been dropped, and must stay out."""
    latest = turn.thread.fold
    return bool(latest and latest.floor > (turn.fold.floor if turn.fold else 0))


def _key(turn: "Turn", summariser: Summariser) -> tuple[str, str, str]:
    return turn.owner, summariser.base, summariser.model


def _shares_a_server(turn: "Turn", summariser: Summariser) -> bool:
    return urlsplit(turn.upstream.base).netloc == urlsplit(summariser.base).netloc
