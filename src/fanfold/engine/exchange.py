"""A request over HTTP, from the client's bytes to the provider's last. It does no I/O of its own.

A door sends `body` (or the client's bytes if that is None), feeds the response to the `Reply`
from `watch` until that lets bytes go or the response ends, and asks `retry`. If that is true
it sends again. If not, it relays the rest and calls `finish`.
"""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Protocol

from fanfold.archive.records import Call, Purpose
from fanfold.archive.request_log import log_request, tag
from fanfold.costs.accounts import SpendingRefused
from fanfold.costs.bills import Bill
from fanfold.dialects import Endpoint, Json
from fanfold.dialects.headers import is_signed
from fanfold.dialects.refusals import Overflow, Refusal, UsageOptionRefused
from fanfold.dialects.replies import Reply
from fanfold.dialects.request import Request
from fanfold.engine import records
from fanfold.engine.charging import Charging, Outgoing
from fanfold.engine.pipeline import Core, Pipeline, Preview
from fanfold.engine.provider_threads import ProviderThreadSize
from fanfold.engine.refusals import MOST_RETRIES, RefusalHandler
from fanfold.engine.snapshot import Snapshot
from fanfold.errors import InputError, SummaryError, TurnCancelled
from fanfold.events import Usage
from fanfold.folding.losses import loss_headers
from fanfold.folding.types import Fold
from fanfold.unfolded import is_large
from fanfold.upstream import Upstream

log = logging.getLogger("fanfold")

CONVERSATION_HEADER = "x-fanfold-conversation"
SMALL = 64_000  # bytes
SILENTLY_CUT = 0.6  # Ollama reports less than this share of the estimate only if it dropped some


class Identified(Protocol):
    id: str | None  # a conversation's, once it has been stored


