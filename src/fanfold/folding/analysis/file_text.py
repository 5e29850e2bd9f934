"""Recovers a file's own text from what a tool or a shell command showed of it.

A line with only `GAP` stands wherever some of the file is missing, so a text without one is whole.
"""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from fanfold.folding.analysis.client_patterns import wrappers
from fanfold.folding.analysis.shell_syntax import Command
from fanfold.text import GAP

_NUMBERED = re.compile(r" {0,8}(\d{1,7})(?:→|\t| ?\| ?|: |:?\r?$)")
_RANGE = re.compile(r"(\d{1,7})(?:,(\d{1,7}|\$))?p")
_COUNT = re.compile(r"(?:-n ?|-|--lines=)(\+?)(\d{1,7})")
_PLAIN_PATH = re.compile(r"[\w./~@+:\\ -]{1,400}")
_COMPLAINT = re.compile(r"(?:cat|sed|nl|head|tail|bash|zsh|/bin/\w+): ")
_END = 10**8


class FileRead(NamedTuple):
    """A pipeline that prints lines of one file, unchanged but for their numbers."""

    path: str
    ranges: tuple[tuple[int, int], ...]  # of lines, from 1; empty if they are not known
    numbered: bool

    @property
    def most_lines(self) -> int:
        return sum(last - first + 1 for first, last in self.ranges) or _END


def file_read_of(pipeline: list[Command]) -> FileRead | None:
    path, numbered = "", False
    ranges: tuple[tuple[int, int], ...] = ((1, _END),)
    for command in pipeline:
        options = command.words[1:]
        if command is pipeline[0]:
            if not options or options[-1][:1] == "-" or not _PLAIN_PATH.fullmatch(options[-1]):
                return None
            path = command.resolve(options.pop())
        if any(not operator.startswith("2") for operator, _ in command.outputs):
            return None
        if (command.program, *options) in (
            ("cat", "-n"),
            ("nl", "-ba"),
            ("nl", "-b", "a"),
            ("nl",),
        ):
            numbered = True
        elif (command.program, *options) != ("cat",):
            if (selected := _selection(command.program, options)) is None:
                return None
            ranges = selected if ranges == ((1, _END),) else ()
    return FileRead(path, ranges, numbered)


def split_output(
    pipelines: list[list[Command]], output: str
) -> tuple[list[tuple[FileRead, str]], str]:
    """The files that a command printed, each with its text, and the rest of its output.

    Output is told apart by the headings that `echo` printed and by the number of lines asked for.
    """
    lines = output.removesuffix("\n").split("\n")
    files: list[tuple[FileRead, str]] = []
    rest: list[str] = []
    for readings, heading, own in _sections(pipelines, lines):
        if (shares := _shares(readings, own)) is None:
            rest += [*heading, *own]
        else:
            files += [(reading, _as_read(reading, share)) for reading, share in shares]
    return files, "\n".join(rest)


def as_shown(output: str, *, starts: bool = True, ends: bool = True) -> str:
    """The text that a reading tool showed, which may or may not have numbered its lines."""
    lines = _marked(output)
    return _joined(_unnumbered(lines) or lines, starts=starts, ends=ends)


def _selection(program: str, options: list[str]) -> tuple[tuple[int, int], ...] | None:
    if program == "sed" and len(options) == 2 and options[0] == "-n":
        found = [_RANGE.fullmatch(piece.strip()) for piece in options[1].rstrip(";").split(";")]
        spans = [(int(m[1]), _END if m[2] == "$" else int(m[2] or m[1])) for m in found if m]
        in_order = all(a[1] < b[0] for a, b in pairwise(spans))
        valid = len(spans) == len(found) and all(first <= last for first, last in spans)
        return tuple(spans) if valid and in_order else None
    if program in ("head", "tail") and (count := _COUNT.fullmatch(" ".join(options) or "-10")):
        if program == "head":
            return ((1, int(count[2])),)
        return ((int(count[2]), _END),) if count[1] else ()
    return None


