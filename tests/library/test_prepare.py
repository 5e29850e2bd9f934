import asyncio
import copy
import gc
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import pytest
from anthropic.types import Message
from hypothesis import given, settings
from hypothesis import strategies as st
from openai import NOT_GIVEN
from openai.types.chat import ChatCompletionMessage
from openai.types.responses import ResponseFunctionToolCall
from pydantic import BaseModel

import fanfold
from fanfold import Context, InputError
from support import Conversation, prose, rules, wire

RULE = "Never touch the vault."


def long(dialect="chat", steps=30):
    return Conversation(dialect).user(RULE).work(steps)


def test_a_short_list_comes_back_as_it_is():
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi"}]
    view = Context().prepare(messages)
    assert view.messages is not messages
    assert all(sent is given for sent, given in zip(view.messages, messages, strict=True))
    assert view.fold is None
    assert 0 < view.tokens < 30


@pytest.mark.parametrize("whole", [False, True], ids=["list", "request"])
def test_a_long_history_is_folded_and_left_unchanged(dialect, whole):
    conversation = long(dialect).assistant("All read.").user("Go on.")
    given = conversation.body() if whole else conversation.history
    before = copy.deepcopy(given)
    view = Context(budget=2000).prepare(given)
    assert given == before
    assert RULE in view.fold.text
    assert view.tokens < 2200
    assert view.messages[-1] is conversation.history[-1]
    rules.check(dialect, {**conversation.body(), wire.history_key(dialect): view.messages})
    if whole:
        assert view.request == {**given, wire.history_key(dialect): view.messages}


def test_each_view_extends_the_last_between_folds(dialect):
    context, conversation, views = Context(budget=3000), long(dialect, 0), []
    for _ in range(30):
        views.append(context.prepare(conversation.work(1).body()))
    for earlier, later in pairwise(views):
        if earlier.fold == later.fold:
            assert later.messages[: len(earlier.messages)] == earlier.messages
    assert 2 <= views[-1].fold.number <= 8
    assert len({view.conversation for view in views}) == 1


def test_the_sdks_own_objects(dialect):
    conversation = long(dialect)
    reply = {
        "id": "m",
        "model": "m",
        "type": "message",
        "usage": {"input_tokens": 1, "output_tokens": 1},
    }
    convert = {
        "chat": lambda m: ChatCompletionMessage(**m) if "tool_calls" in m else m,
        "responses": lambda m: ResponseFunctionToolCall(**m) if "arguments" in m else m,
        "messages": lambda m: (
            {**m, "content": Message(**reply, **m).content} if m["role"] == "assistant" else m
        ),
    }[dialect]
    objects = [convert(message) for message in conversation.history]
    context = Context(budget=2000)
    view = context.prepare(objects)
    assert view.messages[-2] is objects[-2]
    assert context.prepare(conversation.history).fold == view.fold


def test_a_message_changed_in_place_is_noticed():
    context, messages = Context(budget=2000), long(steps=150).history
    first = context.prepare(messages)
    messages[0]["content"] = "Never touch the cellar."
    second = context.prepare(messages)
    assert "cellar" in second.fold.text
    assert "vault" not in second.fold.text
    messages[279]["tool_calls"][0]["function"]["arguments"] = '{"path": "moved.txt"}'
    third = context.prepare(messages)
    assert third.recall("moved.txt")[0].index in (279, 280)
    assert len({first.conversation, second.conversation, third.conversation}) == 3


def test_an_sdk_object_changed_in_place_is_noticed():
    context, messages = Context(), long(steps=3).history
    messages[1] = ChatCompletionMessage(**messages[1])
    before = context.prepare(messages).tokens
    messages[1].tool_calls[0].function.arguments = prose(500)
    assert context.prepare(messages).tokens > before + 400


