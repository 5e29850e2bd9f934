"""One person's guard: `spend_limit`, with no team."""

import json
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection

import anthropic
import httpx2
import openai
import pytest

import fanfold
from fanfold.archive.spending import read_balance
from support import PATHS, Conversation, Gate, Raw, Reply, error, wait_for
from support.replies import Usage

# A token of output costs a tenth of a cent, and input is free.
PRICED = {"models": {"*": {"input_price": 0, "output_price": 1_000}}, "spend_period": "day"}
CAP = {"chat": "max_completion_tokens", "responses": "max_output_tokens", "messages": "max_tokens"}


def client(dialect, proxy, cap=100, **fields):
    return Conversation(dialect, proxy.url, **{CAP[dialect]: cap}, **fields).user("Hello")


def settled(proxy):
    def balance():
        found = proxy.context.read(lambda db: read_balance(db, "spend_limit", "day"))
        return not found.held and found

    return wait_for(balance).spent


@pytest.mark.parametrize("stream", [False, True])
def test_calls_stop_before_they_could_pass_the_limit(serve, provider, dialect, stream):
    proxy = serve(spend_limit=0.25, **PRICED)
    provider.default = Reply("Done.", usage=Usage(50, 60))
    answers = [client(dialect, proxy, stream=stream).post() for _ in range(4)]

    assert [answer.status_code for answer in answers] == [200, 200, 200, 402]
    assert len(provider.requests) == 3
    refusal = answers[-1].json()
    assert (refusal.get("type") == "error") == (dialect == "messages")
    assert "(spend_limit), $0.25 a day: $0.18 is spent" in refusal["error"]["message"]
    assert settled(proxy) == pytest.approx(0.18)


def test_the_sdks_do_not_retry_a_refusal(serve):
    proxy, hello = serve(spend_limit=0, **PRICED), [{"role": "user", "content": "Hello"}]
    with pytest.raises(openai.APIStatusError, match="spending limit") as one:
        sdk = openai.OpenAI(base_url=f"{proxy.url}/v1", api_key="fake")
        sdk.chat.completions.create(model="gpt-5.5", messages=hello)
    with pytest.raises(anthropic.APIStatusError, match="spending limit") as other:
        sdk = anthropic.Anthropic(base_url=proxy.url, api_key="fake")
        sdk.messages.create(model="claude-opus-5-5", messages=hello, max_tokens=10)
    for raised in (one, other):
        assert raised.value.request.headers["x-stainless-retry-count"] == "0"


def test_a_model_with_no_known_price_is_refused(serve, provider):
    answer = client("chat", serve(spend_limit=5), model="house-model").post()
    assert answer.status_code == 402
    assert "'house-model' is unknown" in answer.text
    assert not provider.requests


def test_a_reply_with_no_cap_gets_one_only_when_the_limit_needs_it(serve, provider):
    generous = serve(spend_limit=1_000, **PRICED)
    Conversation("chat", generous.url).ask("Hello")
    assert CAP["chat"] not in provider.last.json
    generous.stop()  # which settles its hold
    Conversation("chat", serve(spend_limit=2, **PRICED).url).ask("Hello")
    assert 900 < provider.last.json[CAP["chat"]] <= 1_000


def test_every_choice_is_reserved_for(serve):
    proxy = serve(spend_limit=0.25, **PRICED)
    assert client("chat", proxy, n=3).post().status_code == 402


def test_a_call_that_failed_costs_nothing(serve, provider, closed_url):
    proxy = serve(spend_limit=1, upstreams={"down": closed_url}, **PRICED)
    provider.script(error("chat", 429, "Slow down."))
    assert client("chat", proxy).post().status_code == 429
    unreachable = client("chat", proxy)
    unreachable.url += "/down"
    assert unreachable.post().status_code == 502
    assert settled(proxy) == 0


def leave(conversation, after=b""):
    with conversation.stream() as response:
        next((chunk for chunk in response.iter_bytes() if after in chunk), None)
    return response.status_code


@pytest.mark.parametrize("limit", [100, None])
def test_a_stream_that_is_left_is_booked_for_its_time(serve, provider, dialect, limit):
    proxy, began = serve(spend_limit=limit, **PRICED), time.monotonic()
    provider.script(Reply("A long answer.", pause=Gate()))
    leave(client(dialect, proxy, cap=64_000))
    total = wait_for(lambda: (found := proxy.context.usage().total).calls and found)
    assert 400 <= total.output <= 400 * (time.monotonic() - began + 1)
    assert (total.calls, total.estimated, total.cost_text[:2]) == (1, 1, "~$")
    assert total.cost == pytest.approx(total.output / 1_000)
    assert not limit or settled(proxy) == pytest.approx(total.cost)


def test_leaving_again_and_again_does_not_pass_the_limit(serve, provider, dialect):
    proxy = serve(spend_limit=1, **PRICED)
    provider.default = Reply("A long answer.", pause=Gate())
    with ThreadPoolExecutor(4) as pool:
        statuses = list(pool.map(lambda _: leave(client(dialect, proxy, cap=300)), range(12)))
    assert (statuses.count(200), statuses.count(402), len(provider.requests)) == (3, 9, 3)
    assert settled(proxy) == pytest.approx(0.9)


