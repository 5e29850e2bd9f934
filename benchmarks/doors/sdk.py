"""A call through each SDK with fanfold inside it, beside the same call without."""

from statistics import median

import anthropic
import openai
from suite import inputs, timer
from suite.processes import PROVIDER, started
from suite.table import Row

import fanfold

CALLS = 15


def rows():
    with started(PROVIDER) as provider:
        gpt = {"base_url": f"{provider.url}/v1", "api_key": "fake"}
        claude = {"base_url": provider.url, "api_key": "fake"}
        plain = openai.OpenAI(**gpt)
        folding = openai.OpenAI(**gpt, http_client=fanfold.http_client())
        plain_claude = anthropic.Anthropic(**claude)
        folding_claude = anthropic.Anthropic(**claude, middleware=[fanfold.middleware()])
        for job, dialect, calls in (
            ("OpenAI, Chat", "chat", (folding.chat.completions, plain.chat.completions)),
            ("OpenAI, Responses", "responses", (folding.responses, plain.responses)),
            ("Anthropic, middleware", "messages", (folding_claude.messages, plain_claude.messages)),
        ):
            for length in (10, 100, 1_000):
                times = next_calls(dialect, length, calls)
                yield Row("sdk", job, f"{length:,} messages", *times, "plain SDK")


def next_calls(dialect, length, resources):
    """The clients take turns, so that a machine's changing load weighs on both."""
    times = [[] for _ in resources]
    growth = min(CALLS, max(1, length // 20))
    for seed in range(length, length + CALLS // growth):
        messages = inputs.history(dialect, length + 2 * growth, seed)
        for end in range(length + 1, len(messages) + 1, 2):
            body = inputs.request(dialect, messages[:end])
            for resource, taken in zip(resources, times, strict=True):
                seconds = timer.once(resource.create, **body)
                taken += [seconds] if end > length + 1 else []
    return map(median, times)
