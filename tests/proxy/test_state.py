"""Settings that live in the history outlive the cut, and provider-side state is left alone."""

import pytest

from support import Call, Conversation, Reply, prose
from support.conversation import http
from support.wire import objects, text_of

MARKER = {"type": "ephemeral"}


def of_type(request, kind):
    return [found for found in objects(request.entries) if found.get("type") == kind]


def function(name):
    return {"type": "function", "name": name, "parameters": {"type": "object"}}


@pytest.mark.parametrize("ending", ["question", "tool loop", "long question"])
def test_system_messages_are_restated_in_order(client, provider, dialect, ending):
    role = "system" if dialect == "messages" else "developer"
    for rule in ("RULE ONE", "RULE TWO"):
        client.user("Note this.").add({"role": role, "content": rule}).assistant("Noted.")
    client.talk(30).user(prose(2500) if ending == "long question" else "Go on.")
    client.loop(provider, 40 if ending == "tool loop" else 2, 300)
    for request in provider.requests:
        restated = [text_of(entry) for entry in request.entries if entry.get("role") == role]
        assert request.fold and restated == ["RULE ONE", "RULE TWO"]


def test_a_reminder_on_every_turn_does_not_fill_the_window(client, provider, dialect):
    reminder = {"role": "system", "content": f"Remember the plan. {prose(120)}"}
    for turn in range(90):
        client.user(f"Question {turn}?").add(reminder).assistant(prose(100, turn))
    client.ask("Go on.")
    assert reminder in provider.last.entries and provider.last.tokens < 5500


def test_a_system_message_may_be_last(connect, provider):
    effort = {"role": "system", "content": [], "output_config": {"effort": "low"}}
    client = connect("messages")
    for turn in range(40):
        provider.script(prose(400, turn))
        client.user(f"Question {turn}?").add(effort).send()
        assert provider.last.entries[-1] == effort
    assert len(provider.folds) >= 2


def test_tool_changes_and_effort_survive_but_expired_text_does_not(connect, provider):
    definition = {"name": "deploy", "input_schema": {"type": "object"}}
    added = {"type": "tool_addition", "tool": {"type": "tool_definition", "definition": definition}}
    removed = {"type": "tool_removal", "tool": {"type": "tool_reference", "name": "deploy"}}
    client = connect("messages")
    for message in (
        {"content": [added], "output_config": {"effort": "high"}},
        {"content": "FOR ONE TURN", "clear_at": "next_user_message"},
        {"content": [removed]},
        {"content": [added]},
    ):
        client.user("Next.").add({"role": "system", **message}).assistant("Yes.")
    client.talk(30).ask("Go on.")
    request = provider.last
    changes = [found for found in objects(request.entries) if found in (added, removed)]
    assert request.fold and changes[-1] == added and "FOR ONE TURN" not in request.text
    assert {"effort": "high"} in objects(request.entries)


def test_a_signed_compaction_block_is_first_or_taken_into_the_fold(connect, provider):
    block = {"type": "compaction", "content": "The port is 8443.", "signature": "c2ln"}
    client = connect("messages").add({"role": "assistant", "content": [block]})
    client.talk(30).ask("Go on.")
    assert provider.last.fold and "The port is 8443." in provider.last.text


def test_tools_declared_in_a_folded_compaction_block_survive(connect, provider):
    definition = {"name": "deploy", "input_schema": {"type": "object"}}
    added = {"type": "tool_addition", "tool": {"type": "tool_definition", "definition": definition}}
    block = {"type": "compaction", "content": "Past.", "signature": "s", "tool_changes": [added]}
    client = connect("messages").add({"role": "assistant", "content": [block]})
    client.talk(30).ask("Go on.")
    assert provider.last.fold and added in objects(provider.last.entries)


def test_what_precedes_a_threshold_compaction_block_is_not_counted(connect, provider):
    provider.window = None
    block = {"type": "compaction", "content": "All that came before."}
    client = connect("messages").talk(30).user("Go on.")
    client.add({"role": "assistant", "content": [block, {"type": "text", "text": "Yes."}]})
    client.ask("More.")
    assert not provider.last.fold
    client.user("Work.").loop(provider, 25)
    assert "All that came before." in provider.last.fold
    assert not any(r.fold and of_type(r, "compaction") for r in provider.requests)


def test_a_server_tool_stays_with_its_result_in_a_later_message(connect, provider):
    client = connect("messages").user("Search.")
    for step in range(14):
        search = {"type": "server_tool_use", "id": f"s{step}", "name": "web_search", "input": {}}
        found = {"type": "web_search_tool_result", "tool_use_id": f"s{step}", "content": []}
        client.assistant(calls=[Call("read", {"path": str(step)})])
        client.history[-1]["content"].insert(0, search)
        client.results(prose(900, step)).add({"role": "assistant", "content": [found]})
        client.ask("Go on.")
        client.user("Search again.")
    assert len(provider.folds) >= 2


