"""What holds for every format."""

import codecs
import gzip
import json
import random
import subprocess
import sys

import pytest
from transcripts.writers import LINES, plain_lines, said, text, write_lines

from fanfold.dialects import bodies
from fanfold.errors import InputError
from fanfold.transcripts import read_transcripts, records
from support import Conversation
from support.doors import FANFOLD

SAVED_AS = {
    "bom": lambda data: codecs.BOM_UTF8 + data,
    "crlf": lambda data: data.replace(b"\n", b"\r\n"),
    "blank lines": lambda data: b"\n \n" + data.replace(b"\n", b"\n\n"),
    "no last newline": bytes.rstrip,
    "gzip": gzip.compress,
    "zstd": bodies.zstd.compress,
    "all at once": lambda data: gzip.compress(codecs.BOM_UTF8 + data.replace(b"\n", b"\r\n\r\n")),
}


@pytest.fixture(params=LINES)
def client(request):
    return request.param


@pytest.fixture
def path(client, tmp_path):
    return write_lines(tmp_path / "no-hint-in-the-name", LINES[client]())


def test_a_format_is_recognised_by_content(client, path):
    [transcript] = read_transcripts(path)
    words = [words for _, words in said(transcript)]
    assert (transcript.client, transcript.skipped) == (client, {})
    assert (words[0], words[1].split()[1], *words[2:]) == (
        "Fix the café's build",
        "make",
        "ok",
        "Fixed.",
    )


@pytest.mark.parametrize("how", SAVED_AS)
def test_how_it_was_saved_changes_nothing(path, how):
    [clean] = read_transcripts(path)
    path.write_bytes(SAVED_AS[how](path.read_bytes()))
    [saved] = read_transcripts(path)
    assert (said(saved), saved.calls, saved.skipped) == (said(clean), clean.calls, {})


@pytest.mark.parametrize(
    "save",
    [
        json.dumps,
        lambda lines: json.dumps(lines, indent=2),
        lambda lines: "\n".join(json.dumps(line, indent=2) for line in lines),
    ],
    ids=["an array", "an indented array", "indented records"],
)
def test_records_need_not_be_one_a_line(client, path, save):
    [clean] = read_transcripts(path)
    path.write_text(save(LINES[client]()))
    [saved] = read_transcripts(path)
    assert (said(saved), saved.calls, saved.client) == (said(clean), clean.calls, client)
    assert not saved.skipped


CALL = {"toolCallId": "t1", "input": {"command": "make"}, "output": "ok"}
WITH_PARTS = {
    "AI SDK": [
        {"role": "user", "parts": [text("Fix it")]},
        {
            "role": "assistant",
            "parts": [{"type": "tool-sh", **CALL}, {"type": "step-start"}, text("Fixed.")],
        },
    ],
    "OpenTelemetry": [
        {"role": "user", "parts": [{"type": "text", "content": "Fix it"}]},
        {
            "role": "assistant",
            "parts": [{"type": "tool_call", "id": "t1", "name": "sh", "arguments": ["make"]}],
        },
        {"role": "tool", "parts": [{"type": "tool_call_response", "id": "t1", "response": "ok"}]},
        {"role": "assistant", "parts": [{"type": "text", "content": "Fixed."}]},
    ],
    "mixed": [
        {"role": "user", "content": "Fix it"},
        {"role": "agent", "parts": [{"type": "dynamic-tool", "toolName": "sh", **CALL}]},
        {"role": "model", "parts": ["Fixed."]},
    ],
}


@pytest.mark.parametrize("shape", WITH_PARTS)
@pytest.mark.parametrize(
    "as_lines",
    [list, lambda m: [m], lambda m: [{"messages": m}], lambda m: [{"messages": m}] * 2],
    ids=["lines", "a list", "a body", "a log"],
)
def test_text_under_parts_is_read(tmp_path, shape, as_lines):
    [transcript] = read_transcripts(write_lines(tmp_path / "a", as_lines(WITH_PARTS[shape])))
    assert said(transcript) == [
        ("user", "Fix it"),
        ("assistant", "sh make"),
        ("user", "ok"),
        ("assistant", "Fixed."),
    ]


