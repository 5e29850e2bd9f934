"""What callers hand to the library, read into the engine's terms or refused by name."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, TypeVar

import msgspec

from fanfold.archive.conversations import check_owner
from fanfold.dialects import DEFAULT_DIALECT, DIALECTS, Dialect, dialect_of_request
from fanfold.dialects.base import PendingCall
from fanfold.dialects.refusals import Refusal, unexplained
from fanfold.dialects.request import CALL_OPTION, Request, to_json
from fanfold.dialects.services import with_tier
from fanfold.dialects.streaming import SERVER_TOOL
from fanfold.errors import InputError
from fanfold.events import Usage

T = TypeVar("T")

_USAGE_HOLDERS = (
    *(d.usage_holder for d in DIALECTS.values()),
    "usage_metadata",
    "response",
    "message",
)


def expect(name: str, value: Any, kind: type[T], what: str) -> T:
    if not isinstance(value, kind):
        raise InputError(f"{name} must be {what}, not {type(value).__name__}")
    return value


def read_text(name: str, value: Any) -> str:
    return expect(name, value, str, "a string")


def read_owner(owner: Any) -> str:
    return check_owner(read_text("owner", owner))


def read_number(name: str, value: Any, least: int = 0) -> float:
    if isinstance(value, bool) or not (isinstance(value, int | float) and value >= least):
        raise InputError(f"{name} must be a number of at least {least}, not {value!r:.60}")
    return value


def read_dialect(name: Any) -> Dialect:
    if read_text("dialect", name) not in DIALECTS:
        raise InputError(f"dialect must be one of {', '.join(DIALECTS)}, not {name[:60]!r}")
    return DIALECTS[name]


def read_request(given: Any, dialect: str | None, model: str) -> Request:
    if isinstance(given, Request):
        return given
    if isinstance(given, Mapping):
        given = {name: value for name, value in given.items() if _is_field(name, value)}
        found = dialect_of_request(given) or DEFAULT_DIALECT
        given, field = found.from_sdk(given), found.history_field
        if not isinstance(history := given.get(field, ()), list | tuple | str):
            raise InputError(f"{field} must be a list of messages, not {type(history).__name__}")
    return Request.of(given, None if dialect is None else read_dialect(dialect), model)


def read_usage(given: Any, tier: Any = None) -> Usage | None:
    """From a response, a stream's last event, their usage, or the prompt's size in tokens."""
    if given is None or isinstance(given, Usage):
        return given
    if isinstance(given, int):
        return Usage(input=int(read_number("usage", given)))
    fields = _fields(given)
    if dialect := next((d for d in DIALECTS.values() if d.recognises_usage(fields)), None):
        dumped = given.model_dump(warnings=False) if hasattr(given, "model_dump") else fields
        return dialect.usage(with_tier(dumped, tier))
    if holder := next((name for name in _USAGE_HOLDERS if name in fields), None):
        return read_usage(fields[holder], fields.get("service_tier"))
    if "choices" in fields:
        return None  # a server that reports none
    raise InputError(
        "usage must be a response, its usage or a number of tokens; "
        f"this {type(given).__name__} has no token counts"
    )


def is_summed(response: Any) -> bool:
    """Whether the provider ran tools of its own, and so read the prompt more than once."""
    fields = _fields(_fields(response).get("response") or response)
    blocks = fields.get("output") or fields.get("content")
    kinds = (_fields(block).get("type") for block in blocks) if isinstance(blocks, list) else ()
    return any(SERVER_TOOL.fullmatch(str(kind)) for kind in kinds)


def read_error(error: Any, dialect: Dialect) -> Refusal | None:
    """What an SDK's exception, or the text of an error, says is wrong with a request."""
    if not isinstance(error, Exception):
        expect("error", error, str, "an exception or its text")
    codes = (getattr(error, name, None) for name in ("status_code", "code"))
    status = next((code for code in codes if isinstance(code, int)), None)
    said = f"{error} {getattr(error, 'body', None) or ''}".encode(errors="replace")
    return dialect.read_refusal(status or 400, said) or unexplained(status)


def read_tool_call(given: Any) -> tuple[Dialect, PendingCall]:
    """Reads one tool call of a model's reply, in whichever dialect it is."""
    with suppress(AttributeError, KeyError, TypeError, InputError):
        call = msgspec.json.decode(to_json(given))
        for dialect in DIALECTS.values():
            if pending := dialect.pending_call(call):
                return dialect, pending
    raise InputError("call must be one tool call from a model's reply")


def _is_field(name: Any, value: Any) -> bool:
    """A class or function, such as a `response_format`, is turned into JSON by the SDK alone."""
    code = callable(value) or (isinstance(value, list) and value and callable(value[0]))
    return not (code or CALL_OPTION.search(read_text("a request's field name", name)))


def _fields(value: Any) -> Mapping[str, Any]:
    if isinstance(value, Mapping):
        return value
    return {**getattr(value, "__dict__", {}), **(getattr(value, "model_extra", None) or {})}
