"""A large conversation that can't be folded goes out as it came, and its user is told once."""

import gzip
import json

import pytest

import fanfold
from support import prose
from support.conversation import http

TEXT = prose(1000)


def turns(write, pairs=12, model="assistant"):
    return [write(role) for _ in range(pairs) for role in ("user", model)]


def converse(pairs=12):
    return {"messages": turns(lambda role: {"role": role, "content": [{"text": TEXT}]}, pairs)}


CONTENTS = turns(lambda role: {"role": role, "parts": [{"text": TEXT}]}, model="model")
STEPS = [{"type": kind, "content": TEXT} for kind in ("user_input", "model_output") * 12]
COHERE = turns(lambda role: {"role": role.upper(), "message": TEXT}, model="chatbot")
CONVERSATIONS = {
    "/model/amazon.nova-pro-v1:0/converse": (converse(), "Converse"),
    "/model/amazon.nova-pro-v1:0/invoke": (converse(), "Bedrock"),
    "/v1/chat": ({"chat_history": COHERE, "message": "And?"}, "Cohere"),
    "/v1internal:streamGenerateContent": ({"request": {"contents": CONTENTS}}, "Code Assist"),
    "/v1beta/interactions": ({"input": STEPS}, "Interactions"),
    "/v1/completions": ({"prompt": f"[INST]{TEXT}[/INST]Yes." * 24}, "/completions"),
    "/agents/a1b2": (converse(), "its format"),
}
OTHERS = {
    "/model/m/converse": converse(pairs=1),
    "/v1/embeddings": {"input": [TEXT] * 24},
    "/model/amazon.titan-embed-text-v2:0/invoke": {"inputText": json.dumps(converse())},
    "/v1/completions": {"prompt": f"[INST]{TEXT * 24}[/INST]"},
    "/v1/messages/batches": {"requests": [{"params": converse(1)}] * 12},
    "/upload/v1beta/files": converse(),
}


@pytest.fixture(params=["proxy", "client"])
def door(request, serve, provider):
    """`door(**settings)` gives a way to post, and the list of notices."""

    provider.strict = False

    def start(**settings):
        if request.param == "proxy":
            proxy = serve(**settings)
            client, url, context = http, proxy.url, proxy.context
        else:
            client = fanfold.http_client(**settings)
            url, context = provider.url, client.context
            request.addfinalizer(client.close)
        notices = []
        context.subscribe(lambda event: notices.append(event.text))

        def post(path, body, **headers):
            raw = body if isinstance(body, bytes) else json.dumps(body).encode()
            client.post(url + path, content=raw, headers=headers)
            assert raw in [sent.raw for sent in provider.probes[-1:] + provider.requests[-1:]]

        return post, notices

    return start


def test_each_api_gets_one_notice(door):
    post, notices = door()
    for path, (body, name) in CONVERSATIONS.items():
        post(path, body)
        post(path, body)
        assert name in notices.pop()
        assert not notices
    post("/model/another/converse-stream", converse(13))
    assert not notices


def test_small_calls_embeddings_batches_and_uploads_get_none(door):
    post, notices = door()
    for path, body in OTHERS.items():
        post(path, body)
    assert not notices


def test_a_compressed_one_is_noticed(door):
    post, notices = door()
    packed = gzip.compress(json.dumps(converse()).encode())
    post("/model/m/converse", packed, **{"content-encoding": "gzip"})
    assert len(notices) == 1


@pytest.mark.parametrize(("settings", "told"), [({}, 1), ({"enabled": False}, 0)])
def test_the_settings_say_what_is_large(door, settings, told):
    post, notices = door(budget=2000, **settings)
    post("/model/m/converse", converse(pairs=2))
    assert len(notices) == told


def test_one_that_its_dialect_cannot_read_is_noticed(door):
    post, notices = door()
    for _ in range(2):
        post("/v1/chat/completions", {"messages": [{"role": 7}, *converse()["messages"]]})
    assert len(notices) == 1 and "can't read it" in notices[0]
