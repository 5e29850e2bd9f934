import time

import pytest
from msgspec.structs import replace

from fanfold import Context
from fanfold.folding.plan import find_limits
from fanfold.folding.timing import Growth, is_due
from fanfold.folding.types import Fold
from fanfold.models.prices import FREE, Prices
from fanfold.models.table import make_rates
from fanfold.settings import Settings, override

DEFAULT = Settings().budget
LAST = Fold(handle="h", anchor=b"", length=9, number=1, before=100_000, after=50_000, saved=50_000)
USUAL = Growth(None, 50, 50_000)


def prices(read, tier=0):
    tiers = [make_rates(0, 1, 5, read, 1.25), make_rates(tier, 2, 10, 2 * read, 2.5)]
    return Prices(tuple(tiers if tier else tiers[:1]), "test")


def due(price, instructions=0, growth=USUAL, **chosen):
    settings = override(Settings(), **chosen)
    return find_limits(settings, 1_000_000, 0, instructions, price, growth).due


def is_due_at(tokens, replies, price, last=LAST, expired=False, asked=False):
    return is_due(Growth(last, replies, tokens), 100_000, price, expired, asked)


@pytest.mark.parametrize("price", [None, FREE])
def test_without_prices_the_default_budget_stands(price):
    assert due(price) == DEFAULT


def test_cheaper_reads_fold_later_within_bounds():
    dues = [due(prices(read)) for read in (1, 0.1, 0.05, 0)]
    assert dues == sorted(set(dues))
    assert (dues[0], dues[-1]) == (0.6 * DEFAULT, 1.3 * DEFAULT)


def test_a_conversation_that_grows_quickly_folds_later():
    dues = [due(prices(0.1), growth=Growth(None, replies, 50_000)) for replies in (150, 50, 10)]
    assert dues == sorted(set(dues))


def test_a_large_fold_is_left_standing_for_longer():
    def grows_by(size):
        growth = Growth(replace(LAST, after=size), 20, size + 20_000)
        return due(prices(0.1), growth=growth) - size

    assert grows_by(50_000) > grows_by(25_000)


def test_a_fold_comes_before_a_dearer_tier():
    assert 90_000 < due(prices(0.05, tier=100_000), instructions=30_000) < 100_000


@pytest.mark.parametrize("chosen", [{"budget": DEFAULT}, {"threshold": 0.5}, {"preset": "goose"}])
def test_what_the_user_chose_is_followed_exactly(chosen):
    assert due(prices(0.025, tier=50_000), **chosen) == due(None, **chosen)


def test_a_fold_that_is_near_is_taken_at_a_new_request():
    assert is_due_at(90_000, 99, prices(0.1), asked=True)
    assert not is_due_at(90_000, 99, prices(0.1))
    assert not is_due_at(80_000, 99, prices(0.1), asked=True)
    assert not is_due_at(90_000, 99, None, asked=True)


def test_a_lapsed_cache_brings_a_fold_forward():
    assert is_due_at(85_000, 1, prices(0.1), expired=True)
    assert not is_due_at(85_000, 99, prices(0.1))
    assert not is_due_at(50_000, 99, prices(0.1), expired=True)


@pytest.mark.parametrize(
    ("pause", "chosen", "folds"),
    [(60, {}, False), (7_200, {}, True), (7_200, {"budget": 80_000}, False)],
)
def test_the_engine_folds_early_after_a_pause(monkeypatch, pause, chosen, folds):
    call = {"id": "a", "type": "function", "function": {"name": "read", "arguments": "{}"}}
    result = {"role": "tool", "tool_call_id": "a", "content": "word " * 1_000}
    turn = [{"role": "assistant", "tool_calls": [call]}, result]
    messages = [{"role": "user", "content": "Read."}, *turn * 70]
    context = Context(**chosen)
    view = context.prepare({"model": "gpt-5.6", "messages": messages})
    context.observe(view, view.tokens)
    later = time.time() + pause
    monkeypatch.setattr(time, "time", lambda: later)
    view = context.prepare({"model": "gpt-5.6", "messages": messages + turn})
    assert bool(view.fold) == folds


def test_a_fold_waits_until_the_last_has_paid_for_itself():
    assert is_due_at(100_000, 0, prices(0.1), last=None)
    assert not is_due_at(100_000, 10, prices(0.1))
    assert is_due_at(100_000, 15, prices(0.1))
    assert is_due_at(300_000, 1, prices(0.1))
    assert is_due_at(195_000, 1, prices(0.1, tier=200_000))
