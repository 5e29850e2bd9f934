"""What happened in a conversation, in order: requests, replies, and actions with their outcomes."""

import re
from collections.abc import Iterator, Sequence
from itertools import filterfalse
from operator import attrgetter
from typing import Literal

import msgspec

from fanfold.folding.analysis.json_results import as_record
from fanfold.folding.analysis.passages import file_name, is_document
from fanfold.folding.analysis.pieces import (
    TextPiece,
    call_pieces,
    outline_pieces,
    output_pieces,
    prose_pieces,
    receipt_pieces,
    record_pieces,
    unescaped,
)
from fanfold.folding.analysis.tool_calls import Action, Change, Outcome
from fanfold.secrets import mask
from fanfold.text import one_line

EntryKind = Literal[
    "request",  # the start of a message of the user's, which stands whole elsewhere
    "reply",  # what the assistant said at the end of its turn
    "remark",  # what it said between calls
    "report",  # what a sub-agent found
    "document",  # a file of prose, such as a specification
    "effect",  # an action that changed the world
    "failure",
    "command",
    "lookup",  # any other call
    "search",
    "read",
    "edit",
    "notice",  # the client's, or an attachment
]

RECENT_ENTRIES = 2_000  # of older ones, only effects are kept
_PROSE = ("request", "reply", "remark", "report", "document")
_MAX_PIECES = 160
_salience = attrgetter("salience")
# A pipe into `tail` hides a command's exit code, but not these.
# They are apart, since a pattern that opens with a literal is found many times sooner.
_FAILS = (
    re.compile(r"\n(?:--- )?(?:FAIL|error|Error|ERROR|fatal|panic|Traceback)"),
    re.compile(r" failed(?<=\d failed)"),
)
_READ = 24_000  # characters of a text
_REMEMBERED_COMMANDS = _MAX_REMOVALS = 500


class Entry(msgspec.Struct, eq=False, gc=False):
    """One thing that happened. Its texts are cut into pieces when they are first needed."""

    position: int
    kind: EntryKind
    label: str  # a speaker, a verb or a tool
    call: str = ""
    text: str = ""  # what was said, or what came back
    status: str = ""  # how an action ended, where its output may not tell
    weight: float = 1  # among entries of its kind and age
    removals: Sequence[tuple[int, str]] = ()  # of an edit: when each text left its file
    pieces: tuple[list[TextPiece], list[TextPiece]] | None = None
    length: int = 0  # of its whole text, in pieces

    def cut_up(self) -> tuple[list[TextPiece], list[TextPiece]]:
        """The pieces of the call, in order, and those of the text, the most salient first."""
        if self.pieces is None:
            call = call_pieces(mask(self.call[:_READ]))[:_MAX_PIECES]
            if self.kind in _PROSE:
                body = prose_pieces(mask(_ends(self.text)))
            elif self.kind == "edit":
                body = outline_pieces(mask(_ends(self.text)))
            elif record := as_record(self.text):
                body = record_pieces(record)
            else:
                ran = self.label == "$" and self.kind != "search"
                failed = self.kind == "failure" or bool(self.status)
                body = output_pieces(mask(_ends(unescaped(self.text))), ran, failed)
                if self.kind == "effect":
                    body[:0] = receipt_pieces(self.text)
            for index, piece in enumerate(body):
                piece.index = index
            best = sorted(filter(_salience, body), key=_salience, reverse=True)[:_MAX_PIECES]
            self.pieces, self.length, self.call, self.text = (call, best), len(body), "", ""
        return self.pieces

    def is_outdated(self, piece: TextPiece) -> bool:
        """Whether a later edit changed this piece of the code that an edit wrote."""
        return any(at > self.position and text in piece.text for at, text in self.removals)


