"""What a fold draws from tool output arrives inside a tool's result."""

import copy
import itertools

import pytest

import fanfold
from support import Call, Conversation, error, png, prose, rules
from support.provider import RECORD
from support.wire import objects, results, text_of

FINDING = "PRINTED"  # opens each line of tool output
REQUEST = "Find out where the gateway listens."
SAFEGUARDS = {"safeguards": [{"type": "dangerous_tool_use"}]}


def printed(step):
    return "\n".join(f"{FINDING} {line}" for line in prose(250, step).splitlines())


def begin(client):
    client.user(REQUEST)
    for step in range(30):
        client.tool("bash", {"command": f"probe {step}"}, printed(step))
    return client


def outside_results(request):
    """All the text of a request that is in no tool's result."""
    entries = copy.deepcopy(request.entries)
    for result in list(results(entries)):
        result.clear()
    return text_of(entries)


def call_ids(entries):
    named = (found.get("call_id") or found.get("id") for found in objects(entries))
    return {name for name in named if str(name).startswith(("call", "toolu"))}


def assert_carried(request, history):
    assert FINDING in request.record and FINDING not in outside_results(request)
    assert REQUEST in request.opening and "fold-" in request.opening
    assert call_ids(request.entries) <= call_ids(history), "an invented call"
    (carrier,) = (text for text in map(text_of, results(request.entries)) if RECORD in text)
    assert carrier.partition(RECORD)[0] in map(text_of, results(history))


TAILS = {
    "results": lambda client: client,
    "one long result": lambda client: client.work(1, 1400),
    "parallel results": lambda client: client.assistant(
        calls=[Call("read", {"path": f"{n}.txt"}) for n in range(3)]
    ).results(*(prose(500, n) for n in range(3))),
    "a reply and a request": lambda client: client.assistant("Found.").user("Thanks."),
    "a long reply and a request": lambda client: client.assistant(prose(500)).user(prose(1500)),
    "a chat": lambda client: client.assistant("Found.").talk(6).user("Thanks."),
    "a request and results": lambda client: (
        client.assistant(prose(400)).user("More.").work(1, 1200)
    ),
    "a picture": lambda client: client.assistant("Found.").user("This?", png(8, 8)),
    "a system message": lambda client: (
        client.assistant("Found.").user("Thanks.").add({"role": "system", "content": "Be brief."})
    ),
    "a call that is too large": lambda client: client.tool(
        "write", {"path": "big.txt", "content": f"{FINDING} {prose(9000)}"}, "Written."
    ),
}


@pytest.mark.parametrize("tail", TAILS)
def test_tool_output_stays_inside_a_result_before_every_tail(client, provider, dialect, tail):
    if dialect == "chat":
        provider.rules.append(rules.mistral)
    TAILS[tail](begin(client))
    history = list(client.history)
    client.send()
    assert_carried(provider.last, history)
    client.ask("Go on.")
    first, second = provider.requests
    assert second.extends(first)


def test_an_answered_exchange_in_the_tail_costs_nothing(client, provider):
    history = list(begin(client).history)
    client.send()
    _, *rest = provider.last.messages
    assert text_of(rest).replace(provider.last.record, "") == text_of(history[-len(rest) :])


def test_the_newest_result_stays_as_it_is_where_a_small_exchange_will_do(client, provider):
    newest = begin(client).tool("bash", {"command": "true"}, "ok").work(1, 1400).history[-1]
    client.send()
    assert provider.last.messages[-1] == newest
    assert f"ok{provider.last.record}" in map(text_of, results(provider.last.entries))


def test_where_every_result_is_large_one_is_shortened_to_carry(client, provider):
    client.user(REQUEST).work(4, 2500).assistant("Found.").ask("Thanks.")
    assert provider.last.record and provider.last.tokens < 4800


def test_the_carrier_has_the_reasoning_that_the_tail_has(connect, provider):
    client = connect("chat").user("Look around.").tool("bash", {"command": "true"}, "ok")
    client.assistant("Seen.").user(REQUEST)
    for step in range(6):
        client.tool("read", {"path": f"{step}.txt"}, prose(1400, step))
        client.history[-2]["reasoning_content"] = "Next."
    client.send()
    calls = [message for message in provider.last.messages if message.get("tool_calls")]
    assert provider.last.record and all(message.get("reasoning_content") for message in calls)


def test_thinking_stays_valid_under_a_carrier_whose_marker_moves(connect, provider):
    client = connect("messages").user(REQUEST)
    client.cache = True
    client.loop(provider, 16, 1400, thinking="Next")
    assert len(provider.folds) > 2 and provider.last.record
    for earlier, later in itertools.pairwise(provider.requests):
        assert later.extends(earlier) == (later.fold == earlier.fold)


