"""Real providers' recorded replies: relayed exactly, and read the same wherever they are split."""

import json

import pytest
import yaml

from fanfold.dialects import CHAT, MESSAGES, RESPONSES
from fanfold.dialects.replies import Reply
from support import PATHS, Raw
from support.conversation import http

# The first call of each recording: its dialect, and the prompt's size as the provider gave it.
STREAMS = {
    "anthropic-code_execution_tool_stream": (MESSAGES, 2293),
    "anthropic-model_thinking_part_stream": (MESSAGES, 43),
    "openai-run_stream_sync_streams_real_model": (CHAT, 53),
    "openai_responses-stream": (RESPONSES, 255),
}


def recorded(shared, name):
    cassette = yaml.safe_load((shared / f"corpus/native/cassette-{name}.yaml").read_text())
    call = cassette["interactions"][0]
    return call["request"]["parsed_body"], call["response"]["body"]["string"].encode()


@pytest.mark.parametrize("name", STREAMS)
def test_a_stream_reads_the_same_in_pieces_of_any_size(shared, name):
    (dialect, prompt), (_, stream) = STREAMS[name], recorded(shared, name)
    for size in (1, 2, 7, 64, 1000, len(stream)):
        reply = Reply(dialect, 200, "text/event-stream", hold=True)
        passed = [reply.feed(stream[at : at + size]) for at in range(0, len(stream), size)]
        assert b"".join(passed) + reply.end() == stream
        assert reply.usage.prompt == prompt and reply.usage.output and not reply.refusal


@pytest.mark.parametrize("name", STREAMS)
def test_a_recorded_call_goes_through_unchanged(serve, provider, shared, name):
    request, stream = recorded(shared, name)
    provider.script(Raw(200, (stream,)))
    body = json.dumps(request).encode()
    assert http.post(serve().url + PATHS[STREAMS[name][0].name], content=body).content == stream
    assert provider.last.raw == body