def test_a_running_call_is_carried_until_its_last_result(connect, provider):
    result = {"type": "tool_result", "tool_use_id": "slow", "content": "started"}
    client = connect("messages").user("Build.").assistant(calls=[Call("bash", {}, "slow")])
    client.add({"role": "user", "content": [{**result, "status": "running"}]})
    client.loop(provider, 45).assistant("Waiting.")
    client.add({"role": "user", "content": [{**result, "content": "built"}]}).send()
    assert len(provider.folds) >= 2 and provider.last.messages[-1] == client.history[-2]
    client.user("Go on.").loop(provider, 25)
    assert b'"slow"' not in provider.last.raw


def test_an_async_call_is_carried_until_its_output(connect, provider):
    client = connect("responses").user("Build.")
    client.assistant(calls=[Call("bash", {}, "slow", {"async": True})], thinking="Start it.")
    client.user("Meanwhile, read.").loop(provider, 45)
    client.add({"type": "function_call_output", "call_id": "slow", "output": "built"}).send()
    assert len(provider.folds) >= 2


def test_citations_do_not_dangle_once_their_document_is_folded(connect, provider):
    document = {"type": "document", "source": {"type": "text", "data": "The sky is green."}}
    cited = {"type": "text", "text": "Green.", "citations": [{"document_index": 0}]}
    client = connect("messages").user([document, {"type": "text", "text": "Read this."}])
    client.assistant("Read.").talk(30).user("Colour?")
    client.add({"role": "assistant", "content": [cited]}).ask("Sure?")
    assert provider.last.fold and "Green." in text_of(provider.last.messages[1:])


def test_cache_markers_move_without_making_a_new_fold(connect, provider):
    client = connect("messages")
    client.cache = True
    client.user("Go.").loop(provider, 45, thinking="Hm.")
    assert 2 <= len(provider.folds) <= 4
    for request in provider.requests:
        assert request.json["system"][-1]["cache_control"] == MARKER
        assert request.entries[-1]["content"][-1]["cache_control"] == MARKER


def test_a_fold_never_adds_a_fifth_marker_or_disorders_their_lifetimes(connect, provider):
    def marked(text, **more):
        return [{"type": "text", "text": text, "cache_control": {**MARKER, **more}}]

    client = connect("messages").user(marked("First.", ttl="1h")).assistant("Yes.")
    client.system = marked("Instructions.", ttl="1h")
    client.talk(30).user(marked("Last.")).send(cache_control=MARKER)
    assert provider.last.fold


def test_no_marker_is_added_for_a_client_that_sets_none(connect, provider):
    connect("messages").talk(30).ask("Go on.")
    assert provider.last.fold and b"cache_control" not in provider.last.raw


def test_tools_declared_in_the_history_are_declared_again(connect, provider):
    opening, later = (
        {"type": "additional_tools", "role": "developer", "tools": [function(name)]}
        for name in ("first", "second")
    )
    search = {"type": "tool_search_call", "call_id": "t1", "execution": "client", "arguments": {}}
    found = {"type": "tool_search_output", "call_id": "t1", "tools": [function("third")]}
    listing = {"type": "mcp_list_tools", "id": "l1", "server_label": "docs", "tools": []}
    client = connect("responses").add(opening).talk(1).add(later).user("Find a tool.")
    client.add(search, found, listing).user("Use it.").loop(provider, 45)
    state = [opening, later, search, found, listing]
    assert len(provider.folds) >= 2
    assert all([e for e in r.entries if e in state] == state for r in provider.requests)


def test_configuration_updates_are_merged_into_one_before_a_user_message(connect, provider):
    client = connect("responses").talk(1)
    for update in (
        {"reasoning": {"effort": "low"}, "tools": {"add": [function("a"), function("b")]}},
        {"text": {"format": {"type": "text"}}},
        {"reasoning": {"effort": "high"}, "tools": {"add": [function("c")]}},
    ):
        client.add({"type": "configuration_update", **update}).talk(1)
    client.talk(30).ask("Go on.")
    (merged,) = of_type(provider.last, "configuration_update")
    assert merged["reasoning"] == {"effort": "high"} and merged["text"]["format"]["type"] == "text"
    assert [tool["name"] for tool in merged["tools"]["add"]] == ["a", "b", "c"]
    assert provider.last.entries[provider.last.entries.index(merged) + 1]["role"] == "user"


