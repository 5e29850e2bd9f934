"""A recorded conversation, whatever wrote it. Indexes count `request.entries` from 0."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from msgspec import Raw

from fanfold.dialects import Dialect
from fanfold.dialects.request import Request
from fanfold.events import Usage
from fanfold.folding.analysis.speakers import user_words
from fanfold.items import Item
from fanfold.secrets import mask

_OPENING, _HEADING = 12, 80  # messages; characters


class RecordedCall(NamedTuple):
    """What the provider reported for one model call."""

    usage: Usage
    model: str = ""
    size_only: bool = False  # nothing is known of its cache or its output


@dataclass(frozen=True)
class ClientCompaction:
    """The client replaced its history with a summary, just before the entry at `index`."""

    index: int
    summary: str = ""  # empty where the client can't read it either
    kept_from: int | None = None  # the first entry that stayed in view, if any did
    also_kept: str = ""  # what else the client put back in view, such as prompts or files
    seconds: float | None = None  # for which the user waited, if the record tells
    truncation: bool = False  # it only dropped messages, and called no model

    @property
    def whole_from(self) -> int:
        return self.index if self.kept_from is None else self.kept_from


class Parent(NamedTuple):
    id: str
    relation: Literal["branch", "sub-agent"]
    shared: int = 0  # leading entries that were copied from the parent, and not paid for again


class ParsedRequest(Request):
    """A request whose entries were read into items already, so that each is read only once."""

    def __init__(
        self,
        dialect: Dialect,
        fields: dict[str, Raw],
        entries: list[Raw],
        items: list[Item],
        model: str = "",
    ) -> None:
        super().__init__(dialect, fields, entries, model)
        self.model = model or self.model
        self._items = items

    def read(self, index: int) -> tuple[Item, Any]:
        return self._items[index], self.entries[index]


@dataclass
class Transcript:
    request: Request  # the whole history, as if the client had never compacted it
    id: str = ""  # the client's own name for it, else the file's
    client: str = "plain"
    title: str = ""
    calls: dict[int, RecordedCall] = field(default_factory=dict)  # by index of the reply
    ids: dict[int, str] = field(default_factory=dict)  # likewise; a call's copies share its id
    times: dict[int, float] = field(default_factory=dict)  # seconds since 1970, by index
    compactions: list[ClientCompaction] = field(default_factory=list)
    parent: Parent | None = None
    sent: list[Request] = field(default_factory=list)  # from a request log: each one, in order
    bare: bool = False  # the file had only messages, with no request body around them
    skipped: Counter[str] = field(default_factory=Counter)  # on a file's first transcript

    def heading(self) -> str:
        """The client's title, or else the user's first words, on one line and fit to show."""
        openings = (self.request.read(at)[0] for at in range(len(self.request.entries))[:_OPENING])
        words = self.title or next(filter(None, map(user_words, openings)), "")
        return " ".join(mask(words[:2_000]).split())[:_HEADING]

    def items(self) -> list[Item]:
        """Every entry, leading instructions included."""
        return [self.request.read(index)[0] for index in range(len(self.request.entries))]
