"""Clients that change messages that they have sent before. Each maps a history to what is sent."""

import copy
from itertools import pairwise

from support.conversation import Conversation
from support.text import prose
from support.wire import objects

CLEARED = "[Old tool result content cleared]"


def _is_question(entry):
    return entry.get("role") == "user" and isinstance(_said(entry), str)


def _said(entry):
    return entry["parts"][0].get("text") if "parts" in entry else entry["content"]


def _saying(question, text):
    """A message of the user's, in the dialect of another."""
    return question | ({"parts": [{"text": text}]} if "parts" in question else {"content": text})


def _questions(history):
    return [at for at, entry in enumerate(history) if _is_question(entry)]


def _prefixed(history, at, text):
    asked = _saying(history[at], f"{text}\n\n{_said(history[at])}")
    return [*history[:at], asked, *history[at + 1 :]]


def retrieved(history, tokens=600):
    at = _questions(history)[-1]
    found = f"PASSAGE_{at}_END {prose(tokens, f'found {at}')}"
    return _prefixed(history, at, f"<context>{found}</context>")


def timed(history):
    return _prefixed(history, _questions(history)[-1], f"It is 10:{len(history) % 60:02}.")


def noted(history):
    """A note stays two questions from the end."""
    at = _questions(history)[-2:][0]
    return [*history[:at], _saying(history[at], "[Note: stay brief.]"), *history[at:]]


def sliding(history, questions=4):
    return history[_questions(history)[-questions:][0] :]


def clearing(history, kept=3):
    history = copy.deepcopy(history)
    kinds = ("tool_result", "function_call_output")
    results = [o for o in objects(history) if o.get("role") == "tool" or o.get("type") in kinds]
    results += [
        o["functionResponse"]["response"] for o in objects(history) if "functionResponse" in o
    ]
    for result in results[:-kept]:
        result["output" if "output" in result else "content"] = CLEARED
    return history


def retrieved_anew(history):
    """At each step of a tool loop too."""
    return _prefixed(history, _questions(history)[-1], prose(200, len(history)))


def stamped(history):
    at = _questions(history)[-1]
    asked = {**history[at], "content": f"[10:{len(history):02}] {history[at]['content']}"}
    return [*history[:at], asked, *history[at + 1 :]]


def without_steps(history):
    """Of a finished turn it keeps the question and the answer."""
    bounds = pairwise(questions := _questions(history))
    done = [history[at] for start, end in bounds for at in (start, end - 1)]
    return [*done, *history[questions[-1] :]]


def with_files(history):
    """An exchange that holds the open files stays before the newest question."""
    at = _questions(history)[-1]
    files = {"role": "user", "content": prose(200, at)}, {"role": "assistant", "content": "Ok."}
    return [*history[:at], *files, *history[at:]] if at else history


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
