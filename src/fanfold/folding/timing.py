"""Moves the default budget by what a model's cache costs. A chosen budget is never moved."""

from fanfold.folding.fold import Fold
from fanfold.models.prices import Prices

USUAL_READS = 20  # where a cache write costs this many reads, the default budget stands
LEAST_STRETCH, MOST_STRETCH = 0.88, 2.0
TIER_MARGIN = 0.95  # a request's size is partly an estimate
MOST_DELAY = 3.0  # times the size at which a fold was due
EARLY = 0.8  # of that size, from where a fold is taken if it is free
SUMMARY_TOKENS = 700


def priced_budget(budget: int, prices: Prices | None, instructions: int) -> int:
    """Later where reads are nearly free, but before a long-context tier begins."""
    if not prices:
        return budget
    # As with any stock that is costly to order and cheap to hold, the best interval is a root.
    stretch = min(
        max(LEAST_STRETCH, (_reads_in_a_write(prices) / USUAL_READS) ** 0.5), MOST_STRETCH
    )
    # A tier that the instructions alone nearly reach can't be avoided.
    return min(int(budget * stretch), max(_before_tier(prices) - instructions, budget // 3))


def is_due(
    tokens: int, due: int, prices: Prices | None, last: Fold | None, replies: int, expired: bool
) -> bool:
    """`replies` have come since the `last` fold; `expired` says that the cache has lapsed."""
    if not prices or not prices.rates().input:
        return tokens >= due
    if expired:  # the whole request is written anew either way
        return tokens >= due * EARLY
    if tokens < due or not last or tokens >= min(due * MOST_DELAY, _before_tier(prices)):
        return tokens >= due
    # Waiting until the last fold has paid for itself bounds the loss to one fold.
    rates = prices.rates()
    rewriting = (max(rates.cache_write, rates.input) - rates.cache_read) * last.after
    summary = rates.cache_read * last.before + rates.output * SUMMARY_TOKENS
    return replies * rates.cache_read * last.saved >= rewriting + summary


def _reads_in_a_write(prices: Prices) -> float:
    rates = prices.rates()
    write = max(rates.cache_write, rates.input)
    return write / max(rates.cache_read, write / 1000) if write else USUAL_READS


def _before_tier(prices: Prices) -> int:
    return int(prices.tiers[1].above * TIER_MARGIN) if len(prices.tiers) > 1 else 10**9
