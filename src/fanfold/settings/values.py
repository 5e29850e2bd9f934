"""Readers for values, typed or as text. Each raises ValueError with what it wants instead."""

import json
import math
import os
import re
from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

from fanfold.settings.providers import PROVIDERS

Reader = Callable[[Any], Any]

_SWITCHES = {
    **dict.fromkeys(("true", "yes", "on", "1"), True),
    **dict.fromkeys(("false", "no", "off", "0"), False),
}
_WHOLE = re.compile(r"(\d{1,12}|\d{1,3}(?:[,_ ]\d{3}){1,3})(?:\.0{1,2})?")
_SCALED = re.compile(r"(\d{1,9}(?:\.\d{1,6})?) ?([km])")


def switch(value: Any) -> bool:
    if (word := _word(value)) not in _SWITCHES:
        raise ValueError("true or false")
    return _SWITCHES[word]


def count(value: Any) -> int:
    if (number := _whole(value)) is None or number < 1:
        raise ValueError("a whole number above 0")
    return number


def tokens(value: Any) -> int:
    if not (number := _whole(value)):
        raise ValueError("a number of tokens above 0, such as 48000 or 48k")
    return number


def tokens_or_zero(value: Any) -> int:
    if (number := _whole(value)) is None:
        raise ValueError("a number of tokens, such as 48000 or 48k, or 0 for none")
    return number


def share(value: Any) -> float:
    word = _word(value)
    number = _number(word[:-1]) / 100 if word.endswith("%") else _number(word)
    if not 0 <= number <= 1:
        raise ValueError("a share from 0 to 1, such as 0.8 or 80%")
    return number


def dollars(value: Any) -> float:
    if not 0 <= (number := _number(_word(value).removeprefix("$"))) < math.inf:
        raise ValueError("an amount in dollars, such as 2.50")
    return number


def text(value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError("text, in quotes")
    return value


def name(value: Any) -> str | None:
    """A model's name, a path or the like. Empty text means none."""
    return text(os.fspath(value) if isinstance(value, os.PathLike) else value).strip() or None


def secret(value: Any) -> str | None:
    return name(value)


def names(value: Any) -> tuple[str, ...]:
    listed = value.split(",") if isinstance(value, str) else value
    if not isinstance(listed, list | tuple) or not all(isinstance(one, str) for one in listed):
        raise ValueError("a list of names")
    return tuple(filter(None, map(str.strip, listed)))


def servers(value: Any) -> tuple[tuple[str, dict[str, Any]], ...]:
    try:
        table = dict(json.loads(value) if isinstance(value, str) else value)
    except (ValueError, TypeError):
        raise ValueError("a table of servers by name") from None
    for label, server in table.items():
        if not isinstance(server, dict) or not (server.get("command") or server.get("url")):
            raise ValueError(
                f"a table whose servers each have a command or a url, unlike {label!r}"
            )
        try:
            names(server.get("workspaces", ()))
        except ValueError as wanted:
            raise ValueError(f"a table in which the workspaces of {label!r} are {wanted}") from None
    return tuple(table.items())


def variable(value: Any) -> str | None:
    if (word := name(value)) and not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", word):
        raise ValueError("the name of an environment variable, not the key itself")
    return word


def url(value: Any) -> str:
    address = str(value).strip()
    address = PROVIDERS.get(address.lower(), address)
    try:
        parts = urlsplit(address)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or not address.isprintable() or " " in address:
        raise ValueError("a URL that starts with http:// or https://")
    return address.rstrip("/")


def url_or_none(value: Any) -> str | None:
    return None if value == "" else url(value)


def one_of(*choices: str) -> Reader:
    def read(value: Any) -> str:
        if (word := _word(value)) not in choices:
            raise ValueError(f"{', '.join(choices[:-1])} or {choices[-1]}")
        return word

    return read


def without_secrets(address: str) -> str:
    """A URL fit to print: its login and the values in its query are masked."""
    if not re.match(r"[\w+.-]{1,40}://", address):
        return address
    scheme, _, rest = address.partition("://")
    login, _, place = rest.rpartition("@")
    place = re.sub(r"=[^&]+", "=***", place)
    return f"{scheme}://{'***@' if login else ''}{place}"


def printable(read: Reader, value: Any) -> Any:
    """A setting's value without what may be a key."""
    if read is servers:
        return list(dict(value))
    if read is secret:
        return value and "***"
    return without_secrets(value) if isinstance(value, str) else value


def _word(value: Any) -> str:
    return str(value).strip().lower()


def _number(word: str) -> float:
    try:
        return float(word)
    except ValueError:
        return math.nan


def _whole(value: Any) -> int | None:
    word = _word(value)
    if match := _SCALED.fullmatch(word):
        return round(float(match[1]) * (1_000 if match[2] == "k" else 1_000_000))
    return int(re.sub(r"\D", "", match[1])) if (match := _WHOLE.fullmatch(word)) else None