def test_changed_instructions_are_noticed_and_keep_the_conversation():
    context, messages = Context(), long(steps=3).body()["messages"]
    first = context.prepare(messages)
    before = first.tokens
    messages[0]["content"] = prose(500)
    second = context.prepare(messages)
    assert second.tokens > before + 400
    assert second.conversation == first.conversation


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 11), st.sampled_from("aabcfer")), max_size=60))
def test_a_warm_context_reads_what_a_cold_one_does(moves):
    """Conversations that open alike grow, fork, are edited and rewound."""
    context = Context()
    histories = [[{"role": "user", "content": "Hello"}] for _ in range(12)]
    for which, move in moves:
        messages = histories[which]
        if move == "f":
            messages[:] = copy.deepcopy(histories[which - 1])
        elif move == "e":
            messages[len(messages) // 2]["content"] += "!"
        elif move == "r":
            del messages[max(1, len(messages) - 3) :]
        else:
            messages += [{"role": role, "content": move} for role in ("assistant", "user") * 2]
        stored = context.history(context.prepare(messages))
        kept = [stored.read(at)[0].plain() for at in range(len(messages))]
        assert kept == [message["content"] for message in messages]


def test_a_replaced_prefill_keeps_what_was_learned():
    context, conversation = Context(), long(steps=3)
    prefill = {"role": "assistant", "content": "{"}
    first = context.prepare([*conversation.history, prefill])
    conversation.assistant('{"a": 1}').user("And now?")
    second = context.prepare([*conversation.history, prefill])
    assert second._pipeline.live is first._pipeline.live


def test_a_second_worker_builds_a_valid_view(dialect):
    conversation = long(dialect)
    Context(budget=2000).prepare(conversation.body())
    view = Context(budget=2000).prepare(conversation.work(1).body())
    rules.check(dialect, view.request)
    assert view.recall("file_1.txt")


def test_workers_on_one_archive_send_the_same_fold(tmp_path):
    conversation, path = long(), tmp_path / "deep" / "archive.db"
    with Context(budget=2000, archive=path) as context:
        first = context.prepare(conversation.body())
    with Context(budget=2000, archive=f"sqlite:///{path}") as context:
        second = context.prepare(conversation.assistant("Done.").user("Thanks").body())
        assert (second.fold, second.conversation) == (first.fold, context.conversation("last").id)


def test_a_bare_context_writes_nothing_and_calls_nobody(home, provider, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENAI_API_KEY", "test")
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
    with Context(model="gpt-5.5", budget=2000) as context:
        view = context.prepare(long().history)
        context.observe(view, view.tokens)
        assert context.compact(context.prepare(long(steps=6).history))
        assert context.usage().total.cost
    assert not provider.summaries
    assert not home.exists()
    assert not list(tmp_path.iterdir())


def test_idle_conversations_leave_memory(monkeypatch):
    monkeypatch.setattr("fanfold.engine.services.MEMORY_ARCHIVE", 600_000)
    context = Context(budget=2000)
    context._core.conversations.most_bytes = 100_000
    first = Conversation("chat").user(RULE).work(10).history
    held = weakref.ref(context.prepare(first)._pipeline.live)
    for customer in range(60):
        context.prepare(Conversation("chat").user(prose(3000, customer)).work(10).history)
    gc.collect()
    assert held() is None
    assert context.archive.size() < 800_000
    assert len(context.conversations()) < 60
    assert context.prepare(first).recall("vault")[0].text == RULE


def test_a_pin_outlasts_the_conversations_that_have_none(monkeypatch):
    monkeypatch.setattr("fanfold.engine.services.MEMORY_ARCHIVE", 600_000)
    context = Context(budget=2000)
    context._core.conversations.most_bytes = 100_000
    first = Conversation("chat").user(RULE).work(10)
    context.pin(context.prepare(first.history), "Refunds need a manager.")
    for customer in range(60):
        context.prepare(Conversation("chat").user(prose(3000, customer)).work(10).history)
    assert len(context.conversations()) < 60
    assert "Refunds need a manager." in context.prepare(first.work(1).history).fold.text


def test_many_threads_share_a_context():
    context = Context(budget=1500)

    def converse(word):
        conversation = Conversation("chat").user("Hello").assistant("Hi").user(f"I like {word}.")
        views = [context.prepare(conversation.work(1).body()) for _ in range(12)]
        return {view.conversation for view in views}, views[-1].fold.text

    words = ["APPLE", "PEAR", "PLUM", "QUINCE", "FIG", "LIME"]
    with ThreadPoolExecutor(6) as pool:
        for word, (ids, fold) in zip(words, pool.map(converse, words), strict=True):
            assert len(ids) == 1
            assert [other for other in words if other in fold] == [word]


def test_call_options_pass_through_and_are_never_stored():
    class Answer(BaseModel):
        text: str

    options = {
        "extra_headers": {"authorization": "Bearer HUSH"},
        "api_key": "HUSH",
        "aws_secret_access_key": "HUSH",
        "timeout": object(),
        "response_format": Answer,
        "temperature": NOT_GIVEN,
        "prompt_cache_key": "kept",
    }
    context = Context(budget=2000)
    view = context.prepare(long().body(**options))
    assert all(view.request[name] is value for name, value in options.items())
    stored = context.history(view).encode([])
    assert b"HUSH" not in stored
    assert b"kept" in stored


def test_async_forms():
    async def main():
        async with Context(budget=2000) as context:
            view = await context.aprepare(long().body(), owner="ada")
            await context.apin(view, "Order 66 is void.")
            assert "Order 66" in (await context.apreview(view)).fold.text
            assert (await view.arecall("vault"))[0].text == RULE
            assert len((await context.adelete_owner("ada")).conversations) == 1

    asyncio.run(main())


HELLO = [{"role": "user", "content": "Hi"}]


@pytest.mark.parametrize(
    ("call", "named"),
    [
        (lambda _: Context(budgett=1), "budgett.*did you mean budget"),
        (lambda _: Context(budget=-1), "budget must be"),
        (lambda _: Context(archive=7), "archive must be"),
        (lambda _: Context(archive=""), "archive must be"),
        (lambda _: Context(summariser="gpt-5"), "summary_model"),
        (lambda _: Context(settings={}), "settings must be"),
        (lambda c: c.prepare("Hi"), "list of messages"),
        (lambda c: c.prepare([]), "no messages"),
        (lambda c: c.prepare({"model": "m"}), "messages"),
        (lambda c: c.prepare({"messages": None}), "messages must be"),
        (lambda c: c.prepare([*HELLO, "Hi"]), "message 2"),
        (lambda c: c.prepare([{"role": 7, "content": "Hi"}]), "message 1.*role 7"),
        (lambda c: c.prepare(HELLO, owner=None), "owner must be"),
        (lambda c: c.prepare(HELLO, owner=42), "owner must be"),
        (lambda c: c.prepare(HELLO, owner=""), "owner must be"),
        (lambda c: c.prepare(HELLO, dialect="openai"), "dialect must be one of"),
        (lambda c: c.prepare(HELLO, listener=1), "listener must be"),
        (lambda c: c.observe(HELLO, 1), "view must be"),
        (lambda c: c.observe(Context().prepare(HELLO), 1), "another Context"),
        (lambda c: c.observe(c.prepare(HELLO), -1), "usage must be"),
        (lambda c: c.observe(c.prepare(HELLO), "Hi"), "usage must be"),
        (lambda c: c.observe(c.prepare(HELLO), {"tokens": 5}), "usage must be"),
        (lambda c: c.recover(c.prepare(HELLO), None), "error must be"),
        (lambda c: c.pin(c.prepare(HELLO), None), "text must be"),
        (lambda c: c.pin(HELLO, "x"), "a view or an id"),
        (lambda c: c.pin("abc", "x"), "no conversation 'abc'"),
        (lambda c: c.prepare(HELLO).recall(None), "query must be"),
        (lambda c: c.prepare(HELLO).recall("x", limit=0), "limit must be"),
        (lambda c: c.prepare(HELLO).answer("recall"), "call must be"),
        (lambda c: c.recall_tool("claude"), "dialect must be"),
        (lambda c: c.delete_owner(None), "owner must be"),
        (lambda c: c.prune(-1), "older_than must be"),
        (lambda c: c.prune(0, owner=""), "owner must be"),
    ],
)
def test_wrong_arguments_are_named(call, named):
    with pytest.raises(InputError, match=named):
        call(Context())


def test_importing_loads_nothing_else():
    code = "import sys, fanfold; print([m for m in sys.modules if m.startswith('fanfold')])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "['fanfold']\n"


def test_every_public_name_exists():
    assert all(getattr(fanfold, name).__name__ == name for name in fanfold.__all__)
    with pytest.raises(AttributeError, match="Contxt"):
        _ = fanfold.Contxt


def test_a_size_is_the_same_as_at_first_sight_after_growth_an_edit_and_a_rewind():
    context, client = Context(), Conversation("chat").user("Go.")

    def check():
        assert context.prepare(client.body()).tokens == Context().prepare(client.body()).tokens

    for _ in range(3):
        client.work(2)
        check()
    client.history[2]["content"] = prose(900)
    check()
    del client.history[-4:]
    check()
