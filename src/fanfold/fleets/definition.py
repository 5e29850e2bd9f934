"""A fleet's definition, read from a file, a form or JSON."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, get_args

import msgspec

from fanfold.dialects import DIALECT_NAMES, DialectName
from fanfold.errors import InputError
from fanfold.fleets.validation import check_text
from fanfold.settings import fields, foreign, values
from fanfold.settings.reading import read_text, read_toml, read_value, suggestion

Access = Literal["none", "read", "write"]

LONGEST_INSTRUCTIONS = 100_000
FOREIGN = "x-agentsfleet"

# Any other setting could run a command, read a key, move a request or change a price.
_SETTINGS = (
    *("preset", "threshold", "budget", "trigger_messages", "keep_recent", "strategy", "ledger"),
    *("context_cap", "tool_window", "summary.enabled", "summary.prompt", "summary.words"),
    *("summary.wait", "summary.on_failure"),
)
OPTIONS: dict[str, values.Reader] = {
    **{name: fields()[name].read for name in _SETTINGS},
    "memory_checkpoint_every": values.count,
}
_NUMBERS = (values.count, values.tokens, values.tokens_or_zero, values.share)
_LIMITS: dict[str, values.Reader] = {
    "turns": values.count,
    "seconds": values.count,
    "dollars": values.dollars,
}
_PLAIN: dict[str, values.Reader] = {
    "model": values.name,
    "upstream": values.name,
    "dialect": values.one_of(*DIALECT_NAMES),
    "workspace_memory": values.one_of(*get_args(Access)),
}


class RunLimits(msgspec.Struct, frozen=True):
    """The most that one run may use."""

    turns: int = 100
    seconds: int = 3_600
    dollars: float | None = None


class Definition(msgspec.Struct, frozen=True):
    """A fleet's instructions, model, tools and limits."""

    instructions: str
    model: str
    upstream: str | None = None  # the name of one that the server has
    dialect: DialectName | None = None
    workspace_memory: Access = "none"
    tools: tuple[str, ...] | None = None  # the operator's MCP servers; None keeps those that it has
    limits: RunLimits = RunLimits()
    context: dict[str, Any] = {}


def read_definition(written: Mapping[str, Any], by_admin: bool) -> tuple[Definition, list[str]]:
    """The definition, and the keys of an agentsfleet config that mean nothing here.

    An admin who names no tools wants none. Anyone else leaves them as they are.
    """
    given = {key: value for key, value in written.items() if value not in (None, "")}
    config = _table("config", given.pop("config", None))
    section = _table(FOREIGN, given.pop(FOREIGN, None) or config.pop(FOREIGN, None))
    context = _options(section.pop("context", None)) | _options(given.pop("context", None))
    ignored = [*(f"config.{key}" for key in config), *(f"{FOREIGN}.{key}" for key in section)]

    instructions = check_text("instructions", given.pop("instructions", ""), LONGEST_INSTRUCTIONS)
    limits = RunLimits(**_read(_table("limits", given.pop("limits", None)), _LIMITS, "limits."))
    tools = _tools(given.pop("tools", () if by_admin else None))
    plain = _read(given, _PLAIN)
    check_text("model", plain.get("model"), 200)
    made = Definition(instructions, **plain, tools=tools, limits=limits, context=context)
    try:  # as it will be stored and read again
        return msgspec.json.decode(msgspec.json.encode(made), type=Definition), ignored
    except (TypeError, ValueError, RecursionError):
        raise InputError("the definition holds a value that JSON can't") from None


def read_file(path: Path) -> dict[str, Any]:
    """Reads YAML, JSON, TOML, or Markdown with front matter before the instructions."""
    if path.suffix.lower() == ".toml":
        return read_toml(path)
    if path.suffix.lower() != ".md":
        return foreign.read_document(path)
    text = read_text(path).replace("\r\n", "\n").lstrip()
    if not text.startswith("---"):
        raise InputError(f"{path} must begin with front matter (---) that names the model")
    written, body = foreign.read_document(path), text.partition("\n---")[2].partition("\n")[2]
    if body.strip() and "instructions" in written:
        raise InputError(f"{path} has instructions both in its front matter and below it")
    return {"instructions": body.strip("\n"), **written}


def _tools(written: object) -> tuple[str, ...] | None:
    try:
        return None if written is None else tuple(sorted(set(values.names(written))))
    except ValueError:
        raise InputError(
            "tools must be a list of names: the operator defines MCP servers, in the settings"
        ) from None


def _options(written: object) -> dict[str, Any]:
    given: dict[str, Any] = {}
    for key, value in _dotted(_table("context", written)):
        name = foreign.AGENTSFLEET.get(key, key)
        if name in given:
            raise InputError(f"context.{name} is set twice")
        usual = OPTIONS.get(name) in _NUMBERS and foreign.means_default(value)
        given[name] = None if usual else value
    return _read(given, OPTIONS, "context.")


def _dotted(table: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    summary = _table("context.summary", table.pop("summary", None))
    yield from table.items()
    yield from ((f"summary.{key}", value) for key, value in summary.items())


def _read(
    given: Mapping[str, Any], readers: Mapping[str, values.Reader], prefix: str = ""
) -> dict[str, Any]:
    found = {}
    for key, value in given.items():
        if key not in readers:
            hint = suggestion(key, readers if prefix else Definition.__struct_fields__)
            raise InputError(f"a fleet has no option {prefix + key[:100]!r}{hint}")
        if isinstance(value, dict | list):
            raise InputError(f"{prefix}{key} must be a single value")
        if value not in (None, ""):
            found[key] = read_value(prefix + key, readers[key], value)
    return found


def _table(name: str, value: object) -> dict[str, Any]:
    if not isinstance(value, dict | None):
        raise InputError(f"{name} must be a table of options")
    return {str(key): item for key, item in (value or {}).items()}
