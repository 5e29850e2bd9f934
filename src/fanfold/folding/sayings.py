"""The user's words: all of them if they fit, else those that matter most."""

from collections.abc import Iterator, Sequence
from typing import Literal

import msgspec

from fanfold.folding.page import Page
from fanfold.folding.quoting import GAP, fenced, one_line, shortened
from fanfold.folding.rules import has_figures, rules_in
from fanfold.folding.secrets import mask
from fanfold.folding.words import Speech, user_words
from fanfold.items import Item

EXCERPTS_HEADING = "## Excerpts"
_ANSWERED = 3  # how many of the newest messages come with the reply that they answer
_LABELS = {
    "instructions": "Project instructions that the client supplied:",
    "record": "An earlier summary, not the user's own words:",
}


class Saying(msgspec.Struct, eq=False, gc=False):
    position: int
    voice: Literal["user", "instructions", "record", "relayed"]
    text: str
    tool: str = ""
    tokens: int = 0  # counted when first needed
    rules: tuple[str, ...] | None = None

    def standing(self) -> tuple[str, ...]:
        if self.rules is None:
            self.rules = tuple(rules_in(self.text)) if self.voice == "user" else ()
        return self.rules


class Sayings:
    def __init__(self) -> None:
        self.all: list[Saying] = []

    def hear(self, position: int, speeches: Sequence[Speech]) -> None:
        for voice, text in speeches:
            if voice == "record":
                # An earlier fold's excerpts compete with all the others.
                self.all.append(Saying(position, voice, text.partition(f"\n{EXCERPTS_HEADING}")[0]))
            elif voice in ("user", "instructions"):
                self.all.append(Saying(position, voice, text))

    def relay(self, position: int, tool: str, text: str) -> None:
        self.all.append(Saying(position, "relayed", text, one_line(tool, 60)))


