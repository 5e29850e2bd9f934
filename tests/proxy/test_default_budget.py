"""The default budget takes only tool traffic that the model has answered."""

import base64
import json
from itertools import pairwise

import pytest

from support import Conversation, wire
from support.replies import Call
from support.text import png, prose

HEADER = "x-fanfold-left-out"
SMALL = {"small": {"context_limit": 8_000}}


@pytest.fixture
def start(serve, dialect, logged):
    """`start(**settings)` is a conversation with a model whose window is near a million."""
    return lambda **settings: Conversation(dialect, serve(**settings).url)


def clauses(number):
    return "\n".join(f"Clause {at}: {prose(100, at)}" for at in range(number))


def pdf(client, text):
    data = base64.b64encode(b"%PDF-1.4\n1 0 obj << /Type /Page >> endobj\n%%EOF").decode()
    file = {"filename": "lease.pdf", "file_data": f"data:application/pdf;base64,{data}"}
    source = {"type": "base64", "media_type": "application/pdf", "data": data}
    block = {
        "chat": {"type": "file", "file": file},
        "responses": {"type": "input_file", **file},
        "messages": {"type": "document", "source": source},
    }[client.dialect]
    return client.add({"role": "user", "content": [block, client._text(text)]})


def examples(client, number):
    for at in range(number):
        client.user(f"Review {at}: {prose(380, at)}").assistant(f"Label {at % 3}")
    return client


def results(client, number, tokens):
    client.assistant(calls=[Call("read", {"path": f"sheet_{at}.csv"}) for at in range(number)])
    outputs = [
        f"{prose(tokens // 2, at)}\nTotal {at}\n{prose(tokens // 2)}" for at in range(number)
    ]
    client.results(*outputs)
    return outputs


def long_work(client):
    return client.work(30, tokens=5_000)


def sent_whole(client, provider):
    response = client.post()
    return provider.last.messages == client.history and HEADER not in response.headers


def sent_folded(client, provider):
    response = client.post()
    assert response.status_code == 200 and provider.last.fold and HEADER not in response.headers
    return provider.last


ALONE = {
    "a document, then a question": lambda c: c.user(clauses(1_500)).user("Which clause ends it?"),
    "example pairs": lambda c: examples(c, 400).user("Review: fine."),
    "unanswered results": lambda c: results(c.user("Add up the totals."), 100, 1_500),
    "questions about a PDF": lambda c: (
        pdf(c, "Read it.").assistant("Yes.").talk(66, 2_400).user("?")
    ),
    "a chat": lambda c: c.talk(1_489, 100).user("And then?"),
    "a chat with one call": lambda c: (
        c.user("Hi").work(1).assistant("Hi").talk(80, 2_000).user("?")
    ),
}


@pytest.mark.parametrize("shape", ALONE)
def test_without_old_tool_traffic_a_request_is_left_alone(start, provider, logged, shape):
    ALONE[shape](client := start())
    assert sent_whole(client, provider)
    client.send()
    if shape != "unanswered results":
        assert sent_whole(client.user("Go on."), provider)
        assert not provider.summaries and not logged("compacted")


def test_results_are_folded_once_they_are_answered(start, provider):
    results(client := start().user("Add up the totals."), 100, 1_500)
    client.send()
    assert sent_folded(client.user("Thanks."), provider).tokens < 40_000


@pytest.mark.parametrize("then", ["", "Leave out the second sheet."])
@pytest.mark.parametrize("folded_before", [False, True])
def test_unanswered_results_stay_whole_in_a_fold(start, provider, folded_before, then):
    client = long_work(start().user("Go."))
    if folded_before:
        client.send()
        client.user("Go on.").work(30, tokens=5_000)
    outputs = results(client, 100, 1_500)
    sent = sent_folded(client.user(then) if then else client, provider)
    assert all(output in sent.text for output in outputs) and sent.tokens < 190_000
    assert len(provider.folds) == 1 + folded_before


def test_a_paste_amid_the_work_outlasts_each_fold(start, provider):
    client, paste = start().user("Go.").work(3).assistant("Done."), clauses(1_500)
    client.user(paste)
    for _ in range(2):
        sent = sent_folded(client.work(100, tokens=1_500), provider)  # enough to repay a fold
        assert paste in sent.text and "file_" in sent.record and sent.tokens < 200_000
    assert len(provider.folds) == 2


