"""Splits a request into its history and its other fields, and leaves each message as it came."""

import copy
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec
from msgspec import Raw

from fanfold.dialects import DEFAULT_DIALECT, DIALECTS, HISTORY_FIELDS, dialect_of_request
from fanfold.dialects.base import Dialect
from fanfold.dialects.blocks import read_block
from fanfold.dialects.role_content import RoleContentDialect
from fanfold.dialects.values import Json, blocks_of
from fanfold.errors import InputError, why_unreadable
from fanfold.items import Item

# SDKs and gateways take these beside a request's fields. They must not reach the archive.
CALL_OPTION = re.compile(
    r"(?:^|_)(?:headers|query|timeout|client|api_key|access_key|secret|credentials"
    r"|(?:session|auth|ad|identity)_token)(?:_|$)"
)

_OBJECT = msgspec.json.Decoder(dict[str, Raw])
_ARRAY = msgspec.json.Decoder(list[Raw])
_MESSAGE = msgspec.json.Decoder(Json)
_SPEAKERS = ("user", "assistant", "system")  # with only text, these suit every dialect
_UNCHANGING = frozenset({str, int, float, bool, type(None)})
_MALFORMED = (ValueError, KeyError, TypeError, AttributeError, IndexError, RecursionError)
# Escaped backslashes and whole pairs are matched first, so that only lone halves are left.
_SURROGATE = re.compile(
    rb"(\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2})|\\ud[89a-f][0-9a-f]{2}", re.IGNORECASE
)


class LazyFields(Mapping[str, Any]):
    """A request's other fields. Each is decoded only if someone asks for it."""

    def __init__(self, raw: dict[str, Raw]) -> None:
        self.raw = raw

    def __getitem__(self, name: str) -> Any:
        try:
            return msgspec.json.decode(self.raw[name])
        except (ValueError, RecursionError):  # such as 1e999: it travels on, and says nothing here
            return None

    def __contains__(self, name: object) -> bool:
        return name in self.raw

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self.raw else default

    def __iter__(self) -> Iterator[str]:
        return iter(self.raw)

    def __len__(self) -> int:
        return len(self.raw)


class Request:
    """A model call. `entries` are its messages: `Raw` JSON, or the caller's own objects."""

    def __init__(
        self, dialect: Dialect | None, fields: dict[str, Raw], entries: Sequence[Any], model: str
    ) -> None:
        self.known_dialect = dialect  # None while every message seen would suit any dialect
        self.fields = LazyFields(fields)
        self.entries = entries
        named = self.fields.get("model")
        self.model = named if isinstance(named, str) and named else model

    @property
    def dialect(self) -> Dialect:
        return self.known_dialect or DEFAULT_DIALECT

    @classmethod
    def parse(cls, body: bytes, dialect: Dialect | None = None, model: str = "") -> "Request":
        """Reads JSON: a request body or a bare list of messages."""
        try:
            try:
                return cls._split(body, dialect, model)
            except msgspec.DecodeError:
                # Clients that cut strings by UTF-16 length leave half characters in histories.
                return cls._split(_without_lone_surrogates(body), dialect, model)
        except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
            raise InputError(f"not a conversation in JSON: {why_unreadable(error)}") from error

    @classmethod
    def _split(cls, body: bytes, dialect: Dialect | None, model: str) -> "Request":
        if re.match(rb"\s*\[", body):
            return cls(dialect, {}, _ARRAY.decode(body), model)
        fields = _OBJECT.decode(body)
        dialect = dialect or dialect_of_request(fields)
        history = fields.pop(_history_field(fields, dialect))
        history = (dialect or DEFAULT_DIALECT).as_list(history)
        # Copies, so that keeping a field does not keep the whole body.
        others = {name: value.copy() for name, value in fields.items()}
        return cls(dialect, others, _ARRAY.decode(history), model)

    @classmethod
    def of(cls, value: Any, dialect: Dialect | None = None, model: str = "") -> "Request":
        """Takes a list of messages or a whole request, as dicts or as the SDKs' objects."""
        if isinstance(value, list | tuple):
            return cls(dialect, {}, list(value), model)
        if not isinstance(value, Mapping):
            raise InputError(
                f"expected a list of messages or a request, not {type(value).__name__}"
            )
        dialect = dialect or dialect_of_request(value)
        field = _history_field(value, dialect)
        history = value[field]
        if isinstance(history, str):
            history = [(dialect or DEFAULT_DIALECT).user_message(history)]
        # The SDKs' markers for a missing argument are false, and are not JSON.
        given = {k: v for k, v in value.items() if v or isinstance(v, int | float | str | list)}
        others = {
            name: Raw(to_json(field_value)) for name, field_value in given.items() if name != field
        }
        return cls(dialect, others, list(history), model)

    def read(self, index: int) -> tuple[Item, Any]:
        """Reads an entry as an item, with a copy that stays equal to it until it is changed."""
        entry = self.entries[index]
        try:
            raw = bytes(entry) if isinstance(entry, Raw) else to_json(entry)
            message = _MESSAGE.decode(raw)
            plain = len(message) == 2 and isinstance(message.get("content"), str)
            if not (self.known_dialect or (plain and message.get("role") in _SPEAKERS)):
                matches = (d for d in DIALECTS.values() if d.recognises(message))
                self.known_dialect = next(matches, None)
            item = read_item(self.dialect, raw, message)
        except _MALFORMED as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise InputError(f"message {index + 1} can't be read: {cause}") from error
        return item, Raw(raw) if isinstance(entry, Raw) else _snapshot(entry)

    def instructions(self) -> list[Raw]:
        """Returns the fields outside the history that the model reads."""
        return [self.fields.raw[f] for f in self.dialect.instruction_fields if f in self.fields]

    def reply_room(self) -> int:
        return self.dialect.reply_room(self.fields)

    def encode(self, entries: Sequence[Any], **changes: Any) -> bytes:
        return to_json({**self.fields.raw, **changes, self.dialect.history_field: entries})


