"""Times `Context.prepare` and `import fanfold`, and measures a context's memory.

    python benchmarks/library.py [speed|crowd|import|memory]...

`speed` also times the check of LangChain's SummarizationMiddleware, if that is installed.
"""

import argparse
import gc
import json
import random
import resource
import statistics
import subprocess
import sys
import time

import fanfold

TURNS = 200
PROSE = "the of and to in is that it for with as on file test value error order line "
NAMES = "retry_count parse_args UserStore src/app/main.py 404 timeout=30 reconnecting importer"
WORDS = (PROSE * 4 + NAMES).split()


def text(rng, words):
    return " ".join(rng.choices(WORDS, k=words))


def turn(rng, at):
    """Two messages: in turn a call with its result, and an answer with the next question."""
    if at % 4 == 1:
        arguments = json.dumps({"path": f"src/file_{at}.py"})
        function = {"name": "read", "arguments": arguments}
        call = {"id": f"call_{at}", "type": "function", "function": function}
        return [
            {"role": "assistant", "content": None, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": f"call_{at}", "content": text(rng, 150)},
        ]
    return [
        {"role": "assistant", "content": text(rng, 60)},
        {"role": "user", "content": text(rng, 20)},
    ]


def history(rng, length):
    messages = [{"role": "user", "content": text(rng, 20)}]
    while len(messages) < length - 1:
        messages += turn(rng, len(messages))
    return messages


def as_sdk_objects(messages):
    from openai.types.chat import ChatCompletionMessage

    return [ChatCompletionMessage(**m) if m["role"] == "assistant" else m for m in messages]


def ours(convert=list, counts=False):
    context = fanfold.Context(model="gpt-5.5")

    def step(messages):
        view = context.prepare(messages)
        return view.messages, counts and view.tokens

    return convert, step


def langchain():
    """Its trigger is out of reach, so only its check is timed, on its own message objects."""
    from langchain.agents.middleware import SummarizationMiddleware
    from langchain_core.language_models import FakeListChatModel
    from langchain_core.messages import convert_to_messages

    check = SummarizationMiddleware(FakeListChatModel(responses=[""]), trigger=("tokens", 10**9))
    return convert_to_messages, lambda messages: check.before_model({"messages": messages}, None)


def speed():
    rivals = {
        "fanfold": ours,
        "fanfold, with .tokens": lambda: ours(counts=True),
        "fanfold, SDK objects": lambda: ours(as_sdk_objects),
    }
    try:
        langchain()
        rivals["LangChain's check"] = langchain
    except ImportError:
        print("LangChain is not installed, so it is left out.")
    print(f"Milliseconds for a history that grew by one turn: median (mean) of {TURNS} turns")
    for length in (100, 1_000, 10_000):
        times = {name: [] for name in rivals}
        growth = min(TURNS, length // 20)  # so that the history stays within 10% of its length
        for seed in range(TURNS // growth):
            rng = random.Random(seed)
            start = history(rng, length)
            more = [turn(rng, len(start) + 2 * n) for n in range(growth)]
            for name, make in rivals.items():
                convert, step = make()
                messages = convert(start)
                step(messages)
                for added in map(convert, more):
                    messages += added
                    times[name].append(timed(step, messages))
        for name, taken in times.items():
            median, mean = statistics.median(taken), statistics.mean(taken)
            print(f"{length:>7,} messages  {name:<22} {median:7.3f} ({mean:.3f})")


def crowd():
    """One owner's conversations that all open with the same greeting, taking turns."""
    for count in (10, 4_000):
        rng, context = random.Random(0), fanfold.Context(model="gpt-5.5")
        opening = [{"role": "user", "content": "Hello"}]
        histories = [opening + turn(rng, 3) for _ in range(count)]
        for _ in range(4):
            for messages in histories:
                messages += turn(rng, len(messages))
            taken = [timed(context.prepare, messages) for messages in histories]
        print(f"{count:>7,} conversations that open alike: {statistics.median(taken):.3f} ms")


def timed(work, *arguments):
    """Processor time of the whole process, so that other programs disturb it less."""
    start = time.process_time()
    work(*arguments)
    return (time.process_time() - start) * 1000


def imports():
    first = "fanfold.Context().prepare([{'role': 'user', 'content': 'Hi'}]).messages"
    for name, code in {"import fanfold": "", "and the first prepare": first}.items():
        script = f"import time\nt = time.process_time()\nimport fanfold\n{code}\n"
        command = [sys.executable, "-c", script + "print(time.process_time() - t)"]
        taken = [float(subprocess.check_output(command)) * 1000 for _ in range(7)]
        print(f"{name}: {statistics.median(taken):.1f} ms")


def memory():
    """Customers come, talk until their history has been folded, and never come back."""
    rng, context = random.Random(0), fanfold.Context(model="gpt-5.5", budget=8_000)
    unit, seen = (1 if sys.platform == "darwin" else 1024), 0
    for customer in range(1, 2_001):
        messages = history(rng, 240)
        for length in (41, 121, len(messages)):
            view = context.prepare(messages[:length], owner=f"customer {customer}")
            context.observe(view, view.tokens)
        seen += len(json.dumps(messages))
        if customer in (1, 250, 500, 1_000, 1_500, 2_000):
            gc.collect()
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
            sizes = f"{seen / 1e6:.0f} MB of JSON: peak {peak / 1e6:.0f} MB"
            print(f"{customer:>7,} conversations, {sizes}", flush=True)


if __name__ == "__main__":
    parts = {"speed": speed, "crowd": crowd, "import": imports, "memory": memory}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="|".join(parts))
    for part in parser.parse_args().parts or parts:
        parts[part]()
