import json
import time
from datetime import date

import pytest

from fanfold.costs.baseline import Baseline
from fanfold.events import Usage as Used
from fanfold.models.tokens import count_text
from support import Conversation, Raw, Reply, Usage, wait_for
from support.wire import text_of

# Dollars per million tokens.
PRICES = """
[models.priced]
input_price = 10
output_price = 50
cache_read_price = 1
cache_write_price = 12.5
"""


@pytest.fixture(autouse=True)
def prices(home):
    home.mkdir()
    (home / "fanfold.toml").write_text(PRICES)


@pytest.fixture
def report(cli):
    return lambda *arguments: json.loads(cli("usage", *arguments, "--json").out)


def with_a_cache(provider, size=lambda request: request.tokens):
    """Has the provider report a cache that hits wherever a request extends the one before."""

    def reply(request):
        earlier = provider.requests[-2:-1]
        cached = size(earlier[0]) if earlier and request.extends(earlier[0]) else 0
        return Reply("Done.", usage=Usage(tokens := size(request), 10, cached, tokens - cached))

    provider.default = reply


def test_calls_are_priced_by_model_and_kind(cli, serve, provider, stored, report):
    url = serve(summary={"enabled": False}).url
    provider.script(Reply("Done.", usage=Usage(100_000, 2_000, cached=60_000, written=30_000)))
    Conversation("messages", url, model="priced").ask("One.")
    stored(1)
    Conversation("chat", url, model="unheard-of").ask("Two.")
    stored(2)
    found = report()
    kinds = {"input": 0.1, "cache_read": 0.06, "cache_write": 0.375, "output": 0.1}
    assert found["by_model"]["priced"]["by_kind"] == pytest.approx(kinds)
    assert (found["total"]["unpriced"], found["total"]["saved"]) == (1, pytest.approx(0))
    assert found["daily"][str(date.today())] == found["total"]
    assert report("last")["total"]["cost"] is None
    shown = cli("usage", "--by-day").out
    assert shown.count("$0.64*") == 2
    assert "* Leaves out 1 call whose price is unknown." in shown
    assert "$" not in cli("usage", "last").out


def test_a_local_model_is_free_but_a_loopback_gateway_is_not(cli, serve, provider, stored, report):
    Conversation("chat", serve().url, model="gpt-5").ask("One.")
    stored(1)
    assert report("last")["total"]["cost"] > 0
    Conversation("chat", serve().url, model="ollama/qwen3").ask("Two.")
    stored(2)
    assert report("last")["total"]["cost"] == 0
    assert "$0.00\n" in cli("usage", "last").out


def test_a_report_starts_at_the_very_moment_given(serve, stored):
    proxy = serve()
    talk = Conversation("chat", proxy.url, model="priced")
    talk.ask("One.")
    stored(1)
    moment = time.time()
    talk.ask("Two.")
    stored(2)
    for since, calls in ((0, 2), (moment - 7_200, 2), (moment, 1), (moment + 7_200, 0)):
        assert proxy.context.usage(since=since).total.calls == calls


def test_a_subscription_is_counted_in_tokens(cli, serve, stored):
    talk = Conversation("messages", serve().url, model="priced")
    talk.headers["authorization"] = "Bearer sk-ant-oat01-not-a-real-token"
    talk.ask("Hello.")
    stored(1)
    shown = cli("usage").out
    assert "subscription" in shown
    assert "$" not in shown


def test_cost_tracking_off_hides_costs_and_savings(cli, serve, stored, monkeypatch, report):
    Conversation("chat", serve().url, model="priced").ask("Hello.")
    stored(1)
    monkeypatch.setenv("FANFOLD_COST_TRACKING", "false")
    shown = cli("usage").out
    assert "priced" in shown
    assert not any(word in shown for word in ("$", "Cost", "saving"))
    assert report()["total"]["cost"] is None


def test_the_total_only_grows_and_includes_a_narrative_that_was_not_used(serve, provider, report):
    provider.default = Reply("Done.", usage=Usage(0, 1_000))
    provider.default_summary = Reply("Cut o", stop="length", usage=Usage(3_000, 200))
    proxy = serve(budget=3000, summary={"wait": True})
    talk, totals = Conversation("chat", proxy.url, model="priced"), []
    for _ in range(12):
        talk.user("Next.").work(1).send()
        totals.append(proxy.context.usage().total.cost or 0)
    assert provider.folds
    assert totals == sorted(totals)
    summaries = len(provider.summaries)
    wait_for(lambda: report()["total"]["calls"] == 12 + summaries)
    assert report()["summaries"]["cost"] == pytest.approx(summaries * 0.04) != 0
    assert report()["total"]["cost"] == pytest.approx(12 * 0.05 + summaries * 0.04)


def test_the_saving_is_what_the_same_conversation_costs_unfolded(serve, provider, stored, report):
    """With fanfold's own tokenizer. `test_saving.py` has a provider that counts in its own way."""
    with_a_cache(provider, lambda request: count_text(text_of(request.entries)))
    totals = []
    for run, budget in enumerate((3000, 0), 1):
        proxy = serve(budget=budget, summary={"enabled": False})
        talk = Conversation("messages", proxy.url, model="priced")
        talk.user(f"Run {run}.").assistant("Yes.")
        for _ in range(60):
            talk.user("Next.").work(1).send()
        stored(60 * run)
        totals.append(report("last")["total"])
    folded, direct = totals
    assert direct["saved"] == pytest.approx(0)
    assert folded["saved"] > 0
    assert folded["cost"] + folded["saved"] == pytest.approx(direct["cost"], rel=0.01)


def test_a_fold_that_has_not_paid_off_shows_as_a_loss(cli, serve, provider, stored):
    with_a_cache(provider)
    proxy = serve(budget=3000, summary={"enabled": False})
    talk = Conversation("messages", proxy.url, model="priced")
    while not provider.folds:
        talk.user("Next.").work(1).send()
    stored(len(provider.requests))
    shown = cli("usage").out
    assert "Estimated saving: -$" in shown
    assert "a client that compacts by itself at the window" in shown


@pytest.mark.parametrize("restart_at", [None, 130])
def test_the_baseline_compacts_at_the_window(restart_at):
    baseline, calls = Baseline(), []
    for step in range(1, 300):
        if step == restart_at:
            baseline = Baseline()
        prompt = 1_000 * min(step, 10)
        calls.append(baseline.step(Used(prompt, 5, prompt - 1_000), 1_000 * step - prompt, 50_000))
    sizes = [call[-1].input for call in calls]
    assert 49_000 <= max(sizes) <= 50_000
    assert sum(len(call) == 2 for call in calls) == 6  # each one pays for a summary


def test_stale_prices_are_refreshed_unless_all_is_local(
    cli, serve, provider, stored, home, monkeypatch
):
    listing = {"data": [{"id": "x/new", "pricing": {"prompt": "0.000001", "completion": "0"}}]}
    provider.routes["/price-list"] = Raw(200, listing)
    monkeypatch.setenv("FANFOLD_PRICES_URL", f"{provider.url}/price-list")
    url = serve().url
    for calls, (model, refreshes) in enumerate([("ollama/qwen3", False), ("priced", True)], 1):
        Conversation("chat", url, model=model).ask(model)
        stored(calls)
        with monkeypatch.context() as patch:
            patch.delenv("FANFOLD_OFFLINE")
            cli("usage")
        assert (home / "prices.next").exists() == refreshes
    wait_for((home / "prices.json").exists)
