"""A Bloom filter for each segment, so that a search of everything opens few of them.

It holds the segment's words, its pairs of neighbouring words, and every four bytes inside a word.
"""

import re
from collections.abc import Iterable
from itertools import chain, islice
from zlib import crc32

from fanfold.archive.search.query import Query, Term
from fanfold.archive.search.segments import Segment
from fanfold.archive.search.words import JOINT, pairs

_BITS_PER_KEY = 3
_GRAM = 4
_GRAMS_IN_A_ROW = re.compile(b"." * _GRAM, re.DOTALL)
_MAX_PROBED = 10  # of a term's grams, or a query's pairs


def make_bloom_filter(segment: Segment, neighbours: Iterable[int]) -> bytes:
    words = segment.in_text.words.words
    lines = (words + segment.in_text.compounds.words).split()
    keys = {
        *_grams(words),
        *map(crc32, lines),
        *map(crc32, map(bytes.upper, lines)),  # a second bit: whole words matter most
        *neighbours,
    }
    size = len(keys) * _BITS_PER_KEY // 8 | 1
    bits, one = 8 * size, ord("1")
    digits = bytearray(b"0" * bits)  # setting a byte is far quicker than setting a bit
    for key in keys:
        digits[key % bits] = one
    return int(digits[::-1], 2).to_bytes(size, "little")


class BloomQuery:
    """What a sieve can tell about one query. It may say yes wrongly, but never no."""

    def __init__(self, query: Query) -> None:
        self._terms = [(_inside(term), _whole(term.text)) for term in query.terms]
        self._pairs = _bits(islice(pairs(query.tokens), _MAX_PROBED))

    def __call__(self, bloom: bytes) -> tuple[tuple[int, ...], int]:
        """For each term 0 (absent), 1 (maybe in a longer word) or 2; and how many pairs it has."""
        size = len(bloom)

        def has(bits: list[tuple[int, int]]) -> bool:
            for byte, bit in bits:  # noqa: SIM110 (`all` takes twice as long)
                if not bloom[byte % size] & bit:
                    return False
            return True

        terms = tuple([has(inside) and 1 + has(whole) for inside, whole in self._terms])
        if not any(terms):
            return terms, 0
        return terms, len([1 for byte, bit in self._pairs if bloom[byte % size] & bit])


def _inside(term: Term) -> list[tuple[int, int]]:
    if term.whole:
        return _whole(term.text)
    words = JOINT.split(term.root)
    return _bits(sorted(gram for word in words for gram in _grams(word.encode()))[:_MAX_PROBED])


def _whole(word: str) -> list[tuple[int, int]]:
    return _bits([crc32(word.encode()), crc32(word.encode().upper())])


def _grams(text: bytes) -> set[int]:
    rows = (_GRAMS_IN_A_ROW.findall(text, start) for start in range(_GRAM))
    return set(map(crc32, chain.from_iterable(rows)))


def _bits(keys: Iterable[int]) -> list[tuple[int, int]]:
    return [(key >> 3, 1 << (key & 7)) for key in keys]