class Exchange:
    """One call to a provider, with any retries."""

    def __init__(self, core: Core, endpoint: Endpoint, owner: str, upstream: Upstream) -> None:
        self.body: bytes | None = None
        self.answer: tuple[int, Json] | None = None  # set if fanfold itself has to answer
        self.refused: SpendingRefused | None = None  # set if that answer is a limit's
        self._pipeline: Pipeline | None = None
        self._refusals: RefusalHandler | None = None
        self._core = core
        self._endpoint = endpoint
        self._owner = owner
        self.upstream = upstream
        self._original: bytes | Request = b""
        self._request: Request | None = None
        self._asks_usage = False
        self._held: ProviderThreadSize | None = (
            None  # set while continuing a thread that fanfold saw begin
        )
        self._retries = 0
        self._reply: Reply | None = None
        self._estimated = False  # the latest call is booked already, at an estimate
        self._conversation_id: str | None = None
        self._cancelled = threading.Event()
        self._charging = Charging(core, endpoint, owner, upstream)

    @property
    def headers(self) -> dict[str, str]:
        """What a door adds to the provider's response."""
        named = {CONVERSATION_HEADER: self._conversation_id} if self._conversation_id else {}
        return named | (loss_headers(self.fold) if self.body else {})

    @property
    def fold(self) -> Fold | None:
        return self._pipeline.snapshot.fold if self._pipeline else None

    @property
    def conversation(self) -> Identified | None:
        return self._pipeline.live if self._pipeline else None

    @property
    def _snapshot(self) -> Snapshot | None:
        return self._pipeline.snapshot if self._pipeline else None

    def prepare(self, body: bytes | Request, **options: Any) -> None:
        """Works out what to send. It may fold, and so take a while. Options go to `Pipeline`."""
        self._original = body
        self._core.write_soon()  # which stops any indexing
        self._guarded(lambda: self._prepare(body, options))
        self._make_ready()

    def prepare_at_once(self, body: bytes) -> bool:
        """For an event loop, where most small requests need less time than a thread would take.

        It never waits and never folds. If it returns False, `prepare` is still to do.
        """
        if len(body) > SMALL or self._charging.is_limited or self._core.settings.log_requests:
            return False
        self._original = body
        if self._guarded(lambda: self._takes_time(body)):
            return False
        self._make_ready()
        return True

    def prepare_unread(self, size: int) -> None:
        """For a body that can't be decoded. It goes out as it came, but not under a limit."""
        self._tell_unread(size)
        self._reserve()

    def watch(self, status: int, content_type: str) -> Reply:
        streamed = status < 400 and "json" not in content_type  # some servers name no type
        snapshot = self._snapshot
        if status >= 300:
            self._charging.release()
        if self._pipeline and status < 400:
            self._pipeline.clear_status()
        # Only a view larger than any accepted so far is likely to be refused.
        may_shrink = snapshot and snapshot.settings.enabled and len(snapshot.history) > 1
        hold = bool(
            streamed and snapshot and may_shrink and snapshot.tokens > snapshot.model.accepted
        )
        dialect, keep = self._endpoint.dialect, self._charging.is_limited
        self._reply = Reply(dialect, status, content_type, hold, self._asks_usage, keep)
        return self._reply

    def may_retry(self, reply: Reply) -> bool:
        """A quick test, so that a door needs a thread for `retry` only if this is true."""
        return bool(reply.refusal or self._may_cut_silently()) and not reply.begun

    def retry(self, reply: Reply) -> bool:
        """Whether there is something else to do than to relay: send `body`, or give `answer`."""
        if not self.may_retry(reply) or self._retries >= MOST_RETRIES:
            return False
        self._retries += 1
        if not self._guarded(lambda: self._handle_refusal(reply)):
            return False
        self._guarded(self._settle)
        self._guarded(lambda: self._bill(reply.usage))
        self._make_ready()
        return True

    def finish(self, reply: Reply) -> None:
        """Call this even if the client left: the provider bills what it has begun."""
        self._guarded(self._settle)
        self._guarded(lambda: self._finish(reply))

    def estimate(self, later: float) -> Call | None:
        """Returns what to book for the call under way if this program dies in `later` seconds."""
        usage = self._charging.so_far(self._reply, later)
        return self._priced(usage, "estimate")().beside([usage]) if usage else None

    def unreached(self) -> None:
        """No connection could be made, so the call cost nothing."""
        self._charging.release()

    def close(self) -> None:
        """However the exchange ends: stops any wait for a summary, and clears the status."""
        self._cancelled.set()
        self._guarded(self._settle)
        if self._pipeline:
            self._pipeline.close()

    def _prepare(self, body: bytes | Request, options: dict[str, Any]) -> None:
        # The quick path may have come as far as the parsed request or the pipeline.
        if not self._pipeline and (request := self._read(self._request or body)):
            self._begin(request, **options)
        if self._pipeline:
            self._pipeline.prepare(may_fold=self._endpoint.generates)

    def _tell_unread(self, size: int) -> None:
        if self._endpoint.generates and is_large(size, self._core.settings):
            self._core.tell_once(
                "A large conversation was sent on unfolded, because fanfold can't read it as a "
                f"{self._endpoint.dialect.title} request. It can outgrow the model's window."
            )

    def _takes_time(self, body: bytes) -> bool:
        if not (request := self._read(body)):
            return False
        known = self._core.knows(self._owner, self.upstream.base, request.model)
        with suppress(BlockingIOError):
            return not (known and self._begin(request, wait=False).prepare_at_once())
        return True

    def _read(self, body: bytes | Request) -> Request | None:
        """The request, if it has a history that may be folded."""
        if self.upstream.headers.get("x-fanfold-purpose") == "summary":
            return None  # another fanfold's own call
        if is_signed(self.upstream.headers):
            self._core.tell_once(
                "A signed request can't be changed, so it isn't folded. Use a bearer key, or "
                "fanfold's middleware for the Anthropic SDK."
            )
            return None
        if not isinstance(body, Request):
            body = Request.parse(body, self._endpoint.dialect, self._endpoint.model)
        self._request = body
        if body.dialect.mode(body.fields, None) == "stored":
            held = self._held = self._core.provider_threads.find(self._owner, body)
            if held and held.tokens >= held.due:
                self.answer = self._endpoint.dialect.ask_for_history()
            return None
        return body

    def _begin(self, request: Request, **options: Any) -> Pipeline:
        kind = Pipeline if self._endpoint.generates else Preview
        place = self._core, request, self._owner, self.upstream
        pipeline = self._pipeline = kind(*place, cancelled=self._cancelled, **options)
        self._refusals = RefusalHandler(pipeline)
        self._asks_usage = (
            bool(request.dialect.usage_option(request.fields))
            and pipeline.snapshot.settings.enabled
            and self.upstream.base not in self._core.refuses_usage_option
        )
        return pipeline

    def _make_ready(self) -> None:
        self._guarded(self._encode)
        self._guarded(self._name)
        self._reserve()
        self._guarded(self._log)

    def _name(self) -> None:
        if self._pipeline and self._endpoint.generates:
            snapshot, live = self._pipeline.snapshot, self._pipeline.live
            self._conversation_id = records.announced_id(snapshot, live)

    def _reserve(self) -> None:
        """Not guarded: a fault here must stop the call, not let it past its limits."""
        self._reply, self._estimated = None, False
        if self.answer:
            return
        local = bool(self._snapshot and self._snapshot.server)
        try:
            call = Outgoing(self._request, self._outgoing, self._prompt_size, local)
            self.body = self._charging.begin(call) or self.body
        except SpendingRefused as refusal:
            said = self._endpoint.dialect.error(f"fanfold: {refusal}", refusal.kind)
            self.refused, self.answer = refusal, (refusal.status, said)
        if self._cancelled.is_set():  # the client left meanwhile, and nothing will be sent
            self._charging.release()

    def _prompt_size(self) -> int | None:
        if self._held:
            return self._held.tokens + len(self._outgoing()) // 2
        return self._snapshot.tokens if self._snapshot else None

    def _settle(self) -> None:
        if estimate := self._charging.end(self._reply):
            self._bill(estimate, "estimate")
            self._estimated = True

    def _bill(self, usage: Usage | None, purpose: Purpose = "reply") -> None:
        if self._estimated:
            return
        if self._pipeline:
            self._pipeline.bill(usage, purpose)
        elif usage and self._request:
            self._core.writer.add(None, call=self._priced(usage, purpose))
            self._core.write_soon()

    def _priced(self, usage: Usage, purpose: Purpose) -> Callable[[], Bill]:
        assert self._request
        settings, model = self._core.settings, self._request.model
        return records.priced(settings, usage, owner=self._owner, model=model, purpose=purpose)

    def _encode(self) -> None:
        snapshot, self.body = self._snapshot, None
        if snapshot and (snapshot.fold or self._asks_usage):
            request = snapshot.request
            option = request.dialect.usage_option(request.fields) if self._asks_usage else {}
            self.body = request.encode(snapshot.entries(), **option)

    def _outgoing(self) -> bytes:
        given = self.body or self._original
        return given.encode(given.entries) if isinstance(given, Request) else given

    def _log(self) -> None:
        logged = self._core.settings.log_requests and self._endpoint.generates and not self.answer
        if logged:
            snapshot = self._snapshot
            link = snapshot.history.links[snapshot.stable - 1] if snapshot else b""
            if problem := log_request(self._outgoing(), link, tag(self._core.archive)):
                self._core.tell_once(problem)

    def _handle_refusal(self, reply: Reply) -> bool:
        pipeline, refusal = self._pipeline, reply.refusal or self._silent_overflow(reply)
        if not (pipeline and self._refusals):
            in_thread = self._request and self._request.dialect.in_thread(self._request.fields)
            if in_thread and isinstance(refusal, Overflow) and self._core.settings.enabled:
                self.answer = self._endpoint.dialect.ask_for_history()
            return self.answer is not None
        if not (refusal and self._endpoint.generates):
            return False
        if isinstance(refusal, UsageOptionRefused) and self._asks_usage:
            self._core.refuses_usage_option.add(self.upstream.base)
            self._asks_usage = False
            return True
        return self._refusals.handle(refusal)

    def _may_cut_silently(self) -> bool:
        """Whether the server drops what doesn't fit, where others refuse it."""
        snapshot = self._snapshot
        return bool(snapshot and snapshot.server and snapshot.server.kind == "ollama")

    def _silent_overflow(self, reply: Reply) -> Refusal | None:
        pipeline, usage = self._pipeline, reply.usage
        if not (pipeline and usage and self._may_cut_silently()):
            return None
        if not 0 < usage.prompt < pipeline.snapshot.tokens * SILENTLY_CUT - 200:
            return None
        pipeline.model.accepted = max(pipeline.model.accepted, usage.prompt)
        return Overflow()

    def _finish(self, reply: Reply) -> None:
        pipeline, request, usage = self._pipeline, self._request, reply.usage
        if not request or not self._endpoint.generates or reply.status >= 400:
            return
        due = self._held.due if self._held else 0
        if not pipeline:
            self._bill(usage)
        elif isinstance(refusal := reply.refusal or self._silent_overflow(reply), Overflow):
            if reply.begun:  # too late for this request, but not for the next
                pipeline.learn(refusal)
            self._bill(usage)
        else:
            pipeline.observe(usage, reply.summed, self._estimated)
            snapshot = pipeline.snapshot
            if request.dialect.in_thread(request.fields) and snapshot.settings.enabled:
                due = max(snapshot.gauge.due or snapshot.window, snapshot.stalled_at)
        if due and usage and reply.id:
            self._core.provider_threads.note(
                self._owner, reply.id, ProviderThreadSize(usage.prompt + usage.output, due)
            )

    def _guarded(self, work: Callable[[], bool | None]) -> bool:
        """A fault in fanfold must not fail a request that would have worked without it."""
        try:
            return bool(work())
        except (SummaryError, TurnCancelled) as error:
            # A status that the SDKs don't retry.
            self.answer = 424, self._endpoint.dialect.error(f"fanfold: {error}", "api_error")
            return True
        except InputError as error:
            log.info("A request goes out as it came: %s", error)
            if isinstance(self._original, bytes) and not self._pipeline:
                self._tell_unread(len(self._original))
        except Exception:
            log.exception("Folding failed, so a request goes out without a new fold.")
        return False
