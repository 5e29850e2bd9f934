"""Reads and writes a user's file without disturbing its bytes, links, mode or owner."""

import os
import stat
import sys
from contextlib import suppress
from pathlib import Path

from fanfold.errors import InputError

_MOST_MEGABYTES = 200  # Claude Code keeps a history in one of its files


def read_file(path: Path) -> str | None:
    """The exact text, or None if there is no such file."""
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise InputError(f"{path} is not an ordinary file")
        if status.st_size > _MOST_MEGABYTES * 1_000_000:
            raise InputError(f"{path} is over {_MOST_MEGABYTES} MB, too large for settings")
        return path.read_bytes().decode()
    except FileNotFoundError:
        return None
    except OSError as error:
        raise InputError(f"can't read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from error


def check_writable(path: Path) -> None:
    """Refuses a file that is meant to be left alone, such as one that Nix generates."""
    target = path.resolve()
    folder = next(filter(Path.exists, target.parents))
    locked = target.exists() and not (
        target.stat().st_mode & stat.S_IWUSR and os.access(target, os.W_OK)
    )
    if locked or not os.access(folder, os.W_OK):
        raise InputError(f"{path} is read-only")


def missing_folders(path: Path) -> list[Path]:
    """Those that writing the file would make, the outermost first."""
    return [folder for folder in reversed(path.resolve().parents) if not folder.exists()]


def write_file(path: Path, text: str | None, mode: int = 0o600) -> None:
    """Replaces a file in one step, or with None deletes it. `mode` is for a new one."""
    path = path.resolve()  # a link, as into a dotfiles folder, stays a link
    try:
        remove_draft(path)
        if text is None:
            path.unlink(missing_ok=True)
            return
        for folder in missing_folders(path):
            folder.mkdir(0o700)
        old = path.stat() if path.exists() else None
        if old and old.st_nlink > 1:  # a new file would part it from its other names
            path.write_bytes(text.encode())
            return
        draft = _draft(path)
        draft.touch(0o600, exist_ok=False)
        with draft.open("wb") as file:
            file.write(text.encode())
            file.flush()
            os.fsync(file.fileno())
        if old and sys.platform != "win32":
            with suppress(PermissionError):
                os.chown(draft, old.st_uid, old.st_gid)
        draft.chmod(stat.S_IMODE(old.st_mode) if old else mode)
        draft.replace(path)
    except OSError as error:
        remove_draft(path)
        raise InputError(f"can't write {path}: {error.strerror}") from error


def remove_draft(path: Path) -> None:
    """Clears away what a write that was killed has left."""
    with suppress(OSError):
        _draft(path.resolve()).unlink()


def _draft(path: Path) -> Path:
    return path.with_name(f".{path.name}.fanfold-draft")


class FileWatch:
    """Tells whether a file has changed since it was last asked."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._seen = self._stamp()

    def changed(self) -> bool:
        before, self._seen = self._seen, self._stamp()
        return before != self._seen

    def _stamp(self) -> tuple[int, ...]:
        try:
            status = self._path.stat()
        except OSError:
            return ()
        return status.st_ino, status.st_mtime_ns, status.st_size
