import stat
import time

import msgspec
import pytest

from fanfold.errors import FanfoldError, InputError
from fanfold.events import Usage
from fanfold.models import price_list
from fanfold.models.prices import Cost, find_prices
from fanfold.settings import Settings, load_settings
from support import wait_for

LIST = {
    "data": [
        {"id": "openrouter/auto", "pricing": {"prompt": "-1", "completion": "-1"}},
        {"id": "acme/nova-9.1:free", "pricing": {"prompt": "0", "completion": "0"}},
        {"id": "acme/nova-9.1:thinking", "pricing": {"prompt": "0.001", "completion": "0.001"}},
        {
            "id": "acme/nova-9.1",
            "pricing": {
                "prompt": "0.000002",
                "completion": "0.00001",
                "input_cache_read": "0.0000002",
                "overrides": [{"min_prompt_tokens": 200000, "prompt": "0.000004"}],
            },
        },
        {"id": "acme/unpriced"},
        "nonsense",
    ]
}


@pytest.fixture
def listed(site):
    """Settings whose price list is on the loopback server."""
    site.pages["/models"] = LIST
    return load_settings(prices_url=f"{site.url}/models")


def test_each_kind_of_token_has_its_price():
    usage = Usage(
        input=1_000_000,
        cache_read=600_000,
        cache_write=300_000,
        cache_write_long=100_000,
        output=10_000,
    )
    prices = find_prices("claude-opus-5-6", Settings())
    expected = Cost(input=0.4, cache_read=0.12, cache_write=1.0 + 0.8, output=0.2)
    assert prices.breakdown(usage) == expected
    assert prices.cost(usage) == pytest.approx(2.52)


def test_a_long_prompt_reprices_the_whole_request():
    prices = find_prices("gpt-5.6", Settings())
    assert prices.cost(Usage(input=272_000, output=1_000)) == pytest.approx(1.36 + 0.03)
    assert prices.cost(Usage(input=300_000, output=1_000)) == pytest.approx(3.0 + 0.045)
    assert prices.cost(Usage(input=300_000, context=100_000)) == pytest.approx(1.5)


def test_local_is_free_and_unknown_is_not():
    settings, usage = Settings(), Usage(input=1_000, output=1_000)
    assert find_prices("gpt-5.6", settings, local=True).cost(usage) == 0
    assert find_prices("ollama/llama3", settings).cost(usage) == 0
    assert find_prices("gpt-oss:120b-cloud", settings, local=True) is None
    assert find_prices("my-deployment", settings) is None
    assert find_prices("gpt-5-unheard-of", settings) is None


def test_the_users_prices_win_and_gaps_are_filled_in_proportion():
    models = {
        "claude-opus-5-6": {"input_price": 2},
        "house-*": {"input_price": 1, "output_price": "$3"},
        "half": {"input_price": 1},
    }
    settings = load_settings(models=models)
    rates = find_prices("claude-opus-5-6", settings).rates()
    assert (rates.input, rates.output, rates.cache_read, rates.cache_write) == (2, 20, 0.1, 2.5)
    assert find_prices("house-7b", settings).cost(Usage(input=10**6, output=10**6)) == 4
    assert find_prices("half", settings) is None


def test_a_refresh_adds_prices(listed, home):
    assert find_prices("nova-9.1", listed) is None
    assert price_list.refresh(listed).count == 3
    prices = find_prices("nova-9-1-20270101", listed)
    assert (prices.rates().input, prices.rates().cache_read) == (2, 0.2)
    assert (prices.rates(200_001).input, prices.rates(200_001).output) == (4, 10)
    assert find_prices("acme/nova-9.1:free", listed).rates().input == 0
    assert find_prices("openrouter/auto", listed) is None
    assert find_prices("gpt-5.6", listed).source == "bundled table"
    assert stat.S_IMODE(home.stat().st_mode) == 0o700
    assert stat.S_IMODE(price_list.cache_path().stat().st_mode) == 0o600


@pytest.mark.parametrize("page", [(500, b""), (None, b""), b"<html>", {"data": []}, {"data": 1}])
def test_a_failed_refresh_keeps_the_old_prices(listed, site, page):
    price_list.refresh(listed)
    site.pages["/models"] = page
    with pytest.raises(FanfoldError, match="the old ones stay"):
        price_list.refresh(listed)
    assert find_prices("nova-9.1", listed).rates().input == 2


def test_a_damaged_list_is_ignored(home):
    home.mkdir()
    price_list.cache_path().write_text('{"fetched": ')
    assert find_prices("gpt-5.6", Settings()).source == "bundled table"


def test_offline_stops_every_refresh(listed, site, monkeypatch):
    monkeypatch.setenv("FANFOLD_OFFLINE", "1")
    offline = load_settings(prices_url=listed.prices.url)
    with pytest.raises(InputError, match="FANFOLD_OFFLINE"):
        price_list.refresh(offline)
    assert not price_list.refresh_in_background(offline, ["gpt-5.6"])
    assert not site.seen


def test_a_week_old_list_is_refreshed_in_the_background_once(listed, site):
    fresh = price_list.refresh(listed)
    assert not price_list.refresh_in_background(listed, ["gpt-5.6"])
    old = msgspec.structs.replace(fresh, fetched=time.time() - 8 * 86_400)
    price_list.cache_path().write_bytes(msgspec.json.encode(old))
    assert not price_list.refresh_in_background(listed, [])
    assert price_list.refresh_in_background(listed, ["gpt-5.6"])
    assert not price_list.refresh_in_background(listed, ["gpt-5.6"])
    wait_for(lambda: price_list.load().age < 86_400)
    assert len(site.seen) == 2


def test_the_bundled_prices_serve_for_the_first_week(monkeypatch):
    started = []
    monkeypatch.setattr("subprocess.Popen", lambda command, **_: started.append(command))
    for days in (0, 6, 8):
        with monkeypatch.context() as later:
            later.setattr(time, "time", lambda now=time.time() + days * 86_400: now)  # noqa: B008
            assert price_list.refresh_in_background(Settings(), ["gpt-5.6"]) == (days == 8)
    assert len(started) == 1


@pytest.mark.parametrize("model", ["gemini-3.6-flash", "gemini-3.8-flash", "gemini-flash-latest"])
def test_a_launch_price_that_has_ended_is_not_used(model):
    rates = find_prices(model, Settings()).rates()
    assert (rates.input, rates.output, rates.cache_read) == (1.5, 7.5, 0.15)
