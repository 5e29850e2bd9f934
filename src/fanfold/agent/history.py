"""An agent's history, and its place in the archive."""

import re
import threading
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from msgspec import Raw, json
from msgspec.structs import replace

from fanfold.agent.unfinished import marked
from fanfold.archive.drafts import Draft
from fanfold.dialects import (
    DEFAULT_DIALECT,
    DIALECTS,
    Dialect,
    DialectName,
    Json,
    ToolCall,
    ToolResult,
)
from fanfold.dialects.request import Request, read_item, to_json
from fanfold.engine import Context, View
from fanfold.items import Item, Part
from fanfold.settings import Settings
from fanfold.upstream import Upstream

UNKNOWN = (
    "The program stopped before this call's result was saved, so it is unknown whether it ran. "
    "Check before you repeat it."
)
NOT_RUN = "This call was not run: the turn ended first."

_PLAIN_ID = re.compile(r"[\w-]+", re.ASCII)


class AgentHistory:
    """Holds an agent's messages as JSON in one dialect, and saves them."""

    def __init__(self, context: Context, owner: str, settings: Settings) -> None:
        self.entries: list[Raw] = []
        self.dialect: DialectName = DEFAULT_DIALECT.name
        self.view: View | None = None  # the history as last saved
        self._context, self._owner, self._settings = context, owner, settings
        self._saving = threading.Lock()

    def load(self, request: Request, dialect: DialectName) -> None:
        """Takes a stored history without its instructions, since the agent has its own."""
        items = [request.read(index)[0] for index in range(len(request.entries))]
        lead = next((at for at, item in enumerate(items) if item.role != "system"), len(items))
        self.entries, self.dialect = [Raw(item.raw) for item in items[lead:]], dialect

    def add(self, messages: Iterable[Json]) -> None:
        self.entries += [Raw(to_json(message)) for message in messages]

    def add_reply(self, text: str, calls: Sequence[ToolCall] = ()) -> None:
        self.add(DIALECTS[self.dialect].assistant_messages(text, calls))

    def add_results(self, results: Sequence[ToolResult]) -> None:
        dialect = DIALECTS[self.dialect]
        messages = dialect.result_messages(results)
        follows = dialect.results_together and self.entries and self.item(-1).has("result")
        if messages and follows:
            earlier = json.decode(self.entries.pop())
            messages = [dialect.joined(earlier, messages[0]) or earlier]
        self.add(messages)

    def recover(self, draft: Draft) -> None:
        """Adds what a crash left unsaved: a reply's text, or that its open calls have not run."""
        if draft.unapproved:
            self.add_results([ToolResult(left.id, NOT_RUN, True) for left in self.unanswered()])
        elif draft.text.strip():
            self.add_reply(marked(draft.text, "crashed"))

    def item(self, index: int) -> Item:
        return read_item(DIALECTS[self.dialect], bytes(self.entries[index]))

    def items(self) -> Iterator[Item]:
        return map(self.item, range(len(self.entries)))

    def newest_first(self) -> Iterator[Item]:
        return map(self.item, reversed(range(len(self.entries))))

    def save(self, request: Request, upstream: Upstream) -> str | None:
        """Stores the whole history. Returns its conversation, or None if the archive has failed."""
        with self._saving:
            self.view = self._context.save(request, upstream, self._owner, self._settings)
            # The engine's own copies, which it then recognises by identity, without comparing.
            if len(originals := self.view.originals) == len(self.entries):
                self.entries = originals
            return self.view.conversation

    def unanswered(self) -> list[ToolResult]:
        """Makes results for the last reply's open calls. Only the first can have begun."""
        answered, calls = set(), list[Part]()
        for item in self.newest_first():
            if item.role != "assistant" and (calls or not item.has("result")):
                break
            answered |= {part.id for part in item.parts if part.kind == "result"}
            calls[:0] = [part for part in item.parts if part.kind == "call"]
        ids = [call.id for call in calls if call.id not in answered]
        return [ToolResult(id, NOT_RUN if at else UNKNOWN, True) for at, id in enumerate(ids)]

    def translate(self, dialect: DialectName) -> None:
        """Rewrites words, calls and results in another dialect, and drops thinking and images."""
        if dialect != self.dialect:
            items = list(_with_ids_for(DIALECTS[dialect], self.items()))
            self.entries, self.dialect = [], dialect
            for item in items:
                self._add_rewritten(item)

    def _add_rewritten(self, item: Item) -> None:
        text = words_of([item])
        if item.role == "assistant":
            self.add_reply(text, [call_of(part) for part in item.parts if part.kind == "call"])
            return
        results = [ToolResult(p.id, p.text, p.failed) for p in item.parts if p.kind == "result"]
        self.add_results(results)
        self.add([DIALECTS[self.dialect].user_message(text)] if text.strip() else [])


def is_chat(history: Request) -> bool:
    """Whether an agent began this conversation, and not some client of the proxy."""
    items = (history.read(index)[0] for index in range(len(history.entries)))
    first = next((item.plain() for item in items if item.role != "system"), "")
    return first.startswith("<turn-context>") and "<chat>" in first.partition("</turn-context>")[0]


def call_of(part: Part) -> ToolCall:
    """Reads a call. Arguments that are no JSON object count as none."""
    arguments: Any = part.arguments()
    return ToolCall(part.id, part.name, arguments if isinstance(arguments, dict) else {})


def words_of(items: Iterable[Item]) -> str:
    return "".join(part.text for item in items for part in item.parts if part.kind == "text")


def _with_ids_for(dialect: Dialect, items: Iterable[Item]) -> Iterator[Item]:
    """Gives calls and results ids that the dialect takes. Some APIs have none of their own."""
    ids: dict[str, str] = {}
    for position, item in enumerate(items):
        parts = list(item.parts)
        for at, part in enumerate(parts):
            if part.kind == "call":
                plain = part.id if _PLAIN_ID.fullmatch(part.id) else f"call_{position}_{at}"
                ids |= dict.fromkeys(part.ids, dialect.call_id(part.name, plain))
            if part.kind in ("call", "result"):
                parts[at] = replace(part, id=ids.get(part.id_in(ids), part.id), alias="")
        yield Item(item.role, tuple(parts))
