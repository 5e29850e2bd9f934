"""What a dialect has to provide."""

from abc import ABC, abstractmethod
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any, ClassVar, Literal

import msgspec

from fanfold.dialects.parts import MARKERS
from fanfold.dialects.values import Json, blocks_of, count, nested
from fanfold.events import Usage
from fanfold.items import Item, Part, Role

# fold: may start a fold. reuse: may only use the fold in force. stored: the provider holds the
# history, and the request has only what is new.
Mode = Literal["fold", "reuse", "stored"]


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
    text_block: ClassVar[str] = "text"  # the type of a user's text
    instruction_fields: ClassVar[tuple[str, ...]]  # the other fields that the model reads
    reply_fields: ClassVar[tuple[str, ...]]  # the fields that cap the reply's length
    reply_before_user: ClassVar[bool] = False  # some refuse a user's message after a tool's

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

    def can_carry(self, call: Item, result: Item, call_id: str) -> bool:
        """Whether the model reads this call's result, and text may be appended to it."""
        return True

    def append(self, message: Json, call_id: str, text: str, marker: Json) -> Json:
        """The message with `text` at the end of a call's result, under any cache `marker`."""
        return {**message, "content": self._extended(message.get("content"), text, marker)}

    def has_safeguards(self, fields: Mapping[str, Any]) -> bool:
        """Whether the provider decides from the user's messages which actions are allowed."""
        return False

    def tool_loads(self, items: Sequence[Item], fields: Mapping[str, Any]) -> list[int]:
        """The positions of the messages without which a tool would no longer be loaded."""
        return []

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
        self, opening: list[Any], state: list[Json], kept: list[tuple[Item, Any]]
    ) -> list[Any]:
        """The view after its instructions.

        `opening` ends with the fold, and `kept` pairs each later item with the entry to send.
        """
        return [*opening, *state, *(entry for _, entry in kept)]

    def user_message(self, text: str, marker: Json) -> Json:
        return {"role": "user", "content": self._extended("", text, marker)}

    def last_marker(self, items: Iterable[Item]) -> Json:
        """The first cache marker that is found from the end of each of these messages."""
        for item in items:
            if item.marked and item.role != "system":
                for block in reversed(blocks_of(msgspec.json.decode(item.raw).get("content"))):
                    if marker := {name: block[name] for name in MARKERS if nested(block, name)}:
                        return marker
        return {}

    def joined(self, first: Json, second: Json) -> Json | None:
        """Two user messages as one. None if either is anything else."""
        if not first.get("role") == second.get("role") == "user":
            return None
        one, other = first.get("content"), second.get("content")
        if isinstance(one, str) and isinstance(other, str):
            return {**first, **second, "content": f"{one}\n\n{other}"}
        blocks = [
            [{"type": self.text_block, "text": each}] if isinstance(each, str) else blocks_of(each)
            for each in (one, other)
        ]
        return {**first, **second, "content": blocks[0] + blocks[1]}

    def error(self, message: str, kind: str = "invalid_request_error", code: str = "") -> Json:
        return {"error": {"message": message, "type": kind, "param": None, "code": code or None}}

    def _extended(self, content: Any, text: str, marker: Json) -> str | list[Any]:
        """Clients turn a string into a block to mark it, so both must give the same text."""
        if isinstance(content, str | None) and not marker:
            return (content or "") + text
        blocks = [{"type": self.text_block, "text": content}] if isinstance(content, str) else []
        blocks = blocks or list(blocks_of(content))
        if not (blocks and isinstance(nested(blocks[-1], "text"), str)):
            blocks.append({"type": self.text_block, "text": ""})
        return [*blocks[:-1], {**blocks[-1], "text": blocks[-1]["text"] + text, **marker}]
