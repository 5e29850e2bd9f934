"""Chooses how much of each entry of the record a fold shows, and lays the entries out."""

import heapq
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import groupby
from typing import NamedTuple

from fanfold.folding.analysis.pieces import TextPiece
from fanfold.folding.analysis.record import ConversationRecord, Entry, EntryKind
from fanfold.folding.ledger.budget import Offer
from fanfold.folding.ledger.context import InView, SectionContext
from fanfold.models.tokens import count_text


class Detail(NamedTuple):
    """What a kind of entry is worth."""

    first: float  # its first token, while it is new
    halves_after: int  # tokens of it that are already shown


# What can't be had again, or only slowly, is worth most.
DETAIL: dict[EntryKind, Detail] = {
    "request": Detail(12, 100),
    "reply": Detail(24, 60),
    "remark": Detail(8, 25),
    "report": Detail(20, 40),
    "document": Detail(9, 150),
    "effect": Detail(14, 20),
    "failure": Detail(12, 20),
    "command": Detail(8, 80),
    "lookup": Detail(13, 60),
    "search": Detail(2.5, 60),
    "read": Detail(2, 40),
    "edit": Detail(8, 80),
    "notice": Detail(3, 40),
}
ROOT = "…/"  # stands for the folder that most paths begin with
HALF_LIFE = 300  # the age in messages at which an entry is worth half
_NEAR = 0.8  # of its bound, an offer is made without going back into the heap
_ENTRY_TOKENS = 7  # a ref, a label and an arrow
_SPEECH = ("reply", "remark")
_FILES = ("read", "document", "edit")  # that need no outcome
_ROUTINE = ("command", "search", "lookup", "document")  # whose lines must each bring a new word
_NOT_RESULTS = (*_SPEECH, "request", "notice")


class ShownEntry:
    """The pieces of one entry that a fold shows."""

    def __init__(self, entry: Entry, fade: float) -> None:
        self.entry = entry
        self.first = DETAIL[entry.kind].first * entry.weight * fade
        self.call: list[TextPiece] = []
        self.body: list[TextPiece] = []
        self.tokens = 0
        self.passed = 0  # pieces of the body that were shown or passed over

    def worth(self, salience: float = 1, more: int = 0) -> float:
        """The worth of its next token, or of the one after `more`."""
        shown = (self.tokens + more) / DETAIL[self.entry.kind].halves_after
        return self.first * salience / (1 + shown)


