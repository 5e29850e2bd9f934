"""A request, split into its history and everything else, with each message left as it came."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec
from msgspec import Raw

from fanfold.dialects import CHAT, DIALECTS, MESSAGES, RESPONSES
from fanfold.dialects.base import Dialect
from fanfold.dialects.parts import read_block
from fanfold.dialects.snapshots import snapshot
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
_MALFORMED = (ValueError, KeyError, TypeError, AttributeError, IndexError, RecursionError)
# Escaped backslashes and whole pairs are matched first, so that only lone halves are left.
_SURROGATE = re.compile(
    rb"(\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2})|\\ud[89a-f][0-9a-f]{2}", re.IGNORECASE
)


class Fields(Mapping[str, Any]):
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
    """`entries` are the messages: `Raw` JSON off the wire, or the caller's own objects."""

    def __init__(
        self, dialect: Dialect | None, fields: dict[str, Raw], entries: Sequence[Any], model: str
    ) -> None:
        self.known_dialect = dialect  # None while every message seen would suit any dialect
        self.fields = Fields(fields)
        self.entries = entries
        named = self.fields.get("model")
        self.model = named if isinstance(named, str) and named else model

    @property
    def dialect(self) -> Dialect:
        return self.known_dialect or CHAT

    @classmethod
    def parse(cls, body: bytes, dialect: Dialect | None = None, model: str = "") -> "Request":
        """From JSON: a request body or a bare list of messages."""
        try:
            try:
                return cls._split(body, dialect, model)
            except msgspec.DecodeError:
                # Clients that cut strings by UTF-16 length leave half characters in histories.
                return cls._split(_mended(body), dialect, model)
        except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
            raise InputError(f"not a conversation in JSON: {why_unreadable(error)}") from error

    @classmethod
    def _split(cls, body: bytes, dialect: Dialect | None, model: str) -> "Request":
        if re.match(rb"\s*\[", body):
            return cls(dialect, {}, _ARRAY.decode(body), model)
        fields = _OBJECT.decode(body)
        dialect = dialect or _dialect_of(fields)
        history = fields.pop(_history_field(fields, dialect))
        if bytes(memoryview(history)[:1]) == b'"' and dialect is RESPONSES:
            history = Raw(b'[{"role":"user","content":%s}]' % bytes(history))
        # Copies, so that keeping a field does not keep the whole body.
        others = {name: value.copy() for name, value in fields.items()}
        return cls(dialect, others, _ARRAY.decode(history), model)

    @classmethod
    def of(cls, value: Any, dialect: Dialect | None = None, model: str = "") -> "Request":
        """From a list of messages or a whole request, as dicts or as the SDKs' objects."""
        if isinstance(value, list | tuple):
            return cls(dialect, {}, list(value), model)
        if not isinstance(value, Mapping):
            raise InputError(
                f"expected a list of messages or a request, not {type(value).__name__}"
            )
        dialect = dialect or _dialect_of(value)
        field = _history_field(value, dialect)
        history = value[field]
        entries = [{"role": "user", "content": history}] if isinstance(history, str) else history
        # The SDKs' markers for a missing argument are false, and are not JSON.
        given = {k: v for k, v in value.items() if v or isinstance(v, int | float | str | list)}
        others = {
            name: Raw(to_json(field_value)) for name, field_value in given.items() if name != field
        }
        return cls(dialect, others, list(entries), model)

    def read(self, index: int) -> tuple[Item, Any]:
        """An entry as an item, and a snapshot that stays equal to it until it is changed."""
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
        return item, Raw(raw) if isinstance(entry, Raw) else snapshot(entry)

    def instructions(self) -> list[Raw]:
        """The fields outside the history that the model reads."""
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


def instruction_text(field: Raw) -> str:
    """A system prompt as its text, and tool schemas as their JSON."""
    try:
        blocks = blocks_of(msgspec.json.decode(field))
        if all(isinstance(block, dict) and block.get("type") == "text" for block in blocks):
            return "\n".join(read_block(block).text for block in blocks)
        return msgspec.json.encode(blocks).decode()
    except (ValueError, RecursionError):
        return bytes(field).decode(errors="replace")


def to_json(value: Any) -> bytes:
    try:
        return msgspec.json.encode(value, enc_hook=_plain)
    except UnicodeEncodeError:
        return _mended(json.dumps(value, default=_plain).encode())


def _plain(value: Any) -> Any:
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json", exclude_unset=True, by_alias=True, warnings=False)
    if isinstance(value, Raw):
        return msgspec.json.decode(value)
    if isinstance(value, Mapping):
        return dict(value)
    raise InputError(f"a {type(value).__name__} is not part of any request format")


def _mended(body: bytes) -> bytes:
    return _SURROGATE.sub(lambda match: match[1] or rb"\ufffd", body)


def _dialect_of(fields: Mapping[str, Any]) -> Dialect | None:
    if "input" in fields and "messages" not in fields:
        return RESPONSES
    return MESSAGES if "system" in fields or "anthropic_version" in fields else None


def _history_field(fields: Mapping[str, Any], dialect: Dialect | None) -> str:
    field = (dialect or CHAT).history_field
    if field not in fields:
        raise InputError('not a conversation: it has no "messages" or "input"')
    return field
