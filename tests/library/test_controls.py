"""What a caller does after `prepare`: usage, refusals, narratives, orders, recall and deletion."""

import asyncio
import threading

import anthropic
import openai
import pytest

from fanfold import Context, InputError
from fanfold.errors import SummaryError
from support import Call, Conversation, Reply, Usage, error, rules, wait_for
from support.provider import SUMMARY

RULE = "Never touch the vault."


def long(dialect="chat", steps=30):
    return Conversation(dialect).user(RULE).work(steps)


@pytest.fixture
def create(provider, dialect):
    """The dialect's own SDK method, with no fanfold in it."""
    if dialect == "messages":
        return anthropic.Anthropic(api_key="test", base_url=provider.url).messages.create
    client = openai.OpenAI(api_key="test", base_url=f"{provider.url}/v1")
    return client.responses.create if dialect == "responses" else client.chat.completions.create


def test_usage_in_every_form(provider, dialect, create):
    provider.default = Reply("Done.", usage=Usage(4000, 20, cached=3900))
    body = long(dialect, 10).body()
    response = create(**body)
    for given in (response, response.usage, response.to_dict(), response.usage.to_dict(), 4000):
        context = Context()
        view = context.prepare(body)
        context.observe(view, given)
        total = context.usage(view).total
        assert (view.tokens, total.input) == (4000, 4000)
        assert (total.output, total.cache_read) == ((0, 0) if given == 4000 else (20, 3900))


def test_reported_usage_brings_the_fold_forward():
    context, conversation = Context(context_limit=8000), long(steps=12)
    view = context.prepare(conversation.body())
    assert view.tokens < 4500
    context.observe(view, {"usage": {"prompt_tokens": 6300}})
    assert context.prepare(conversation.work(1).body()).fold


def test_an_overflow_gives_a_smaller_view(provider, dialect, create):
    provider.window = 6000
    context, conversation = Context(), long(dialect)
    view = context.prepare(conversation.body())
    with pytest.raises((openai.BadRequestError, anthropic.BadRequestError)) as refused:
        create(**view.request)
    smaller = context.recover(view, refused.value)
    create(**smaller.request)
    assert RULE in provider.last.fold
    assert view.fold is None

    for _ in range(20):
        create(**context.prepare(conversation.work(1).body()).request)
    assert len(provider.overflows) == 1


def test_an_error_that_no_view_cures_is_raised_again(provider, dialect, create):
    provider.script(error(dialect, 400, "Unknown parameter"))
    context = Context()
    view = context.prepare(long(dialect).body())
    with pytest.raises((openai.BadRequestError, anthropic.BadRequestError)) as refused:
        create(**view.request)
    with pytest.raises(type(refused.value), match="Unknown parameter"):
        context.recover(view, refused.value)


def test_recovering_ends():
    context = Context()
    view = context.prepare(long(steps=100).body())
    with pytest.raises(InputError, match="no other view"):
        for _ in range(6):
            view = context.recover(view, "prompt is too long")


def test_refused_thinking_is_left_out():
    conversation = Conversation("messages").user("Go.").tool("read", {}, "text", thinking="Hm.")
    context = Context()
    view = context.prepare(conversation.body())
    cured = context.recover(view, "The block is bound to a different conversation")
    assert "Hm." in str(view.messages)
    assert "Hm." not in str(cured.messages)


def test_a_callable_writes_the_narrative_in_the_background():
    prompts = []
    context = Context(budget=4000, summariser=lambda prompt: prompts.append(prompt) or SUMMARY)
    conversation = long(steps=10)
    context.prepare(conversation.fork(1).body())
    view = context.prepare(conversation.body())
    assert view.fold is None
    assert wait_for(lambda: context.summary(view)).text == SUMMARY
    assert SUMMARY in context.prepare(conversation.work(5).body()).fold.text
    assert RULE in prompts[0]


def test_an_async_summariser_runs_on_the_caller_s_loop():
    loops = []

    async def summarise(prompt):
        loops.append(asyncio.get_running_loop())
        return SUMMARY

    async def main():
        view = await context.aprepare(long().body())
        assert SUMMARY in view.fold.text
        assert loops == [asyncio.get_running_loop()]

    context = Context(budget=2000, summariser=summarise, summary_wait=True)
    asyncio.run(main())
    assert SUMMARY in context.prepare(long().body()).fold.text


def test_cancelling_stops_the_wait_for_a_summary():
    asked, release, seen = threading.Event(), threading.Event(), []

    def summarise(prompt):
        asked.set()
        release.wait(60)
        return SUMMARY

    async def main():
        call = asyncio.create_task(context.aprepare(long().body(), listener=seen.append))
        assert await asyncio.to_thread(asked.wait, 60)
        call.cancel()

    context = Context(budget=2000, summariser=summarise, summary_wait=True)
    asyncio.run(main())
    wait_for(lambda: "Context summarization interrupted" in map(str, seen))
    release.set()
    assert not context.folds("last")


def test_a_summariser_that_fails_is_done_without_or_stops_the_turn():
    def broken(prompt):
        raise RuntimeError("down")

    assert Context(budget=2000, summariser=broken, summary_wait=True).prepare(long().body()).fold
    with pytest.raises(SummaryError):
        Context(budget=2000, summariser=broken, summary_on_failure="stop").prepare(long().body())


def test_a_model_setting_writes_the_narrative(provider):
    summary = {"model": "gpt-5-mini", "url": provider.url, "wait": True}
    assert SUMMARY in Context(budget=2000, summary=summary).prepare(long().body()).fold.text
    assert provider.summaries[0].json["model"] == "gpt-5-mini"


