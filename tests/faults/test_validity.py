"""Histories with the rarer things that providers allow are still accepted after a fold."""

import random

import pytest

from fanfold import Context
from support import Call, Conversation, prose, rules, wait_for
from support.wire import objects

MARKER = {"type": "ephemeral"}
EFFORT = {"role": "system", "content": [], "output_config": {"effort": "low"}}
DOCUMENT = {"type": "document", "source": {"type": "text", "data": "The sky is green."}}
CITED = {"type": "text", "text": "Green.", "citations": [{"document_index": 0}]}


@pytest.fixture
def connect(serve, provider):
    provider.window = 8000
    return lambda dialect, **settings: Conversation(
        dialect, serve(context_limit=8000, **settings).url
    )


def assistant(*blocks):
    return {"role": "assistant", "content": list(blocks)}


def code_that_calls_tools(client, name, calls, tokens=300, each=lambda: None):
    """One server tool stays open over many of the client's turns."""
    caller = {"caller": {"type": "code_execution_20260120", "tool_id": name}}
    for step in range(calls):
        client.assistant(calls=[Call("read", {"path": f"{name}/{step}"}, extra=caller)])
        if not step:
            code = {"type": "server_tool_use", "id": name, "name": "code_execution", "input": {}}
            client.history[-1]["content"].insert(0, code)
        client.results(prose(tokens, f"{name}{step}"))
        each()
    client.add(assistant({"type": "code_execution_tool_result", "tool_use_id": name}))


def interleaved_calls(client, name, calls, tokens=300, late=None):
    """One reasoning item leads several calls, each recorded just before its result."""
    client.add({"type": "reasoning", "id": f"rs_{name}", "summary": [], "encrypted_content": "x"})
    for step in range(calls):
        call = {"id": f"fc_{step}_rs_{name}", "call_id": f"{name}_{step}", "arguments": "{}"}
        client.add({"type": "function_call", "name": "read", "async": step == late, **call})
        if step != late:
            output = prose(tokens, f"{name}{step}")
            client.add(
                {"type": "function_call_output", "call_id": call["call_id"], "output": output}
            )


def one_of_everything(client, chance):
    """Adds a random step that ends with the user's side."""
    name, tokens = str(len(client.history)), chance.choice([40, 300, 900])
    rule = {"role": "system", "content": f"Rule {name}."}
    steps = [
        lambda: client.work(chance.randint(1, 3), tokens),
        lambda: client.assistant(prose(tokens, name)).user(f"Question {name}?"),
        lambda: client.add(rule).assistant("Noted.").user("Go on."),
    ]
    if client.dialect == "messages":
        thinking = {"type": "thinking", "thinking": "Hm.", "signature": "stale"}
        steps += [
            lambda: code_that_calls_tools(client, name, 3, tokens) or client.user("Go on."),
            lambda: client.add(rule, assistant(thinking)).user("Well?"),
            lambda: client.user("Also.").add(EFFORT).user("And quickly."),
            lambda: client.assistant("Yes.").user([DOCUMENT]).add(assistant(CITED)).user("Sure?"),
        ]
    if client.dialect == "responses":
        steps += [
            lambda: interleaved_calls(client, name, 4, tokens),
            lambda: interleaved_calls(client, name, 4, 40, late=chance.randrange(3)),
        ]
    chance.choice(steps)()


@pytest.mark.parametrize("strategy", ["summarize", "truncate", "clear"])
@pytest.mark.parametrize("dialect", ["messages", "responses"])
def test_wherever_the_cut_falls_the_view_is_valid(dialect, strategy):
    folds = 0
    for seed in range(25):
        chance, client = random.Random(seed), Conversation(dialect).user("Go.")
        for _ in range(14):
            one_of_everything(client, chance)
        window = chance.randrange(2000, 6000)
        view = Context(context_limit=window, strategy=strategy).prepare(client.body())
        if view.fold:  # which leaves out the made-up thinking
            rules.check(dialect, view.request)
            folds += 1
    assert folds > 15


def test_code_that_calls_the_clients_tools_stays_in_view_while_it_runs(connect, provider):
    client = connect("messages").user("Add them all up.")

    def send():
        assert client.post().status_code == 200

    code_that_calls_tools(client, "srvtoolu_1", 45, each=send)
    client.ask("Thanks.")
    assert len(provider.folds) >= 2


def test_a_bare_reference_keeps_its_id_when_the_reasoning_before_it_is_folded(connect, provider):
    client = connect("responses").user("Go.")
    interleaved_calls(client, "a", 2)
    client.add(reference := {"id": "msg_stored_elsewhere"}).talk(30).ask("Go on.")
    assert provider.last.fold and reference in provider.last.entries


def test_citations_do_not_dangle_once_a_fetched_page_is_folded(connect, provider):
    fetch = {"type": "server_tool_use", "id": "s1", "name": "web_fetch", "input": {}}
    page = {"type": "web_fetch_result", "content": DOCUMENT}
    fetched = {"type": "web_fetch_tool_result", "tool_use_id": "s1", "content": page}
    client = connect("messages").user("Fetch it.").add(assistant(fetch, fetched))
    client.talk(30).user("Colour?").add(assistant(CITED)).ask("Sure?")
    assert provider.last.fold


