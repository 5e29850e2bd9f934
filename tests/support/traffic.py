"""Generated traffic, large enough for the default budget to matter.

A shape takes a `Rewriter` and a seeded `Random`. It writes the history, and yields the model's
reply wherever the client is to send it.
"""

import base64
from functools import partial

from support import rewriters
from support.replies import Call, Reply
from support.text import prose

SMALL_MODEL = "gpt-4"  # its window is 8,192 tokens


def text(rng, least, most=None):
    return prose(rng.randint(least, most or least), rng.random())


def reads(rng, count):
    paths = (f"src/file_{rng.randrange(10**6)}.txt" for _ in range(count))
    return Reply(calls=[Call("read", {"path": path}) for path in paths])


def turns(client, rng, count, steps=(0, 0), result=(4000, 8000), said=(10, 60), reply=(80, 400)):
    """Questions, each with a live tool loop of some `steps` before its answer."""
    for _ in range(count):
        client.user(f"Question {len(client.history)}: {text(rng, *said)}")
        for _ in range(rng.randint(*steps)):
            yield (calls := reads(rng, rng.choice([1, 1, 2])))
            client.results(*(text(rng, *result) for _ in calls.calls))
        yield Reply(text(rng, *reply))


def agent(client, rng):
    yield from turns(client, rng, 8, steps=(2, 2), result=(8000, 13_000))


def document(client, rng):
    client.user(text(rng, 140_000, 170_000))
    yield from turns(client, rng, 3)


def document_and_tools(client, rng):
    client.user(text(rng, 60_000, 110_000))
    yield from turns(client, rng, 4, steps=(2, 3), result=(12_000, 18_000))


def pastes_and_tools(client, rng):
    yield from turns(client, rng, 7, steps=(1, 1), result=(16_000, 24_000), said=(2000, 9000))


def examples(client, rng):
    for _ in range(200):
        client.user(text(rng, 300, 500)).assistant(text(rng, 100, 300))
    for _ in range(3):
        del client.history[400:]
        yield from turns(client, rng, 1)


def parallel_results(client, rng):
    client.user("Add up the totals.")
    for _ in range(2):
        yield (calls := reads(rng, rng.randint(90, 110)))
        client.results(*(text(rng, 1400, 1600) for _ in calls.calls))
    yield Reply("Done.")


def pdf(client, rng):
    data = base64.b64encode(b"%PDF-1.4\n" + rng.randbytes(30_000)).decode()
    file = {"filename": "terms.pdf", "file_data": f"data:application/pdf;base64,{data}"}
    source = {"type": "base64", "media_type": "application/pdf", "data": data}
    block = {
        "chat": {"type": "file", "file": file},
        "responses": {"type": "input_file", **file},
        "messages": {"type": "document", "source": source},
        "gemini": {"inlineData": {"mimeType": "application/pdf", "data": data}},
    }[client.dialect]
    field = "parts" if client.dialect == "gemini" else "content"
    client.add({"role": "user", field: [block]}).talk(60, 2000)
    yield from turns(client, rng, 6, reply=(1500, 2500))


def chat(client, rng):
    for _ in range(700):
        client.user(text(rng, 20, 100)).assistant(text(rng, 60, 200))
    yield from turns(client, rng, 4)


def small_model_between(client, rng):
    large = client.talk(60, 600).fields["model"]
    for model in (large, SMALL_MODEL, large, large):
        client.fields["model"] = model
        yield from turns(client, rng, 1)


def one_offs(client, rng):
    for _ in range(4):
        client.history = []
        yield from turns(client, rng, 1, said=(110_000, 130_000))


def one_offs_with_tool_traffic(client, rng):
    for _ in range(3):
        client.history = []
        client.user(text(rng, 20))
        for _ in range(12):
            client.assistant(calls=reads(rng, 1).calls).results(text(rng, 10_000, 12_000))
        client.assistant("I have read them.")
        yield from turns(client, rng, 1)


def rewriting_chat(rewrite, client, rng):
    client.talk(42, rng.randint(2600, 3000)).rewrite = rewrite
    yield from turns(client, rng, 7, reply=(2000, 4000))


def rewriting_agent(rewrite, client, rng):
    client.rewrite = rewrite
    yield from turns(client, rng, 9, steps=(1, 2), result=(10_000, 16_000))


_REWRITES = {
    "retrieved": partial(rewriters.retrieved, tokens=5000),
    "timed": rewriters.timed,
    "noted": rewriters.noted,
    "clearing": partial(rewriters.clearing, kept=9),
}
_PLAIN = (agent, document, document_and_tools, pastes_and_tools, examples, parallel_results, pdf)
_PLAIN += (chat, small_model_between, one_offs, one_offs_with_tool_traffic)

SHAPES = {
    **{shape.__name__: shape for shape in _PLAIN},
    **{f"{name}_agent": partial(rewriting_agent, how) for name, how in _REWRITES.items()},
    "sliding_agent": partial(rewriting_agent, partial(rewriters.sliding, questions=5)),
    "retrieved_chat": partial(rewriting_chat, _REWRITES["retrieved"]),
    "sliding_chat": partial(rewriting_chat, partial(rewriters.sliding, questions=44)),
}
