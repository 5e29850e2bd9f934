"""The most that a call can use: in all, or in the time that it has run."""

import math
import time
from typing import Self

import msgspec
from msgspec.structs import replace

from fanfold.dialects.request import Request
from fanfold.dialects.services import read_services
from fanfold.dialects.values import count
from fanfold.events import Usage
from fanfold.models.prices import Prices, price_factor

_MARGIN = 1.5  # on an estimate of the prompt, since a provider counts in its own way
_FRAMING = 500  # tokens that a provider may add to any prompt
_LONGEST_REPLY = 128_000

# Tokens a second. Only small, cheap models are served on hardware that passes the first figure.
_FASTEST, _FASTEST_IF_CHEAP = 400, 3_000
_CHEAP = 5.0  # dollars for a million tokens of output
_TO_NOTICE = 1.0  # seconds for which a provider may go on after its client has left


class Ceiling(msgspec.Struct, frozen=True):
    """Upper bounds on one call's usage."""

    prices: Prices
    prompt: Usage
    replies: int
    cap: int  # on each reply; 0 for none
    began: float = -math.inf  # by `time.monotonic`, if the call stops when its connection closes

    @classmethod
    def of(cls, request: Request, body: bytes, tokens: int, prices: Prices) -> Self:
        """Bounds a request whose prompt has at most `tokens`, all at the dearest rate."""
        dialect, fields, rates = request.dialect, request.fields, prices.rates(tokens)
        long = b'"1h"' in body
        written = tokens * ((rates.cache_write_long if long else rates.cache_write) > rates.input)
        services = read_services(fields)
        prompt = Usage(
            tokens,
            cache_write=written,
            cache_write_long=written * long,
            services=services if price_factor(request.model, services) > 1 else (),
        )
        cap = max([request.reply_room(), *(count(fields, name) for name in dialect.reply_fields)])
        return cls(prices, prompt, dialect.reply_count(fields), cap)

    def usage(self, later: float, reported: Usage | None = None, seen: int = 0) -> Usage:
        """Returns the most that it has used if its connection closes in `later` seconds.

        `reported` is a provisional usage, with the prompt's true size. `seen` is the output that
        has arrived, in case a server is faster than any that is known.
        """
        speed = _FASTEST_IF_CHEAP if self.prices.rates().output < _CHEAP else _FASTEST
        speed *= round(price_factor(self.prices.model, self.prompt.services))  # a faster service
        written = max(seen, (time.monotonic() - self.began) * speed) + (later + _TO_NOTICE) * speed
        each = int(min(self.cap or _LONGEST_REPLY, written))
        known = reported if reported and reported.input else self.prompt
        return replace(known, output=max(known.output, each * self.replies))

    def cost(self, later: float = math.inf) -> float:
        return self.prices.cost(self.usage(later))

    def tokens_for(self, dollars: float) -> int:
        """Returns how long each reply may be with this much to spend, the prompt included."""
        to_read = self.prices.cost(self.prompt)
        each = replace(self, cap=1).cost() - to_read
        return int((dollars - to_read) / each) if each > 0 else 0


def prompt_ceiling(estimate: int) -> int:
    """Returns the most tokens that a provider may count in a prompt of this estimated size."""
    return int(estimate * _MARGIN) + _FRAMING
