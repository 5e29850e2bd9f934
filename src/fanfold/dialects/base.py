"""What a dialect has to provide, and the parts that all of them share."""

import hashlib
import re
from abc import ABC, abstractmethod
from collections.abc import Container, Mapping, Sequence
from typing import Any, ClassVar, Literal

import msgspec

from fanfold.dialects.media import read_media
from fanfold.events import Usage
from fanfold.items import Item, Part, Role

Json = dict[str, Any]

# fold: may start a fold. reuse: may only use the fold in force. stored: the provider holds the
# history, and the request has only what is new.
Mode = Literal["fold", "reuse", "stored"]

MARKERS = ("cache_control", "prompt_cache_breakpoint")  # ask for a cache entry up to their block
MOST_TOKENS = 10**9
MOST_NESTING = 100  # of a call's arguments; deeper ones are kept as free text

_UNREADABLE = re.compile(r"encrypted_\w+|signature|fingerprint")
_BASE64 = re.compile(r"[\w+/-]{60}")
_DATA_URL = re.compile(r"data:[^,]{0,200};base64,")
_UNSTABLE = {*MARKERS, "id", "status"}
_HOLDERS = (dict, list)
_TOO_DEEP = "(deeply nested) "  # makes it text, which nothing walks
# Beside the usual roles, those of gateways and of local models' chat templates.
_ROLES: dict[str, Role] = {
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "model", "ai", "gpt", "bot", "chatbot"), "assistant"),
    **dict.fromkeys(("tool", "function", "ipython", "observation", "environment"), "tool"),
}


class Edit(msgspec.Struct, frozen=True):
    """The only changes that a kept message may undergo."""

    results: Mapping[str, str] = {}  # shortened results, by call id
    drop_thinking: bool = False
    drop_citations: bool = False  # they number documents or search results that may be gone
    drop_id: bool = False  # it ties the message to reasoning that is gone


class Dialect(ABC):
    name: ClassVar[str]
    path: ClassVar[str]  # below an upstream's /v1
    history_field: ClassVar[str] = "messages"
    instruction_fields: ClassVar[tuple[str, ...]]  # the other fields that the model reads
    reply_fields: ClassVar[tuple[str, ...]]  # the fields that cap the reply's length

    @abstractmethod
    def recognises(self, message: Json) -> bool:
        """Whether the message could have come from this dialect only."""

    @abstractmethod
    def read(self, message: Json) -> tuple[Role, list[Part]]: ...

    @abstractmethod
    def edit(self, message: Json, edit: Edit) -> Json | None:
        """The edited message, or None if nothing is left of it."""

    @abstractmethod
    def usage(self, reported: Json) -> Usage: ...

    @abstractmethod
    def open_reply(self, reply: Json) -> tuple[list[Json], Any, Any]:
        """An unstreamed reply's messages, why it stopped, and its usage."""

    def mode(self, fields: Mapping[str, Any], last: Item | None) -> Mode:
        return "fold"

    def window(self, fields: Mapping[str, Any]) -> int | None:
        """The window that a request asks for itself."""
        return None

    def reply_room(self, fields: Mapping[str, Any]) -> int:
        return next(filter(None, (count(fields, field) for field in self.reply_fields)), 0)

    def state(self, folded: Sequence[Item]) -> list[Item]:
        """The folded items that are settings and not chat, and so must outlive the cut."""
        return [item for item in folded if item.role == "system"]

    def orphans(self, items: Sequence[Item], shown: Sequence[int]) -> Container[int]:
        """Of the positions in view, those whose id needs a message that is not."""
        return ()

    def arrange(
        self, fold: str, state: list[Json], kept: list[tuple[Item, Any]], folded: Sequence[Item]
    ) -> list[Any]:
        """The view after its instructions. `kept` pairs each item with the entry to send."""
        return [*fold_message(fold, folded), *state, *(entry for _, entry in kept)]

    def error(self, message: str, kind: str = "invalid_request_error", code: str = "") -> Json:
        return {"error": {"message": message, "type": kind, "param": None, "code": code or None}}