def test_a_message_whose_text_is_elsewhere_is_counted(tmp_path):
    path = write_lines(tmp_path / "a", [*plain_lines(), {"role": "user", "body": "Thanks"}])
    assert read_transcripts(path)[0].skipped == {"without text": 1}


@pytest.mark.parametrize(
    ("command", "role", "cause"),
    [("import", "system", "only instructions"), ("replay", "user", "no reply")],
)
def test_a_file_that_gives_nothing_fails_beside_a_good_one(tmp_path, cli, command, role, cause):
    good = write_lines(tmp_path / "good.jsonl", plain_lines())
    empty = write_lines(tmp_path / "empty.jsonl", [{"role": role, "content": "Be brief."}])
    result = cli(command, good, empty)
    assert result.status == 2
    assert "empty.jsonl" in result.err and cause in result.err


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
@pytest.mark.parametrize(
    ("command", "lists", "how"),
    [("import", 20_000_000, ": it needs about 473 MB"), ("replay", 10_000_000, " that is free")],
)
def test_a_file_too_large_for_the_memory_gets_one_line(tmp_path, home, command, lists, how):
    (path := tmp_path / "big.gz").write_bytes(gzip.compress(b"[%s[]]" % (b"[]," * lists), 1))
    limited = ["sh", "-c", 'ulimit -d 400000; exec "$@"', "sh", *FANFOLD, command, path]
    done = subprocess.run(limited, capture_output=True, text=True)
    assert done.stderr.startswith(f"fanfold: {path}: it is too large for the memory{how}")
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)


@pytest.mark.parametrize("at", [0, 1, 2])
@pytest.mark.parametrize("noise", [b"Warning: low disk", b'{"type": "user", "mess', b"[info] hi"])
def test_noise_is_skipped_and_counted(path, at, noise):
    [clean] = read_transcripts(path)
    lines = path.read_bytes().splitlines()
    lines[at:at] = [noise, b'{"type": "from-the-future"}']
    path.write_bytes(b"\n".join([*lines, '{"role": "user", "content": "é'.encode()[:-1]]))
    [noisy] = read_transcripts(path)
    assert said(noisy) == said(clean)
    assert noisy.skipped == {"not JSON": 2, "unknown": 1}


def test_any_value_in_any_field_loads_or_is_refused(client, tmp_path, cli):
    chance = random.Random(0)
    odd = [None, 7, -1, 1e300, 10**30, "", "x", [], [None], [[]], {}, {"type": []}, True]

    def places(value):
        children = enumerate(value) if isinstance(value, list) else value.items()
        for key, child in children:
            yield value, key
            if isinstance(child, dict | list):
                yield from places(child)

    for number in range(60):
        lines = json.loads(json.dumps(LINES[client]()))
        for holder, key in chance.sample(list(places(lines)), 2):
            holder[key] = json.loads(json.dumps(chance.choice(odd)))
        write_lines(tmp_path / f"{number}.jsonl", lines)
    for command in ("replay", "import"):
        result = cli(command, tmp_path, "--json")
        assert result.status == 0
        assert len(json.loads(result.out)["errors"]) < 15


def test_a_request_body_is_kept_exactly(dialect, tmp_path):
    body = Conversation(dialect, "").user("Hello").work(2, 50).body() | {"unheard_of": [1.50]}
    path = tmp_path / "request.json"
    path.write_text(json.dumps(body, indent=2))
    [transcript] = read_transcripts(path)
    request = transcript.request
    assert (request.dialect.name, transcript.bare) == (dialect, False)
    assert json.loads(request.encode(request.entries)) == body
    assert all(item.raw in path.read_bytes() for item in transcript.items())


def test_a_list_of_messages_is_bare(tmp_path):
    (path := tmp_path / "chat.json").write_text(json.dumps(plain_lines()))
    [transcript] = read_transcripts(path)
    assert (transcript.id, transcript.bare, len(transcript.items())) == ("chat", True, 4)


