"""`Context.prepare`, beside the check that LangChain's SummarizationMiddleware makes."""

from importlib.util import find_spec
from statistics import median

from suite import inputs, timer
from suite.table import Row

import fanfold

TURNS = 100


def rows():
    jobs = {
        "`prepare`, next turn": ours,
        "the same, with `view.tokens`": lambda: ours(counts=True),
        "the same, replies as SDK objects": lambda: ours(as_sdk_objects),
    }
    rival = {"LangChain": langchain} if find_spec("langchain") else {}
    for length in inputs.LENGTHS:
        times, size = next_turns(jobs | rival, length), f"{length:,} messages"
        for job in jobs:
            yield Row("library", job, size, times[job], times.get("LangChain"), "LangChain")
        yield Row("library", "`prepare`, first sight", size, timer.settled(first_sights(length)))
    for count in (40, 400, 4_000):
        yield Row(
            "library", "next turn, all opening alike", f"{count:,} conversations", crowd(count)
        )


def ours(convert=list, counts=False):
    context = fanfold.Context(model=inputs.MODELS["chat"])

    def step(messages):
        view = context.prepare(messages)
        return view.messages, counts and view.tokens

    return convert, step


def as_sdk_objects(messages):
    from openai.types.chat import ChatCompletionMessage

    return [ChatCompletionMessage(**m) if m["role"] == "assistant" else m for m in messages]


def langchain():
    """Its trigger is out of reach, so only its check is timed, on its own message objects."""
    from langchain.agents.middleware import SummarizationMiddleware
    from langchain_core.language_models import FakeListChatModel
    from langchain_core.messages import convert_to_messages

    check = SummarizationMiddleware(FakeListChatModel(responses=[""]), trigger=("tokens", 10**9))
    return convert_to_messages, lambda messages: check.before_model({"messages": messages}, None)


def next_turns(jobs, length):
    """Each job's median, on histories that grow to a tenth more than their length."""
    times = {name: [] for name in jobs}
    growth = min(TURNS, length // 20)
    for seed in range(TURNS // growth):
        whole = inputs.history("chat", length + 2 * growth, seed)
        for name, make in jobs.items():
            convert, step = make()
            messages = convert(whole)
            step(messages[: length + 1])
            ends = range(length + 3, len(messages) + 1, 2)
            times[name] += [timer.once(step, messages[:end]) for end in ends]
    return {name: median(taken) for name, taken in times.items()}


def first_sights(length):
    for seed in range(9):
        yield timer.once(ours()[1], inputs.history("chat", length, seed))


def crowd(count):
    """One owner's conversations behind the same greeting, taking turns."""
    _, step = ours()
    talks = [([inputs.opening(0)], inputs.turns("chat", seed)) for seed in range(count)]
    for _ in range(3):
        for messages, turns in talks:
            messages += next(turns)
        times = [timer.once(step, messages) for messages, _ in talks]
    return median(times)
