import json

import pytest

from fanfold.dialects import DIALECTS
from fanfold.dialects.streaming import JSON_ARRAY

OBJECTS = [{"text": 'a } " { \\'}, {"nested": {"list": [{}, "]"]}}, {"text": "\\"}]


@pytest.mark.parametrize("size", [1, 2, 7, 1_000])
def test_a_json_array_comes_apart_into_its_objects_however_it_arrives(size):
    body = ("[" + "\n,\r\n".join(json.dumps(each, indent=2) for each in OBJECTS) + "\n]").encode()
    unread, events = bytearray(), []
    for start in range(0, len(body), size):
        searched = len(unread)
        unread += body[start : start + size]
        end = JSON_ARRAY.whole(unread, searched)
        events += JSON_ARRAY.split(bytes(unread[:end]))
        del unread[:end]
    assert unread == b"\n]"
    assert b"".join(events) + unread == body
    assert [json.loads(data) for data in map(JSON_ARRAY.json, events) if data] == OBJECTS


@pytest.mark.parametrize(
    ("dialect", "event"),
    [
        ("chat", {"choices": [{"delta": {}, "finish_reason": "content_filter"}]}),
        ("chat", {"choices": [{"delta": {"refusal": "No."}}]}),
        ("messages", {"type": "message_delta", "delta": {"stop_reason": "refusal"}}),
        (
            "responses",
            {
                "type": "response.incomplete",
                "response": {
                    "status": "incomplete",
                    "incomplete_details": {"reason": "content_filter"},
                },
            },
        ),
    ],
)
def test_a_refused_reply_is_told_from_one_that_was_cut_off(dialect, event):
    assembler = DIALECTS[dialect].assembler()
    list(assembler.feed(f"data: {json.dumps(event)}\r\n\r\n".encode()))
    assert (assembler.refused, assembler.cut_off) == (True, False)
