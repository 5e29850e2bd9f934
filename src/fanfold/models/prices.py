"""What a call costs."""

import re
from collections.abc import Iterable
from math import prod

import msgspec

from fanfold.events import Usage
from fanfold.models import price_list
from fanfold.models.names import canonical, is_ollama_cloud, own_settings, spellings
from fanfold.models.table import Rates, find_row, make_rates
from fanfold.settings import Settings
from fanfold.settings.schema import ModelSettings

_LOCAL_PREFIXES = ("ollama/", "ollama_chat/", "lm_studio/", "lmstudio/")

_GPT = {r"gpt-5-5": 2.5, r"gpt-[5-9]": 2.0}
# For each service, the first pattern that a model's name starts with gives the factor.
_FACTORS = {
    "fast": {r"claude-opus-4-[67]": 6.0, **_GPT, r"": 2.0},
    # Anthropic's priority is capacity bought in advance, at no premium for a token.
    "priority": {r"claude": 1.0, **_GPT, r"gemini": 1.8, r"": 1.75},
    "ultrafast": {r"gpt-6-[2-9]": 3.0, r"": 6.0},
    "flex": {r"gpt|o\d|gemini": 0.5},
    "us": {r"claude": 1.1},
}


class Cost(msgspec.Struct, frozen=True):
    """Dollars, by kind of token. `input` is the part of the prompt outside the cache."""

    input: float = 0.0
    cache_read: float = 0.0
    cache_write: float = 0.0
    output: float = 0.0

    @property
    def total(self) -> float:
        return self.input + self.cache_read + self.cache_write + self.output


class Prices(msgspec.Struct, frozen=True):
    tiers: tuple[Rates, ...]  # the ordinary rates, then those for ever longer prompts
    source: str
    model: str = ""

    def rates(self, prompt_tokens: int = 0) -> Rates:
        """The rates for a prompt of this size. A long-context tier reprices the whole request."""
        return next((t for t in reversed(self.tiers) if prompt_tokens > t.above), self.tiers[0])

    def breakdown(self, usage: Usage) -> Cost:
        rates = self.rates(usage.prompt)
        fresh = max(0, usage.input - usage.cache_read - usage.cache_write)
        short = max(0, usage.cache_write - usage.cache_write_long)
        written = short * rates.cache_write + usage.cache_write_long * rates.cache_write_long
        scale = price_factor(self.model, usage.services)
        return Cost(
            input=fresh * rates.input * scale / 1e6,
            cache_read=usage.cache_read * rates.cache_read * scale / 1e6,
            cache_write=written * scale / 1e6,
            output=usage.output * rates.output * scale / 1e6,
        )

    def cost(self, usage: Usage) -> float:
        """Dollars for one call. Summed usage could land in a tier that no call reached."""
        return self.breakdown(usage).total


FREE = Prices((make_rates(0, 0, 0),), "local model")


def find_prices(model: str, settings: Settings, local: bool = False) -> Prices | None:
    """A model's prices, or None if nobody knows them. `local` says that a local server runs it."""
    prices = FREE if is_local(model, local) else _listed(model)
    for name, own in reversed(own_settings(model, settings)):
        prices = _corrected(prices, own, f"models.{name} in the settings")
    return msgspec.structs.replace(prices, model=model) if prices and prices is not FREE else prices


def is_local(model: str, local_server: bool = False) -> bool:
    """Whether the user's own hardware runs a model, as found or as a gateway's name for it says."""
    return (local_server or model.startswith(_LOCAL_PREFIXES)) and not is_ollama_cloud(model)


def _listed(model: str) -> Prices | None:
    if refreshed := price_list.load():
        for name in (model.lower(), *spellings(model)):
            if tiers := refreshed.models.get(name):
                return Prices(tiers, "refreshed price list")
    row = find_row(model)
    return Prices(row.tiers, "bundled table") if row and row.tiers else None


def _corrected(listed: Prices | None, own: ModelSettings, source: str) -> Prices | None:
    """The user's prices, with any gaps filled from the listed ones in proportion."""
    given = (own.input_price, own.output_price, own.cache_read_price, own.cache_write_price)
    if all(price is None for price in given):
        return listed
    input, output, read, write = given
    if listed:
        base = listed.rates()
        input = base.input if input is None else input
        output = base.output if output is None else output
        if base.input:
            read = base.cache_read * input / base.input if read is None else read
            write = base.cache_write * input / base.input if write is None else write
    if input is None or output is None:
        return None
    return Prices((make_rates(0, input, output, read, write),), source)


def price_factor(model: str, services: Iterable[str]) -> float:
    return prod(_factor(canonical(model), service) for service in services)


def _factor(name: str, service: str) -> float:
    if service in name.split("-"):  # a gateway lists it as a model, with prices of its own
        return 1.0
    factors = _FACTORS.get(service, {})
    return next((factor for start, factor in factors.items() if re.match(start, name)), 1.0)