def test_a_marker_from_before_the_cut_covers_the_whole_fold(connect, provider):
    client = begin(connect("messages"))
    client.history[2]["content"][0]["cache_control"] = {"type": "ephemeral"}
    client.send()
    (marked,) = (found for found in objects(provider.last.entries) if "cache_control" in found)
    assert text_of(marked).endswith(provider.last.record)


def test_a_result_gives_the_same_text_as_a_string_and_as_a_block(connect, provider):
    client = connect("chat").user(REQUEST).work(6, 1400)
    marked = client.fork()
    marked.history[-1]["content"] = [{"type": "text", "text": client.history[-1]["content"]}]
    marked.send()
    client.send()
    assert provider.last.record and provider.last.extends(provider.requests[0])


UNFIT = {
    "a reference": ({}, [{"type": "tool_reference", "tool_name": "bash"}]),
    "a search result": (
        {},
        [{"type": "search_result", "source": "a", "title": "A", "content": []}],
    ),
    "an answer to code": ({"caller": {"type": "code_execution_20260120"}}, "ok"),
}


@pytest.mark.parametrize("kind", UNFIT)
def test_some_results_never_carry(connect, provider, kind):
    extra, content = UNFIT[kind]
    client = begin(connect("messages")).work(1, 1400)
    client.assistant(calls=[Call("find", {}, "toolu_unfit", extra)]).results(content)
    unfit = client.history[-1]
    client.assistant("Found.").ask("Thanks.")
    assert provider.last.record and unfit in provider.last.messages


def test_an_answer_from_the_user_never_carries(connect, provider):
    client = begin(connect("messages")).work(1, 1400)
    client.tool("AskUserQuestion", {}, 'User has answered your question: "Deploy?"="Yes"')
    answer = client.history[-1]
    client.assistant("Found.").ask("Thanks.")
    assert provider.last.record and answer in provider.last.messages


def test_a_shell_output_carries_after_what_it_printed(connect, provider):
    client = connect("responses").user(REQUEST)
    for step in range(24):
        shown = {"stdout": prose(300, step), "stderr": "", "outcome": {"type": "exit"}}
        client.add(
            {"type": "shell_call", "call_id": f"c{step}", "action": {"commands": ["ls"]}},
            {"type": "shell_call_output", "call_id": f"c{step}", "output": [shown]},
        )
    client.send()
    outputs = [result["output"] for result in results(provider.last.entries)]
    assert RECORD in outputs[0][0]["stdout"] and all(len(output) == 1 for output in outputs)


def called_by_code(client):
    """A history whose tools only answer the provider's code, so that nothing can carry."""
    for found in objects(begin(client).history):
        if found.get("type") == "tool_use":
            found["caller"] = {"type": "code_execution_20260120"}
    return client


def test_without_a_carrier_the_fold_is_one_user_message(connect, provider):
    called_by_code(connect("messages")).send()
    assert FINDING in provider.last.opening and not provider.last.record


@pytest.mark.parametrize("from_the_start", [True, False])
def test_a_safety_check_finds_no_tool_output_in_the_user_role(connect, provider, from_the_start):
    client = called_by_code(connect("messages"))
    client.send(**SAFEGUARDS if from_the_start else {})
    client.ask("Go on.", **SAFEGUARDS)
    client.ask("And on.", **SAFEGUARDS)
    assert REQUEST in provider.last.opening and FINDING not in provider.last.fold
    assert len(provider.folds) == (1 if from_the_start else 2)


def test_with_a_carrier_a_safety_check_costs_no_tool_output(connect, provider):
    client = begin(connect("messages"))
    client.send(**SAFEGUARDS)
    assert_carried(provider.last, client.history)


def test_after_any_refusal_of_a_carrier_the_fold_is_one_user_message(client, provider, dialect):
    provider.default = lambda request: (
        error(dialect, 400, "A result is too odd.") if request.record else "Done."
    )
    begin(client).send()
    client.ask("Go on.")
    refused, second, third = provider.requests
    assert refused.record and FINDING in second.opening and third.extends(second)


def test_a_refusal_for_another_reason_does_not_cost_the_carrier(client, provider, dialect):
    provider.default = lambda request: (
        error(dialect, 400, "No such option.") if "odd" in request.json else "Done."
    )
    response = begin(client).post(odd=True)
    assert response.status_code == 400 and "No such option." in response.text
    client.send()
    assert_carried(provider.last, client.history)


