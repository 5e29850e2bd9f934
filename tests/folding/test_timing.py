import time

import pytest

from fanfold import Context
from fanfold.folding.fold import Fold
from fanfold.folding.plan import find_limits
from fanfold.folding.timing import is_due
from fanfold.models.prices import FREE, Prices
from fanfold.models.table import make_rates
from fanfold.settings import Settings, override

DEFAULT = Settings().budget
LAST = Fold(handle="h", anchor=b"", length=9, number=1, before=100_000, after=50_000, saved=50_000)


def prices(read, tier=0):
    tiers = [make_rates(0, 1, 5, read, 1.25), make_rates(tier, 2, 10, 2 * read, 2.5)]
    return Prices(tuple(tiers if tier else tiers[:1]), "test")


def due(price, instructions=0, **chosen):
    return find_limits(override(Settings(), **chosen), 1_000_000, 0, instructions, price).due


@pytest.mark.parametrize("price", [None, FREE])
def test_without_prices_the_default_budget_stands(price):
    assert due(price) == DEFAULT


def test_cheaper_reads_fold_later_within_bounds():
    dues = [due(prices(read)) for read in (0.1, 0.05, 0.025, 0)]
    assert dues == sorted(set(dues))
    assert (dues[0], dues[-1]) == (0.88 * DEFAULT, 2 * DEFAULT)


def test_a_fold_comes_before_a_dearer_tier():
    assert 90_000 < due(prices(0.05, tier=100_000), instructions=30_000) < 100_000


@pytest.mark.parametrize("chosen", [{"budget": DEFAULT}, {"threshold": 0.5}, {"preset": "goose"}])
def test_what_the_user_chose_is_followed_exactly(chosen):
    assert due(prices(0.025, tier=50_000), **chosen) == due(None, **chosen)


def test_a_lapsed_cache_brings_a_fold_forward():
    assert is_due(85_000, 100_000, prices(0.1), LAST, 1, expired=True)
    assert not is_due(85_000, 100_000, prices(0.1), LAST, 99, expired=False)
    assert not is_due(50_000, 100_000, prices(0.1), LAST, 99, expired=True)


@pytest.mark.parametrize(
    ("pause", "chosen", "folds"),
    [(60, {}, False), (7_200, {}, True), (7_200, {"budget": 88_000}, False)],
)
def test_the_engine_folds_early_after_a_pause(monkeypatch, pause, chosen, folds):
    turn = [{"role": "assistant", "content": "word " * 5_000}, {"role": "user", "content": "More."}]
    messages = [{"role": "user", "content": "Write."}, *turn * 15]
    context = Context(**chosen)
    view = context.prepare({"model": "gpt-5.6", "messages": messages})
    context.observe(view, view.tokens)
    later = time.time() + pause
    monkeypatch.setattr(time, "time", lambda: later)
    view = context.prepare({"model": "gpt-5.6", "messages": messages + turn})
    assert bool(view.fold) == folds


def test_a_fold_waits_until_the_last_has_paid_for_itself():
    assert is_due(100_000, 100_000, prices(0.1), None, 0, expired=False)
    assert not is_due(100_000, 100_000, prices(0.1), LAST, 10, expired=False)
    assert is_due(100_000, 100_000, prices(0.1), LAST, 15, expired=False)
    assert is_due(300_000, 100_000, prices(0.1), LAST, 1, expired=False)
    assert is_due(195_000, 100_000, prices(0.1, tier=200_000), LAST, 1, expired=False)
