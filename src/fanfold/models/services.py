"""What a faster, slower or regional service costs, as a multiple of a model's list prices."""

import re
from collections.abc import Iterable
from math import prod

from fanfold.models.names import canonical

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


def price_factor(model: str, services: Iterable[str]) -> float:
    return prod(_factor(canonical(model), service) for service in services)


def _factor(name: str, service: str) -> float:
    if service in name.split("-"):  # a gateway lists it as a model, with prices of its own
        return 1.0
    factors = _FACTORS.get(service, {})
    return next((factor for start, factor in factors.items() if re.match(start, name)), 1.0)
