"""How a reply can end early, the mark that says so in the history, and how the model goes on.

The mark is the last line of the reply itself. So it reaches the model, a fold, a search and an
export along with the text, and the roles still alternate, as some chat templates require.
"""

from collections.abc import Iterable
from typing import Literal

from fanfold.items import Item

Ending = Literal["stopped", "failed", "crashed", "length", "refused", "empty"]

REASONS: dict[Ending, str] = {
    "stopped": "the reply was stopped before its end",
    "failed": "the reply was cut off by an error",
    "crashed": "the reply was cut off when fanfold ended",
    "length": "the reply was cut off at the limit on its length",
    "refused": "the reply was refused by the model or its provider",
    "empty": "the reply was empty",
}
WHOLE_ANSWER = "Go on, or if the work is done, give your whole last answer, from its beginning."

_MARKS = {ending: f"[Unfinished: {reason}.]" for ending, reason in REASONS.items()}
_THE_REST = (
    "Go on exactly where your last reply was cut off, without repeating any of it. A tool call "
    "that you were writing was not run: make it again, in smaller pieces if it was long."
)
_ANSWER = "Your last reply gave no answer. Give one now, or say why you can't."


def marked(text: str, ending: Ending) -> str:
    """Returns an unfinished reply's text as it is stored."""
    return f"{text}\n\n{_MARKS[ending]}" if text.strip() else _MARKS[ending]


def split_mark(stored: str) -> tuple[str, Ending | None]:
    """Returns a stored reply's own text, and how it ended if it is unfinished."""
    for ending, mark in _MARKS.items():
        if stored == mark or stored.endswith(f"\n\n{mark}"):
            return stored.removesuffix(mark).removesuffix("\n\n"), ending
    return stored, None


def ending_of(item: Item) -> Ending | None:
    """Returns how a message ended, if it is an unfinished reply."""
    is_reply = item.role == "assistant" and item.parts and item.parts[-1].kind == "text"
    return split_mark(item.parts[-1].text)[1] if is_reply else None


def instruction_after(ending: Ending, whole: bool) -> str:
    """Tells the model how to go on. With `whole`, it starts over unless that could never fit."""
    if ending in ("refused", "empty"):
        return _ANSWER
    return WHOLE_ANSWER if whole and ending != "length" else _THE_REST


def answer_so_far(newest_first: Iterable[Item]) -> str:
    """Joins the latest replies that were cut off for length, which the next reply completes."""
    pieces = []
    for item in newest_first:
        if ending_of(item) == "length":
            pieces.append(split_mark(item.parts[-1].text)[0])
        elif item.role != "user" or _THE_REST not in item.plain():
            break
    return "".join(reversed(pieces))