def test_a_stream_is_charged_for_what_came_however_fast(serve, provider):
    proxy = serve(spend_limit=100, **PRICED)
    piece = {"choices": [{"index": 0, "delta": {"content": "word " * 20_000 + "LAST"}}]}
    events = (f"data: {json.dumps(piece)}\n\n".encode(), Gate())
    provider.script(Raw(200, events, {"content-type": "text/event-stream"}))
    leave(client("chat", proxy, cap=30_000), after=b"LAST")
    assert 20 <= settled(proxy) <= 30


@pytest.mark.parametrize(
    ("dialect", "fields"), [("chat", {}), ("responses", {"stream": True, "background": True})]
)
def test_a_call_that_goes_on_without_its_client_keeps_its_whole_hold(
    serve, provider, dialect, fields
):
    proxy = serve(spend_limit=100, **PRICED)
    provider.script(Reply("A long answer.", gate=(gate := Gate())))
    talk = client(dialect, proxy, cap=64_000, **fields)
    with closing(HTTPConnection(proxy.url.removeprefix("http://"))) as connection:
        connection.request("POST", PATHS[dialect], json.dumps(talk.body() | fields), talk.headers)
        wait_for(gate.reached.is_set)
    assert settled(proxy) == pytest.approx(64)


def test_a_retry_after_an_overflow_is_charged_once(serve, provider):
    proxy = serve(spend_limit=1, summary={"enabled": False}, **PRICED)
    provider.window, provider.default = 4_000, Reply("Done.", usage=Usage(2_000, 60))
    client("chat", proxy).work(20).send()
    assert provider.overflows
    assert settled(proxy) == pytest.approx(0.06)


def test_summaries_are_billed_and_limited(serve, provider):
    waiting = {"budget": 3_000, "summary": {"wait": True}, **PRICED}
    provider.default = Reply("Done.", usage=Usage(1_000, 10))
    provider.default_summary = Reply(provider.default_summary, usage=Usage(5_000, 300))
    proxy = serve(spend_limit=20, **waiting)
    client("messages", proxy).work(20).send()
    assert len(provider.summaries) == 1
    assert settled(proxy) == pytest.approx(0.31)

    proxy = serve(spend_limit=0.5, **waiting)  # room for a reply, but not for a summary
    client("messages", proxy).talk(20).ask("And then?")
    assert provider.last.fold
    assert len(provider.summaries) == 1


def test_calling_a_request_a_summary_does_not_exempt_it(serve, provider):
    talk = client("chat", serve(spend_limit=0.05, **PRICED))
    talk.headers["x-fanfold-purpose"] = "summary"
    assert talk.post().status_code == 402


def test_only_a_limit_with_a_period_outlives_the_program(serve, provider):
    provider.default = Reply("Done.", usage=Usage(50, 100))
    for period, second in ((None, 200), ("day", 402)):
        statuses = []
        for _ in range(2):
            proxy = serve(spend_limit=0.15, **PRICED | {"spend_period": period})
            statuses.append(client("chat", proxy).post().status_code)
            proxy.stop()
        assert statuses == [200, second]


def test_the_library_clients_are_limited_too(provider, closed_url):
    provider.default = Reply("Done.", usage=Usage(50, 100))
    http = fanfold.http_client(context=fanfold.Context(spend_limit=0.15, **PRICED))
    body = Conversation("chat", max_tokens=100).user("Hello").body()
    with pytest.raises(httpx2.ConnectError):
        http.post(f"{closed_url}/v1/chat/completions", json=body)
    answers = [http.post(f"{provider.url}/v1/chat/completions", json=body) for _ in range(2)]
    assert [answer.status_code for answer in answers] == [200, 402]


def test_the_flag_on_chat(cli_process, provider):
    flags = ("--upstream", provider.url, "--model", "gpt-5.5", "--spend-limit", "0.0001")
    result = cli_process("chat", *flags, input="Hello\n")
    assert "spending limit" in result.err
    assert not provider.requests


def test_the_flag_on_serve(serve_process):
    assert client("chat", serve_process("--spend-limit", "$0.0001")).post().status_code == 402


def test_without_a_limit_nothing_of_this_is_loaded_or_stored(provider, home):
    program = f"""
import asyncio, sys, aiohttp
from fanfold.cli.app import build
from fanfold.engine import Context
from fanfold.proxy.server import running

async def main():
    build()
    with Context.stored(upstream={provider.url!r}) as context:
        async with running(context) as url, aiohttp.ClientSession() as http:
            body = {{"model": "gpt-5.5", "messages": [{{"role": "user", "content": "Hello"}}]}}
            assert (await http.post(url + "/v1/chat/completions", json=body)).ok

asyncio.run(main())
print(*sys.modules)
"""
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    unwanted = {"fanfold.team", "fanfold.archive.spending", "psycopg", "prometheus_client"}
    assert not unwanted & set(loaded)
    tables = sqlite3.connect(home / "archive.db").execute("SELECT name FROM sqlite_master")
    assert {"calls", "spent", "holds", "people"} & {name for (name,) in tables} == {"calls"}


def test_a_faster_service_is_held_and_charged_at_its_premium(serve, provider):
    proxy = serve(spend_limit=0.25, **PRICED)
    provider.default = Reply("Done.", usage=Usage(50, 60))
    answers = [client("messages", proxy, speed="fast").post() for _ in range(2)]
    assert [answer.status_code for answer in answers] == [200, 402]
    assert settled(proxy) == pytest.approx(0.12)
