"""One call under spending limits: the most that it can cost, and then what it did cost."""

from collections.abc import Sequence
from contextlib import suppress

from fanfold.costs.accounts import Account, SpendingRefused
from fanfold.costs.spending import Spending
from fanfold.dialects import Dialect
from fanfold.dialects.request import Request
from fanfold.dialects.services import read_services
from fanfold.dialects.values import count
from fanfold.errors import InputError
from fanfold.events import Usage
from fanfold.models.prices import Prices, find_prices, price_factor
from fanfold.models.windows import find_window
from fanfold.settings import Settings

_MARGIN = 1.5  # on an estimate of the prompt, since a provider counts in its own way
_FRAMING = 500  # tokens that a provider may add to any prompt
_LONGEST_REPLY = 128_000
_CAPS = range(256, 16_001)  # for a reply whose request sets none


class Meter:
    def __init__(
        self, spending: Spending, settings: Settings, owner: str, further: Sequence[Account]
    ) -> None:
        self._spending = spending
        self._owner = owner
        self._further = further
        self._prices: Prices | None = None
        self._settings = settings
        self._held: list[tuple[str, float]] = []

    def reserve(
        self, body: bytes, dialect: Dialect, model: str, local: bool, tokens: int | None = None
    ) -> bytes | None:
        """Raises `SpendingRefused`. Returns another body if the reply had to be given a cap.

        `tokens` is an estimate of the prompt, and `model` is for a body that names none.
        """
        try:
            request = Request.parse(body, dialect, model)
        except InputError as error:
            text = f"a request that can't be read can't be priced: {error}"
            raise SpendingRefused(text, status=400) from None
        prices = self._prices = find_prices(request.model, self._settings, local)
        if not prices:
            self._hold(None, request.model)
            return None
        prompt = len(body) if tokens is None else int(tokens * _MARGIN) + _FRAMING
        if tokens is None and dialect.mode(request.fields, None) == "stored":
            prompt += find_window(request.model, self._settings).tokens
        rates = prices.rates(prompt)
        written = rates.cache_write_long if b'"1h"' in body else rates.cache_write
        premium = max(1.0, price_factor(request.model, read_services(request.fields)))
        to_read = premium * prompt * max(rates.input, written) / 1e6
        each = premium * rates.output * dialect.reply_count(request.fields) / 1e6
        cap = max([request.reply_room(), *(count(request.fields, f) for f in dialect.reply_fields)])
        try:
            self._hold(to_read + each * (cap or _LONGEST_REPLY), request.model)
            return None
        except SpendingRefused as refusal:
            if cap or not each or refusal.status != 402:
                raise
            # Half of what is left, so that a parallel call has room too.
            cap = min(max(int((refusal.left - to_read) / each / 2), _CAPS[0]), _CAPS[-1])
            if not (capped := dialect.capped(request.fields, request.model, cap)):
                raise
        self._hold(to_read + each * cap, request.model)
        return request.encode(request.entries, **capped)

    def settle(self, usage: Usage | None) -> None:
        """With no usage, nobody knows what the provider billed, and the whole hold is charged."""
        with suppress(IndexError):  # it is settled already, perhaps by another thread
            call, most = self._held.pop()
            prices = self._prices
            self._spending.settle(call, prices.cost(usage) if usage and prices else most)

    def release(self) -> None:
        """The provider refused the call, or never got it."""
        self.settle(Usage())

    def _hold(self, most: float | None, model: str) -> None:
        accounts = [*self._spending.accounts(self._owner, self._settings), *self._further]
        if accounts:
            self._held.append((self._spending.reserve(accounts, most, model), most or 0.0))
