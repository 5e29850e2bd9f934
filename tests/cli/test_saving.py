"""The saving that `usage` reports, against the same traffic sent without fanfold."""

import json
from functools import partial
from itertools import takewhile

import pytest

from support import Conversation, Reply, Usage, count, prose
from support.rewriters import Rewriter, retrieved, sliding

PRICES = "input_price = 10\noutput_price = 50\ncache_read_price = 1\ncache_write_price = 12.5"
TURNS = 20


class Cache:
    """Bills each request, and reads from the longest run of messages that an earlier one had."""

    def __init__(self):
        self.seen, self.bill, self.tokens = [], 0.0, 0

    def __call__(self, request):
        messages = [json.dumps(message) for message in request.json["messages"]]
        sizes = [count(message) for message in messages]
        same = (takewhile(bool, map(str.__eq__, messages, earlier)) for earlier in self.seen)
        hit = max((len(list(run)) for run in same), default=0)
        cached = request.tokens * sum(sizes[:hit]) // sum(sizes)
        self.seen.append(messages)
        self.bill += (cached + 12.5 * (request.tokens - cached) + 50 * 10) / 1e6
        self.tokens += request.tokens
        return Reply("Done.", usage=Usage(request.tokens, 10, cached, request.tokens - cached))


@pytest.fixture(autouse=True)
def prices(home):
    home.mkdir()
    (home / "fanfold.toml").write_text(f"[models.priced]\n{PRICES}")


SHAPES = {
    "appending": lambda history: history,
    "retrieved text": partial(retrieved, tokens=4_000),
    "a sliding window": partial(sliding, questions=20),
}


def play(provider, shape, url, between=lambda turn: None):
    provider.default = cache = Cache()
    client = Rewriter("messages", model="priced", rewrite=SHAPES[shape])
    for turn in range(TURNS):
        between(turn)
        client.url = url(turn)
        client.user(f"Read part {turn}.").tool("read", {"path": f"{turn}.py"}, prose(500, turn))
        client.assistant(f"Part {turn} is read.").user(f"What does part {turn} say?").send()
    return cache.bill


@pytest.mark.parametrize("shape", ["appending", "retrieved text"])
@pytest.mark.parametrize("servers", ["one", "restarted", "two"])
def test_the_saving_is_the_difference_between_the_bills(serve, provider, shape, servers):
    direct = play(provider, shape, lambda _: provider.url)
    proxies = []

    def url(turn):
        for proxy in proxies[-2:]:
            proxy.context.usage()  # which stores its calls
        if len(proxies) <= {"one": 0, "two": min(turn, 1), "restarted": turn}[servers]:
            if proxies and servers == "restarted":
                proxies[-1].stop()
            proxies.append(serve(budget=3_500, summary_enabled=False))
        return proxies[turn % len(proxies)].url

    folded = play(provider, shape, url)
    total = [proxy.context.usage().total for proxy in proxies[-2:]][-1]
    assert total.cost == pytest.approx(folded)
    assert total.saved == pytest.approx(direct - folded, abs=0.05 * direct)


def test_the_saving_is_not_overstated_once_a_window_slides(serve, provider):
    direct = play(provider, "a sliding window", lambda _: provider.url)
    one_miss = 12.5 * provider.requests[-1].tokens / 1e6
    proxy = serve(budget=3_500, summary_enabled=False)
    folded = play(provider, "a sliding window", lambda _: proxy.url)
    assert provider.folds
    assert -one_miss <= proxy.context.usage().total.saved - (direct - folded) <= 0.01 * direct


def test_a_pin_costs_a_rewrite_of_the_cache_and_saves_nothing(serve, provider):
    direct, proxy = play(provider, "appending", lambda _: provider.url), serve()

    def pin(turn):
        if turn == 15:
            proxy.context.pin("last", "Mind the gap.")

    pinned = play(provider, "appending", lambda _: proxy.url, pin)
    assert proxy.context.usage().total.saved == pytest.approx(direct - pinned, rel=0.1) != 0


def test_the_saving_ends_where_the_client_would_have_compacted(serve, provider):
    """Codex does at 90% of 272,000 tokens, whatever the model takes."""
    provider.window, saved = 10**6, {}
    for agent in ("codex_cli_rs/1.0", "other/1.0"):
        proxy = serve(archive=None, summary_enabled=False, context_limit=922_000, budget=40_000)
        client = Conversation("chat", proxy.url, model="priced").user("Go.")
        client.headers["user-agent"] = agent
        for step in range(30):
            client.tool("read", {"path": f"{step}.py"}, " a" * 15_000).send()
        saved[agent] = proxy.context.usage().total.saved_tokens + proxy.context.usage().total.input
    assert saved["other/1.0"] == pytest.approx(15_000 * sum(range(1, 31)), rel=0.03)
    twice = sum(range(1, 17)) + 16 + sum(range(1, 15))  # the 16 pay for its summary
    assert saved["codex_cli_rs/1.0"] == pytest.approx(15_000 * twice, rel=0.03)
