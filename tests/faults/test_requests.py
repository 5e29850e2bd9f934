"""Whatever a client sends, nothing crashes or hangs, and the archive goes on writing."""

import base64
import json
import random
from contextlib import closing

import pytest
from faults.mutations import DEEP, ODD, damaged, paths, spoiled
from faults.sizes import rounds

from fanfold import Context
from fanfold.dialects import DIALECTS, Endpoint
from fanfold.errors import InputError
from fanfold.upstream import Upstream
from support import Conversation, png

USAGE = b'{"usage":{"prompt_tokens":900,"input_tokens":900,"completion_tokens":1}}'
TOOL = {"type": "function", "name": "deploy"}
PAGE = {"content": {"type": "document", "source": {"type": "text", "data": "Green."}}}
RARER = {
    "gemini": [
        {
            "role": "model",
            "parts": [{"executableCode": {"code": "1"}}, {"text": "", "thought": True}],
        },
        {"parts": {"file_data": {"mime_type": "application/pdf", "file_uri": "gs://a/b"}}},
    ],
    "chat": [
        {"role": "assistant", "content": "Hm.", "reasoning_details": [{"format": "anthropic"}]},
        {"role": "user", "content": [{"type": "file", "file": {"file_data": "JVBERi0x"}}]},
    ],
    "messages": [
        {"role": "system", "content": [{"type": "tool_addition"}], "clear_at": "next_user_message"},
        {"role": "system", "content": [], "output_config": {"effort": "low"}},
        {
            "role": "assistant",
            "content": [
                {"type": "compaction", "content": "Past.", "tool_changes": [{"type": "a"}]},
                {"type": "server_tool_use", "id": "s", "name": "web_fetch", "input": {}},
                {"type": "web_fetch_tool_result", "tool_use_id": "s", "content": PAGE},
            ],
        },
    ],
    "responses": [
        {"type": "additional_tools", "role": "developer", "tools": [TOOL]},
        {"type": "configuration_update", "reasoning": {"effort": "low"}, "tools": {"add": [TOOL]}},
        {"type": "configuration_update", "reasoning": {}, "tools": {"remove": [TOOL]}},
        {"type": "shell_call", "call_id": "s", "action": {"commands": ["ls"]}},
        {"type": "shell_call_output", "call_id": "s", "output": [{"stdout": "a", "outcome": {}}]},
    ],
}


@pytest.fixture
def context(home):
    with Context(archive=home / "archive.db", budget=1500, summary_enabled=False) as opened:
        yield opened


def exchanged(context, dialect, body):
    """What the provider would get, after the steps that every HTTP door takes."""
    with closing(context.exchange(Endpoint(DIALECTS[dialect]), Upstream())) as exchange:
        exchange.prepare(body)
        reply = exchange.watch(200, "text/event-stream")
        reply.feed(b"data: %b\n\n" % USAGE)
        exchange.finish(reply)
        return exchange.body or body


def still_works(context):
    context.prepare([{"role": "user", "content": "The last word is zebra."}])
    return len(context.search("zebra")) == 1


def varied(dialect, opening):
    client = Conversation(dialect, cache=True, stream=True, max_tokens=500, max_output_tokens=500)
    client.user(opening, image=png(8, 8)).tool("bash", {"command": "ls"}, "a.py", thinking="Hm.")
    brief = {"parts": [{"text": "Be brief."}]} if dialect == "gemini" else {"content": "Be brief."}
    client.add({"role": "system", **brief}).work(1, 20)
    client.add(*RARER[dialect]).user("Go on.").work(1, 2500)
    return client.tool("write", {"path": "a.py", "content": "x"}, "ok", thinking="So.").body()


@rounds(40, 2000)
@pytest.mark.parametrize("dialect", RARER)
def test_any_value_anywhere_in_a_request(context, dialect, rounds):
    chance, body = random.Random(0), varied(dialect, "OPENING")
    assert b"[fanfold" in exchanged(context, dialect, json.dumps(body).encode())
    places = list(paths(body))
    fields = [(path, odd) for path in places if len(path) == 1 for odd in ODD[5:14:2]]
    anywhere = [(chance.choice(places), chance.choice(ODD)) for _ in range(rounds)]
    for number, (path, odd) in enumerate([*fields, *anywhere]):
        sent = spoiled(body, path, odd).replace(b"OPENING", b"Task %d" % number)
        exchanged(context, dialect, sent)
    assert still_works(context)