def _sections(
    pipelines: list[list[Command]], lines: list[str]
) -> Iterator[tuple[list[FileRead | None], list[str], list[str]]]:
    readings: list[FileRead | None] = []
    heading: list[str] = []
    echoed = [_echoed(pipeline) for pipeline in pipelines]
    at = 0
    for pipeline, echo in zip(pipelines, echoed, strict=True):
        if echo == "":
            continue  # it prints nothing, or a blank line
        # A heading that the file holds too, such as `---`, tells nothing.
        if echo and lines.count(echo) == echoed.count(echo) and echo in lines[at:]:
            stop = lines.index(echo, at)
            yield readings, heading, lines[at:stop]
            readings, heading, at = [], [echo], stop + 1
        else:
            readings.append(file_read_of(pipeline))
    yield readings, heading, lines[at:]


def _echoed(pipeline: list[Command]) -> str | None:
    command = pipeline[0]
    if command.program == "git" and "-q" in command.words:
        return ""
    if len(pipeline) > 1 or command.outputs or command.program not in ("echo", "printf"):
        return None
    return " ".join(command.words[1:]).replace("\\n", "").strip("\n")


def _shares(
    found: list[FileRead | None], lines: list[str]
) -> list[tuple[FileRead, list[str]]] | None:
    readings = [reading for reading in found if reading]
    if not readings or len(readings) < len(found) or not any(lines):
        return None
    if any(map(_COMPLAINT.match, (lines[0], lines[-1]))):
        return None
    if len(readings) == 1:
        return [(readings[0], lines)]
    if all(reading.numbered for reading in readings):
        numbers = [int(m[1]) if (m := _NUMBERED.match(line)) else -1 for line in lines]
        starts = [
            at for at, number in enumerate(numbers) if not at or number != numbers[at - 1] + 1
        ]
        if len(starts) == len(readings) and -1 not in numbers:
            stops = [*starts[1:], len(lines)]
            return [(r, lines[a:b]) for r, a, b in zip(readings, starts, stops, strict=True)]
    # Where a file ended before its range did, the next one's start is unknown.
    if sum(reading.most_lines for reading in readings) != len(lines):
        return None
    shares, at = [], 0
    for reading in readings:
        shares.append((reading, lines[at : (at := at + reading.most_lines)]))
    return shares


def _as_read(reading: FileRead, shown: list[str]) -> str:
    lines = _marked("\n".join(shown) + "\n")
    starts = bool(reading.ranges) and reading.ranges[0][0] == 1
    # A client may trim blank lines off the end, so a file has surely ended only well short.
    ends = len(reading.ranges) == 1 and len(lines) < reading.most_lines - 2
    if reading.numbered and (bare := _unnumbered(lines)):
        return _joined(bare, starts=starts, ends=ends)
    at = 0
    for first, last in reading.ranges[:-1]:
        at += last - first + 1
        lines.insert(at, GAP)
        at += 1
    return _joined(lines, starts=starts, ends=ends)


def _marked(output: str) -> list[str]:
    """The lines, with a gap for each that a client cut short or put in to say so."""
    lines = output.removesuffix("\n").split("\n")
    if not any(word in output for word in wrappers.TRUNCATION_WORDS):
        return lines
    if output.startswith("<persisted-output>"):
        lines[-3:] = [GAP]  # its preview stops anywhere
    return [GAP if wrappers.TRUNCATED.search(line) else line for line in lines]


def _unnumbered(lines: list[str]) -> list[str] | None:
    """None unless the lines are numbered in order. Numbers that are skipped become a gap."""
    bare: list[str] = []
    last, jumps = -1, 0
    for line in lines:
        if found := _NUMBERED.match(line):
            number = int(found[1])
            if number <= last:
                return None
            if number > max(last + 1, 1):
                bare.append(GAP)
                jumps += 1
            bare.append(line[found.end() :])
            last = number
        elif line == GAP or not line.strip():
            bare.append(line.strip())
        elif last > 0 and len(bare) > 0.8 * len(lines):
            return [*bare, GAP]  # a tool's closing remark
        else:
            return None
    return bare if last >= 0 and jumps <= 1 + len(lines) // 4 else None


def _joined(lines: list[str], *, starts: bool, ends: bool) -> str:
    kept: list[str] = []
    for line in [*[GAP] * (not starts), *lines, *[GAP] * (not ends)]:
        if line == GAP:
            while kept and (kept[-1] == GAP or not kept[-1].strip()):
                kept.pop()
        kept.append(line)
    return "\n".join(kept)
