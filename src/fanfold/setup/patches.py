"""Applies changes to one file's text, and takes them back while keeping later edits. No I/O."""

from collections.abc import Sequence
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any

import msgspec

from fanfold.errors import InputError
from fanfold.setup.changes import AddFile, AddItem, Change, SetKey
from fanfold.setup.editors import SettingsText, means_the_same

_MISSING: Any = msgspec.UNSET
_MOST_LINES = 3_000  # to compare line by line


class KeyEdit(msgspec.Struct):
    """One value that was written, and what it displaced."""

    keys: tuple[str, ...]
    value: Any
    in_list: bool
    depth: int  # the first so many keys lead to what was written or made
    previous: Any = _MISSING  # what was there


class Patch(msgspec.Struct):
    """What `on` did to a file. With no `edits`, it added the whole of it."""

    before: str | None  # None: there was no file
    after: str
    edits: list[KeyEdit] = []


def make_patch(path: Path, text: str | None, changes: Sequence[Change]) -> Patch | None:
    """None if the changes leave the file as it is."""
    if whole := next((change for change in changes if isinstance(change, AddFile)), None):
        return Patch(None, whole.content) if text is None else None
    document = SettingsText(path, text or "")
    edits = [
        edit
        for change in changes
        if not isinstance(change, AddFile) and (edit := _apply(document, change))
    ]
    return Patch(text, document.text, edits) if edits else None


def revert(path: Path, text: str | None, patch: Patch) -> str | None:
    """The file without the patch. What the user has changed since stays."""
    if text == patch.after:
        return patch.before
    if text is None or text == patch.before or not patch.edits:
        return text
    document = SettingsText(path, text)
    for edit in reversed(patch.edits):
        _revert(document, edit)
    # Where the patch's lines still stand, the old ones come back exactly as they were typed.
    exact = _revert_lines(text, patch)
    if exact is not None and means_the_same(path, exact, document.text):
        return exact
    only_ours = patch.before is None and document.text.strip() in ("", "{}")
    return None if only_ours else document.text


def lookup(data: Any, keys: Sequence[str]) -> Any:
    for key in keys:
        if not isinstance(data, dict) or key not in data:
            return _MISSING
        data = data[key]
    return data


def _apply(document: SettingsText, change: SetKey | AddItem) -> KeyEdit | None:
    keys, value = change.keys, msgspec.json.decode(msgspec.json.encode(change.value))
    in_list, there = isinstance(change, AddItem), lookup(document.data, keys)
    if isinstance(change, SetKey):
        if there == value or (not change.replace and there not in (_MISSING, None)):
            return None
    elif isinstance(there, list):
        if value in there:
            return None
        document.put((*keys, len(there)), value)
        return KeyEdit(keys, value, True, len(keys) + 1)
    depth = 1
    while depth < len(keys) and isinstance(lookup(document.data, keys[:depth]), dict):
        depth += 1
    previous = lookup(document.data, keys[:depth])
    if (in_list or depth < len(keys)) and previous not in (_MISSING, None):
        kind = "table" if depth < len(keys) else "list"
        raise InputError(f"{'.'.join(keys[:depth])} in {change.path} is not a {kind}")
    written = [value] if in_list else value
    for key in reversed(keys[depth:]):
        written = {key: written}
    document.put(keys[:depth], written)
    return KeyEdit(keys, value, in_list, depth, previous)


def _revert(document: SettingsText, edit: KeyEdit) -> None:
    keys, there = edit.keys, lookup(document.data, edit.keys)
    if edit.in_list:
        if isinstance(there, list) and edit.value in there:
            document.remove((*keys, there.index(edit.value)))
    elif _is_ours(there, edit.value):
        _take_out(document, keys, edit)
    # Then the tables and the list that were made for it, if nothing else has moved in.
    for depth in range(len(keys) if edit.in_list else len(keys) - 1, edit.depth - 1, -1):
        if lookup(document.data, keys[:depth]) in ({}, []):
            _take_out(document, keys[:depth], edit)


def _take_out(document: SettingsText, keys: tuple[str, ...], edit: KeyEdit) -> None:
    if len(keys) == edit.depth and edit.previous is not _MISSING:
        document.put(keys, edit.previous)
    else:
        document.remove(keys)


def _is_ours(there: Any, written: Any) -> bool:
    """Clients add defaults to an entry. It is still fanfold's while it runs the same command."""
    if isinstance(there, dict) and isinstance(written, dict):
        for name in ("command", "cmd"):
            if name in written:
                return bool(there.get(name) == written[name])
    return bool(there == written)


def _revert_lines(text: str, patch: Patch) -> str | None:
    """Puts back the lines that the patch replaced. None if one of its own has changed."""
    before, after, now = (t.splitlines(True) for t in (patch.before or "", patch.after, text))
    if patch.before is None or max(len(after), len(now)) > _MOST_LINES:
        return None
    blocks = SequenceMatcher(None, after, now).get_matching_blocks()
    moved_to = {a + n: b + n for a, b, size in blocks for n in range(size)} | {len(after): len(now)}
    now.append("")
    for tag, start, end, old_start, old_end in SequenceMatcher(None, after, before).get_opcodes():
        if tag == "equal":
            continue
        if not all(line in moved_to for line in (start, *range(start, end))):
            return None
        for line in range(start, end):
            now[moved_to[line]] = ""
        now[moved_to[start]] = "".join(before[old_start:old_end]) + now[moved_to[start]]
    return "".join(now)
