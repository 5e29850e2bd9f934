"""Clients that change messages that they have sent before. Each maps a history to what is sent."""

import copy

from support.conversation import Conversation
from support.text import prose
from support.wire import objects

CLEARED = "[Old tool result content cleared]"


def _is_question(entry):
    return entry.get("role") == "user" and isinstance(entry["content"], str)


def _in_newest(history, text):
    *earlier, last = history
    return [*earlier, {**last, "content": f"{text}\n\n{last['content']}"}]


def retrieved(history, tokens=600):
    found = f"PASSAGE_{len(history)}_END {prose(tokens, f'found {len(history)}')}"
    return _in_newest(history, f"<context>{found}</context>")


def timed(history):
    return _in_newest(history, f"It is 10:{len(history) % 60:02}.")


def noted(history):
    """A note stays two questions from the end."""
    at = [at for at, entry in enumerate(history) if _is_question(entry)][-2:][0]
    return [*history[:at], {"role": "user", "content": "[Note: stay brief.]"}, *history[at:]]


def sliding(history, questions=4):
    return history[
        [at for at, entry in enumerate(history) if _is_question(entry)][-questions:][0] :
    ]


def clearing(history, kept=3):
    history = copy.deepcopy(history)
    kinds = ("tool_result", "function_call_output")
    results = [o for o in objects(history) if o.get("role") == "tool" or o.get("type") in kinds]
    for result in results[:-kept]:
        result["output" if "output" in result else "content"] = CLEARED
    return history


REWRITES = {f.__name__: f for f in (retrieved, timed, noted, sliding, clearing)}


class Rewriter(Conversation):
    """It keeps its true history, and sends `rewrite` of that."""

    def __init__(self, dialect, url="", *, rewrite, **options):
        super().__init__(dialect, url, **options)
        self.rewrite = rewrite

    def body(self, **fields):
        history, self.history = self.history, self.rewrite(self.history)
        try:
            return super().body(**fields)
        finally:
            self.history = history
