"""The start of each message on one line, with no credential in it."""

import re
from collections.abc import Iterator, Sequence

from fanfold.folding.analysis.speakers import user_words
from fanfold.items import Item
from fanfold.secrets import mask, spans
from fanfold.text import one_line

LENGTH = 160
_READ = 25 * LENGTH
_BATCH = 32  # a search costs nearly as much for one line as for several

# The lines that decide whether an excerpt holds a credential. Only a private key runs over a
# line's end, and it is known by its first 16 characters.
_DECIDING = re.compile(rf"(?:\s*+\S){{0,{LENGTH + 16}}}+.*")


def excerpts(items: Sequence[Item]) -> Iterator[str]:
    """Yield an excerpt for each message. Masking is slow, so it is done only where it can show."""
    for start in range(0, len(items), _BATCH):
        texts = [_text(item)[:_READ] for item in items[start : start + _BATCH]]
        if spans("\n".join(map(_deciding_lines, texts))):
            texts = list(map(mask, texts))
        yield from (one_line(text, LENGTH) for text in texts)


def _text(item: Item) -> str:
    return user_words(item) or item.plain() or "(thinking)" * item.has("thinking")


def _deciding_lines(text: str) -> str:
    return found[0] if (found := _DECIDING.match(text)) else text
