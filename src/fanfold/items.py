"""Messages as the engine sees them, whatever dialect they came in."""

import re
from collections.abc import Container, Iterator
from typing import Any, Literal

import msgspec

Role = Literal["system", "user", "assistant", "tool"]
Kind = Literal["text", "call", "result", "thinking", "media", "summary", "opaque"]


class Part(msgspec.Struct, frozen=True, gc=False):
    """One block of a message.

    `text` holds, by kind: the words (`text`, `result`, `thinking`); the arguments as compact
    JSON or free text (`call`); a label such as "image 800x600" (`media`); a provider's own
    summary of earlier turns (`summary`); whatever is readable in an unknown block (`opaque`).
    """

    kind: Kind
    text: str = ""
    id: str = ""  # pairs a call with its result; on media and opaque parts, a content hash
    name: str = ""  # a call's tool, or an opaque part's type
    tokens: int = 0  # what the part costs beyond its text, as an image does
    failed: bool = False  # the client marked this result as an error
    late: bool = False  # this call may stay open past its turn, or this result leaves it open
    alias: str = ""  # a second id, where a call and its result may not both have the first

    @property
    def ids(self) -> tuple[str, ...]:
        """The ids that pair a call with its result, the surest first."""
        return (self.id, self.alias) if self.alias else (self.id,)

    def id_in(self, known: Container[str]) -> str:
        """The id to look this part up by, among those of calls or of results."""
        return self.alias if self.alias and self.id not in known else self.id

    def arguments(self) -> Any:
        """A call's arguments: decoded if they are JSON, else the text itself."""
        try:
            return msgspec.json.decode(self.text)
        except (msgspec.DecodeError, RecursionError):
            return self.text

    def plain(self) -> str:
        """The part as a person would read it: a call's values come without JSON escaping."""
        return "\n".join(_leaves(self.arguments())) if self.kind == "call" else self.text


class Item(msgspec.Struct, eq=False, gc=False):
    """One entry of a history, beside the bytes that it came as.

    Developer messages have the role `system`. Results may sit in a `user` or a `tool` item.
    """

    role: Role
    parts: tuple[Part, ...]
    raw: bytes = b""
    tokens: int | None = None  # filled in when first counted
    marked: bool = False  # it may carry a cache marker
    name: str = ""  # of its speaker, where a chat has several

    def has(self, kind: Kind) -> bool:
        return any(part.kind == kind for part in self.parts)

    def plain(self) -> str:
        """Everything readable in the message, thinking aside."""
        return "\n".join(
            f"{part.name} {part.plain()}" if part.kind == "call" else part.text
            for part in self.parts
            if part.kind != "thinking"
        )


def ref(position: int) -> str:
    """The address of a message. Positions count from 0, after the leading instructions."""
    return f"m{position + 1}"


def position_of(text: str) -> int | None:
    """The position that a ref such as `m42` names, or None if the text is not a ref."""
    match = re.fullmatch(r"m([1-9][0-9]{0,8})", text)
    return int(match[1]) - 1 if match else None


def _leaves(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from _leaves(child)
    elif value is not None:
        yield str(value)
