"""Counts what compactions cost besides money, by one rule for the client's and for fanfold's."""

import string
from collections.abc import Sequence

from fanfold.folding.analysis.speakers import spans_of
from fanfold.items import Item
from fanfold.transcripts.replay.reuse import ReuseCheck

_FEWEST_WORDS = 3  # anything shorter, such as "yes", is in any view by chance
_NO_PUNCTUATION = bytes.maketrans(string.punctuation.encode(), b" " * len(string.punctuation))


def user_messages(items: Sequence[Item], start: int) -> dict[int, list[str]]:
    """Return the passages that the user typed in each message from `start` on, by its index."""
    found = {}
    for at in range(start, len(items)):
        if items[at].role == "user" and items[at].has("text"):
            spans = spans_of(items[at], items[at - 1] if at else None)
            typed = [span.text for span in spans if span.speaker == "user"]
            if len(" ".join(typed).split(maxsplit=_FEWEST_WORDS)) >= _FEWEST_WORDS:
                found[at] = typed
    return found


class Losses:
    """Follows what one side has in view. It is told of that side's compactions, in order."""

    def __init__(self, messages: dict[int, list[str]], reuse: ReuseCheck) -> None:
        self._kept = dict(messages)
        self._reuse = reuse
        self._view, self._whole_from = "", 0

    def compact(self, view: str, whole_from: int) -> int:
        """Let `view` stand for all before `whole_from`, and count the messages newly lost."""
        self._view, self._whole_from = view, whole_from
        older = (at for at in self._kept if at < whole_from)
        changed = [at for at in older if not all(text in view for text in self._kept[at])]
        words = _words(view) if changed else b""
        lost = [at for at in changed if not all(_words(text) in words for text in self._kept[at])]
        for at in lost:
            del self._kept[at]
        return len(lost)

    def is_short(self, reply: int) -> bool:
        return self._whole_from > 0 and self._reuse.is_short(reply, self._view, self._whole_from)


def _words(text: str) -> bytes:
    """Reduce a text to its words, since quoting may change its spaces, case and punctuation."""
    return b" ".join(text.encode(errors="replace").lower().translate(_NO_PUNCTUATION).split())
