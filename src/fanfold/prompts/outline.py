"""Reads the sections and rules of a prompt that someone else has put together."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from fanfold.folding.rules import rules_in

_HEADING = re.compile(
    r"(?P<hashes>#{1,4}) +(?P<title>\S.{0,200})"
    r"|<(?P<tag>[A-Za-z][\w -]{2,40})(?: [^<>]{0,200})?>"
    r"|[-=]{3,} ?(?P<ruled>\w[^=]{0,200}?) ?[-=]{3,}"
    r"|(?P<caps>[A-Z][A-Z0-9 ./&_-]{5,60}):?"
    r"|(?:Contents of|Instructions from:) (?P<file>\S{1,200}\.md)\b.{0,200}"
)
_PROJECT = re.compile(
    r"\b(?:agents|soul|claude|gemini|identity|user)[._ ]?md\b|goosehints|cursorrules"
    r"|\b(?:project|repo|repository|workspace|user|global|custom|team|house)(?:'s)?"
    r"[ _-](?:rules|hints|instructions|conventions|guidelines)",
    re.IGNORECASE,
)
_EMPHATIC = re.compile(r"\b(?:MUST|NEVER|ALWAYS|IMPORTANT|CRITICAL|MANDATORY|DO NOT)\b")
_PARAGRAPH = re.compile(r"\n\n(?=\S)")
_TAG_LEVEL = 0
_INTRODUCTION = 300  # characters


class OutlineSection(NamedTuple):
    """One section of a text: its heading, its offsets and its depth."""

    name: str
    start: int
    end: int
    level: int
    project: bool  # it comes from a project's or a user's own instructions


def outline(text: str) -> list[OutlineSection]:
    """Splits a text at its headings, or at its paragraphs if it has none. Nothing is left out."""
    marks = list(_headings(text))
    if not marks:
        starts = [0, *(match.end() for match in _PARAGRAPH.finditer(text))]
        marks = [(start, 1, first_words(text[start : start + 200])) for start in starts]
    elif text[: marks[0][0]].strip():
        marks.insert(0, (0, 1, first_words(text[:200])))
    sections, inside = [], None
    ends = [*(start for start, _, _ in marks[1:]), len(text)]
    for number, ((start, level, name), end) in enumerate(zip(marks, ends, strict=True)):
        if inside is not None and level <= inside:
            inside = None
        if inside is None and _PROJECT.search(name):
            inside = level
            # A heading may only introduce a file, whose own headings start again from the top.
            introduces = end - start < _INTRODUCTION and not any(rules(text[start:end]))
            if introduces and number + 1 < len(marks):
                inside = min(level, marks[number + 1][1] - 1)
        sections.append(
            OutlineSection(name, start if number else 0, end, level, inside is not None)
        )
    return sections


def rules(text: str) -> Iterator[tuple[int, str]]:
    """Yields the sentences that read as rules, each with its offset."""
    for start, line in _prose(text):
        at = 0
        for sentence in rules_in(line):
            if (found := line.find(sentence, at)) >= 0 and not line.startswith("#"):
                yield start + found, sentence
                at = found + len(sentence)


def is_emphatic(text: str) -> bool:
    return bool(_EMPHATIC.search(text))


def has_heading(text: str) -> bool:
    return bool(_HEADING.fullmatch(text.partition("\n")[0].strip()))


def first_words(text: str, most: int = 48) -> str:
    line = text.strip().partition("\n")[0].strip()
    return line if len(line) <= most else line[: most - 1] + "…"


def _headings(text: str) -> Iterator[tuple[int, int, str]]:
    """Yields each heading's offset, level and name. Text after a closing tag counts as one."""
    tags = set(re.findall(r"</([A-Za-z][\w -]{2,40})>", text))
    open_tag, closed = None, False
    for start, line in _prose(text):
        line = line.strip()
        match = _HEADING.fullmatch(line)
        if match and match["tag"] and (open_tag or match["tag"] not in tags):
            match = None
        if match and match["tag"]:
            open_tag = match["tag"]
            yield start, _TAG_LEVEL, f"<{open_tag}>"
        elif match:
            name = match["title"] or match["ruled"] or match["caps"] or match["file"]
            level = _TAG_LEVEL if closed else len(match["hashes"] or "#")
            yield start, level, name.strip(" #*:")
        elif closed:
            yield start, _TAG_LEVEL, first_words(line)
        if closed := bool(open_tag and line.endswith(f"</{open_tag}>")):
            open_tag = None


def _prose(text: str) -> Iterator[tuple[int, str]]:
    """Yields the lines outside fenced code, each with its offset."""
    fenced = False
    for match in re.finditer(r"[^\n]+", text):
        if match[0].lstrip().startswith("```") and match[0].count("```") == 1:
            fenced = not fenced
        elif not fenced and match[0].strip():
            yield match.start(), match[0]
