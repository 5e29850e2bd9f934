"""The changes that `fanfold on` can make to a user's files, and `fanfold off` can take back."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class SetKey:
    """Sets a key in a JSON, TOML or YAML file. Missing tables are made, and so is the file."""

    path: Path
    keys: tuple[str, ...]
    value: Any
    replace: bool = True  # or leave a value that the user has there


@dataclass(frozen=True)
class AddItem:
    """Adds an item to a list in a JSON or YAML file, unless the list has it."""

    path: Path
    keys: tuple[str, ...]
    value: Any


@dataclass(frozen=True)
class AddFile:
    """Adds a whole file. One that the user has made or edited is never replaced."""

    path: Path
    content: str
    mode: int = 0o600


Change = SetKey | AddItem | AddFile