class ConversationRecord:
    """The entries of one history. Its size is bounded, but for the effects."""

    def __init__(self) -> None:
        self._entries: list[Entry] = []
        self._old_effects: list[Entry] = []
        self._runs: dict[int, Entry] = {}  # the latest of each call
        self._removals: dict[str, list[tuple[int, str]]] = {}  # by file name
        self.has_actions = False

    def __iter__(self) -> Iterator[Entry]:
        yield from self._old_effects
        yield from self._entries

    def since(self, position: int) -> Iterator[Entry]:
        """The entries from a message on, the newest first."""
        for entry in reversed(self._entries):
            if entry.position < position:
                return
            yield entry

    def add(self, entry: Entry) -> None:
        self._entries.append(entry)
        if len(self._entries) > RECENT_ENTRIES and (old := self._entries.pop(0)).kind == "effect":
            self._old_effects.append(old)

    def asked(self, position: int, speaker: str, text: str) -> None:
        """Adds a message of the user's. A short one leans on the reply before it."""
        if (last := self._last()) and last.kind == "reply" and len(text) < 200:
            last.weight = 2 if len(text) < 40 else 1.4
        start = (line := one_line(text, 90)).rpartition(" ")[0] or line
        self.add(Entry(position, "request", f"{speaker}:", f"{start} …"))

    def said(self, position: int, speaker: str, text: str) -> None:
        """Adds the assistant's words. They are its reply until a call follows them."""
        self.add(Entry(position, "reply", f"{speaker}:", text=text))

    def goes_on(self) -> None:
        """Notes that the assistant made a call, so its last words were a remark on the way."""
        if (last := self._last()) and last.kind == "reply":
            last.kind = "remark"
            if len(self._entries) > 1 and self._entries[-2].kind == "failure":
                last.weight = 2  # it says what went wrong

    def did(self, position: int, action: Action, outcome: Outcome) -> None:
        """Adds an action with its outcome."""
        self.has_actions = True
        if action.kind == "edit" and action.changes and not outcome.failed:
            for change in action.changes:
                self._edited(position, change)
        elif is_document(action.reads) and not outcome.failed:
            self._ran(Entry(position, "document", "Read", action.reads, outcome.text))
        elif action.reads and not outcome.failed:
            self.add(Entry(position, "read", "Read", action.reads))
        else:
            entry = Entry(
                position,
                _kind_of(action, outcome),
                *_named(action),
                text=outcome.text,
                status=_status(outcome),
            )
            self._ran(entry)

    def _last(self) -> Entry | None:
        return self._entries[-1] if self._entries else None

    def _edited(self, position: int, change: Change) -> None:
        """Adds an edit with the lines that it brought in."""
        old, new = _ends(change.old or "").split("\n"), _ends(change.new).split("\n")
        removals = self._removals.setdefault(file_name(change.path), [])
        removed = (line.strip(" \t{") for line in set(old).difference(new))
        gone = [""] if change.old is None else [text for text in removed if len(text) > 3]
        if len(removals) + len(gone) > _MAX_REMOVALS:  # then all that came before counts as gone
            removals.clear()
            gone = [""]
        removals.extend((position, text) for text in gone)
        added = "\n".join(filterfalse(set(old).__contains__, new))
        self.add(Entry(position, "edit", "Edited", change.path, added, removals=removals))

    def _ran(self, entry: Entry) -> None:
        """A call made again outdates its last success, and may be what ended a failure."""
        # Effects that begin alike, as commits do, follow a pattern that the latest shows.
        key = hash((entry.label, entry.call[:12] if entry.kind == "effect" else entry.call))
        if earlier := self._runs.pop(key, None):
            entry.weight = 2
            if earlier.kind == "lookup" and entry.kind == "lookup":
                earlier.weight = 0  # its data would pass for current
            else:
                earlier.weight = 1 if earlier.kind in ("failure", "effect") else 0.4
        self.add(entry)
        self._runs[key] = entry
        if len(self._runs) > _REMEMBERED_COMMANDS:
            del self._runs[next(iter(self._runs))]


def _kind_of(action: Action, outcome: Outcome) -> EntryKind:
    if action.kind == "delegate":
        return "notice" if outcome.running else "report"
    if action.effect:
        return "effect"
    if action.kind in ("search", "read", "edit"):
        return "search"
    end = f"\n{outcome.text[-3_000:]}"
    if outcome.failed or (action.command and any(sign.search(end) for sign in _FAILS)):
        return "failure"
    return "command" if action.command else "lookup"


def _named(action: Action) -> tuple[str, str]:
    """An action's label and the text of its call."""
    if action.command:
        return "$", action.command
    if action.kind == "delegate":
        return "Sub-agent:", action.purpose or one_line(action.text, 160)
    paths = action.reads or " ".join(dict.fromkeys(change.path for change in action.changes))
    call = paths or action.text
    return one_line(action.tool, 60), call.replace("\n", ", ") if len(call) < 400 else call


def _status(outcome: Outcome) -> str:
    if outcome.running:
        return f"left running as {one_line(outcome.running, 80)}"
    if outcome.exit_code:
        return f"exit {outcome.exit_code}"
    if outcome.failed:
        return "failed"
    return "" if outcome.text.strip() else "no output" if outcome.exit_code is None else "exit 0"


def _ends(text: str) -> str:
    """The start and the end of a long text, in whole lines."""
    if len(text) <= _READ:
        return text
    start, end = text[: _READ * 3 // 4], text[-_READ // 4 :]
    return "\n".join([start.rpartition("\n")[0] or start, end.partition("\n")[2]])
