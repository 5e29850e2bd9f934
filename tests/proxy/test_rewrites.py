"""A client that rewrites its history has one conversation, its pins, and folds that last."""

import itertools
import re
import sqlite3
from contextlib import closing

import pytest

from support import Conversation, prose, rewriters
from support.doors import wait_for
from support.rewriters import REWRITES, Rewriter, clearing, retrieved, sliding

PIN = "Amounts are in euros."
SUMMARY = "This session is being continued from a previous conversation. We read some files."


def chat(client, provider, turns, tokens=200):
    """Each turn has a question, a read of a file and an answer."""
    for _ in range(turns):
        at = len(client.history)
        if at:
            client.tool("read", {"path": f"{at}.txt"}, f"RESULT_{at}_END {prose(tokens, at)}")
            client.assistant(f"I have read {at}.txt.")
        provider.script(f"ANSWER_{at}_END {prose(tokens // 4, -at)}")
        client.ask(f"QUESTION_{at}_END")


def recalled(proxy, request, **arguments):
    return proxy.context.recall(request.text, arguments, owner="local")


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("name", REWRITES)
def test_one_conversation_with_working_pins(serve, provider, dialect, name, restarts):
    proxy = serve()
    client = Rewriter(dialect, proxy.url, rewrite=REWRITES[name])
    chat(client, provider, 1)
    id = proxy.context.conversation("last").id
    proxy.context.pin(id, PIN)
    for _ in range(7):
        if restarts:
            proxy.stop()
            client.url = (proxy := serve()).url
        chat(client, provider, 1)
        assert PIN in provider.last.fold
    assert [found.id for found in proxy.context.conversations()] == [id]
    assert len(provider.folds) == len(proxy.context.folds(id)) == 1
    proxy.context.unpin(id, PIN)
    chat(client, provider, 2)
    assert not any(PIN in request.text for request in provider.requests[-2:])


@pytest.mark.parametrize(
    "name, steps",
    [("timed", 2), ("stamped", 2), ("retrieved_anew", 2), ("without_steps", 2), ("with_files", 0)],
)
def test_rewrites_within_a_turn_keep_one_conversation(serve, provider, dialect, name, steps):
    proxy = serve()
    client = Rewriter(dialect, proxy.url, rewrite=getattr(rewriters, name))
    for turn in range(6):
        client.user(f"What about {prose(4, turn)}?").loop(provider, steps, 50)
        provider.script(prose(50, -turn))
        client.send()
        assert (PIN in provider.last.text) == bool(turn)
        if not turn:
            proxy.context.pin("last", PIN)
        if turn == 3:
            proxy.stop()
            client.url = (proxy := serve()).url
    assert len(proxy.context.conversations()) == len(provider.folds) == 1


@pytest.mark.parametrize("name", ["retrieved", "timed", "noted", "sliding"])
def test_a_rewrite_adds_only_what_is_new_to_the_archive(serve, provider, name):
    proxy = serve()
    client = Rewriter("chat", proxy.url, rewrite=REWRITES[name])

    def size_after(turns):
        chat(client, provider, turns)
        proxy.context.conversations()  # waits for the filing
        with closing(sqlite3.connect(proxy.archive)) as db:
            return len(db.serialize())

    before = size_after(10)
    assert size_after(20) - before < 20 * 8_000  # a turn has up to 6 kB of new text


@pytest.mark.parametrize("name", ["retrieved", "timed", "noted", "sliding"])
def test_short_replies_are_enough(serve, provider, name):
    proxy = serve()
    client = Rewriter("chat", proxy.url, rewrite=REWRITES[name])
    for turn in range(10):
        client.ask(f"Question {turn}?")
    assert len(proxy.context.conversations()) == 1


