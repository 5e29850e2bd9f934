"""Google's own SDK: through fanfold's HTTP client, through the proxy, and with `Context`."""

import re

import pytest
from google import genai
from google.genai import errors, types

import fanfold
from support import Call, Conversation, Reply, Usage, png, prose

MODEL = "gemini-3.8-flash"


def read(path: str) -> str:
    """Reads a file."""
    return f"the password is plum{path}tree\n{prose(300, path)}"


def connect(provider, vertexai=False, **options):
    options = {"base_url": provider.url, **options}
    return genai.Client(api_key="made-up", vertexai=vertexai, http_options=options)


def history(steps=30):
    client = Conversation("gemini").user("Mind the gap.").work(steps).user("See?", png(8, 8))
    return [types.Content.model_validate(message) for message in client.work(1).history]


@pytest.mark.parametrize("vertexai", [False, True])
def test_the_http_client_folds_summarises_and_bills(provider, mode, stream, run, vertexai):
    context = fanfold.Context(budget=4000, summary_wait=True)
    client = connect(
        provider,
        vertexai,
        httpx_client=fanfold.http_client(context=context),
        httpx_async_client=fanfold.async_http_client(context=context),
    )
    models = client.models if mode == "sync" else client.aio.models
    if not stream:
        text = run(models.generate_content(model=MODEL, contents=history())).text
    elif mode == "sync":
        text = "".join(
            c.text for c in models.generate_content_stream(model=MODEL, contents=history())
        )
    else:

        async def streamed():
            chunks = await models.generate_content_stream(model=MODEL, contents=history())
            return "".join([chunk.text async for chunk in chunks])

        text = run(streamed())
    assert text == "Done." and "It is not finished yet." in provider.last.fold
    assert context.usage().total.cost > 0


def test_a_chat_that_calls_functions_by_itself_through_the_proxy(serve, provider):
    client = connect(provider, base_url=serve(budget=2000).url)
    chat = client.chats.create(model=MODEL, config={"tools": [read], "system_instruction": "Hi."})
    for turn in range(6):
        calls = [[Call("read", {"path": f"{turn}-{n}"}, f"id{turn}{n}")] for n in range(4)]
        provider.script(*(Reply(calls=each) for each in calls), "Read.")
        assert chat.send_message(f"Read batch {turn}.").text == "Read."
    assert len(provider.folds) >= 3 and "Read batch 0." in provider.last.text


def test_context_with_the_sdks_objects_and_recall(provider):
    context, client = fanfold.Context(budget=3000), connect(provider)
    config = types.GenerateContentConfig(
        system_instruction=prose(400),
        tools=[read, context.recall_tool("gemini")],
        automatic_function_calling={"disable": True},
        http_options={"headers": {"authorization": "plum-secret"}},
    )
    contents = ["Mind the gap.", types.Part(text="Always.")]

    def step(reply):
        provider.script(reply)
        view = context.prepare({"model": MODEL, "contents": contents, "config": config})
        response = client.models.generate_content(**view.request)
        context.observe(view, response)
        contents.append(response.candidates[0].content)
        return view, response

    for n in range(25):
        step(Reply(calls=[Call("read", {"path": str(n)})], thinking="Hm."))
        contents.append(
            types.Part.from_function_response(name="read", response={"result": read(str(n))})
        )
    handle = re.search(r"fold-\w+", provider.last.fold)[0]
    view, response = step(Reply(calls=[Call("recall", {"handle": handle, "query": "plum0tree"})]))
    assert view.instruction_tokens > 400 and view.messages[-2] is contents[-3]
    contents.append({"role": "user", "parts": [view.answer(response.function_calls[0])]})
    view, _ = step(Reply("Found.", usage=Usage(2345, 10)))
    assert "the password is plum0tree" in str(provider.last.entries[-1])
    assert context.conversation(view).tokens == 2345 and len(context.conversations()) == 1
    assert b"plum-secret" not in context.history(view).encode([])


def test_context_recovers_from_the_sdks_error(provider):
    provider.window = 5000
    context, client = fanfold.Context(model=MODEL), connect(provider)
    view = context.prepare(history())
    with pytest.raises(errors.ClientError) as refused:
        client.models.generate_content(model=MODEL, contents=view.messages)
    view = context.recover(view, refused.value)
    assert client.models.generate_content(model=MODEL, contents=view.messages).text == "Done."


@pytest.mark.parametrize("http", [None, {"timeout": 30}])
@pytest.mark.parametrize("model", ["gemini-2.5-flash-lite", "models/gemini-2.5-flash-lite"])
def test_the_summary_goes_to_its_own_model(provider, http, model):
    folding = fanfold.http_client(http=http, budget=4000, summary={"wait": True, "model": model})
    client = connect(provider, httpx_client=folding)
    assert list(client.models.generate_content_stream(model=MODEL, contents=history()))
    assert provider.summaries[0].path.endswith("/models/gemini-2.5-flash-lite:generateContent")