@pytest.mark.parametrize("dialect", ["messages", "responses"])
def test_any_shape_in_the_settings_that_outlive_a_cut(context, dialect):
    body = varied(dialect, "OPENING")
    history = "input" if dialect == "responses" else "messages"
    first = body[history].index(RARER[dialect][0])
    for number, path in enumerate(paths(RARER[dialect][:3])):
        sent = spoiled(body, (history, first + path[0], *path[1:]), b"7")
        exchanged(context, dialect, sent.replace(b"OPENING", b"Task %d" % number))


@rounds(30, 1500)
@pytest.mark.parametrize("dialect", RARER)
def test_any_damage_to_a_requests_bytes(context, dialect, rounds):
    chance, body = random.Random(0), json.dumps(varied(dialect, "OPENING")).encode()
    for number in range(rounds):
        exchanged(context, dialect, damaged(body, chance).replace(b"OPENING", b"Task %d" % number))
    assert still_works(context)


@pytest.mark.parametrize("depth", [300, 600, 900, 5000])
def test_deeply_nested_arguments_do_not_stop_folding_or_search(context, depth):
    arguments = '{"path":%s}' % ("[" * depth + '"needle"' + "]" * depth)
    client = Conversation("chat").user("Go.").tool("write", arguments, "ok").work(9)
    assert b"[fanfold" in exchanged(context, "chat", json.dumps(client.body()).encode())
    assert context.search("needle") and still_works(context)


@pytest.mark.parametrize("odd", [b"1e999", b'"\xff"', DEEP], ids=["huge", "not UTF-8", "deep"])
def test_a_tool_schema_that_python_cannot_hold_does_not_stop_folding(context, dialect, odd):
    body = Conversation(dialect, stream=True).user("Go.").work(9).body()
    sent = exchanged(context, dialect, spoiled(body, ("tools", 0, "maximum"), odd))
    assert b"[fanfold" in sent and odd in sent and still_works(context)


def test_a_window_too_large_to_be_meant_is_ignored(context):
    body = {"model": "m", "messages": [{"role": "user", "content": "Hi."}]}
    exchanged(context, "ollama", json.dumps({**body, "options": {"num_ctx": 1e30}}).encode())
    assert still_works(context)


@pytest.mark.parametrize(
    ("unit", "size"),
    [
        ("x ", 20_000_000),
        ("x", 1_000_000),
        (" ", 1_000_000),
        *((u, 200_000) for u in ("\n", "\0", "a.", "a/", "<")),
    ],
    ids=repr,
)
def test_one_long_run_is_folded_wherever_it_stands(context, unit, size):
    run = f"Start {unit * (size // len(unit))} end"
    client = Conversation("messages").user(run[:1_000_010]).assistant(run[:200_010]).user("Go.")
    client.tool("bash", {"command": run[:200_010]}, run).work(9)
    sent = exchanged(context, "messages", json.dumps(client.body()).encode())
    assert b"[fanfold" in sent and len(sent) < size


def test_encoded_data_in_an_unknown_block_is_not_counted_as_text(context):
    encoded = base64.b64encode(random.Random(0).randbytes(300_000)).decode()
    blocks = [
        {"type": "video_url", "video_url": {"url": f"data:video/mp4;base64,{encoded}"}},
        {"type": "code_result", "encrypted_stdout": encoded},
    ]
    assert context.prepare([{"role": "user", "content": blocks}]).tokens < 100


@pytest.mark.parametrize("order", ["pin", "edit_summary", "compact"])
def test_an_order_with_half_a_character_is_refused(context, order):
    view = context.prepare(Conversation("chat").user("Go.").work(9).body())
    with pytest.raises(InputError, match="UTF-8"):
        getattr(context, order)(view, "caf\udce9")
