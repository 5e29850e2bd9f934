"""Cuts text into passages: stretches short enough to rank and long enough to read."""

import re
from array import array
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from typing import Literal

import msgspec

from fanfold.folding.analysis.definitions import LONGEST_DEFINITION, definitions_in
from fanfold.folding.analysis.figures import Figures
from fanfold.models.tokens import count_text
from fanfold.text import GAP

Origin = Literal[
    "read",  # a file's text, as a tool showed it
    "written",  # a file's text, as the agent wrote it
    "failed",  # what an edit would have written, until another edit of the file succeeds
    "diff",  # changes to a file, as a tool showed them
    "call",  # a command, or another call's arguments
    "record",  # a tool result that is structured data
    "output",  # any other tool result
    "reply",  # the assistant's prose
    "context",  # notices, earlier summaries, and long pastes
]

LONGEST_SOURCE = 96_000
_MIN_LINES, _USUAL_LINES, _MAX_LINES = 4, 9, 20  # not counting blank ones
_MAX_CHARACTERS, _LONG_LINE = 1_100, 600
_LINE = re.compile(
    r"^[ \t]*+(?:\[m\d++\] |(?:[\w./-]{1,200}+[:-])?\d++[:\t→|-])?"  # a ref or a line number
    r"[ \t#$*+-]*+(?:[a-z]\w{2,30}+: (?=[A-Z]))?"  # a bullet or a diff sign, an argument's name
    r"(\S.{18,}\S)",
    re.MULTILINE,
)
_NAME = re.compile(
    r"\b(?=[\w-]{5})(?:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b"  # a UUID
    r"|[A-Z]{1,10}+(?:-[A-Z]{0,10}+\d\w{0,20}+){1,4}+"  # an id such as TX-80115
    r"|(?=\w{5,79}+\b)(?!\d\dT\d\d\b|[a-z_]++\":)"  # not a piece of a time, or a JSON key
    r"(?:[A-Za-z]*+[\d_]|[A-Z]*+[a-z]++[A-Z])\w*+)",
    re.ASCII,
)
_WORD = re.compile(r"[A-Za-z\u00aa-\ud7ff][a-z\u00aa-\ud7ff]{3,30}+")
_AMOUNT = re.compile(r"[$€£¥]\d[\d,.]{0,14}\d")
_DRIVE = re.compile(r":\\(?<=\b[A-Z]:\\)")
_EMAIL = re.compile(r"(?<![\w.+-])[\w.+-]{1,64}+@[\w-]{1,63}+(?:\.[a-z]{2,20}+){1,4}", re.ASCII)
_FILE_NAME = re.compile(r"/([\w-]{2,60}+\.[a-z]{1,4})\b", re.ASCII)
_GAP_LINE = re.compile(rf"^{re.escape(GAP)}\n", re.MULTILINE)
_LEADING_DOTS = re.compile(r"\A(?:\.\.?/|~/)++")
_DIFF = re.compile(
    r"^diff --git \S++ \w/(\S++)\n(?:(?:index |new file |--- |\+\+\+ ).*+\n)*+", re.MULTILINE
)


class Passage(msgspec.Struct, eq=False, gc=False):
    text: str  # with its line break, so that neighbours join up exactly
    lines: "array[int]"  # hashes of its telling lines
    names: str  # separated by spaces
    words: "array[int]"  # hashes
    position: int  # the message as of which it holds
    edited: bool = False  # the agent's edit was applied to it
    tokens: int = 0
    static_score: float | None = None  # its score for the signals that never change
    header: str = ""  # the first line of the definition that it continues

    def count(self) -> int:
        self.tokens = self.tokens or count_text(self.text)
        return self.tokens


class TextSource(msgspec.Struct, eq=False, gc=False):
    """One text from one message, such as a file that was read."""

    origin: Origin
    position: int
    title: str  # a path, a command or a tool's name
    path: str
    passages: list[Passage]
    characters: int  # that it holds now
    size: int  # as it came
    stale: int | None = None  # the message from which its text may be out of date
    figures: Sequence[Figures] = ()  # of a record


HOLE = Passage(f"{GAP}\n", array("q"), "", array("q"), 0)  # stands where text is no longer known


def lines_in(text: str) -> list[int]:
    """Hashes of the lines long enough to recognise, without indent, line number or diff mark."""
    return list(map(hash, dict.fromkeys(_LINE.findall(text))))


def names_in(text: str) -> list[str]:
    """Identifiers, ids and file names: the words that can't be guessed."""
    if "\\" in text and not _DRIVE.search(text):  # an escape is no part of the word after it
        text = text.replace("\\n", " ").replace("\\t", " ")
    addresses = _EMAIL.findall(text) if "@" in text else []
    amounts = _AMOUNT.findall(text) if "$" in text or not text.isascii() else []
    return list(dict.fromkeys(_NAME.findall(text) + _FILE_NAME.findall(text) + amounts + addresses))


