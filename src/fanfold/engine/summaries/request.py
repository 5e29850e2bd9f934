"""One attempt at a narrative: the calls that it takes, their bills, and the checks."""

import threading
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import CancelledError, Future
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec

from fanfold.concurrency import BackgroundLoop, on_daemon_thread
from fanfold.costs.accounts import RETRY_EVERY, SpendingRefused
from fanfold.dialects import Dialect
from fanfold.dialects.headers import KEY_HEADERS
from fanfold.dialects.refusals import Overflow
from fanfold.dialects.replies import Answer, read_answer
from fanfold.dialects.request import to_json
from fanfold.dialects.summaries import PURPOSE_HEADER, Cached, Quirk, SummaryCall, find_quirks
from fanfold.engine.model_limits import learn_limit, learned_limit
from fanfold.engine.recorder import Recorder
from fanfold.engine.services import Services
from fanfold.engine.snapshot import Snapshot
from fanfold.engine.summaries.summarisers import Summariser
from fanfold.engine.summaries.transport import SummaryResponse, never_connected, post
from fanfold.errors import SummaryError
from fanfold.events import Notice
from fanfold.folding.analysis.speakers import user_words
from fanfold.folding.summary_checks import bare, rejection_reason
from fanfold.folding.summary_claims import ground
from fanfold.folding.summary_prompt import (
    NOTES,
    SUMMARY,
    in_parts,
    instruction,
    transcript,
    with_transcript,
)
from fanfold.folding.types import Narrative
from fanfold.models.listings import LocalServer
from fanfold.models.tokens import count_item, count_text
from fanfold.models.traits import keeps_old_thinking
from fanfold.models.windows import find_window
from fanfold.secrets import credentials, mask, mask_known
from fanfold.settings import without_secrets
from fanfold.text import one_line

if TYPE_CHECKING:
    from fanfold.costs.meter import Meter

T = TypeVar("T")

DEADLINE = 180.0  # seconds for one call
LOCAL_DEADLINE = 600.0
MOST_PARTS = 16
_ROOM_PER_WORD = 16  # tokens of fold and tail; in a small window the narrative shrinks with them
_TOKENS_PER_WORD = 2  # the least that a reply is given
_TO_THINK = 2_400  # further tokens, where the window has them
_HOSTED_REPLY = 16_000  # a hosted model may think at length, and a cut-off answer is wasted
_CACHE_LASTS = 300  # seconds, at the least
_SMALLEST_PART = 200
_HEADERS = {
    PURPOSE_HEADER: "summary",
    "content-type": "application/json",
    "accept": "application/json",
}
_STOPS = {"length": "cut off", "refusal": "a refusal"}


class Unavailable(SummaryError):
    """The summariser is in trouble, whatever it is asked."""

    retry_after = 0.0


class Refused(SummaryError):
    """The provider would not take this request."""

    overflow: Overflow | None = None
    quirks: frozenset[Quirk] = frozenset()