def test_only_the_newest_compaction_item_is_kept_and_never_counted_as_text(connect, provider):
    old, new = ({"type": "compaction", "encrypted_content": n * 90_000} for n in "AB")
    client = connect("responses").talk(1).add(old).talk(1).add(new)
    client.ask("Go on.")
    assert not provider.last.fold
    client.talk(30).ask("More.")
    assert provider.last.fold and of_type(provider.last, "compaction") == [new]
    assert provider.last.entries[0] == new


def test_an_item_reference_is_never_folded_away(connect, provider):
    reference = {"id": "msg_stored_elsewhere"}
    connect("responses").user("Go.").add(reference).talk(30).ask("Go on.")
    assert reference in provider.last.entries


@pytest.mark.parametrize(
    ("dialect", "suffix", "fields", "last"),
    [
        ("messages", "/count_tokens", {}, []),
        ("messages", "", {"compaction": {"type": "summarize"}}, []),
        ("messages", "", {"resumption": {"type": "enabled", "token": "t"}}, []),
        ("messages", "", {"fallback_credit_token": "t"}, []),
        ("responses", "/input_tokens", {}, []),
        ("responses", "/compact", {}, []),
        ("responses", "", {"context_management": [{"type": "compaction"}]}, []),
        ("responses", "", {}, [{"type": "compaction_trigger"}]),
    ],
)
def test_some_requests_use_a_fold_but_start_none(client, provider, suffix, fields, last):
    provider.window = None
    client.talk(30).user("Go on.")
    special = client.fork().add(*last)
    assert special.post(suffix, **fields).status_code == 200
    assert provider.last.json == special.body(**fields)
    client.send()
    special = client.talk(30).user("More.").fork().add(*last)
    assert special.post(suffix, **fields).status_code == 200
    assert len(provider.folds) == 1 and provider.last.fold
    assert provider.last.entries[-1] == special.history[-1]


@pytest.mark.parametrize("field", ["previous_response_id", "conversation"])
def test_a_history_held_by_the_provider_passes_through_with_one_notice(
    connect, provider, logged, field
):
    provider.window = None
    url = connect("responses").url
    for turn in range(3):
        client = Conversation("responses", url, **{field: f"stored_{turn}"}).talk(30).user("On.")
        assert client.post().status_code == 200
        assert provider.last.json == client.body()
    assert len(logged("previous_response_id")) == 1


def test_a_thread_is_turned_back_into_a_whole_history_when_a_fold_is_due(connect, provider):
    client = connect("messages").talk(2).user("Go on.")
    reply = client.post(thread={"type": "create"}).json()
    for turn in range(30):
        provider.script(Reply(prose(400, turn)))
        thread = {"type": "continue", "previous_message_id": reply["id"]}
        step = Conversation("messages", client.url, system="", tools={}, thread=thread)
        provider.scale = 1 + 45 * (turn + 2)  # the provider counts the whole thread
        provider.window = None
        response = step.user("Go on.").post()
        if response.status_code != 200:
            break
        reply = response.json()
    code = response.json()["error"]["details"]["error_code"]
    assert (response.status_code, code) == (404, "thread_not_found") and turn > 0


def test_a_string_as_input_is_a_message(connect, provider):
    body = b'{"model": "gpt-5.5", "input": "Hello."}'
    assert http.post(connect("responses").url + "/v1/responses", content=body).is_success
    assert provider.last.raw == body


@pytest.mark.parametrize("kind", ["search_result_location", "web_search_result_location"])
def test_citations_do_not_dangle_once_their_search_results_are_folded(connect, provider, kind):
    cited = {"type": "text", "text": "Green.", "citations": [{"type": kind}]}
    client = connect("messages").talk(30).user("Colour?")
    client.add({"role": "assistant", "content": [cited]}).ask("Sure?")
    assert provider.last.fold
    assert provider.last.entries[-2]["content"] == [{"type": "text", "text": "Green."}]


def test_a_call_does_not_name_reasoning_that_was_folded(connect, provider):
    client = connect("responses").user("Go.")
    client.add({"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "x"})
    for step in range(40):  # parallel calls, each recorded just before its result
        call = {"type": "function_call", "id": f"fc_{step}_rs_1", "call_id": f"call_{step}"}
        client.add({**call, "name": "read", "arguments": "{}"}).results(prose(300, step))
    client.send()
    first = provider.last
    client.ask("And now?")
    assert first.fold and provider.last.extends(first)


def test_a_pin_leaves_a_signed_compaction_block_first(serve, provider):
    block = {"type": "compaction", "content": "The port is 8443.", "signature": "c2ln"}
    proxy = serve()
    client = Conversation("messages", proxy.url).add({"role": "assistant", "content": [block]})
    client.ask("Go on.")
    proxy.context.pin("last", "Stay on the main branch.")
    client.ask("And then?")
    assert provider.last.entries[0]["content"] == [block]
    assert "Stay on the main branch." in provider.last.text
