"""Moves the default budget by what a model's cache costs. A chosen budget is never moved."""

from math import sqrt
from typing import NamedTuple

from fanfold.folding.types import Fold
from fanfold.models.prices import Prices

# Times the budget. Any later, a client that assumes a window of 200,000 could compact by itself.
SOONEST, LATEST = 0.6, 1.3
FIRST_FOLD = 0.3  # of the budget: how large a first fold is expected to be
SPACING = 2.6  # the interval that costs least has √2 here, but a longer one forgets less
USUAL_PACE, USUAL_REPLIES = 1_000, 5  # tokens to a reply, and how many replies that guess weighs
TIER_MARGIN = 0.95  # a request's size is partly an estimate
MAX_DELAY = 3.0  # times the size at which a fold was due
EARLY = 0.8  # of that size, from where a fold is taken if it is free
AT_A_REQUEST = 12_000  # tokens early; fewer than the narrative starts ahead, so that it is ready
SUMMARY_TOKENS = 700


class Growth(NamedTuple):
    """How far a conversation has come since its last fold, or since it began."""

    last: Fold | None
    replies: int
    tokens: int  # of the whole request
    exempt: int = 0  # of those, what the default budget doesn't count


def priced_budget(
    budget: int, prices: Prices | None, instructions: int, growth: Growth | None
) -> int:
    """Later where reads are cheap, folds are large or the conversation grows quickly.

    What is exempt comes on top. Without `growth`, the least that it can be.
    """
    exempt = growth.exempt if growth else 0
    if not prices or not prices.rates().input:
        return exempt + budget
    best = _best_budget(budget, prices, instructions, growth) if growth else 0
    best = exempt + min(max(SOONEST * budget, best - exempt), LATEST * budget)
    # A long-context tier that the instructions alone nearly reach can't be avoided.
    tier = max(_before_tier(prices) - instructions, budget // 3)
    # Nor can one that what is exempt nearly reaches, and there each fold would be a dear one.
    return int(best) if exempt > tier - budget // 4 else min(int(best), tier)


def is_due(growth: Growth, due: int, prices: Prices | None, expired: bool, asked: bool) -> bool:
    """`expired` says that the cache has lapsed, and `asked` that the user has just spoken."""
    last, replies, tokens, _ = growth
    if not prices or not prices.rates().input:
        return tokens >= due
    if expired:  # the whole request is written anew either way
        return tokens >= due * EARLY
    if asked:  # no reasoning is under way, and the ledger can tell what the work will be about
        due -= AT_A_REQUEST
    if tokens < due or not last or tokens >= due * MAX_DELAY:
        return tokens >= due
    if due <= _before_tier(prices) <= tokens:
        return True
    # Waiting until the last fold has paid for itself bounds the loss to one fold.
    rates = prices.rates()
    rewriting = (max(rates.cache_write, rates.input) - rates.cache_read) * last.after
    summary = rates.cache_read * last.before + rates.output * SUMMARY_TOKENS
    return replies * rates.cache_read * last.saved >= rewriting + summary


def _best_budget(budget: int, prices: Prices, instructions: int, growth: Growth) -> float:
    last, replies, tokens, exempt = growth
    fold = max(0, last.after - instructions) if last else max(FIRST_FOLD * budget, exempt)
    grown = max(0, tokens - (last.after if last else instructions))
    pace = (grown + USUAL_PACE * USUAL_REPLIES) / (replies + USUAL_REPLIES)
    rates = prices.rates()
    write = max(rates.cache_write, rates.input)
    reads_in_a_write = write / max(rates.cache_read, write / 1000)
    # As with any stock that is costly to order and cheap to hold, the best interval is a root.
    return fold + SPACING * sqrt(pace * fold * reads_in_a_write)


def _before_tier(prices: Prices) -> int:
    return int(prices.tiers[1].above * TIER_MARGIN) if len(prices.tiers) > 1 else 10**9
