"""Finds the definitions and paragraphs of a file by its indentation, in any language."""

import re
from collections.abc import Iterator
from itertools import pairwise

LONGEST_DEFINITION = 2_400  # characters; a longer one is split between its statements
_PIECE = 900  # of a class that is split into its methods, and of the pieces of a long definition
_SHORTEST = 110  # shorter neighbours, such as constants, go together
_DEEPEST = 6
_CONTINUES = re.compile(r"[)\]}{]|</|(?:end|else|elif|except|finally|catch|fi|done|esac|where)\b")
_PRELUDE = ("#", "//", "/*", "*", "@", "--", "[")  # comments, decorators and attributes
_MODIFIERS = (
    r"(?:(?:export|default|public|private|protected|static|abstract|final|async|pub) ){0,4}"
)
_CONTAINER = re.compile(rf"{_MODIFIERS}(?:class|impl|module|namespace|object|trait|describe)\b")
_DEFINITION = re.compile(rf"{_MODIFIERS}(?:def|func|function|fn|class|type|interface|struct) ")


def definitions_in(text: str, header: str = "") -> Iterator[tuple[str, str]]:
    """Each piece of a text, with the first line of the definition that it lies inside, if any.

    The pieces join up to the text. `header` is that of the place where the text starts.
    """
    return _split(text.splitlines(keepends=True), header, 0) if text else iter(())


def first_line(definition: str) -> str:
    """The line that names a definition, past its comments and decorators."""
    lines = (line for line in definition[:4_000].split("\n") if line.strip())
    return next((line for line in lines if not line.lstrip().startswith(_PRELUDE)), "")


def is_definition(line: str) -> bool:
    return bool(_DEFINITION.match(line.lstrip()))


def _split(lines: list[str], header: str, depth: int) -> Iterator[tuple[str, str]]:
    pending, pending_header = "", ""
    for start, stop in pairwise([0, *_starts(lines, inside=depth > 0), len(lines)]):
        text = "".join(lines[start:stop])
        opening = depth > 0 and start == 0
        within = header if (depth > 0 and not opening) or text[:1] in " \t" else ""
        name = first_line(text) if len(text) > _PIECE else ""
        limit = _PIECE if _CONTAINER.match(name.lstrip()) else LONGEST_DEFINITION
        too_long = len(text) > limit and depth < _DEEPEST and not (opening and stop == len(lines))
        statements = depth > 0 and not _CONTAINER.match(header.lstrip())
        enough = _PIECE // 2 if statements else _SHORTEST
        if pending and (len(pending) >= enough or len(pending) + len(text) > _PIECE):
            yield pending, pending_header
            pending = ""
        if too_long:
            own = header if statements else name[:200]
            pieces = _split(lines[start:stop], own, depth + 1)
            yield next(pieces)[0], "" if opening else within
            yield from pieces
        else:
            pending_header = pending_header if pending else "" if opening else within
            pending += text
    if pending:
        yield pending, pending_header


def _starts(lines: list[str], *, inside: bool) -> list[int]:
    """Where the outermost blocks begin, or with `inside` the outermost ones within one block."""
    found: list[tuple[int, int]] = []
    least = last = 1 << 30
    blank = closed = False
    for at, line in enumerate(lines):
        if not (bare := line.lstrip()):
            blank = True
            continue
        indent = len(line) - len(bare)
        if inside or indent <= least:
            continues = _CONTINUES.match(bare)
            follows = blank or (not inside and (closed or indent < last))
            if follows and not continues and last < 1 << 30:
                found.append((at, indent))
            least = min(least, indent)
            closed = bare.rstrip() in ("}", "};", "end")
        blank, last = False, indent
    if not inside:
        return [at for at, _ in found]
    outermost = min((indent for _, indent in found), default=0)
    return [at for at, indent in found if indent == outermost]
