"""What counts as a word, in messages and queries alike."""

import re
import unicodedata
from collections.abc import Iterator
from zlib import crc32

# Scripts that put no spaces between words, and Korean, which joins particles to them.
UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3041-\u30fa\u30fc-\u30ff\u3400-\u9fff\uac00-\ud7af"
    "\U00020000-\U0003ffff"
)
# To `re`, the vowel signs of South Asian scripts and emoji are not letters.
_LETTER = (
    r"[\w"
    "\u0300-\u036f\u0900-\u0963\u0966-\u0eff\u1000-\u1049\u1780-\u17d3"
    "\u2600-\u27bf\U0001f300-\U0001faff]"
)
WORD = re.compile(f"{_LETTER}+")
# A word, or a compound of words such as a path, an address or a dotted name.
TOKEN = re.compile(rf"{_LETTER}++(?:[./\\:@-]{{1,3}}+{_LETTER}++)*+")
_ASCII_TOKEN = re.compile(TOKEN.pattern.replace(_LETTER, "[0-9A-Z_a-z]"))
JOINT = re.compile(r"[./\\:@-]+")
_UNJOINED = bytes.maketrans(b"./\\:@-", b" " * 6)
_ACCENT = re.compile("[\u0300-\u036f]")

STOP_WORDS = frozenset(
    """
    a about after all also am an and any are as at be been before being both but by can could d did
    do does doing during each for from had has have having he her here hers him his how i if in
    into is it its just ll m may me might more most much must my no nor not of on or other our ours
    over re s shall she should so some such t than that the their theirs them then there these they
    this those to too us ve very was we were what when where which while who whom whose why will
    with would you your yours
    """.split()  # noqa: SIM905
)


def tokens_in(text: str) -> list[str]:
    """The tokens of a text. In ASCII a smaller pattern finds the same ones sooner."""
    return (_ASCII_TOKEN if text.isascii() else TOKEN).findall(text)


def pairs(tokens: list[str]) -> Iterator[int]:
    """A hash of each two neighbouring words, also inside compounds."""
    encoded = " ".join(tokens).encode().translate(_UNJOINED).split()
    return map(crc32, encoded[1:], map(crc32, encoded))


def plain(text: str) -> str:
    """The text without differences of case, accents or width. Its lines stay its lines."""
    if text.isascii():
        return text.lower()
    bare = _ACCENT.sub("", unicodedata.normalize("NFKD", text))
    return unicodedata.normalize("NFC", bare).casefold()
