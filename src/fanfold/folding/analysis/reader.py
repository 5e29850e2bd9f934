"""Reads each message of a history once, and files what a fold may need."""

from collections.abc import Sequence

from fanfold.folding.analysis import speakers
from fanfold.folding.analysis.json_results import as_record
from fanfold.folding.analysis.passage_store import CAPACITY, MOST_SOURCES, PassageStore
from fanfold.folding.analysis.passages import (
    LONGEST_SOURCE,
    bounded,
    by_file,
    unnumbered,
    unwrapped,
)
from fanfold.folding.analysis.tool_calls import Action, action_in, action_of, exit_code, was_refused
from fanfold.folding.ledger.user_messages import Saying, heard
from fanfold.folding.ledger.work import Work
from fanfold.items import Item, Part
from fanfold.secrets import mask
from fanfold.text import one_line

_MOST_OPEN_CALLS = 256
_LONG_PASTE, _LONG_NOTICE = 2_000, 300


class HistoryReader:
    def __init__(self) -> None:
        self.sayings: list[Saying] = []
        self.work, self.shelf = Work(), PassageStore()
        self.count = 0  # messages read
        self.last: Item | None = None
        self._calls: dict[str, list[tuple[int, Part]]] = {}
        self._fenced: Action | None = None

    def follows(self, items: Sequence[Item]) -> bool:
        """Whether a history carries on from what was read. Its last message may have grown."""
        if self.last is None:
            return True
        if len(items) < self.count:
            return False
        now = items[self.count - 1]
        return now.role == self.last.role and now.parts[: len(self.last.parts)] == self.last.parts

    def read(self, items: Sequence[Item]) -> None:
        if self.last and (gained := items[self.count - 1].parts[len(self.last.parts) :]):
            self._read(self.count - 1, Item(self.last.role, gained))
        recent = _start_of_recent(items, self.count)
        for position in range(self.count, recent):
            self._skim(position, items[position])
        for position in range(recent, len(items)):
            self._read(position, items[position])
        self.count, self.last = len(items), items[-1] if items else None

    def _skim(self, position: int, item: Item) -> None:
        """Of a message too old for the shelf, only what the user said matters."""
        for part in item.parts:
            if part.kind == "call":
                self._open(position, part)
            elif part.kind == "result":
                self._close(position, part)
        if item.role == "user" or item.has("summary"):
            self.sayings += heard(position, list(speakers.spans_of(item)))

    def _read(self, position: int, item: Item) -> None:
        for part in item.parts:
            if part.kind == "call":
                self._open(position, part)
            elif part.kind == "result":
                call = self._close(position, part)
                # An old list would mislead, and the latest is in the state of the work.
                if self.work.planned(position, call, part.text):
                    self.shelf.use("talk", position, part.text)  # for any ids in it
                else:
                    self._acted(position, action_of(call), part, call.plain())
            elif part.kind == "media":
                self.work.saw(position, part.text)
            elif part.kind == "opaque" and item.role != "system":  # those are restated
                self.shelf.add("output", position, one_line(part.name, 60), part.text)
            elif part.kind == "text" and item.role == "assistant":
                self._fenced = action_in(bounded(part.text))
                self.shelf.add("reply", position, "the assistant", part.text)
                self.shelf.use("talk", position, part.text)
        spans_of = list(speakers.spans_of(item))
        self.sayings += heard(position, spans_of)
        for voice, text, *_ in spans_of:
            if voice == "output":
                action = self._fenced or Action("a command")
                self._acted(position, action, Part("result", text), action.text)
            elif voice == "user":
                self.shelf.use("request", position, text)
                if len(text) > _LONG_PASTE:
                    self.shelf.add("context", position, "a long message", text)
            elif voice == "record":
                self.shelf.add("context", position, "an earlier summary", text)
            elif voice == "notice" and len(text) > _LONG_NOTICE:
                self.shelf.use("talk", position, text)
            elif voice == "notice":
                self.shelf.add("context", position, "a notice from the client", text)
            self._fenced = None

    def _open(self, position: int, call: Part) -> None:
        # Where a dialect has no ids, results answer the calls in order.
        waiting = self._calls.get(call.id, [])
        self._calls[call.id] = [*(w for w in waiting[-63:] if w[0] == position), (position, call)]
        if len(self._calls) > _MOST_OPEN_CALLS:
            del self._calls[next(iter(self._calls))]

    def _close(self, position: int, result: Part) -> Part:
        waiting = self._calls.pop(result.id, None) or [(position, Part("call", name="a tool"))]
        (_, call), *others = waiting
        if others:
            self._calls[result.id] = others
        if speakers.is_relayed(call.name, result.text):
            answer = speakers.without_reminders(result.text)
            self.sayings.append(Saying(position, "relayed", answer, call.name))
        return call

    def _acted(self, position: int, action: Action, result: Part, typed: str) -> None:
        shelf = self.shelf
        output = unwrapped(speakers.without_reminders(bounded(result.text)))
        title = one_line(mask((action.command or f"{action.tool} {action.text}")[:1000]), 80)
        on_file = action.reads or action.changes
        exits = action.changes or action.command  # a file that is read may speak of exit codes
        refused = on_file and (was_refused(result) or (exits and exit_code(result.text[:300])))
        for change in action.changes:
            text = f"{change.path}\n{change.old or ''}\n{change.new}"
            shelf.use("edit", position, text, change.path)
            if refused:
                shelf.add("failed", position, change.path, change.new, change.path)
            else:
                shelf.change(position, change)
        record = None if on_file or action.command else as_record(output)
        if not action.changes:
            shelf.use("call", position, typed, action.reads)
            if not record or title.endswith("…"):  # or else the record's heading says it all
                shelf.add("call", position, one_line(action.tool, 60), action.text)
        if record:
            shelf.add("record", position, title, record, command=f"{action.tool} {action.text}")
        elif action.reads and not refused:
            shelf.add("read", position, action.reads, unnumbered(output), action.reads)
        elif refused or not action.changes:
            for path, text in by_file(output):
                if path:
                    shelf.add("diff", position, path, text, path)
                else:
                    shelf.add("output", position, title, text, command=action.command)
        if not refused:
            self.work.did(position, action, result, output)


def _start_of_recent(items: Sequence[Item], first: int) -> int:
    """Where the messages begin that the shelf has room for."""
    characters = 0
    for position in range(len(items) - 1, first, -1):
        characters += sum(
            min(len(part.text), LONGEST_SOURCE)
            for part in items[position].parts
            if part.kind != "thinking"
        )
        if characters > CAPACITY or len(items) - position > MOST_SOURCES:
            return position
    return first