def read_item(dialect: Dialect, raw: bytes, message: Json | None = None) -> Item:
    message = message or _MESSAGE.decode(raw)
    role, parts = dialect.read(message)
    name = message.get("name") if message.get("role") in ("user", "assistant") else None
    marked = b"cache_" in raw and (b'"cache_control"' in raw or b'"prompt_cache_breakpoint"' in raw)
    return Item(role, tuple(parts), raw, marked=marked, name=name if isinstance(name, str) else "")


def translated(raw: bytes, source: Dialect, target: Dialect) -> bytes:
    """Rewrites a stored message for a client that has changed to another dialect.

    It stays as it is if it suits the target, or holds more than words, calls and results.
    """
    if isinstance(source, type(target)) or isinstance(target, type(source)):
        return raw
    item = read_item(source, raw)
    parts = [part for part in item.parts if part.kind != "thinking"]
    simple = parts and all(part.kind in ("text", "call", "result") for part in parts)
    suits = isinstance(target, RoleContentDialect) and not source.recognises(_MESSAGE.decode(raw))
    return msgspec.json.encode(target.write(item.role, parts)[0]) if simple and not suits else raw


def prompt_blocks(value: Any) -> list[Any]:
    """Returns a field of instructions as content blocks, whichever dialect it is in."""
    own = (dialect.prompt_blocks(value) for dialect in DIALECTS.values())
    return next(filter(None, own), None) or blocks_of(value)


def instruction_text(field: Raw) -> str:
    """Returns a system prompt as its text, and tool schemas as their JSON."""
    try:
        blocks = prompt_blocks(msgspec.json.decode(field))
        if all(isinstance(block, dict) and block.get("type") == "text" for block in blocks):
            return "\n".join(read_block(block).text for block in blocks)
        return msgspec.json.encode(blocks).decode()
    except (ValueError, RecursionError):
        return bytes(field).decode(errors="replace")


def to_json(value: Any) -> bytes:
    try:
        return msgspec.json.encode(value, enc_hook=_to_builtin)
    except UnicodeEncodeError:
        return _without_lone_surrogates(json.dumps(value, default=_to_builtin).encode())


def _to_builtin(value: Any) -> Any:
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json", exclude_unset=True, by_alias=True, warnings=False)
    if isinstance(value, Raw):
        return msgspec.json.decode(value)
    if isinstance(value, Mapping):
        return dict(value)
    raise InputError(f"a {type(value).__name__} is not part of any request format")


def _without_lone_surrogates(body: bytes) -> bytes:
    return _SURROGATE.sub(lambda match: match[1] or rb"\ufffd", body)


def _history_field(fields: Mapping[str, Any], dialect: Dialect | None) -> str:
    field = (dialect or DEFAULT_DIALECT).history_field
    if field not in fields:
        names = " or ".join(f'"{name}"' for name in HISTORY_FIELDS)
        raise InputError(f"not a conversation: it has no {names}")
    return field


def _snapshot(value: Any) -> Any:
    """Copies a caller's message, so that a later change to it can be found by comparing.

    Strings are shared, so comparing them costs nothing. Put the copy on the left of the `==`.
    """
    if isinstance(value, dict):
        copied = dict(value)
        for key, child in value.items():
            if type(child) not in _UNCHANGING:
                copied[key] = _snapshot(child)
        return copied
    if type(value) in _UNCHANGING:
        return value
    if isinstance(value, list):
        return [_snapshot(child) for child in value]
    if isinstance(value, tuple):
        return tuple(map(_snapshot, value))
    if hasattr(value, "__pydantic_extra__"):
        return _ModelSnapshot(value)
    return _snapshot(dict(value)) if isinstance(value, Mapping) else copy.deepcopy(value)


class _ModelSnapshot:
    """A copy of an SDK's object. Pydantic's own copying and comparing are much slower."""

    __slots__ = ("_extra", "_fields", "_kind")

    def __init__(self, model: Any) -> None:
        self._kind = type(model)
        self._fields = _snapshot(model.__dict__)
        self._extra = _snapshot(model.__pydantic_extra__)

    def __eq__(self, other: Any) -> bool:
        return bool(
            type(other) is self._kind
            and self._fields == other.__dict__
            and self._extra == other.__pydantic_extra__
        )
