"""Edits a .env file, whose values here are single lines."""

import re
from typing import Any

_ASSIGNMENT = re.compile(
    r"""^[ \t]*(?:export[ \t]+)?(?P<name>[\w.-]+)[ \t]*=[ \t]*"""
    r"""(?P<value>"(?:\\.|[^"\\])*+"|'[^']*+'|(?:[ \t]*+[^\s#])*+)[^\n]*\n?""",
    re.MULTILINE,
)


def parse(text: str) -> Any:
    return {match["name"]: match["value"].strip("'\"") for match in _ASSIGNMENT.finditer(text)}


def put(text: str, keys: tuple[str | int, ...], value: Any) -> str:
    if found := _find(text, keys):
        return text[: found.start("value")] + str(value) + text[found.end("value") :]
    return text + ("\n" if text and not text.endswith("\n") else "") + f"{keys[0]}={value}\n"


def remove(text: str, keys: tuple[str | int, ...]) -> str:
    found = _find(text, keys)
    return text[: found.start()] + text[found.end() :] if found else text


def _find(text: str, keys: tuple[str | int, ...]) -> re.Match[str] | None:
    matches = [match for match in _ASSIGNMENT.finditer(text) if match["name"] == keys[0]]
    return matches[-1] if matches else None
