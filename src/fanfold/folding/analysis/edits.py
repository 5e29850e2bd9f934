"""Reads the changes to files out of an edit's arguments or a patch."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from fanfold.folding.analysis.client_patterns import tools
from fanfold.folding.analysis.client_patterns.tools import fields_of, first_text

PATCH = "*** Begin Patch"
_PATCHED_FILE = re.compile(r"^\*\*\* (Add|Update|Delete) File: (.+)\n?", re.MULTILINE)
_MOVED = re.compile(r"^\*\*\* (?:Update File: (.+)\n\*\*\* )Move to: (.+)", re.MULTILINE)
_HUNK = re.compile(r"^(?:@@|\*\*\* ).*\n?", re.MULTILINE)
_SEARCH = re.compile(
    r"^[<-]{3,9} SEARCH>?\n(?::(?:start|end)_line:.*\n){0,2}(?:-{7}\n)?", re.MULTILINE
)
_DIVIDER = re.compile(r"^={3,9}\n", re.MULTILINE)
_REPLACE = re.compile(r"^[>+]{3,9} REPLACE", re.MULTILINE)


class Change(NamedTuple):
    """`old` became `new` in a file.

    Without `old`, `new` is the whole file. With an empty one, it was put in at some place.
    """

    path: str
    old: str | None
    new: str
    everywhere: bool = False
    appended: bool = False


def changes_in(path: str, fields: dict[str, object], *, appends: bool) -> Iterator[Change]:
    """The changes that an editing tool's arguments describe."""
    edits = fields.get("edits")
    for edit in map(fields_of, edits) if isinstance(edits, list) else [fields]:
        old, new = first_text(edit, tools.OLD_TEXT), first_text(edit, tools.NEW_TEXT)
        content = first_text(edit, tools.CONTENT)
        if diff := first_text(edit, ("diff",)):
            yield from _replacements(path, diff)
        elif appends and content is not None:
            yield Change(path, "", content, appended=True)
        elif new is not None or old:
            yield Change(path, old or "", new or "", edit.get("replaceall") is True)
        elif content is not None:
            at_a_line = any("line" in name and name != "linecount" for name in edit)
            yield Change(path, "" if at_a_line else None, content)


def patch_changes(patch: str) -> Iterator[Change]:
    pieces = _PATCHED_FILE.split(patch.partition("\n*** End Patch")[0])
    for verb, path, body in zip(pieces[1::3], pieces[2::3], pieces[3::3], strict=True):
        for hunk in _HUNK.split(body) if verb == "Update" else [body]:
            lines = hunk.removesuffix("\n").split("\n")
            old = "\n".join(line[1:] for line in lines if not line.startswith("+"))
            new = "\n".join(line[1:] for line in lines if not line.startswith("-"))
            if verb != "Update":
                yield Change(path.strip(), None, new)
            elif old != new:
                yield Change(path.strip(), old, new)


def moved_by(patch: str) -> tuple[str, ...]:
    """The old and new names of the files that a patch moves."""
    return tuple(path.strip() for pair in _MOVED.findall(patch) for path in pair)


def _replacements(path: str, diff: str) -> Iterator[Change]:
    for block in _SEARCH.split(diff)[1:]:
        old, *new = _DIVIDER.split(_REPLACE.split(block, 1)[0], 1)
        if new:
            yield Change(path, old or None, new[0])
