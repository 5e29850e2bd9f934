"""Changes one value in a settings file's text, and keeps its comments and layout."""

import copy
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol

from fanfold.errors import InputError, why_unreadable
from fanfold.setup.editors import jsonc, toml, yaml

Keys = tuple[str | int, ...]  # a number is a place in a list


class Editor(Protocol):
    """`put` and `remove` are given keys whose parent exists."""

    def parse(self, text: str) -> Any: ...
    def put(self, text: str, keys: Keys, value: Any) -> str: ...
    def remove(self, text: str, keys: Keys) -> str: ...


_EDITORS: dict[str, Editor] = {".toml": toml, ".yaml": yaml}


class SettingsText:
    """A settings file's text and its meaning. An edit that would change more is refused."""

    def __init__(self, path: Path, text: str) -> None:
        self._path = path
        self._editor = _EDITORS.get(path.suffix, jsonc)
        self._mark = "\ufeff" if text.startswith("\ufeff") else ""
        self._newline = "\r\n" if 0 < text.count("\n") == text.count("\r\n") else "\n"
        self._text = text.removeprefix(self._mark).replace(self._newline, "\n")
        try:
            self.data = self._editor.parse(self._text)
        except (ValueError, RecursionError) as error:
            raise InputError(f"can't read {path}: {why_unreadable(error)}") from error
        if not isinstance(self.data, dict):
            raise InputError(f"can't read {path}: it is not a table of settings")

    @property
    def text(self) -> str:
        return self._mark + self._text.replace("\n", self._newline)

    def put(self, keys: Keys, value: Any) -> None:
        """Sets a key, or with the length of a list, adds to its end."""
        parent = self._parent(keys)
        if isinstance(parent, list):
            parent.append(copy.deepcopy(value))
        else:
            parent[keys[-1]] = copy.deepcopy(value)
        self._adopt(lambda: self._editor.put(self._text, keys, value), keys)

    def remove(self, keys: Keys) -> None:
        del self._parent(keys)[keys[-1]]
        self._adopt(lambda: self._editor.remove(self._text, keys), keys)

    def _parent(self, keys: Keys) -> Any:
        found = self.data
        for key in keys[:-1]:
            found = found[key]
        return found

    def _adopt(self, edit: Callable[[], str], keys: Keys) -> None:
        try:
            text = edit()
            if _meaning(self._editor.parse(text)) == _meaning(self.data):
                self._text = text
                return
        except (ValueError, LookupError):
            pass
        raise InputError(
            f"can't change {'.'.join(map(str, keys))} in {self._path} without changing more: "
            "it may be written twice, or be shared by an alias"
        )


def _meaning(data: Any) -> Any:
    """The data without its empty tables, which TOML may or may not spell out."""
    if not isinstance(data, dict):
        return data
    return {key: inner for key, value in data.items() if (inner := _meaning(value)) != {}}


def means_the_same(path: Path, one: str, other: str) -> bool:
    try:
        return bool(
            _meaning(SettingsText(path, one).data) == _meaning(SettingsText(path, other).data)
        )
    except InputError:
        return False