@pytest.mark.parametrize(
    ("task", "stored"), [("Fix ticket {}.", False), ("Fix this:\nticket {}\nThen stop.", True)]
)
def test_like_tasks_stay_apart_on_two_servers(serve, provider, dialect, task, stored):
    here, there = serve(), serve()
    Conversation(dialect, here.url).user(task.format(1)).loop(provider, 1)
    here.context.pin("last", PIN)
    other = Conversation(dialect, there.url if stored else provider.url).user(task.format(2))
    other.loop(provider, 1)
    there.context.flush()
    other.url = here.url
    other.send()
    assert not provider.last.fold
    assert [found.length > 1 for found in here.context.conversations()] == [True, False]


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("seen", [False, True])
def test_the_same_short_exchange_does_not_join_two_chats(serve, provider, dialect, seen, restarts):
    """A chat that was seen before may even open alike. Any other began without the proxy."""
    proxy = serve()
    one = Conversation(dialect, proxy.url)
    other = Conversation(dialect, proxy.url if seen else provider.url)
    for client, topic in ((other, "pears"), (one, "plums")):
        for turn in range(3):
            provider.script(prose(60, f"{topic} {turn}"))
            client.ask("Hello" if seen and not turn else f"Tell me more about {topic}.")
    provider.script("Done.")
    one.ask("Write that down.")
    one.ask("Go on.")
    proxy.context.pin(first := proxy.context.conversation("last").id, "Answer in Dutch.")
    if restarts:
        proxy.stop()
        proxy = serve()

    # Another server answered these turns, and has not stored them yet.
    other.url = proxy.url
    other.user("Sum it up.").assistant("Done.").user("Go on.").assistant(prose(60, "more"))
    other.ask("Thanks.")
    assert not provider.last.fold
    assert [found.length for found in proxy.context.conversations()] == [11, 9]
    assert proxy.context.conversation("last").id != first


@pytest.mark.parametrize("name", ["retrieved", "timed", "noted", "clearing"])
def test_a_fold_lasts_while_the_end_is_rewritten(serve, provider, settle, dialect, name):
    proxy = serve(budget=3000)
    client = Rewriter(dialect, proxy.url, rewrite=REWRITES[name])
    for turn in range(40):
        if turn % 13 == 12:
            settle()  # one that a restart cuts off is asked for again
            proxy.stop()
            client.url = (proxy := serve(budget=3000)).url
        chat(client, provider, 1)
        assert set(re.findall(r"PASSAGE_\d+_END", provider.last.text)) <= set(
            re.findall(r"PASSAGE_\d+_END", str(client.fork(-1).body()))
        )
    assert 1 <= len(provider.folds) <= 12
    assert len(provider.summaries) <= len(provider.folds) + 1
    assert not any("PASSAGE" in request.text for request in provider.summaries)
    assert len(proxy.context.conversations()) == 1


def test_the_summary_call_reads_a_rewriting_agents_cache(serve, provider, dialect):
    client = Rewriter(dialect, serve(budget=6000).url, rewrite=rewriters.timed)
    for turn in range(9):
        client.user(f"What about {prose(4, turn)}?").loop(provider, 2, 400).send()
    wait_for(lambda: provider.summaries)
    assert all(request.json.get("tools") for request in provider.summaries)  # not a transcript


def test_a_note_that_opens_the_first_request_may_move(serve):
    proxy = serve()
    client = Rewriter("chat", proxy.url, rewrite=rewriters.noted)
    for turn in range(2):
        client.user(f"Read file {turn}.").work(1).assistant("Read.").ask("And?")
    assert len(proxy.context.conversations()) == 1


def test_a_sliding_window_passes_through_until_the_threshold(serve, provider, dialect):
    proxy = serve(budget=2000, context_limit=9000)
    client = Rewriter(dialect, proxy.url, rewrite=sliding)
    chat(client, provider, 7, tokens=100)
    chat(client, provider, 8, tokens=1000)
    assert provider.last.tokens > 3000 and not provider.folds and not provider.summaries
    provider.window = 9000
    chat(client, provider, 6, tokens=3000)
    assert provider.last.fold and not provider.overflows and not provider.summaries
    assert len(proxy.context.conversations()) == 1


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("place", [0, 20, -4])
def test_text_that_the_user_removed_is_never_sent_again(serve, provider, dialect, place, restarts):
    provider.default_summary = lambda request: " ".join(re.findall(r"\w+_END", request.text)[-9:])
    proxy = serve(budget=3000)
    client = Conversation(dialect, proxy.url)
    for turn in range(24):
        provider.script(prose(200, turn))
        client.ask(f"My code is SECRET_{turn}_END.")
    proxy.context.pin("last", PIN)
    client.ask("Go on.")
    secret = re.search(r"\w+_END", client.history[place]["content"])[0]
    assert provider.last.fold and secret in provider.last.text
    if restarts:
        proxy.stop()
        client.url = (proxy := serve(budget=3000)).url
    client.history[place] = {"role": "user", "content": "(removed)"}
    sent = len(provider.requests)
    chat(client, provider, 14)
    assert all(secret not in r.text and PIN in r.text for r in provider.requests[sent:])
    assert len(proxy.context.conversations()) == 1
    assert secret not in recalled(proxy, provider.last, query=secret).partition("\n")[2]


