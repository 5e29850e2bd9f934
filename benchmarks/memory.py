"""A library user's peak memory, while customers come, talk until a fold, and never come back.

python benchmarks/memory.py
"""

import json
import resource
import sys

from suite import inputs

import fanfold

UNIT = 1 if sys.platform == "darwin" else 1024

if __name__ == "__main__":
    context, seen = fanfold.Context(model=inputs.MODELS["chat"], budget=8_000), 0
    for customer in range(1, 2_001):
        messages = inputs.history("chat", 100, customer)
        for length in (21, 61, len(messages)):
            view = context.prepare(messages[:length], owner=f"customer {customer}")
            context.observe(view, view.tokens)
        seen += len(json.dumps(messages))
        if customer in (1, 500, 1_000, 1_500, 2_000):
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * UNIT
            sizes = f"{seen / 1e6:.0f} MB of JSON: peak {peak / 1e6:.0f} MB"
            print(f"{customer:>7,} conversations, {sizes}", flush=True)