class SummaryRequest:
    """Asks a summariser for one narrative.

    `write` blocks, and raises `SummaryError` or, after `cancel`, `CancelledError`.
    """

    def __init__(
        self,
        snapshot: Snapshot,
        summariser: Summariser,
        covers: int,
        *,
        services: Services,
        recorder: Recorder,
        loop: BackgroundLoop,
        quirks: set[Quirk],
        answered: bool,
        focus: str = "",
        setback: str = "",
    ) -> None:
        self.snapshot = snapshot
        self.summariser = summariser
        self.covers = covers
        self.cancelled = threading.Event()
        self.recorder = recorder
        self._services, self._loop = services, loop
        self._quirks = quirks  # the summariser's; those that a refusal shows are added
        self._answered = answered
        self._fold = snapshot.fold
        self._call: Future[Any] | None = None
        summary = snapshot.settings.summary
        room = snapshot.room(snapshot.limits.due)
        self._words = summary.words
        if not snapshot.settings.chosen("summary.words"):
            self._words = max(40, min(summary.words, int(room / _ROOM_PER_WORD)))
        own = current.own if (current := snapshot.orders.narrative) else ""
        task = summary.prompt.strip() or (NOTES if snapshot.settings.ledger else SUMMARY)
        self._asked = instruction(self._words, task, focus, own, setback)

    @cached_property
    def server(self) -> LocalServer | None:
        to = self.summariser
        if to.continues:
            return self.snapshot.server
        return self._services.servers.look(to.base, to.model, to.headers) if to.base else None

    def cancel(self) -> None:
        self.cancelled.set()
        if self._call:
            self._call.cancel()

    def write(self, needed: bool, refused: bool = False) -> Narrative:
        """Unless it is `needed`, the conversation's own model is not paid to read it in parts.

        `refused` says that the provider would not take the view last time.
        """
        if self.summariser.unset:
            raise Unavailable(f"{self.summariser.unset}, the summariser's key, is not set")
        text = None
        try:
            text = None if refused else self._adapting(self._from_the_view)
        except Refused as refusal:
            if not (needed or refusal.overflow):
                raise
        if text is None:
            parts = MOST_PARTS if needed or not self.summariser.continues else 1
            text = self._adapting(lambda: self._from_a_transcript(parts))
        return Narrative(self._grounded(text), self.covers)

    def _adapting(self, ask: Callable[[], T]) -> T:
        """Asks again for as long as each refusal shows another of the provider's rules."""
        while True:
            known = frozenset(self._quirks)
            try:
                return ask()
            except Refused as refusal:
                if refusal.quirks <= known:
                    raise
                self._quirks |= refusal.quirks

    # The two ways to ask

    def _from_the_view(self) -> str | None:
        """None if the view can't take one more message and a reply, or offers hosted tools."""
        snapshot, history, request = self.snapshot, self.snapshot.history, self.snapshot.request
        if not self.summariser.continues or self._has_open_call():
            return None
        entries, size = snapshot.entries(), snapshot.tokens
        if self.covers < len(history):
            first = len(snapshot.instructions.items) + history.places[self.covers]
            rest = len(snapshot.request.entries) - first
            if rest < len(entries) and entries[-rest] is snapshot.request.entries[first]:
                del entries[-rest:]
                size -= int(
                    sum(map(count_item, history.items[self.covers :])) * snapshot.model.scale
                )
        left = int(snapshot.window * 0.98 - size - count_text(self._asked) * snapshot.model.scale)
        budget = request.dialect.thinking_budget(request.fields)
        if left < budget + self._words * _TOKENS_PER_WORD:
            return None
        call = self._summary_call(self._asked, self._cap(left, budget))
        last, *view = msgspec.json.decode(to_json([request.entries[-1], *entries]))
        body = request.dialect.summary_follow_up(call, request.fields, view, last, self._cached())
        return self._accepted(self._ask(to_json(body))) if body else None

    def _from_a_transcript(self, most_parts: int) -> str:
        snapshot, to = self.snapshot, self.summariser
        asked, *passages = map(str if to.beside else self._masked, [self._asked, *self._passages])
        limits = self._services.models.find(snapshot.owner, without_secrets(to.base), to.model)
        window = snapshot.window
        if not (to.continues or to.function):
            reported = self.server.window if self.server else None
            window = find_window(to.model, snapshot.settings, reported).tokens
        for _ in range(4):
            window = min(window, learned_limit(limits) or window)
            # Beside a part go the instruction, the summary so far and the reply.
            reply = self._cap(window // 4)
            size = int((window * 0.9 - reply) / limits.scale) - count_text(asked)
            size = max(_SMALLEST_PART, size - min(reply, self._words * _TOKENS_PER_WORD))
            text = prompt = ""
            try:
                for part in in_parts(passages, size, most_parts)[-2 * most_parts :]:
                    prompt = with_transcript(asked, text, part)
                    text = self._accepted(self._ask_alone(prompt, reply))
                return text
            except Refused as refusal:
                if not refusal.overflow or size == _SMALLEST_PART:
                    raise
                sent = round(count_text(prompt) * limits.scale)
                if not (to.continues or refusal.overflow.of_bytes):
                    learn_limit(limits, refusal.overflow, sent)
                window = min(refusal.overflow.limit or sent // 2, window * 3 // 4, sent + reply)
        raise Refused("the summariser found even small parts too long")

    def _has_open_call(self) -> bool:
        """A call that a provider's own tool still has to answer allows no message after it."""
        items = self.snapshot.history.items[: self.covers]
        calls = [p for item in items[-2:] for p in item.parts if p.kind == "call" and not p.late]
        if self.snapshot.request.dialect.late_calls_block:
            calls += [p for item in items for p in item.parts if p.kind == "call" and p.late]
        results = (p for item in items for p in item.parts if p.kind == "result")
        answered = {id for result in results for id in result.ids}
        return any(answered.isdisjoint(call.ids) for call in calls)

    def _cached(self) -> Cached:
        snapshot = self.snapshot
        recent = snapshot.report and snapshot.at - snapshot.report.at < _CACHE_LASTS
        if not (self._answered or recent):
            return Cached.NOTHING
        if not keeps_old_thinking(snapshot.request.model) and self._ends_a_turn_with_thinking():
            return Cached.INSTRUCTIONS
        # A request ended wherever a reply follows.
        following = snapshot.history.items[self.covers : self.covers + 1]
        ended = following[0].role == "assistant" if following else self._answered
        return Cached.ALL if ended else Cached.EARLIER_REQUEST

    def _ends_a_turn_with_thinking(self) -> bool:
        """Whether a user's message would make the provider drop thinking that it has cached."""
        if self.snapshot.request.dialect.keeps_thinking(self.snapshot.request.fields):
            return False
        for item in reversed(self.snapshot.history.items[: self.covers]):
            if item.has("thinking") or (item.role == "user" and not item.has("result")):
                return item.has("thinking")
        return False

    def _cap(self, left: int, budget: int = 0) -> int:
        """The most that the reply may take, its reasoning included."""
        wanted = budget + self._words * 4 + _TO_THINK
        return min(left, wanted if self.server else max(wanted, _HOSTED_REPLY))

    # Calling

    def _summary_call(self, text: str, max_tokens: int) -> SummaryCall:
        return SummaryCall(self.summariser.model, text, max_tokens, bool(self.server), self._quirks)

    def _ask_alone(self, prompt: str, reply: int) -> Answer:
        to = self.summariser
        if not to.function:
            client = self.snapshot.request.fields if to.beside else None
            body = to.dialect.summary_request(self._summary_call(prompt, reply), client)
            return self._ask(to_json(body))
        text = self._wait(on_daemon_thread(to.function, prompt))
        if not isinstance(text, str):
            raise SummaryError(f"the summariser returned a {type(text).__name__}, not text")
        return Answer(text)

    def _ask(self, body: bytes) -> Answer:
        snapshot = self.snapshot
        if not (meter := self._services.meter(snapshot.owner, snapshot.upstream)):
            return self._send(body)
        try:
            tokens = round(count_text(body.decode()) * snapshot.model.scale)
            body = self._reserve(meter, body, tokens)
            if self.cancelled.is_set():
                meter.release()
                raise CancelledError
            answer = self._send(body, meter.release)
            if answer.usage:
                meter.settle(answer.usage)
            return answer
        except SpendingRefused as refusal:
            raise SummaryError(str(refusal).rstrip(".")) from None
        except Unavailable as failure:
            if never_connected(failure.__cause__):
                meter.release()
            raise
        finally:
            meter.estimate()

    def _reserve(self, meter: "Meter", body: bytes, tokens: int) -> bytes:
        """Holds a summary's cost. For fanfold's own agent, it waits for others' holds to clear."""
        to, patient = self.summariser, self.snapshot.upstream.single_user
        local = bool(self.server)
        while True:
            try:
                return meter.reserve(body, to.dialect, to.model, to.url, local, tokens) or body
            except SpendingRefused as refusal:
                if not (patient and refusal.temporary):
                    raise
            if self.cancelled.wait(RETRY_EVERY):
                raise CancelledError

    def _send(self, body: bytes, unbilled: Callable[[], None] = lambda: None) -> Answer:
        to = self.summariser
        if to.post:
            response = SummaryResponse(
                *self._wait(on_daemon_thread(to.post, body, _HEADERS, self._deadline))
            )
        else:
            direct = to.direct or bool(self.server)
            response = self._wait(post(to.url, {**to.headers, **_HEADERS}, body, direct))
        if response.status != 200:
            unbilled()
            raise _trouble(to.dialect, response)
        try:
            answer = read_answer(to.dialect, response.body)
        except ValueError:
            raise _trouble(to.dialect, response) from None
        if answer.usage:
            self.recorder.bill_summary(self.snapshot, answer.usage, to.model, bool(self.server))
        return answer

    @property
    def _deadline(self) -> float:
        return LOCAL_DEADLINE if self.server else DEADLINE

    def _wait(self, call: Coroutine[Any, Any, T]) -> T:
        if self.cancelled.is_set():
            call.close()
            raise CancelledError
        future = self._loop.start(call)
        self._call = future
        try:
            if self.cancelled.is_set():
                raise CancelledError
            return future.result(self._deadline)
        except CancelledError:
            raise
        except TimeoutError:
            raise Unavailable("the summariser did not answer in time") from None
        except Exception as error:  # its text may quote a URL, and a key with it
            raise Unavailable(f"the call failed ({type(error).__name__})") from error
        finally:
            future.cancel()

    # Checking

    @cached_property
    def _passages(self) -> list[str]:
        fold, items = self._fold, self.snapshot.history.items
        if not fold:
            return transcript("", items[: self.covers])
        carried = [items[position] for position in fold.carried]
        return transcript(fold.text, [*carried, *items[fold.cut : self.covers]])

    @cached_property
    def _secrets(self) -> list[str]:
        """A credential that was labelled once may be repeated bare."""
        found = {secret for passage in self._passages for secret in credentials(passage)}
        headers = self.snapshot.upstream.headers
        keys = (headers.get(name, "") for name in KEY_HEADERS)
        found.update(key.split()[-1] for key in keys if len(key.strip()) > 16)
        return sorted(found, key=len, reverse=True)

    def _masked(self, text: str) -> str:
        return mask(mask_known(text, self._secrets))

    def _accepted(self, answer: Answer) -> str:
        text = bare(answer.text)
        items = self.snapshot.history.items
        source = count_text(self._fold.text) if self._fold else 0
        for item in reversed(items[self._fold.cut if self._fold else 0 : self.covers]):
            if (source := source + count_item(item)) > len(text.encode()):
                break
        reason = "a tool call" if answer.calls else _STOPS.get(answer.stop)
        if reason := reason or rejection_reason(text, source, user_words(items[self.covers - 1])):
            raise SummaryError(f"the answer was {reason}")
        return self._masked(text)

    def _grounded(self, text: str) -> str:
        text, removed = ground(text, self._originals())
        if removed:
            self._record(removed)
        if not any(map(str.isalnum, text)):
            raise SummaryError("the answer was about things that the conversation doesn't hold")
        return text

    def _record(self, removed: list[str]) -> None:
        listed = " | ".join(one_line(sentence, 200) for sentence in removed)
        why = "for naming what occurs nowhere in the conversation"
        logged = f"Sentences were removed from a narrative, {why}."
        self.recorder.emit(Notice(f"Removed from the narrative, {why}: {listed}", logged))

    def _originals(self) -> Iterator[str]:
        snapshot = self.snapshot
        yield self._asked
        yield self._fold.text if self._fold else ""
        yield from (item.plain() for item in reversed(snapshot.history.items))
        yield from (item.plain() for item in snapshot.instructions.items)
        yield from (bytes(field).decode() for field in snapshot.instructions.fields)


def _trouble(dialect: Dialect, response: SummaryResponse) -> SummaryError:
    """The body is not quoted: providers echo requests and keys."""
    status = response.status
    refusal = dialect.read_refusal(status, response.body)
    if refusal or status in (400, 422):
        refused = Refused(f"the provider refused the request (HTTP {status})")
        refused.overflow = refusal if isinstance(refusal, Overflow) else None
        refused.quirks = frozenset(() if refused.overflow else find_quirks(response.body))
        return refused
    failure = Unavailable(
        "the answer could not be read" if status == 200 else f"the call failed (HTTP {status})"
    )
    failure.retry_after = response.retry_after
    return failure