def words_in(text: str) -> "array[int]":
    """Hashes of the distinct words, those inside identifiers included, whatever their case."""
    return array("q", map(hash, dict.fromkeys(" ".join(_WORD.findall(text)).lower().split())))


def file_name(path: str) -> str:
    return path.replace("\\", "/").rpartition("/")[2]


def same_file(one: str, other: str) -> bool:
    """Whether two paths, of which one may be relative, can name the same file."""
    short, long = sorted((one.removeprefix("./"), other.removeprefix("./")), key=len)
    return long == short or long.endswith((f"/{short}", f"\\{short}"))


def is_document(path: str) -> bool:
    return path.lower().endswith((".md", ".mdx", ".rst", ".txt", ".adoc"))


def is_absolute(path: str) -> bool:
    return path.startswith(("/", "~")) or path[1:3] in (":\\", ":/")


def may_cover(pattern: str, path: str) -> bool:
    """Whether a file, a folder or a glob that a command named can include a path."""
    pattern = _LEADING_DOTS.sub("", pattern.replace("\\", "/")).rstrip("/")
    path = "/" + path.replace("\\", "/").lstrip("/")
    if "*" in pattern or "?" in pattern:
        # Past this many stars, matching could take very long.
        glob = file_name(pattern) if pattern.count("*") < 4 else "*"
        folder = pattern[: min(i for i in map(pattern.find, "*?") if i >= 0)].rpartition("/")[0]
        return fnmatchcase(file_name(path), glob) and (folder[:1] == "/" or f"{folder}/" in path)
    return same_file(pattern.lstrip("/"), path[1:]) or f"/{pattern.lstrip('/')}/" in path


def bounded(text: str) -> str:
    """A text without the middle of a very long one, in whole lines."""
    if len(text) <= LONGEST_SOURCE:
        return text
    start, end = text[: LONGEST_SOURCE * 3 // 4], text[-LONGEST_SOURCE // 4 :]
    return "\n".join([start.rpartition("\n")[0] or start, GAP, end.partition("\n")[2] or end])


def by_file(output: str) -> Iterator[tuple[str, str]]:
    """Splits the diffs in an output by file. What comes before them has no path."""
    pieces = _DIFF.split(output) if "diff --git " in output else [output]
    return zip(["", *pieces[1::2]], pieces[::2], strict=True)


def cut_up(text: str, position: int) -> list[Passage]:
    """Cuts prose or output into passages of a few lines."""
    return [_passage(piece, position) for piece in _pieces(text)]


def cut_file(text: str, position: int, *, edited: bool = False, header: str = "") -> list[Passage]:
    """Cuts a file's text into whole definitions. `header` is that of the place where it starts."""
    passages: list[Passage] = []
    for index, stretch in enumerate(_GAP_LINE.split(text)):
        passages += [HOLE] * (index > 0 and passages[-1:] != [HOLE])
        for whole, within in definitions_in(stretch, "" if index else header):
            for piece in _pieces(whole) if len(whole) > LONGEST_DEFINITION else [whole]:
                passages.append(_passage(piece, position, edited, within))
    return passages


def _passage(text: str, position: int, edited: bool = False, header: str = "") -> Passage:
    lines, names = array("q", lines_in(text)), " ".join(names_in(text))
    return Passage(text, lines, names, words_in(text), position, edited, header=header)


def _pieces(text: str) -> Iterator[str]:
    """Ends a piece after a blank line, soonest where a definition or a paragraph begins."""
    start = end = count = depth = 0
    after_blank = False
    for line in text.split("\n"):
        if bare := line.lstrip():
            indent = len(line) - len(bare)
            begins = indent == 0 or indent < depth
            enough = (_MIN_LINES if begins else _USUAL_LINES) if after_blank else _MAX_LINES
            full = end - start + len(line) > _MAX_CHARACTERS or len(line) > _LONG_LINE
            if start < end and (count >= enough or full):
                yield text[start:end]
                start, count = end, 0
            count, depth = count + 1, indent
        after_blank = not bare
        end += len(line) + 1
        while end - start > 2 * _MAX_CHARACTERS or (
            len(line) > _LONG_LINE and end - start > _LONG_LINE
        ):
            far = start + _LONG_LINE
            near = far - _LONG_LINE // 2
            breaks = (text.rfind(mark, near, far) + len(mark) for mark in ("}, ", ". ", ",", " "))
            stop = next((found for found in breaks if found > near), far)
            yield text[start:stop]
            start = stop
    if start < len(text):
        yield text[start:]