@pytest.mark.parametrize("by", ["view", "id"])
def test_orders_take_effect_at_the_next_request(by):
    context, conversation = Context(summariser=lambda _: SUMMARY), long()

    def next_view():
        return context.prepare(conversation.work(1).body(), owner="ada")

    view = next_view()
    which, owner = (view, {}) if by == "view" else (view.conversation, {"owner": "ada"})
    outcome = context.compact(which, focus="the vault", **owner)
    assert outcome.sizes.after < outcome.sizes.before
    assert SUMMARY in next_view().fold.text
    assert any("Manually compacted" in str(event) for event in context.events(which, **owner))

    context.pin(which, "Order 66 is void.", **owner)
    context.edit_summary(which, "We agreed on blue.", **owner)
    assert context.summary(which, **owner).text == "We agreed on blue."
    fold = next_view().fold.text
    assert "Order 66 is void." in fold
    assert "We agreed on blue." in fold

    context.undo(which, **owner)
    assert next_view().messages[-len(conversation.history) :] == conversation.history


def test_recall_returns_whole_messages_by_their_place(dialect):
    conversation = long(dialect, 3).tool("bash", {"command": "id"}, "ticket ZX-9041").work(30)
    view = Context(budget=2000).prepare(body := conversation.body())
    hit = view.recall("ZX-9041", limit=1)[0]
    assert (hit.ref, hit.text) == ("m9", "ticket ZX-9041")
    assert "ZX-9041" in str(body.get("messages", body.get("input"))[hit.index])


@pytest.mark.parametrize(
    ("arguments", "expected"), [({"query": "vault"}, RULE), ({"ref": "m999"}, "Error")]
)
def test_the_model_calls_recall(provider, dialect, create, arguments, expected):
    context, conversation = Context(budget=2000), long(dialect)
    tools = [context.recall_tool(dialect)]
    view = context.prepare(conversation.body(tools=tools))
    assert "recall" in view.fold.text
    provider.script(Reply(calls=[Call("recall", arguments)]))
    response = create(**view.request)
    if dialect == "chat":
        message = response.choices[0].message
        conversation.add(message, view.answer(message.tool_calls[0]))
    elif dialect == "responses":
        conversation.add(*response.output, view.answer(response.output[-1]))
    else:
        conversation.add({"role": "assistant", "content": response.content})
        conversation.add({"role": "user", "content": [view.answer(response.content[-1])]})
    create(**context.prepare(conversation.body(tools=tools)).request)
    rules.check(dialect, provider.last.json)
    assert expected in str(provider.last.messages[-1])


def test_owners_with_identical_histories_share_nothing():
    context, body = Context(budget=2000), long().body()
    ada = context.prepare(body, owner="ada")
    context.observe(ada, 2 * ada.tokens)
    context.pin(ada, "Ada's PIN is 4321.")
    bo, alone = context.prepare(body, owner="bo"), Context(budget=2000).prepare(body)

    assert bo.conversation != ada.conversation
    assert bo.fold.handle != ada.fold.handle
    assert (bo.fold.cut, bo.fold.before) == (alone.fold.cut, alone.fold.before)
    assert [type(event) for event in bo.events] == [type(event) for event in alone.events]
    assert "4321" not in bo.fold.text
    assert context.usage(owner="bo").total.calls == 0
    for reach in (context.events, context.delete, context.summary, context.usage):
        with pytest.raises(InputError, match="no conversation"):
            reach(ada.conversation, owner="bo")
    with pytest.raises(InputError, match="no conversation"):
        context.delete(ada, owner="bo")


def test_search_stays_with_its_owner():
    context = Context()
    first = context.prepare([{"role": "user", "content": "A parcel to Lisbon"}], owner="ada")
    context.prepare([{"role": "user", "content": "A parcel to Oslo"}], owner="ada")
    context.prepare([{"role": "user", "content": "A parcel to Lima"}], owner="bo")
    assert len(context.search("parcel", owner="ada")) == 2
    assert [hit.text for hit in context.search("parcel", first)] == ["A parcel to Lisbon"]
    assert not context.search("parcel")


@pytest.mark.parametrize("evicted", [False, True])
def test_deleting_an_owner_erases_all_of_theirs(tmp_path, evicted):
    context = Context(budget=2000, archive=tmp_path / "archive.db")
    context._core.conversations.most_bytes = 0 if evicted else 10**9
    body = Conversation("chat").user("My word is XYLOPHONE.").work(30).body()
    view = context.prepare(body, owner="ada-lovelace")
    assert view.recall("xylophone")
    kept = context.prepare(long().body(), owner="bo")

    assert len(context.delete_owner("ada-lovelace").conversations) == 1
    context.observe(view, 1000)  # the reply was still on its way
    with pytest.raises(InputError, match="deleted"):
        view.recall("xylophone")
    assert not context.conversations(owner="ada-lovelace")
    assert kept.recall("vault")
    context.close()
    stored = b"".join(path.read_bytes() for path in tmp_path.iterdir()).lower()
    assert b"xylophone" not in stored
    assert b"ada-lovelace" not in stored


def test_a_deleted_conversation_starts_afresh():
    context, body = Context(budget=2000), long().body()
    view = context.prepare(body)
    context.pin(view, "Order 66 is void.")
    context.delete(view)
    again = context.prepare(body)
    assert again.conversation != view.conversation
    assert "Order 66" not in again.fold.text