def test_a_fold_outlasts_an_edit_of_its_tail(serve, provider, dialect):
    client = Conversation(dialect, serve(budget=3000).url).talk(30, 100)
    client.ask("Go on.")
    client.history[-4] = {"role": "user", "content": "Another question."}
    client.ask("And now?")
    assert "Another question." in provider.last.text and len(provider.folds) == 1


def test_other_questions_about_one_history_share_its_fold(serve, provider, dialect):
    client = Conversation(dialect, serve(budget=3000).url).user("Read.").work(30).assistant("Read.")
    for question in ("APPLE?", "PEAR?", "PLUM?"):
        client.fork().ask(question)
        assert re.findall(r"[A-Z]{4,}\?", provider.last.text) == [question]
    assert len(provider.folds) == 1


@pytest.mark.parametrize("rewrite", [retrieved, sliding, clearing])
def test_a_rewind_is_a_fork_with_the_pins(serve, provider, rewrite):
    proxy = serve()
    client = Rewriter("chat", proxy.url, rewrite=rewrite)
    chat(client, provider, 2)
    proxy.context.pin("last", PIN)
    chat(client, provider, 4)
    length = len(client.history)
    chat(client, provider, 2)
    main = proxy.context.conversation("last")
    client.fork(length).ask("Another way?")
    assert PIN in provider.last.text
    assert proxy.context.conversation(main.id).head == main.head


@pytest.mark.parametrize("name", ["retrieved", "timed", "noted"])
def test_chats_behind_one_greeting_stay_apart(serve, provider, name):
    proxy = serve()
    pair = [Rewriter("chat", proxy.url, rewrite=REWRITES[name]) for _ in range(2)]
    for number, client in enumerate(pair):
        client.user("Hello.").assistant(prose(80)).ask(f"I am number {number}.")
    proxy.context.pin("last", PIN)
    for turn, (number, client) in itertools.product(range(4), enumerate(pair)):
        client.ask(f"Question {turn} of number {number}?")
        assert (PIN in provider.last.text) == bool(number)
    assert len(proxy.context.conversations()) == 2


def for_another_model(history):
    """As Claude Code sends it to a model that takes no system messages."""
    first, environment, *rest = history
    blocks = [f"<system-reminder>{environment['content']}</system-reminder>", first["content"]]
    return [{"role": "user", "content": [{"type": "text", "text": b} for b in blocks]}, *rest]


@pytest.mark.parametrize("restarts", [False, True])
def test_switching_the_model_keeps_pins_and_recall(serve, provider, restarts):
    proxy = serve(budget=3000)
    client = Rewriter("messages", proxy.url, rewrite=list).user("Read the files.")
    client.add({"role": "system", "content": "# Environment"}).assistant("Yes.").ask("Begin.")
    chat(client, provider, 20)
    proxy.context.pin("last", PIN)
    for model, rewrite in [("claude-sonnet-4-5", for_another_model), ("claude-opus-5-5", list)] * 2:
        if restarts:
            proxy.stop()
            client.url = (proxy := serve(budget=3000)).url
        client.fields["model"], client.rewrite, before = model, rewrite, provider.last
        chat(client, provider, 2)
        assert PIN in provider.last.fold and provider.requests[-2].fold == provider.last.fold
        for request in (before, provider.last):
            assert "RESULT_5_END" in recalled(proxy, request, query="5.txt")
    assert len(proxy.context.conversations()) == 1


