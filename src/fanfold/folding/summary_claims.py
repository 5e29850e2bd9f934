"""Finds the sentences of a narrative that name something the conversation never held."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from fanfold.secrets import MASK

# A quotation or a code span is never split, so that each sentence has both of its marks.
_QUOTED = r'`[^`\n]{1,400}`|"[^"\n]{1,400}"|“[^“”\n]{1,400}”|«[^«»\n]{1,400}»|「[^「」\n]{1,400}」'
_END = re.compile(
    rf"{_QUOTED}|(\n|[。！？] *|(?<=\w\w|[^\w\s].|.[^\w\s])[.!?]{{1,9}}+ +(?![a-z ]))"
)
_QUOTATION = re.compile(rf"{_QUOTED}|(?<!\w)'\w[^'\n]{{8,200}}'(?!\w)")
_BULLET = re.compile(r"\s*(?:[-*+•]|#+|\d{1,3}[.)])?\s*(?:\[[ x]\])?")
_TOKEN = re.compile(r"[~.]{0,2}/?\w[\w@+-]*+(?:(?:[./\\]{1,2}|://)[\w@+-]++)*+", re.ASCII)
_THOUSANDS = re.compile(r",(?<=\d,)(?=\d{3}(?!\d))")
_WORD = re.compile(r"\w+")
_ELLIPSIS = re.compile(r"\.\.\.|…")
_NUMBER = re.compile(r"~?(\d[\d.]*+)(?:[a-zA-Z]{1,3})?\+?")
_CODE = re.compile(r"\w_|_\w|[a-z][A-Z]|[A-Z]{2}[a-z]{2}|[a-zA-Z]\d|\d[a-zA-Z]|\w\w\.[a-zA-Z]")
_ROOTED = re.compile(r"[~./]|.*(?:://|\w\.[a-zA-Z]\w{0,7}$)")
_FOLDER = re.compile(r"(?:src|lib|bin|pkg|cmd|internal|packages|scripts)/|(?:[a-z\d_-]++/){3}")
_LOOSE = " "  # marks a quotation, which may differ in case, spacing and punctuation
_BATCH = 50_000  # characters of the originals that are searched at a time

Evidence = tuple[str, ...]  # texts that, if all occur, show a claim to be true


class Grounded(NamedTuple):
    text: str
    removed: list[str]


def sentences(text: str) -> list[str]:
    """The text in sentences and lines. Joined again, they are the text."""
    ends = [match.end() for match in _END.finditer(text) if match[1]]
    pieces = (text[start:end] for start, end in zip([0, *ends], [*ends, len(text)], strict=True))
    return [piece for piece in pieces if piece]


def ground(text: str, originals: Iterable[str]) -> Grounded:
    """The text without the sentences whose paths, names, numbers or quotations are invented.

    The originals are read only until everything is found, so the newest should come first.
    """
    claimed = [(sentence, list(_claims(sentence))) for sentence in sentences(text)]
    false = _unfounded({claim for _, claims in claimed for claim in claims}, originals)
    kept: list[str] = []
    removed: list[str] = []
    for sentence, claims in claimed:
        if false.isdisjoint(claims):
            kept.append(sentence)
            continue
        removed.append(sentence.strip())
        if sentence.endswith("\n") and kept and not kept[-1].endswith("\n"):
            kept[-1] = kept[-1].rstrip() + "\n"
    return Grounded("".join(kept).strip(), removed)


def _claims(sentence: str) -> Iterator[tuple[Evidence, ...]]:
    """For each thing that a sentence names, the ways in which it may occur in the originals."""
    sentence = _THOUSANDS.sub("", sentence.replace(MASK, "…").replace("\\n", " "))
    sentence = _BULLET.sub("", sentence, count=1)
    for quotation in _QUOTATION.findall(sentence):
        if quotation.startswith("`"):
            if _TOKEN.fullmatch(name := quotation[1:-1].removesuffix("()").rstrip("/")):
                yield from _names(name, certain=True)
        elif runs := list(filter(None, map(_letters, _ELLIPSIS.split(quotation[1:-1])))):
            yield (tuple(_LOOSE + run for run in runs),)
    for token in _TOKEN.findall(sentence):
        yield from _names(token.rstrip("-"))


def _names(token: str, certain: bool = False) -> Iterator[tuple[Evidence, ...]]:
    name = token.lower().replace("\\", "/")
    if number := _NUMBER.fullmatch(token):
        if len(number[1]) > 1:  # one digit is a count that anyone can make
            yield (number[1],), (re.sub(r"\.(?=\d{3}$)", "", number[1]),)  # 1.200 may be 1200
    elif "/" in name and (certain or _ROOTED.match(name) or _FOLDER.match(token)):
        yield tuple(_paths(name.lstrip("~./")))
    elif "/" in name or ("-" in name and not certain and not _ROOTED.match(name)):
        listed = name.count("/") > 1
        for piece in filter(None, re.split(r"[/\\-]", token)):  # and/or, 10-20, read-only
            yield from _names(piece, certain=listed)
    elif certain or _CODE.search(token):
        name = name.strip("_.~")
        yield (name,), (name.removesuffix("s"),), *_members(token)


def _paths(path: str) -> Iterator[Evidence]:
    """A path may be put together from a working directory and a path below it."""
    yield (path,)
    steps = path.split("/", 30)
    for at in range(2, len(steps) - 1):
        yield "/".join(steps[:at]), "/".join(steps[at:])


def _members(token: str) -> Iterator[Evidence]:
    """`Parser.readLine` may be a class and its method, which no line holds together."""
    owner, _, member = token.rpartition(".")
    if owner and not re.fullmatch(r"[a-z0-9]{1,5}", member):
        yield tuple(token.lower().split("."))


def _unfounded(
    claims: set[tuple[Evidence, ...]], originals: Iterable[str]
) -> set[tuple[Evidence, ...]]:
    found: set[str] = set()
    batches = _batches(originals)
    while claims and (batch := next(batches, None)):
        wanted = {text for claim in claims for evidence in claim for text in evidence} - found
        quoted = {text for text in wanted if text.startswith(_LOOSE)}
        letters = _letters(batch) if quoted else ""
        found.update(text for text in quoted if text.removeprefix(_LOOSE) in letters)
        found.update(text for text in wanted - quoted if _occurs(text, batch))
        claims = {claim for claim in claims if not any(map(found.issuperset, claim))}
    return claims


def _batches(originals: Iterable[str]) -> Iterator[str]:
    batch: list[str] = []
    size = 0
    for text in originals:
        batch.append(text)
        if (size := size + len(text)) >= _BATCH:
            yield _plain(batch)
            batch, size = [], 0
    yield _plain(batch)


def _plain(texts: list[str]) -> str:
    text = "\n".join(texts).lower().replace("\\n", "\n").replace("\\", "/")
    return f"{text}\n{_THOUSANDS.sub('', text)}" if _THOUSANDS.search(text) else text


def _occurs(name: str, text: str) -> bool:
    """Whether the text holds the name, and not just a longer one."""
    joins = str.isdigit if name[:1].isdigit() else _is_letter
    at = text.find(name)
    while at >= 0 and (
        joins(text[at - 1 : at]) or joins(text[at + len(name) : at + len(name) + 1])
    ):
        at = text.find(name, at + max(1, len(name)))
    return at >= 0


def _is_letter(character: str) -> bool:
    return character.isascii() and character.isalnum()


def _letters(text: str) -> str:
    return "".join(_WORD.findall(text.lower()))
