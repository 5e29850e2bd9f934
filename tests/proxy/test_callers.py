"""People who send no owner header are kept apart, and each keeps one conversation."""

import pytest

from support import Conversation, prose
from support.rewriters import Rewriter, retrieved

PIN = "My account is 4417."
GREETING = f"Hello! {prose(60)}"


def by_key(client, name):
    client.headers["authorization"] = f"Bearer sk-{name}"


def by_other_key(client, name):
    del client.headers["authorization"]
    client.headers["x-api-key"] = f"sk-{name}"


def by_user(client, name):
    named = {"metadata": {"user_id": name}} if client.dialect == "messages" else {"user": name}
    client.fields |= named


def by_prompt(client, name):
    client.system = f"It is 10:15. You serve customer {name}."


@pytest.fixture(params=[by_key, by_other_key, by_user, by_prompt])
def people(request, dialect):
    def make(url, count=2, kind=Conversation, **options):
        clients = [kind(dialect, url, **options) for _ in range(count)]
        for number, client in enumerate(clients):
            request.param(client, str(1000 + number))
        return clients

    return make


@pytest.mark.parametrize("examples", [0, 3])
def test_a_pin_stays_with_its_person(serve, provider, people, examples):
    provider.default = GREETING
    proxy = serve()
    ann, bob = (client.talk(examples, 40) for client in people(proxy.url))
    ann.ask("Hello")
    proxy.context.pin("last", PIN)
    for step, client in enumerate([bob, ann, bob, ann, bob, bob, ann]):
        if step % 2:
            proxy.stop()
            ann.url = bob.url = (proxy := serve()).url
        client.talk(3 * (step > 2), 40).ask("Hello")
        assert (PIN in provider.last.text) == (client is ann)
    assert [found.parent_id for found in proxy.context.conversations()] == [None, None]


def test_people_whose_clients_rewrite_stay_apart(serve, provider, people):
    provider.default = GREETING
    proxy = serve()
    ann, bob = people(proxy.url, kind=Rewriter, rewrite=retrieved)
    ann.ask("Hello")
    proxy.context.pin("last", PIN)
    for client in [bob, ann] * 4:
        client.ask("Hello")
        assert (PIN in provider.last.text) == (client is ann)
    assert len(proxy.context.conversations()) == 2


def test_a_narrative_stays_with_its_person(serve, provider, people):
    proxy = serve(budget=2000, summary_wait=True)
    for client, told in zip(
        people(proxy.url), ["The apple is red.", "The pear is green."], strict=True
    ):
        provider.default_summary = told
        client.user("Hello").talk(20).ask("Go on.")
    assert "apple" in provider.requests[0].fold and "apple" not in provider.last.text


def test_the_same_reply_makes_nobody_a_fork(serve, provider, people):
    provider.default = GREETING
    proxy = serve()
    for number, client in enumerate(people(proxy.url, 3)):
        client.ask("Hi")
        client.ask(f"I am number {number}.")
    deleted = proxy.context.delete(proxy.context.conversations()[-1].id)
    assert len(deleted.conversations) == 1
    left = proxy.context.conversations()
    assert [(found.parent_id, found.length) for found in left] == [(None, 3)] * 2


def test_a_greeting_makes_no_fork_even_under_one_key(serve, provider, dialect):
    provider.default = GREETING
    proxy = serve()
    for number in range(3):
        client = Conversation(dialect, proxy.url)
        client.ask("Hi")
        client.ask(f"I am number {number}.")
    proxy.context.delete(proxy.context.conversations()[-1].id)
    assert [found.length for found in proxy.context.conversations()] == [3, 3]


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("change", [by_key, by_prompt])
def test_a_new_token_or_prompt_keeps_the_conversation(serve, provider, dialect, change, restarts):
    proxy = serve(budget=2000)
    client = Conversation(dialect, proxy.url).user("Hello").loop(provider, 9)
    client.ask("Go on.")
    proxy.context.pin("last", PIN)
    client.ask("Go on.")
    for turn in range(3):
        if restarts:
            proxy.stop()
            client.url = (proxy := serve(budget=2000)).url
        change(client, f"new {turn}")
        client.ask("Go on.")
        assert PIN in provider.last.fold and provider.last.fold == provider.requests[-2].fold
    assert len(proxy.context.conversations()) == 1


def test_a_rewind_under_a_new_token_is_still_a_fork(serve, provider):
    proxy = serve()
    client = Conversation("chat", proxy.url)
    for turn in range(8):
        provider.script(prose(40, turn))
        client.ask(f"Question {turn}?")
        if not turn:
            proxy.context.pin("last", PIN)
    proxy.stop()
    fork = client.fork(8)
    fork.url = (proxy := serve()).url
    by_key(fork, "new")
    fork.ask("Another way?")
    assert PIN in provider.last.text and proxy.context.conversation("last").relation == "fork"


@pytest.mark.parametrize(
    "clock",
    [
        "Now: 2027-01-0{n}T09:0{n}:1{n}.12{n}Z",
        "It is {day}, January {n}, 2027, at 9:0{n} PM.",
        "Date: {n} Jan 2027. Timestamp: 179890000{n}",
        "x-anthropic-billing-header: cc_version=2.1.358.9b{n};",
    ],
)
def test_a_clock_in_the_prompt_splits_nothing(serve, provider, dialect, clock):
    proxy = serve()
    client = Conversation(dialect, proxy.url)
    for n, day in enumerate(["Friday", "Saturday", "Sunday"], 1):
        client.system = f"{clock.format(n=n, day=day)}\nBe brief."
        client.ask("Hello")
    assert len(proxy.context.conversations()) == 1
