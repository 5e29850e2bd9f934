"""Turns names and values, as people write them, into checked ones under dotted names."""

import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from fanfold.errors import InputError, why_unreadable
from fanfold.settings import values
from fanfold.settings.schema import ModelSettings, fields

MAX_FILE_BYTES = 1_000_000
_LONGEST_NAME = 200
# tomllib's time and memory grow with the square of a key's depth.
_DEEP_KEY = re.compile(r"""(?:\.[ \t]*+(?:[\w-]++|"(?:\\.|[^"\\\n])*+"|'[^'\n]*+')[ \t]*+){100}""")
_RESERVED_PREFIXES = ("v1", "api", "fanfold")


class SettingsError(InputError):
    """Wrong or unknown settings. `problems` has the message for each, by name."""

    def __init__(self, problems: Mapping[str, str], where: str = "") -> None:
        self.problems = dict(problems)
        messages = list(problems.values())
        more = f"; and {len(messages) - 3} more" if len(messages) > 3 else ""
        super().__init__((f"{where}: " if where else "") + "; ".join(messages[:3]) + more)


def check(written: Mapping[str, Any], where: str = "") -> dict[str, Any]:
    """Read nested or dotted settings. None stands for a value that wasn't given."""
    checked, problems = {}, {}
    for name, value in flatten(written):
        try:
            name, read = find_setting(name)
            if value is not None and name in checked:
                raise InputError(f"{name} is set twice")
            if value is not None:
                checked[name] = read_value(name, read, value)
        except InputError as error:
            problems[name] = str(error)
    if problems:
        raise SettingsError(problems, where)
    return checked


def flatten(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in tree.items():
        name = "mcp_servers" if key == "mcpServers" and not prefix else f"{prefix}{key}"
        if isinstance(value, Mapping) and name not in fields() and len(name) < _LONGEST_NAME:
            yield from flatten(value, f"{name}.")
        elif value is not None or name not in _tables():
            yield name, value


def find_setting(name: str) -> tuple[str, values.Reader]:
    """The dotted name and the reader of a setting. `summary_words` finds `summary.words`."""
    head, _, rest = name.partition(".")
    if head == "upstreams" and rest:
        if not re.fullmatch(r"[A-Za-z0-9][\w-]*", rest, re.ASCII) or rest in _RESERVED_PREFIXES:
            raise InputError(f"{rest!r} can't name an upstream, since it becomes a path prefix")
        return name, values.url
    if head == "models" and rest:
        model, _, key = rest.rpartition(".")
        if model and key in fields(ModelSettings):
            return name, fields(ModelSettings)[key].read
        keys = ", ".join(fields(ModelSettings))
        raise InputError(f'unknown setting {name!r}; a [models."NAME"] table takes {keys}')
    spelled = re.sub(r"[.-]", "_", name)
    for field in fields().values():
        if field.name.replace(".", "_") == spelled:
            return field.name, field.read
    if name in _tables():
        raise InputError(f"{name} must be a table of settings, not a single value")
    if rest in fields():
        raise InputError(f"unknown setting {name!r}; {rest} belongs above the first [table]")
    raise InputError(f"unknown setting {name!r}{suggestion(name, fields())}")


def printable(name: str, value: Any) -> Any:
    """A setting's value, fit to show. That of a setting with an unknown name might be anything."""
    try:
        return values.printable(find_setting(name)[1], value)
    except (ValueError, TypeError):
        return "***"


def read_value(name: str, read: values.Reader, value: Any) -> Any:
    try:
        return read(value)
    except ValueError as error:
        if read in (values.variable, values.servers, values.secret):  # the value may hold a key
            raise InputError(f"{name} must be {error}") from None
        shown = repr(values.without_secrets(value) if isinstance(value, str) else value)
        raise InputError(f"{name} must be {error}, not {shown[:60]}") from None


def suggestion(name: str, known: Iterable[str]) -> str:
    import difflib

    close = difflib.get_close_matches(name[:100], list(known), n=1)
    return f" (did you mean {close[0]}?)" if close else ""


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
        if len(content) > MAX_FILE_BYTES:
            raise InputError(f"{path} is over 1 MB, too large for settings or instructions")
        return content.decode("utf-8-sig")
    except OSError as error:
        raise InputError(f"can't read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from error


def read_toml(path: Path) -> dict[str, Any]:
    if _DEEP_KEY.search(text := read_text(path)):
        raise InputError(f"{path} has a key that is nested too deeply")
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {why_unreadable(error)}") from error


def _tables() -> set[str]:
    return {"models", "upstreams", *(name.split(".")[0] for name in fields() if "." in name)}
