"""One call under spending limits: the most that it can cost, and then what it did cost."""

import time
from collections.abc import Sequence
from contextlib import suppress

from msgspec.structs import replace

from fanfold.archive.spending import Charge
from fanfold.costs.accounts import Account, SpendingRefused
from fanfold.costs.ceilings import Ceiling, prompt_ceiling
from fanfold.costs.spending import Spending
from fanfold.dialects import Dialect
from fanfold.dialects.request import Request
from fanfold.errors import InputError
from fanfold.events import Usage
from fanfold.models.prices import find_prices
from fanfold.models.reply_caps import reply_cap
from fanfold.models.windows import find_window
from fanfold.settings import Settings

_CAPS = range(256, 16_001)  # that fanfold may set on a reply to make it fit


class Meter:
    """Takes and settles the hold of one call."""

    def __init__(
        self,
        spending: Spending,
        settings: Settings,
        owner: str,
        further: Sequence[Account],
        own_agent: bool,
    ) -> None:
        self._spending, self._settings, self._owner = spending, settings, owner
        self._further, self._own_agent = further, own_agent
        self._held: list[tuple[str, Ceiling | None]] = []

    def reserve(
        self, body: bytes, dialect: Dialect, model: str, url: str, local: bool, tokens: int | None
    ) -> bytes | None:
        """Raises `SpendingRefused`. Returns another body if the reply was given a cap.

        `tokens` is an estimate of the prompt, and `model` is for a body that names none.
        """
        try:
            request = Request.parse(body, dialect, model)
        except InputError as error:
            text = f"a request that can't be read can't be priced: {error}"
            raise SpendingRefused(text, status=400) from None
        if not (prices := find_prices(request.model, self._settings, local)):
            self._hold(None, request.model)
            return None
        prompt = len(body) if tokens is None else prompt_ceiling(tokens)
        if tokens is None and dialect.mode(request.fields, None) == "stored":
            prompt += find_window(request.model, self._settings).tokens
        ceiling = Ceiling.of(request, body, prompt, prices)
        if dialect.stops_with_client(request.fields, url):
            ceiling = replace(ceiling, began=time.monotonic())
        wants_cap = self._own_agent and prices.rates().output and not ceiling.cap
        usual = reply_cap(request.model, self._settings) if wants_cap else 0
        try:
            return self._hold_capped(request, ceiling, usual)
        except SpendingRefused as refusal:
            if not (cap := self._cap_that_fits(ceiling, refusal)):
                raise
        return self._hold_capped(request, ceiling, min(cap, usual or ceiling.cap or cap))

    def settle(self, usage: Usage) -> None:
        """Charges a call's final usage."""
        with suppress(IndexError):  # it is settled already, perhaps by another thread
            call, ceiling = self._held.pop()
            self._spending.settle(call, Charge(ceiling.prices.cost(usage) if ceiling else 0))

    def estimate(self, reported: Usage | None = None, seen: int = 0) -> Usage | None:
        """Charges a call with no final usage the most that it can have used, and returns that."""
        with suppress(IndexError):
            call, ceiling = self._held.pop()
            usage = ceiling.usage(0, reported, seen) if ceiling else None
            cost = ceiling.prices.cost(usage) if ceiling and usage else 0
            self._spending.settle(call, Charge(cost, estimated=True))
            return usage
        return None

    def release(self) -> None:
        """The provider refused the call, or never got it."""
        self.settle(Usage())

    def _cap_that_fits(self, ceiling: Ceiling, refusal: SpendingRefused) -> int:
        """Returns a cap that takes half of what is left, so that a parallel call has room too.

        It is 0 if none is to be set. A client's own cap is never lowered, and fanfold's agent
        waits for other calls to end before it accepts a shorter reply.
        """
        if refusal.status != 402 or (refusal.temporary if self._own_agent else ceiling.cap):
            return 0
        half = ceiling.tokens_for(refusal.unspent if self._own_agent else refusal.left) // 2
        return min(max(half, _CAPS[0]), _CAPS[-1])

    def _hold_capped(self, request: Request, ceiling: Ceiling, cap: int) -> bytes | None:
        """Holds for a reply of this cap, if it has one that can be set, and returns its body."""
        capped = request.dialect.capped(request.fields, request.model, cap) if cap else {}
        self._hold(replace(ceiling, cap=cap) if capped else ceiling, request.model)
        return request.encode(request.entries, **capped) if capped else None

    def _hold(self, ceiling: Ceiling | None, model: str) -> None:
        if accounts := [*self._spending.accounts(self._owner, self._settings), *self._further]:
            self._held.append((self._spending.reserve(accounts, ceiling, model), ceiling))