class Selection:
    """The sayings of one fold, and the form in which each is kept."""

    def __init__(self, sayings: Sayings, items: Sequence[Item], page: Page) -> None:
        self._items, self._page = items, page
        covered = [saying for saying in sayings.all if page.covers(saying.position)]
        # Clients repeat their project instructions.
        newest = {s.text: s for s in covered if s.voice == "instructions"}
        self._sayings = [s for s in covered if s.voice != "instructions" or newest[s.text] is s]
        self._typed = [saying for saying in self._sayings if saying.voice == "user"]
        self._kept: dict[Saying, tuple[str, int]] = {}
        self._questions: dict[Saying, str] = {}
        self.whole: set[Saying] = set()
        self.tokens = 0

    def fits(self, room: int) -> bool:
        """Whether every saying can be kept whole."""
        for saying in self._sayings:
            room -= self._size(saying)
            if room < 0:
                return False
        return True

    def keep_all(self) -> None:
        for saying in self._sayings:
            self._keep(saying, self._size(saying) + self.tokens)

    def keep_most_important(self, room: int) -> None:
        typed = self._typed
        for saying in typed[-1:]:
            self._keep_somehow(saying, room, room // 2)
        for saying in typed[:1]:
            self._keep_somehow(saying, room, room // 4)
        rules = [s for s in self._candidates(room) if s.standing()]
        for saying in rules:
            if saying not in self._kept:
                self._keep_rules(saying, min(room, self.tokens + max(60, room // 10)), room)
        for saying in reversed(typed[-_ANSWERED:]):
            self._keep_somehow(saying, room, room // 6)
        self.keep_questions(min(room - self.tokens, room // 6))
        for saying in reversed(self._sayings):
            if saying.voice in _LABELS:
                self._keep_somehow(saying, room, room // 4)
        newest = len(self._sayings)
        order = sorted(
            enumerate(self._sayings),
            key=lambda pair: (
                len(pair[1].text)
                * (newest - pair[0] + 10) ** 0.5
                / (3 if has_figures(pair[1].text) else 1)
            ),
        )
        for _, saying in order:
            if room - self.tokens < 8:
                break
            if len(saying.text) < 8 * (room - self.tokens):
                self._keep(saying, room)

    def keep_questions(self, room: int) -> None:
        """Adds what the newest messages answer: "yes, do 1" means nothing alone."""
        items, page = self._items, self._page
        said = [s for s in self._typed[-_ANSWERED:] if s in self._kept]
        for saying in reversed(said):
            found = _reply_before(items, saying.position, page.floor)
            if found and (text := shortened(mask(found[1][-40_000:]), room // 2 - 20, head=0.3)):
                entry = f"{page.tag(found[0])}The assistant had said:\n{fenced(text)}"
                self._questions[saying] = entry
                self.tokens += page.size(entry)
                room -= page.size(entry)

    def last_reply(self, room: int) -> list[str]:
        """The folded reply that a message in the tail answers."""
        items, page = self._items, self._page
        if page.cut < len(items) and user_words(items[page.cut]):
            found = _reply_before(items, page.cut, page.floor)
            if found and (text := shortened(mask(found[1][-40_000:]), room - 20, head=0.3)):
                return [f"{page.tag(found[0])}The assistant then said:\n{fenced(text)}"]
        return []

    def lines(self) -> Iterator[str]:
        for saying in self._sayings:
            if saying in self._kept:
                if saying in self._questions:
                    yield self._questions[saying]
                yield self._kept[saying][0]

    def account(self) -> dict[str, int]:
        whole = sum(saying in self.whole for saying in self._typed)
        kept = sum(saying in self._kept for saying in self._typed)
        return {
            "user messages": whole,
            "user messages shortened": kept - whole,
            "user messages left out": len(self._typed) - kept,
        }

    def _candidates(self, room: int) -> list[Saying]:
        """From both ends inwards: rules are laid down early, and the newest override them."""
        typed = self._typed
        ends = (s for pair in zip(reversed(typed), typed, strict=True) for s in pair)
        return list(dict.fromkeys(ends))

    def _entry(self, saying: Saying, text: str) -> str:
        tag = self._page.tag(saying.position)
        if saying.voice == "relayed":
            return f"{tag}Relayed by the tool {saying.tool}:\n{fenced(mask(text))}"
        if saying.voice != "user":
            return f"{tag}{_LABELS[saying.voice]}\n{fenced(text)}"
        return f"{tag}User:\n{fenced(text)}" if "\n" in text else f"{tag}User: {text}"

    def _size(self, saying: Saying) -> int:
        return self._page.size(self._entry(saying, saying.text))

    def _put(self, saying: Saying, entry: str, tokens: int, room: int) -> bool:
        more = tokens - self._kept.get(saying, ("", 0))[1]
        if self.tokens + more > room:
            return False
        self._kept[saying] = (entry, tokens)
        self.tokens += more
        return True

    def _keep(self, saying: Saying, room: int) -> bool:
        if self._put(saying, self._entry(saying, saying.text), self._size(saying), room):
            self.whole.add(saying)
        return saying in self.whole

    def _keep_somehow(self, saying: Saying, room: int, share: int) -> None:
        limit = min(room, self.tokens + share)
        if self._keep(saying, limit) or saying in self._kept:
            return
        if text := shortened(saying.text, limit - self.tokens - 24):
            entry = self._entry(saying, text)
            self._put(saying, entry, self._page.size(entry), room)

    def _keep_rules(self, saying: Saying, limit: int, room: int) -> None:
        if room - self.tokens > 8 and not (len(saying.text) < 200 and self._keep(saying, limit)):
            entry = self._entry(saying, f"{GAP} {f' {GAP} '.join(saying.standing())} {GAP}")
            self._put(saying, entry, self._page.size(entry), limit)


def _reply_before(items: Sequence[Item], position: int, floor: int) -> tuple[int, str] | None:
    for at in range(position - 1, max(floor, position - 6) - 1, -1):
        item = items[at]
        if item.role == "assistant":
            if text := "\n".join(part.text for part in item.parts if part.kind == "text").strip():
                return at, text
        elif user_words(item):
            break
    return None