class RecordSection:
    """The record of one fold. Without `requests`, it leaves the user's turns to their section."""

    def __init__(
        self,
        record: ConversationRecord,
        context: SectionContext,
        in_view: InView,
        root: str,
        requests: bool,
    ) -> None:
        self._context, self._root = context, root
        self._root_tokens = count_text(root)
        self._in_view = in_view
        entries = [e for e in record if context.covers(e.position, e.kind not in _NOT_RESULTS)]
        self._shown = [
            ShownEntry(entry, 1 / (1 + max(0, context.spec.cut - entry.position) / HALF_LIFE))
            for entry in entries
            if requests or entry.kind != "request"
        ]

    def show_effects(self, room: int) -> int:
        """Shows each effect with its outcome, newest first, while they fit. Returns the tokens."""
        used = 0
        for shown in (shown for shown in reversed(self._shown) if shown.entry.kind == "effect"):
            call, body = self._next(shown)
            if used + (tokens := self._cost(shown, call, body)) > room:
                break
            self._show(shown, call, body, tokens)
            used += tokens
        return used

    def offers(self) -> Iterator[Offer]:
        """Each entry's first lines, and after those its further pieces, one at a time."""
        heap = [(-self._at_most(shown), -place) for place, shown in enumerate(self._shown)]
        heapq.heapify(heap)
        while heap:
            bound, place = heapq.heappop(heap)
            shown = self._shown[-place]
            call, body = self._next(shown)
            if not (call or body or (shown.entry.status and not shown.tokens)):
                continue
            before = shown.tokens
            tokens = self._cost(shown, call, body)
            if before or shown.entry.kind in _SPEECH:
                worth = shown.worth((body or call)[-1].salience)
            else:
                worth = shown.worth(1, tokens // 3)
            if worth < -bound * _NEAR:
                heapq.heappush(heap, (-worth, place))
                continue
            yield Offer(-bound, tokens, partial(self._show, shown, call, body, tokens))
            if shown.tokens > before:
                heapq.heappush(heap, (max(bound, -self._at_most(shown)), place))

    def entries(self) -> Iterator[tuple[int, str]]:
        """The chosen entries with their positions. Runs of reads or edits share a line."""
        chosen = (shown for shown in self._shown if shown.tokens)
        for _, group in groupby(chosen, _run):
            first, *others = group
            text = self._text(first)
            if others:
                paths = (self._relative(shown.call[0].text.strip()) for shown in (first, *others))
                text = f"{first.entry.label} {', '.join(dict.fromkeys(paths))}"
            # Indented, no line of a text can pass for an entry of its own.
            text = "\n ".join(self._context.without_known(text).splitlines())
            yield first.entry.position, self._context.tag(first.entry.position) + text

    def notice(self) -> list[str]:
        """The line that says so if even effects had to be left out."""
        lost = sum(shown.entry.kind == "effect" and not shown.tokens for shown in self._shown)
        return (
            [f"({lost} older actions with effects are left out for lack of room.)"] if lost else []
        )

    def _at_most(self, shown: ShownEntry) -> float:
        """A bound on the worth of an entry's next offer, found without reading its pieces."""
        if not shown.tokens:
            return shown.worth()
        call, body = shown.entry.cut_up()
        following = *call[len(shown.call) :][:1], *body[shown.passed : shown.passed + 1]
        return shown.worth(max([piece.salience for piece in following], default=0))

    def _next(self, shown: ShownEntry) -> tuple[list[TextPiece], list[TextPiece]]:
        """What to show next of an entry's call and of its body. Repeats are passed over."""
        call, body = shown.entry.cut_up()
        body = body if self._quotes(shown) else []
        if not shown.tokens and shown.entry.kind not in _SPEECH:
            outcome = [] if shown.entry.kind in _FILES else body[:1]
            return call[:1], _with_leads(outcome, shown)
        while shown.passed < len(body) and self._adds_nothing(shown, body[shown.passed]):
            shown.passed += 1
        more_call, more = call[len(shown.call) :][:1], body[shown.passed : shown.passed + 1]
        if more and (not more_call or more[0].salience > more_call[0].salience):
            return [], _with_leads(more, shown)
        return more_call, []

    def _adds_nothing(self, shown: ShownEntry, piece: TextPiece) -> bool:
        # The code in a remark is the call that follows it, or one like it.
        if piece in shown.body or (piece.is_code and shown.entry.kind == "remark"):
            return True
        if shown.entry.kind in _ROUTINE and self._in_view.has_words(piece.text):
            return True
        return self._in_view.repeats(piece.text) or shown.entry.is_outdated(piece)

    def _show(
        self, shown: ShownEntry, call: list[TextPiece], body: list[TextPiece], tokens: int
    ) -> None:
        shown.call += call
        shown.body += body
        shown.tokens += tokens
        shown.passed += bool(body)
        self._in_view.add(text := "".join(piece.text for piece in (*call, *body)))
        if shown.entry.kind == "document":  # whose lines compete as a file's too
            self._in_view.add_lines(text)

    def _quotes(self, shown: ShownEntry) -> bool:
        return self._context.spec.quotes_tools or shown.entry.kind in _SPEECH

    def _cost(self, shown: ShownEntry, call: list[TextPiece], body: list[TextPiece]) -> int:
        """The tokens of more pieces, with the entry's own if it is not yet shown."""
        entry = shown.entry
        own = 0 if shown.tokens else _ENTRY_TOKENS + len(entry.label + entry.status) // 4
        own += sum(map(TextPiece.count if entry.label == "$" else self._tokens, call))
        return own + sum(map(self._tokens, body))

    def _tokens(self, piece: TextPiece) -> int:
        roots = piece.text.count(self._root) if self._root else 0
        return piece.count() + 1 - roots * (self._root_tokens - 2)

    def _relative(self, text: str) -> str:
        return text.replace(self._root, ROOT) if self._root else text

    def _text(self, shown: ShownEntry) -> str:
        entry = shown.entry
        whole_call, _ = entry.cut_up()
        call = "".join(piece.text for piece in shown.call).strip()
        call += " …" * (len(shown.call) < len(whole_call))
        body = self._relative(_joined(shown.body, entry.length))
        if entry.kind in _SPEECH:
            return f"{entry.label} {body}"
        # A command stays as it was typed, so that it can be run again.
        head = f"{entry.label} {call if entry.label == '$' else self._relative(call)}".strip()
        if entry.kind == "edit":
            return f"{head}, writing: {body}" if body else head
        outcome = ": ".join(filter(None, [entry.status, body]))
        arrow = "\n→" if "\n" in head else " →"
        return f"{head}{arrow} {outcome}" if outcome else head


def common_folder(paths: Iterable[str]) -> str:
    """The folder whose leaving out would shorten the paths most, if that is worth a mention."""
    absolute = [path for path in paths if path.startswith("/")]
    folders = Counter(
        path[: slash.end()] for path in absolute for slash in re.finditer("/", path[:300])
    )
    best = max(folders, key=lambda folder: (folders[folder] - 2) * len(folder), default="")
    return best if len(best) > 12 and folders[best] > 2 else ""


def _with_leads(pieces: list[TextPiece], shown: ShownEntry) -> list[TextPiece]:
    while pieces and (lead := pieces[0].lead) and lead not in shown.body:
        pieces = [lead, *pieces]
    return pieces


def _run(shown: ShownEntry) -> object:
    return shown.entry.kind if shown.entry.kind in ("read", "edit") and not shown.body else shown


def _joined(pieces: list[TextPiece], total: int) -> str:
    """The pieces in their own order, with a mark wherever others are left out."""
    texts, expected = ["\n"], 0
    for piece in sorted(pieces, key=lambda piece: piece.index):
        if piece.index > expected:
            texts.append("…\n" if piece.opens_line and not texts[-1].endswith("\n") else "… ")
        texts.append(piece.text)
        expected = piece.index + 1
    return "".join(texts).strip() + " …" * (0 < expected < total)
