"""Changes users' files so that each change can be taken back, even after a crash.

A patch is written to the journal before it is made, and struck out after it is undone. Undoing one
that was never made changes nothing.
"""

import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from fanfold.errors import InputError
from fanfold.settings import make_home
from fanfold.setup.changes import AddFile, Change
from fanfold.setup.editors import means_the_same
from fanfold.setup.files import (
    check_writable,
    missing_folders,
    read_file,
    remove_draft,
    write_file,
)
from fanfold.setup.patches import Patch, make_patch, revert
from fanfold.setup.record import ROUTED_NAME, ROUTED_URL, state_folder

_ADDRESS = r"http://127\.0\.0\.1:\d+"


class _JournalEntry(msgspec.Struct):
    owner: str  # a client, or the service
    path: str
    patch: Patch


class _JournalFile(msgspec.Struct):
    entries: list[_JournalEntry] = []
    folders: list[str] = []  # that were made


@dataclass(frozen=True)
class FileUpdate:
    """What is about to happen to one file. A text of None means no file."""

    path: Path
    current: str | None
    target: str | None
    patch: Patch | None  # from the file without fanfold to the target
    mode: int = 0o600


class Journal:
    def __init__(self) -> None:
        self._path = state_folder() / "journal.json"
        try:
            self._file = msgspec.json.decode(read_file(self._path) or "{}", type=_JournalFile)
        except msgspec.DecodeError as error:
            raise InputError(
                f"{self._path} is damaged, so fanfold can't tell what it changed. Take its entries "
                f"out of your clients' settings by hand, and delete {state_folder()}."
            ) from error

    @property
    def owners(self) -> list[str]:
        return list(dict.fromkeys(entry.owner for entry in self._file.entries))

    def patches(self, owner: str) -> dict[Path, Patch]:
        return {Path(e.path): e.patch for e in self._file.entries if e.owner == owner}

    def originals(self) -> dict[str, Any]:
        """Each base URL that was written, and the one that it replaced, if any."""
        return {
            edit.value: edit.previous or None
            for entry in self._file.entries
            for edit in entry.patch.edits
            if ROUTED_URL.match(str(edit.value))
        }

    def preview(self, owner: str, changes: Sequence[Change]) -> list[FileUpdate]:
        """What it takes for these to be the owner's only changes."""
        updates = []
        for path in dict.fromkeys([*(change.path for change in changes), *self.patches(owner)]):
            wanted = [change for change in changes if change.path == path]
            bare = current = read_file(path)
            whole = next((change for change in wanted if isinstance(change, AddFile)), None)
            if whole and current is not None and not self._entries(path):
                raise InputError(
                    f"{path} is there already: move it away or, if it is from another "
                    "FANFOLD_HOME, run `fanfold off` with that"
                )
            for entry in reversed(self._entries(path)):
                bare = revert(path, bare, entry.patch)
            patch = make_patch(path, bare, wanted) if wanted else None
            target = patch.after if patch else bare
            if patch and patch.edits and means_the_same(path, patch.after, current or ""):
                continue
            if target != current:
                check_writable(path)
                mode = whole.mode if whole else 0o600
                updates.append(FileUpdate(path, current, target, patch, mode))
        return updates

    def apply(self, owner: str, changes: Sequence[Change]) -> None:
        """Makes these the owner's only changes. With none, takes all of the owner's back."""
        for update in self.preview(owner, changes):
            self._write(owner, update)
        for path in self.patches(owner).keys() - {change.path for change in changes}:
            remove_draft(path)
            self._keep_only(path, None)
        self._remove_empty_folders()

    def readdress(self, owner: str, url: str) -> None:
        """Puts the service's present address wherever the owner's changes have an earlier one."""
        for path, patch in self.patches(owner).items():
            # In a file of the user's, the old port may also stand for the program that took it.
            address = re.compile(_ADDRESS + (f"(?=/{ROUTED_NAME.pattern})" if patch.edits else ""))
            current = read_file(path) or ""
            if (target := address.sub(url, current)) != current:
                moved = address.sub(url, msgspec.json.encode(patch).decode())
                patch = msgspec.json.decode(moved, type=Patch)
                self._write(owner, FileUpdate(path, current, target, patch))

    def _write(self, owner: str, update: FileUpdate) -> None:
        entry = _JournalEntry(owner, str(update.path), update.patch) if update.patch else None
        if entry:
            ours = state_folder().resolve()
            made = (f for f in missing_folders(update.path) if not ours.is_relative_to(f))
            self._file.folders += map(str, made)
            self._file.entries.append(entry)
            self._save()
        write_file(update.path, update.target, update.mode)
        self._keep_only(update.path, entry)

    def _entries(self, path: Path) -> list[_JournalEntry]:
        return [entry for entry in self._file.entries if entry.path == str(path)]

    def _keep_only(self, path: Path, entry: _JournalEntry | None) -> None:
        self._file.entries = [e for e in self._file.entries if e.path != str(path) or e is entry]
        self._save()

    def _remove_empty_folders(self) -> None:
        for folder in sorted(self._file.folders, reverse=True):
            with suppress(OSError):
                os.rmdir(folder)

    def _save(self) -> None:
        write_file(self._path, msgspec.json.encode(self._file).decode())


@contextmanager
def exclusively() -> Iterator[None]:
    """Keeps a second `on` or `off` waiting until this one is done."""
    if sys.platform == "win32":
        yield
        return
    import fcntl

    folder = os.open(make_home(), os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        yield
    finally:
        os.close(folder)
