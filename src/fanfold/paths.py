"""Where fanfold keeps its state."""

import os
from pathlib import Path

from fanfold.errors import InputError


def home() -> Path:
    """The folder for the archive, the settings file and caches. It may not exist yet."""
    if moved := os.environ.get("FANFOLD_HOME"):
        return Path(moved).expanduser().absolute()
    import platformdirs

    return platformdirs.user_data_path("fanfold", appauthor=False)


def make_home() -> Path:
    """The home folder, created if need be, for its owner's eyes only."""
    folder = home()
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"can't use {folder} as fanfold's home: {error.strerror}") from error
    return folder


def settings_path() -> Path:
    return home() / "fanfold.toml"


def replace_file(path: Path, content: bytes) -> None:
    """Write a private file in one step, so that a reader or a crash never meets half of it."""
    import tempfile

    path = path.resolve()  # a link, as into a dotfiles folder, stays a link
    try:
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".") as scratch:
            draft = Path(scratch, path.name)
            draft.touch(0o600)
            draft.write_bytes(content)
            draft.replace(path)
    except OSError as error:
        raise InputError(f"can't write {path}: {error.strerror}") from error