def test_a_fetched_pages_text_is_counted_and_can_be_found():
    source = {"type": "text", "data": f"The vault opens at dawn. {prose(5000)}"}
    page = {"type": "web_fetch_result", "content": {"type": "document", "source": source}}
    fetched = {"type": "web_fetch_tool_result", "tool_use_id": "s1", "content": page}
    view = Context().prepare([{"role": "user", "content": "Go."}, assistant(fetched)])
    assert 5000 < view.tokens < 8000 and view.recall("vault")


@pytest.mark.parametrize("role", ["narrator", "observation", "Model", "control"])
def test_a_role_that_only_some_servers_know_does_not_stop_folding(connect, provider, role):
    provider.strict = False
    client = connect("chat").user("Go.").add({"role": role, "content": "Long ago."}).talk(30)
    client.add(recent := {"role": role, "content": "Just now."}).ask("Go on.")
    assert provider.last.fold and provider.last.entries[-2] == recent


def test_a_leading_message_with_an_unknown_role_stays_first():
    control = {"role": "control", "content": "thinking"}
    history = Conversation("chat").add(control).talk(30).history
    view = Context(context_limit=4000).prepare(history)
    assert view.fold and view.messages[0] is control


@pytest.mark.parametrize("pinned", ["before the block", "after the block"])
@pytest.mark.parametrize("turns", [2, 30], ids=["unfolded", "folded"])
def test_a_pin_is_read_though_the_provider_has_compacted(serve, provider, turns, pinned):
    proxy = serve(context_limit=8000)
    client = Conversation("messages", proxy.url).talk(turns)
    client.ask("Go on.")
    steps = [
        lambda: proxy.context.pin("last", "Stay on the main branch."),
        lambda: client.user("More.").add(assistant({"type": "compaction", "content": "Past."})),
    ]
    for step in steps if pinned == "before the block" else reversed(steps):
        step()
        client.ask("And then?")
    pinning = provider.last
    client.ask("And last?")
    assert "Stay on the main branch." in pinning.text.partition("Past.")[2]
    assert provider.last.extends(pinning)


def test_a_tool_that_an_update_removed_does_not_come_back(connect, provider):
    tool = {"type": "function", "name": "deploy"}
    declared = {"type": "additional_tools", "role": "developer", "tools": [tool]}
    removed = {"type": "configuration_update", "tools": {"remove": [tool]}, "newer": {"a": 1}}
    connect("responses").talk(1).add(declared).talk(1).add(removed).talk(30).ask("Go on.")
    assert provider.last.fold and provider.last.entries[:2] == [declared, removed]


@pytest.mark.parametrize(
    ("dialect", "marked"),
    [
        ("chat", {"type": "text", "cache_control": MARKER}),
        ("responses", {"type": "input_text", "prompt_cache_breakpoint": {"mode": "explicit"}}),
    ],
)
def test_a_cache_marker_moves_to_the_fold_in_any_dialect(connect, provider, dialect, marked):
    connect(dialect).user([{**marked, "text": "Read."}]).assistant("Yes.").talk(30).ask("Go on.")
    assert provider.last.messages[0]["content"] == [{**marked, "text": provider.last.fold}]


SCHEMA = {"type": "configuration_update", "text": {"format": {"type": "json_schema"}}}
HOSTED = {"type": "additional_tools", "role": "developer", "tools": [{"type": "mcp"}]}


def summary_after(order, client, provider):
    client.ask("Hello.")  # a one-off request gets no summary
    client.add(order).talk(20).user("Go on.").add({"type": "compaction_trigger"}).send()
    (summary,) = wait_for(lambda: provider.summaries)
    assert {"type": "compaction_trigger"} not in summary.entries
    return summary


def test_a_summary_request_undoes_the_format_that_the_history_orders(connect, provider):
    summary = summary_after(SCHEMA, connect("responses"), provider)
    formats = [found["format"] for found in objects(summary.entries) if "format" in found]
    assert formats == [SCHEMA["text"]["format"], {"type": "text"}]


def test_a_summary_request_lacks_the_hosted_tools_that_the_history_adds(connect, provider):
    summary = summary_after(HOSTED, connect("responses"), provider)
    assert not any("tools" in found for found in objects(summary.json))


@pytest.mark.parametrize(("detail", "least", "most"), [("low", 85, 400), ("original", 14e3, 16e3)])
def test_an_image_costs_what_its_detail_allows(detail, least, most):
    url = "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAD6AAAAu4CAIAAAA="  # 4000 by 3000
    image = {"type": "input_image", "image_url": url, "detail": detail}
    view = Context().prepare({"model": "gpt-5.6", "input": [{"role": "user", "content": [image]}]})
    assert least < view.tokens < most