def test_mistral_gets_a_user_message_where_no_reply_fits_after_the_carrier(connect, provider):
    provider.rules.append(rules.mistral)
    begin(connect("chat")).assistant(prose(3000)).ask("Thanks.")
    assert provider.invalid.pop() == "Unexpected role 'user' after role 'tool'"
    assert FINDING in provider.last.opening and provider.last.status == 200


def test_a_pin_keeps_one_carrier(serve, provider, dialect):
    proxy = serve(context_limit=8000)
    client = begin(Conversation(dialect, proxy.url)).work(1, 1400)
    client.send()
    proxy.context.pin("last", "Use tabs.")
    client.ask("Go on.")
    assert "Use tabs." in provider.last.opening
    assert_carried(provider.last, client.history)


@pytest.mark.parametrize("ending", [[], ["Found.", "Thanks."], [prose(500), prose(1500)]])
def test_ollama_gets_the_record_after_the_last_of_parallel_results(ending):
    messages = [{"role": "user", "content": REQUEST}]
    for step in range(16):
        calls = [{"function": {"name": "read", "arguments": {"path": f"{step}/{n}"}}} for n in "ab"]
        messages.append({"role": "assistant", "content": "", "tool_calls": calls})
        for n in "ab":
            messages.append({"role": "tool", "tool_name": "read", "content": prose(250, (step, n))})
    messages += [{"role": r, "content": t} for r, t in zip(("assistant", "user"), ending)]  # noqa: B905
    with fanfold.Context(archive=None, context_limit=8000) as context:
        view = context.prepare(messages)
    opening, call, first, carrier, *_ = view.messages
    true_result, _, record = carrier["content"].partition(RECORD)
    at = messages.index(call)
    assert [first, {**carrier, "content": true_result}] == messages[at + 1 : at + 3]
    assert view.fold.text == opening["content"] + RECORD + record


def test_a_view_is_measured_with_its_record_once(dialect, provider):
    client = begin(Conversation(dialect, provider.url)).work(1, 1400)
    with fanfold.Context(archive=None, context_limit=8000) as context:
        view = context.prepare(client.body(), dialect=dialect)
    client.post(**view.request)
    assert provider.last.fold == view.fold.text
    assert view.tokens == pytest.approx(provider.last.tokens * view.scale, rel=0.1)


def deferring(client, *names):
    deferred = [{"name": name, "input_schema": {}, "defer_loading": True} for name in names]
    client.fields["tools"], client.tools = client.body()["tools"] + deferred, None
    return client


def loaded(request):
    return [f["tool_name"] for f in objects(request.entries) if f.get("type") == "tool_reference"]


def test_a_tool_that_a_search_loaded_stays_loaded(connect, provider):
    client = deferring(connect("messages"), "WebFetch", "CronList").user(REQUEST)
    for name in ("WebFetch", "CronList", "WebFetch"):
        client.assistant(calls=[Call("ToolSearch", {"query": name}), Call("read", {"path": name})])
        client.results([{"type": "tool_reference", "tool_name": name}], prose(1300, name))
        client.history[-1]["content"].append({"type": "text", "text": "Tool loaded."})
    client.loop(provider, 40, thinking="Next")
    assert len(provider.folds) > 2 and loaded(provider.last) == ["CronList", "WebFetch"]


def test_a_tool_that_the_providers_search_loaded_stays_loaded(connect, provider):
    client = deferring(connect("messages"), "weather").user(REQUEST)
    client.assistant(calls=[Call("weather", {})])
    found = {"tool_references": [{"type": "tool_reference", "tool_name": "weather"}]}
    client.history[-1]["content"][:0] = [
        {"type": "server_tool_use", "id": "s1", "name": "tool_search_tool_regex", "input": {}},
        {"type": "tool_search_tool_result", "tool_use_id": "s1", "content": found},
    ]
    client.results("Rain.").work(30).send()
    assert provider.last.record and loaded(provider.last) == ["weather"]


def test_the_mode_and_the_skills_stay_whole_among_many_reminders(client, provider):
    def say(text):
        client.user("Go on.").add({"role": "system", "content": text}).work(1)

    skills = f"<skills_instructions>\n{prose(2200)}\n</skills_instructions>"
    say("<collaboration_mode>Plan only.</collaboration_mode>")
    say(skills)
    say("<collaboration_mode>Edit freely.</collaboration_mode>")
    for step in range(20):
        say(f"Reminder {step}. {prose(100, step)}")
    client.send()
    assert provider.last.fold and skills in provider.last.text
    assert "Edit freely." in provider.last.text and "Plan only." not in provider.last.text
