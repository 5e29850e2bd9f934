"""Token counts, in the o200k encoding. Other tokenizers are a multiple of it."""

import re
import threading
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from fanfold.items import Item
from fanfold.models.traits import claude_release

if TYPE_CHECKING:
    import tiktoken

VOCABULARY = Path(__file__).with_name("data") / "o200k.msgpack"  # uncompressed, to load sooner
FRAMING = 4  # what a provider wraps around each part
SCALES = (0.5, 2.5)  # of o200k; outside these, a provider counted something other than the request

# How o200k splits text before it merges bytes; part of the encoding (see data/NOTICE).
_LEAD = r"[^\r\n\p{L}\p{N}]?"
_UPPER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]"
_LOWER = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_CLITIC = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
# The group needs no lookahead, so tiktoken hands it whole to its faster regex engine.
_PIECE = (
    rf"(?:{_LEAD}{_UPPER}*{_LOWER}+{_CLITIC}|{_LEAD}{_UPPER}+{_LOWER}*{_CLITIC}"
    r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+)|\s+(?!\S)|\s+"
)

# tiktoken panics on very long runs, so it gets slices. No token spans a seam, so the sum is exact.
_SLICE = 12_000
_SEAM_REACH = 4_000
_MAX_COUNTED = 4_000_000  # characters; a longer text is judged by slices from all through it
_SEAM = re.compile(r'\S(?= )|[^\W_](?=[\n\t,.;:"/+，。])')

_FAR, _SAMPLE = 8, 50_000  # past so many bytes for each token that matters, a sample will do

_loading = threading.Lock()
_loaded: "tiktoken.Encoding | None" = None


def count_text(text: str) -> int:
    """The number of o200k tokens in a text. Special tokens count as the plain text they are."""
    if not text:
        return 0
    encode = (_loaded or _load()).encode_ordinary
    if len(text) <= _SLICE:
        return len(encode(text))
    sample = list(islice(_slices(text), 0, None, 1 + len(text) // _MAX_COUNTED))
    return round(sum(len(encode(piece)) for piece in sample) * len(text) / sum(map(len, sample)))


def count_item(item: Item) -> int:
    """The size of a message in o200k tokens, counted once and then remembered."""
    if item.tokens is None:
        item.tokens = sum(
            FRAMING + count_text(part.text) + count_text(part.name) + part.tokens
            for part in item.parts
        )
    return item.tokens


def count_items(items: Sequence[Item], enough: int) -> int:
    """The size of messages: exact up to `enough` tokens from the end, and projected from there."""
    far = enough > _SAMPLE and sum([len(item.raw) for item in items]) > _FAR * enough
    if far and (rough := _projected(items, _SAMPLE)) > 2 * enough:
        return rough
    return _projected(items, enough)


def estimate_each(items: Sequence[Item], enough: int) -> list[int]:
    """Each message's size: exact up to `enough` tokens from the end, and projected from there."""
    at, rate = _count_from_end(items, enough)
    return [
        _at_rate([item], rate) if place < at and item.tokens is None else count_item(item)
        for place, item in enumerate(items)
    ]


def prior_scale(model: str) -> float:
    """Provider tokens for each o200k token, until the provider's own usage says better."""
    if release := claude_release(model):
        return 1.5 if release.version >= (4, 7) else 1.2
    return 1.0 if re.search(r"gpt-(?:4o|4\.|[5-9]|oss)|\bo[1-9]\b", model.lower()) else 1.1


def _projected(items: Sequence[Item], enough: int) -> int:
    at, rate = _count_from_end(items, enough)
    rest = [item for item in items[:at] if item.tokens is None]
    return sum([item.tokens or 0 for item in items]) + _at_rate(rest, rate)


def _count_from_end(items: Sequence[Item], enough: int) -> tuple[int, float]:
    """Where the count passed `enough`, and the tokens for each character up to there."""
    counted, at = 0, len(items)
    while at and counted <= enough:
        at -= 1
        counted += count_item(items[at])
    if not at:
        return 0, 0.0
    text, fixed = _measure(items[at:])
    return at, (counted - fixed) / max(1, text)


def _at_rate(items: Sequence[Item], rate: float) -> int:
    text, fixed = _measure(items)
    return fixed + round(text * rate)


def _measure(items: Sequence[Item]) -> tuple[int, int]:
    parts = [part for item in items for part in item.parts]
    return sum(len(part.text) for part in parts), sum(FRAMING + part.tokens for part in parts)


def _slices(text: str) -> Iterator[str]:
    start = 0
    while start < len(text):
        end = start + _SLICE
        seam = _SEAM.search(text, end, end + _SEAM_REACH)
        end = seam.end() if seam else end + _SEAM_REACH
        yield text[start:end]
        start = end


def _load() -> "tiktoken.Encoding":
    global _loaded
    with _loading:
        if _loaded is None:
            import tiktoken

            ranks = msgspec.msgpack.decode(VOCABULARY.read_bytes())
            _loaded = tiktoken.Encoding(
                "o200k", pat_str=_PIECE, mergeable_ranks=ranks, special_tokens={}
            )
            ranks.clear()  # the encoder has made its own copy
        return _loaded
