"""The bundled table of windows and prices. scripts/make_model_table.py writes it."""

from functools import cache, lru_cache
from pathlib import Path

import msgspec

from fanfold.models.names import spellings

TABLE = Path(__file__).with_name("data") / "models.json"


class Rates(msgspec.Struct, frozen=True, array_like=True):
    """Dollars per million tokens, for a request whose prompt has more than `above` tokens."""

    above: int
    input: float
    output: float
    cache_read: float
    cache_write: float
    cache_write_long: float


class Row(msgspec.Struct, frozen=True, array_like=True):
    window: int | None
    tiers: tuple[Rates, ...]  # empty when the price is unknown


class Table(msgspec.Struct, frozen=True):
    origin: str
    models: dict[str, Row]


def make_rates(
    above: int,
    input: float,
    output: float,
    cache_read: float | None = None,
    cache_write: float | None = None,
    cache_write_long: float | None = None,
) -> Rates:
    """Rates from a list that may leave out the cache, which then costs what input does.

    Providers that charge 1.25 times input for a write charge twice for a long-lived one.
    """
    write = cache_write or input
    long = cache_write_long or (max(write, 2 * input) if write > input else write)
    read = input if cache_read is None else cache_read
    return Rates(above, *(round(rate, 6) for rate in (input, output, read, write, long)))


@cache
def bundled() -> Table:
    return msgspec.json.decode(TABLE.read_bytes(), type=Table)


@lru_cache(maxsize=256)
def find_row(model: str) -> Row | None:
    rows = bundled().models
    return next((rows[name] for name in spellings(model) if name in rows), None)