def fold_message(text: str, folded: Sequence[Item], kind: str = "text") -> list[Json]:
    """The fold, if it has any text. The client's last cache marker before the cut moves to it."""
    if not text:
        return []
    for item in reversed(folded):
        if item.marked:
            for block in reversed(blocks_of(msgspec.json.decode(item.raw).get("content"))):
                if marker := {name: block[name] for name in MARKERS if nested(block, name)}:
                    return [{"role": "user", "content": [{"type": kind, "text": text, **marker}]}]
    return [{"role": "user", "content": text}]


def role_of(message: Json) -> Role:
    """An unknown role counts as instructions, which stay with their turn and outlive a cut."""
    if not isinstance(role := message.get("role"), str):
        raise ValueError(f"a message has the role {role!r:.60}")
    if known := _ROLES.get(role.lower()):
        return known
    if message.get("tool_calls"):
        return "assistant"
    return "tool" if "tool_call_id" in message else "system"


def blocks_of(content: Any) -> list[Any]:
    """A string is the same as one text block."""
    if isinstance(content, list):
        return content
    if isinstance(content, str):
        return [{"type": "text", "text": content}] if content else []
    return [] if content is None else [content]


def without(value: Any, *keys: str) -> Any:
    return {k: v for k, v in value.items() if k not in keys} if isinstance(value, dict) else value


def block_types(message: Json) -> list[str]:
    blocks = blocks_of(message.get("content"))
    return [str(block.get("type")) for block in blocks if isinstance(block, dict)]


def read_block(block: Any) -> Part:
    """Text, an image, a document, or something unknown that travels with its turn."""
    if not isinstance(block, dict):
        return Part("text", str(block))
    if isinstance(text := block.get("text"), str):
        return Part("text", text)
    return read_media(block) or opaque(block)


def read_result(call_id: Any, content: Any, failed: bool = False, late: bool = False) -> list[Part]:
    """A result, followed by any images in it."""
    parts = [read_block(block) for block in blocks_of(content)]
    text = "\n".join(part.text for part in parts if part.kind != "media")
    result = Part("result", text, str(call_id), failed=failed, late=late)
    return [result, *(part for part in parts if part.kind == "media")]


def read_call(call_id: Any, name: Any, arguments: Any, late: bool = False) -> Part:
    """Clients re-serialise arguments, so their spacing must not matter."""
    return Part("call", _compact(arguments), str(call_id), str(name), late=late)


def _compact(arguments: Any) -> str:
    if isinstance(arguments, str):
        try:
            arguments = msgspec.json.decode(arguments)
        except msgspec.DecodeError:
            return str(arguments)
        except RecursionError:
            return f"{_TOO_DEEP}{arguments}"
    text = msgspec.json.encode(arguments).decode()
    may_be_deep = text.count("[") + text.count("{") > MOST_NESTING
    return f"{_TOO_DEEP}{text}" if may_be_deep and _is_too_deep(arguments) else text


def _is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MOST_NESTING):
        holders = (v.values() if isinstance(v, dict) else v for v in level if type(v) in _HOLDERS)
        level = [child for holder in holders for child in holder]
    return bool(level)


def opaque(block: Json) -> Part:
    stable = {key: value for key, value in block.items() if key not in _UNSTABLE}
    digest = hashlib.sha256(msgspec.json.encode(stable, order="sorted")).hexdigest()[:16]
    return Part("opaque", readable(stable), digest, str(block.get("type")))


def readable(value: Any) -> str:
    """A block as JSON, without the signatures and encoded data that are not text."""
    return msgspec.json.encode(_without_unreadable(value)).decode()


def _without_unreadable(value: Any) -> Any:
    if isinstance(value, dict):
        return {k: _without_unreadable(v) for k, v in value.items() if not _is_encoded(k, v)}
    return [_without_unreadable(v) for v in value] if isinstance(value, list) else value


def _is_encoded(key: str, value: Any) -> bool:
    if _UNREADABLE.fullmatch(key):
        return True
    text = value if isinstance(value, str) else ""
    return bool(_DATA_URL.match(text) or (key == "data" and _BASE64.match(text)))


def count(source: Any, *path: str) -> int:
    """A number of tokens. 0 if any level is missing, or if it is no credible count."""
    found = nested(source, *path)
    return int(found) if isinstance(found, int | float) and 0 < found <= MOST_TOKENS else 0


def nested(source: Any, *path: str) -> Any:
    for key in path:
        source = source.get(key) if isinstance(source, Mapping) else None
    return source
