"""What each call of an exchange is charged, however it ends."""

import time
from collections.abc import Callable

import msgspec
from msgspec.structs import replace

from fanfold.costs.ceilings import Ceiling, prompt_ceiling
from fanfold.dialects import Endpoint
from fanfold.dialects.replies import Reply
from fanfold.dialects.request import Request
from fanfold.engine.services import Services
from fanfold.events import Usage
from fanfold.models.prices import find_prices
from fanfold.upstream import Upstream


class Outgoing(msgspec.Struct):
    """A call that is about to be sent. Its functions take time, and most calls need neither."""

    request: Request | None
    body: Callable[[], bytes]
    tokens: Callable[[], int | None]  # an estimate of its prompt
    local: bool
    began: float = msgspec.field(default_factory=time.monotonic)
    ceiling: Ceiling | None = None  # once it has been needed


class Charging:
    """Holds and settles one call at a time, and estimates one that has no final usage."""

    def __init__(self, services: Services, endpoint: Endpoint, owner: str, to: Upstream) -> None:
        self._settings, self._endpoint, self._upstream = services.settings, endpoint, to
        self._meter = services.meter(owner, to) if endpoint.generates or endpoint.billed else None
        self._open: list[Outgoing] = []  # a list, since one thread alone can pop it

    @property
    def is_limited(self) -> bool:
        return self._meter is not None

    def begin(self, call: Outgoing) -> bytes | None:
        """Raises `SpendingRefused`. Returns another body if the reply was given a cap."""
        capped = None
        if self._meter:
            place = self._endpoint.dialect, self._endpoint.model, self._upstream.url
            capped = self._meter.reserve(call.body(), *place, call.local, call.tokens())
        self._open.append(call)
        return capped

    def release(self) -> None:
        """The provider refused the call, or never got it."""
        self._open.clear()
        if self._meter:
            self._meter.release()

    def end(self, reply: Reply | None) -> Usage | None:
        """Settles the open call, if any. Returns an estimate to book in place of its usage."""
        usage = reply.usage if reply else None
        if reply and reply.refusal and not usage:
            self.release()
        try:
            call = self._open.pop()
        except IndexError:
            return None
        if reply and usage and not reply.provisional:
            if self._meter:
                self._meter.settle(usage)
            return None
        most = None
        if self._meter:
            most = self._meter.estimate(usage, reply.text_size() // 2 if reply else 0)
        elif reply and reply.ended and not (usage or self._upstream.single_user):
            return None  # a whole reply, from a server that reports no usage
        return (most or ceiling.usage(0, usage)) if (ceiling := self._ceiling(call)) else None

    def so_far(self, reply: Reply | None, later: float) -> Usage | None:
        """Returns the estimate for the open call if it were cut in `later` seconds."""
        ceiling = next(map(self._ceiling, self._open[:]), None)
        return ceiling.usage(later, reply.usage if reply else None) if ceiling else None

    def _ceiling(self, call: Outgoing) -> Ceiling | None:
        """Returns None unless the call is paid for by the token, at a known price."""
        request, paid = call.request, self._endpoint.generates and not self._upstream.subscription
        if request and paid and not call.ceiling:
            prices = find_prices(request.model, self._settings, call.local)
            if prices and (prices.rates().input or prices.rates().output):
                body = call.body()
                prompt = prompt_ceiling(call.tokens() or len(body) // 4)
                call.ceiling = replace(Ceiling.of(request, body, prompt, prices), began=call.began)
        return call.ceiling