def test_a_paste_that_the_client_relays_in_a_result_stays_whole(serve, provider):
    client, paste = Conversation("chat", serve().url).user("Go."), clauses(900)
    said = f"The user sent a new message while you were working:\n{paste}"
    client.tool("bash", {"command": "make"}, f"ok\n<system-reminder>\n{said}\n</system-reminder>")
    assert paste in sent_folded(long_work(client), provider).record


def test_attachments_stay_attachments(start, provider):
    client = pdf(start(), "Check the lease.").work(3).assistant("Done.")
    client.user("Make it look like this.", png(40, 30)).work(3).assistant("Done.")
    attached = [entry for entry in client.history if entry.get("role") == "user"]
    attached = [entry for entry in attached if "base64" in json.dumps(entry)]
    client.user("Now run the tests.")
    for _ in range(2):
        sent = sent_folded(long_work(client), provider)
        assert sent.messages[:2] == attached and sent.tokens < 40_000
        assert sent.opening.index("stands whole above") < sent.opening.index("Now run the tests.")
    assert len(provider.folds) == 2


def test_a_picture_that_the_user_adds_to_results_stays(serve, provider):
    client = Conversation("messages", serve().url).user("Go.").work(3)
    client.history[-1]["content"] += [client._text("Like this."), client._image(png(40, 30))]
    message = client.history[-1]
    assert message in sent_folded(long_work(client), provider).kept


def test_a_tools_pictures_are_tool_traffic(serve, provider):
    client = Conversation("messages", serve().url).user("Go.")
    for at in range(30):
        client.tool(
            "read", {"path": f"{at}.png"}, [client._text(prose(5_000)), client._image(png(9, 9))]
        )
    assert json.dumps(sent_folded(client, provider).json).count("base64") <= 2


@pytest.mark.parametrize("number", [1, 200])
def test_examples_stay_pairs_when_tools_follow(start, provider, number):
    pairs = list((client := examples(start(), number)).history)
    client.user("Label the files.")
    for _ in range(2):
        sent = sent_folded(long_work(client), provider)
        assert sent.messages[: len(pairs)] == pairs and "Label the files." in sent.opening
    assert len(provider.folds) == 2
    client.loop(provider, 1).post()
    assert provider.last.extends(sent)


def test_pairs_with_thinking_and_cache_markers_stay_valid(start, provider):
    client = start().user("One.").assistant("1", thinking="Easy.")
    client.user("Two.").assistant("2", thinking="Easy too.").user("Go.")
    client.cache = True
    long_work(client).loop(provider, 2, thinking="Next.")
    said = [wire.text_of(entry) for entry in provider.last.messages if entry.get("role") == "user"]
    assert said[:3] == ["One.", "Two.", provider.last.opening]


def test_without_a_ledger_the_users_messages_stay_messages(start, provider):
    client = start(ledger=False).user("Go.").work(2).assistant("Done.").user("Now the tests.")
    for _ in range(2):
        long_work(client).send()
        said = [wire.text_of(entry) for entry in provider.last.messages[:2]]
        assert said == ["Go.", "Now the tests."] and provider.last.tokens < 20_000


@pytest.mark.parametrize("more_work", [0, 5])
def test_a_chat_amid_the_work_stays_a_chat(start, provider, more_work):
    client = long_work(start().user("Go.")).assistant("Done.")
    begins = len(client.history)
    chat = client.talk(20, 1_000).history[begins:]
    sent = sent_folded(client.user("Go on.").work(more_work, 2_000), provider)
    at = sent.messages.index(chat[0])
    assert sent.messages[at : at + len(chat)] == chat and sent.tokens < 60_000


def test_whole_messages_suit_a_provider_whose_roles_must_alternate(serve, provider):
    def alternating(body):
        roles = [message["role"] for message in body["messages"]]
        if any(one == other == "user" for one, other in pairwise(roles)):
            raise wire.Invalid("Conversation roles must alternate user/assistant/user/assistant")

    provider.rules.append(alternating)
    client = Conversation("chat", serve().url).user("Like this.", png(40, 30)).work(1)
    client.assistant("Done.").user("And this.", png(30, 30))
    long_work(client).send()
    assert provider.last.record and json.dumps(provider.last.json).count("base64") == 2
    provider.invalid.clear()


