"""All that is known about particular clients: their wordings, wrappers and tools.

Each entry has an example, which the tests run.
"""

import re
from typing import Literal

Speaker = Literal[
    "user",  # typed by the user, as far as anyone can tell
    "relayed",  # the user's words, answer or refusal, passed on inside a tool result
    "instructions",  # binding text from the client: an instruction file, a skill, the mode, a plan
    "record",  # an earlier fold or a client's own summary
    "output",  # what a tool or a sub-agent printed
    "notice",  # the client talking
]
Kind = Literal[
    "read", "search", "edit", "command", "delegate", "todo", "plan", "skill", "ask", "wait", "other"
]

MARKER = "[fanfold]"
RECORD_GOES_ON = f"{MARKER} The record goes on."  # opens the part of a fold in a tool result
TASK_ID = r"(?P<task>[\w/.@-]{1,100})"


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


def at_start(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"\A(?:{pattern})")