@pytest.mark.parametrize("session", [{"x-claude-code-session-id": "one"}, {}])
def test_the_clients_own_compaction_keeps_pins_and_recall(serve, provider, dialect, session):
    proxy = serve()
    client = Conversation(dialect, proxy.url)
    client.headers |= session
    chat(client, provider, 5)
    first = proxy.context.conversation("last").id
    proxy.context.pin(first, PIN)
    for number in range(2):
        client.fork(2).ask("CRITICAL: Respond with TEXT ONLY. Summarise.")
        client.history[:-7] = [{"role": "user", "content": f"{SUMMARY} {number}"}]
        client.ask("Go on.")
        assert PIN in provider.last.fold
        proxy.stop()
        client.url = (proxy := serve()).url
        chat(client, provider, 2)
        assert provider.last.extends(provider.requests[-3])
        ref = re.search(rf"{first}:m\d+", recalled(proxy, provider.last, query="RESULT_2_END"))[0]
        assert "RESULT_2_END" in recalled(proxy, provider.last, ref=ref)
    assert [found.relation for found in proxy.context.conversations()] == ["compacted"] * 2 + [None]
    proxy.context.delete(first)
    chat(client, provider, 1)
    assert PIN in provider.last.fold


@pytest.mark.parametrize("tools", [{"read": []}, {"mcp__fanfold__recall": []}])
def test_after_a_compaction_a_handle_is_added_only_if_it_is_of_use(serve, provider, tools):
    client = Conversation("messages", serve().url, tools=tools)
    client.headers["x-claude-code-session-id"] = "one"
    client.ask("Hello.")
    client.fork(0).user(SUMMARY).ask("Go on.")
    assert bool(provider.last.fold) == ("read" not in tools)


SIDE_CALLS = {
    "opencode": ("You are a title generator. You output ONLY a thread title.", "Fix the bug."),
    "Open WebUI": (None, "### Task:\nGenerate a concise, 3-5 word title summarizing the chat."),
    "pi": ("You are a context summarization assistant.", "<conversation>…</conversation>"),
    "a search": (None, "### Task:\nAnalyze the chat history to see if a search is needed."),
    "a list": (None, "Analyze this conversation and provide:\n1. Its language\n2. A short title"),
    "a length": (None, "Summarize the conversation in 5 words or fewer:\nFix the bug."),
    "a message": (None, "Generate a short title for the following message.\nFix the bug."),
    "an app": (None, "Write a short title for this conversation:\nFix the bug."),
}


@pytest.mark.parametrize("name", [*SIDE_CALLS, "unknown"])
def test_a_side_call_is_billed_but_is_no_conversation(serve, provider, dialect, name):
    proxy, (system, text) = serve(), SIDE_CALLS.get(name, ("Name the files.", "cat a.txt"))
    client = Conversation(dialect, proxy.url)
    side = Conversation(dialect, proxy.url, system=system, tools=None)
    if name == "unknown":
        client.headers["x-session-id"] = side.headers["x-session-id"] = "one"
    client.ask("Fix the bug.")
    side.ask(text)
    assert [found.title for found in proxy.context.conversations()] == ["Fix the bug."]
    assert proxy.context.usage().total.calls == 2
    side.ask("It was a conversation after all.")
    assert proxy.context.conversation("last").length == 3


def test_a_persons_question_about_names_is_no_side_call(serve):
    proxy = serve()
    asked = [
        "Write a title for my blog post about a chat app.",
        "Suggest a name for the chat window.",
        "Create a name field in the session table.",
        "In this session, write a function to get the user name.",
    ]
    for text in asked:
        system = "Provide the user's name when asked in this conversation."
        Conversation("chat", proxy.url, system=system, tools=None).ask(text)
    assert {found.title for found in proxy.context.conversations()} == set(asked)


@pytest.mark.parametrize(
    "asked",
    [
        "Give this conversation a title.",
        "[SUGGESTION MODE: Go.]",
        "The user stepped away and is coming back. Recap in under 40 words.",
        "<system-reminder>This is a side question from the user.</system-reminder>\n\nWhy?",
    ],
)
def test_a_side_question_after_the_history_makes_no_fork(serve, provider, dialect, asked):
    proxy = serve()
    client = Conversation(dialect, proxy.url)
    for turn in range(3):
        client.ask(f"Question {turn}?")
        client.fork().ask(asked)
        assert len(proxy.context.conversations()) == 1