@pytest.mark.parametrize(
    "output", ["<returncode>0</returncode>\n{}", "[read_file for 'a.py'] Result:\n{}"]
)
def test_tool_output_in_the_user_role_is_tool_traffic(start, provider, output):
    client = start().user(task := clauses(100))
    for at in range(30):
        client.assistant(f"```bash\ncat {at}.py\n```").user(output.format(prose(5_000, at)))
    sent = sent_folded(client, provider)
    assert task in sent.text and sent.kept[-2:] == client.history[-2:] and sent.tokens < 50_000


def test_a_price_tier_times_a_fold_by_the_whole_view(serve, provider):
    client = Conversation("chat", serve().url).user(paste := clauses(2_050))
    client.loop(provider, 14, tokens=5_000)
    assert provider.folds and paste in provider.last.text
    assert 240_000 < max(request.tokens for request in provider.requests) < 272_000


def test_a_price_tier_takes_nothing_of_a_chat(serve, provider):
    assert sent_whole(Conversation("chat", serve().url).talk(60, 5_000).user("?"), provider)


def test_a_clients_window_times_a_fold_by_the_whole_view(start, provider):
    client = start(client_limit=170_000).user(paste := clauses(600), png(40, 30))
    sent = sent_folded(client.work(17, tokens=5_000), provider)
    assert paste in wire.text_of(sent.messages[0]) and sent.messages[0] == client.history[0]


def test_a_small_models_fold_is_not_the_large_ones(start, provider):
    client = start(models=SMALL).talk(120)
    client.ask("To the large one.")
    for _ in range(2):
        client.ask("To the small one.", model="small")
        assert provider.last.fold and provider.last.tokens < 8_000
        assert sent_whole(client.user("Back again."), provider)
        client.send()


def test_after_a_small_model_the_large_one_has_its_own_fold_back(start, provider):
    client = long_work(start(models=SMALL).user(clauses(300)))
    own = sent_folded(client, provider)
    client.send(model="small")
    assert provider.last.tokens < 8_000
    assert sent_folded(client.user("Back again."), provider).fold == own.fold


def test_the_users_words_take_no_room_from_the_record(serve, provider):
    def record(tokens):
        client = Conversation("chat", serve().url)
        for at in range(100):
            client.user(f"Task {at}: {prose(tokens, at)}").work(2, 900).assistant(f"Did {at}.")
        return sent_folded(client.user("Go on."), provider)

    few, many = record(10), record(900)
    assert all(prose(900, at) in many.opening for at in range(100))
    assert len(many.record) > 0.9 * len(few.record)


@pytest.mark.parametrize("settings", [{"budget": 8_000}, {"context_limit": 10_000}])
@pytest.mark.parametrize("stream", [False, True])
def test_what_must_go_is_named_in_view_log_and_header(start, provider, logged, settings, stream):
    client = start(**settings).user("Look.", png(40, 30)).assistant("Yes.")
    client.user(clauses(150)).assistant("Read.").talk(8).user("And?")
    for _ in range(2):
        assert client.post(stream=stream).headers[HEADER] == "messages=1, attachments=1"
    assert "1 of the user's messages are left out" in provider.last.fold
    assert "1 of the user's attachments are left out" in provider.last.fold
    assert len(logged("user messages left out: 1, attachments left out: 1")) == 1


def test_at_the_threshold_the_users_words_keep_their_share_of_the_window(serve, provider):
    client = Conversation("chat", serve(context_limit=250_000).url)
    for at in range(110):
        client.user(prose(900, -at)).assistant(prose(1_100, at))
    sent = sent_folded(client.user("And?"), provider)
    assert all(prose(900, -at) in sent.text for at in range(110)) and sent.tokens < 140_000


@pytest.mark.parametrize("window", [400_000, 150_000])
def test_an_unknown_models_window_is_learned_and_not_guessed(start, provider, window):
    provider.window, client = window, start(summary_enabled=False)
    client.fields["model"] = "a-model-that-no-table-lists"
    client.user(clauses(1_500)).assistant("Read.").ask("What does clause 750 say?")
    assert provider.last.status == 200
    assert (clauses(1_500) in provider.last.text) == (window == 400_000)
