"""The official SDKs hold a tool loop through the proxy, past several folds."""

import anthropic
import openai
import pytest

from support import MODELS, Call, Conversation, Reply, error, prose
from support.conversation import KEY


def chat(url, stream):
    api = openai.OpenAI(base_url=f"{url}/v1", api_key=KEY, max_retries=0).chat.completions
    options = {"model": MODELS["chat"], "tools": Conversation("chat").body()["tools"]}

    def step(history, output):
        if stream:
            (call,) = [
                call.model_dump(exclude={"index"})
                for chunk in api.create(messages=history, stream=True, **options)
                for call in chunk.choices[0].delta.tool_calls or ()
            ]
        else:
            (call,) = api.create(messages=history, **options).choices[0].message.tool_calls
            call = call.model_dump()
        history.append({"role": "assistant", "content": None, "tool_calls": [call]})
        history.append({"role": "tool", "tool_call_id": call["id"], "content": output})

    return step


def responses(url, stream):
    api = openai.OpenAI(base_url=f"{url}/v1", api_key=KEY, max_retries=0).responses
    options = {"model": MODELS["responses"], "tools": Conversation("responses").body()["tools"]}

    def step(history, output):
        if stream:
            *_, last = api.create(input=history, stream=True, **options)
        reply = last.response if stream else api.create(input=history, **options)
        call_id = reply.output[-1].call_id
        history += [item.model_dump(exclude_unset=True) for item in reply.output]
        history.append({"type": "function_call_output", "call_id": call_id, "output": output})

    return step


def messages(url, stream):
    api = anthropic.Anthropic(base_url=url, api_key=KEY, max_retries=0).messages
    tools = Conversation("messages").body()["tools"]
    options = {"model": MODELS["messages"], "tools": tools, "max_tokens": 500}

    def step(history, output):
        if stream:
            with api.stream(messages=history, **options) as events:
                reply = events.get_final_message()
        else:
            reply = api.create(messages=history, **options)
        result = {"type": "tool_result", "tool_use_id": reply.content[-1].id, "content": output}
        history.append({"role": "assistant", "content": reply.content})
        history.append({"role": "user", "content": [result]})

    return step


SDKS = {"chat": chat, "responses": responses, "messages": messages}


@pytest.mark.parametrize("stream", [False, True])
def test_a_tool_loop_passes_two_folds(client, provider, dialect, stream):
    provider.default = Reply(calls=[Call("read", {"path": "a.txt"})], thinking="Read on.")
    step = SDKS[dialect](client.url, stream)
    history = [{"role": "user", "content": "Read the whole file."}]
    for turn in range(18):
        step(history, prose(800, turn))
    assert len(provider.folds) >= 2 and len(provider.requests) == 18
    assert "Read the whole file." in provider.last.fold


def test_a_providers_error_becomes_the_sdks_own(client, provider, dialect):
    provider.script(error(dialect, 429, "Slow down.", "rate_limit_error"))
    with pytest.raises((openai.RateLimitError, anthropic.RateLimitError), match="Slow down"):
        SDKS[dialect](client.url, False)([{"role": "user", "content": "Hi."}], "")