def test_half_a_character_does_not_lose_its_line(tmp_path):
    path = write_lines(tmp_path / "a", [{"role": "user", "content": "cut \ud83d"}, *plain_lines()])
    assert said(read_transcripts(path)[0])[0] == ("user", "cut \ufffd")


def test_a_log_keeps_every_request_and_every_branch(tmp_path):
    history = plain_lines()
    retried = [*history[:3], {"role": "assistant", "content": "No luck."}]
    title = [{"role": "user", "content": "Name this chat"}]
    sent = [history[:1], title, retried, history[:3], history]
    path = write_lines(tmp_path / "log.jsonl", [{"messages": messages} for messages in sent])
    main, branch, other = read_transcripts(path)
    assert [len(request.entries) for request in main.sent] == [1, 4, 3, 4]
    assert (said(main)[-1][1], said(branch)[-1][1]) == ("Fixed.", "No luck.")
    assert (branch.parent, other.parent) == ((main.id, "branch", 3), None)


ONE_A_LINE = b'[\n{"role": "user", "content": "a"},\n{"role": "assistant", "content": "b"}\n'


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "is empty"),
        (b"Dear diary,\ntoday\n", "isn't JSON"),
        (b"\x89PNG\r\n\x1a\n\0\0", "isn't JSON"),
        (json.dumps(plain_lines()).encode("utf-16"), "UTF-8"),
        ('[{"role": "user", "content": "café"}]'.encode("cp1252"), "UTF-8"),
        (ONE_A_LINE, "isn't valid JSON"),
        (b"[" * 100_000, "isn't valid JSON"),
        (b'{"name": "a package"}', "no format that fanfold reads.*'name'"),
        (b'[{"role": "user", "text": "Hello"}]', "no message has text.*'role', 'text'"),
        (b'{"role": "user", "said": "a"}\n{"role": "bot", "said": "b"}', "no message has text"),
        (b'[{"title": "Hi", "mapping": {}}]', "a ChatGPT export"),
        (b'[{"uuid": "1", "chat_messages": []}]', "a claude.ai export"),
        (b'[{"ts": 1, "type": "say", "say": "text"}]', "name api_conversation_history.json"),
        (b'{"version": 2, "sessionId": "a", "messages": []}', "version 2 of Cline's"),
        (b'{"parentUuid": null, "uuid": "a", "type": "user"}', "none of its.*1 damaged"),
        (b"PK\3\4...", "a ZIP archive"),
        (b"[]", "no messages"),
        (b"[1, 2]", "list of values"),
        (b'[{"role": "user", "content": "a"}, {"role": null}]', "message 2"),
        (gzip.compress(json.dumps(plain_lines()).encode())[:-20], "gzip data is damaged"),
        (records.SQLITE + bytes(200), "database can't be read"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_names_the_file_and_the_cause(tmp_path, data, cause):
    (path := tmp_path / "odd.json").write_bytes(data)
    with pytest.raises(InputError, match=rf"^\S+odd\.json: [^\n]*{cause}[^\n]*$"):
        read_transcripts(path)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_the_size_limit_holds_after_decompression(tmp_path, monkeypatch, pack):
    for module in (bodies, records):
        monkeypatch.setattr(module, "MOST_BYTES", 1 << 20)
    (path := tmp_path / "big").write_bytes(pack(b" " * (2 << 20)))
    with pytest.raises(InputError, match="limit of 1 MB"):
        read_transcripts(path)


def test_every_recorded_transcript_loads_with_its_calls_paired(shared):
    paths = sorted((shared / "corpus/native").glob("*.json*"))
    assert len(paths) >= 8
    for path in paths:
        transcript = read_transcripts(path)[0]
        parts = [part for item in transcript.items() for part in item.parts]
        calls, results = ({p.id for p in parts if p.kind == kind} for kind in ("call", "result"))
        assert calls == results != set()
        assert transcript.client != "plain"
        assert transcript.calls
        assert not transcript.skipped
        assert bool(transcript.compactions) == ("compacted" in path.name)
