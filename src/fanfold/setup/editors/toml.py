"""Edits TOML with tomlkit."""

from typing import Any

import tomlkit
from tomlkit.items import InlineTable


def parse(text: str) -> Any:
    return tomlkit.parse(text).unwrap()


def put(text: str, keys: tuple[str | int, ...], value: Any) -> str:
    document = tomlkit.parse(text if text.endswith("\n") or not text else f"{text}\n")
    parent = _parent(document, keys)
    # Among dotted keys, a table's header would take in the keys that follow them.
    dotted = any(key and key.is_dotted() and key.key == keys[0] for key, _ in document.body)
    if (dotted or isinstance(parent, InlineTable)) and isinstance(value, dict):
        value, members = tomlkit.inline_table(), value
        value.update(members)
    parent[keys[-1]] = value
    return tomlkit.dumps(document)


def remove(text: str, keys: tuple[str | int, ...]) -> str:
    document = tomlkit.parse(text)
    _parent(document, keys).pop(keys[-1], None)
    return tomlkit.dumps(document)


def _parent(found: Any, keys: tuple[str | int, ...]) -> Any:
    for key in keys[:-1]:
        found = found[key]
    return found
