"""Changes values in the settings file and leaves the rest of it as its owner wrote it."""

import os
import re
import secrets
import threading
from collections.abc import Iterator, Mapping, MutableMapping
from functools import reduce
from typing import Any

from fanfold.errors import InputError
from fanfold.paths import make_home, replace_file, settings_path
from fanfold.settings.reading import check, find_setting, flatten, read_text, read_toml

Table = MutableMapping[str, Any]

_saving = threading.Lock()


def save_settings(changes: Mapping[str, Any]) -> dict[str, Any]:
    """Write values to the settings file; None or empty text removes one. Returns what it replaced.

    If any is wrong, none is written, and the SettingsError has a message for each such name.
    The file's other values are not checked, so that this can also repair it.
    """
    import tomlkit

    path = settings_path()
    wanted = {_proper(name): None if _empty(value) else value for name, value in flatten(changes)}
    with _saving:
        exists = os.path.lexists(path)
        before = {_proper(n): v for n, v in flatten(read_toml(path))} if exists else {}
        checked = check({n: v for n, v in wanted.items() if v is not None or n not in before})
        text = read_text(path) if exists else ""
        removed = [name for name, value in wanted.items() if value is None and name in before]
        document = tomlkit.parse(_keeping_comments(text.replace("\r\n", "\n"), removed))
        for name in wanted:
            _put(document, name, _for_toml(name, checked.get(name)))
        saved = tomlkit.dumps(document).replace("\n", "\r\n" if "\r\n" in text else "\n")
        if saved != text:
            make_home()
            replace_file(path, saved.encode(errors="replace"))
    return {
        name: before[name] for name in wanted if before.get(name) not in (None, checked.get(name))
    }


def _keeping_comments(text: str, removed: list[str]) -> str:
    """Replaces the line of each of these values by the comment at its end, if it has one."""
    import tomlkit

    document, mark = tomlkit.parse(text), secrets.token_hex(16)
    for name in set(removed) - {"mcp_servers"}:  # which is a table
        _put(document, name, mark)
    line = rf'(?m)^([ \t]*+)[^\n{{]*"{mark}"[ \t]*(#.*)$'
    return re.sub(line, r"\1\2", tomlkit.dumps(document))


def _for_toml(name: str, value: Any) -> Any:
    if isinstance(value, tuple):
        return dict(value) if name == "mcp_servers" else list(value)
    return value


def _put(document: Table, name: str, value: Any) -> None:
    places = [(table, key) for table, key, found in _leaves(document, "") if _proper(found) == name]
    for table, key in places:
        if value is None:
            del table[key]
        else:
            table[key] = value
    if value is not None and not places:
        _add(document, _path(name), value)


def _add(table: Table, path: list[str], value: Any) -> None:
    key, *rest = path
    if rest and isinstance(table.get(key), MutableMapping):
        _add(table[key], rest, value)
    elif key in table:
        raise InputError(f"{settings_path()}: {key} must be a table of settings")
    else:  # whole, because tomlkit loses what is put later into a table that is written in pieces
        table[key] = reduce(lambda inner, outer: {outer: inner}, reversed(rest), value)


def _leaves(table: Table, prefix: str) -> Iterator[tuple[Table, str, str]]:
    for key, value in table.items():
        if not prefix and key in ("mcpServers", "mcp_servers"):
            yield table, key, "mcp_servers"
        elif isinstance(value, MutableMapping):
            yield from _leaves(value, f"{prefix}{key}.")
        else:
            yield table, key, prefix + key


def _path(name: str) -> list[str]:
    """A model's name is one key, whatever dots it has."""
    head, _, rest = name.partition(".")
    return [head, *rest.rsplit(".", 1)] if rest else [head]


def _proper(name: str) -> str:
    try:
        return find_setting(name)[0]
    except InputError:
        return name


def _empty(value: Any) -> bool:
    return isinstance(value, str) and not value.strip()
