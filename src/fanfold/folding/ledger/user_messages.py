"""The user's words: all of them if they fit, else those that matter most."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from math import log
from typing import Literal

import msgspec

from fanfold.folding.analysis.passages import bounded
from fanfold.folding.analysis.speakers import MARKER, TextSpan, is_timeout, user_words
from fanfold.folding.ledger.page import Page
from fanfold.folding.rules import rules_in
from fanfold.items import Item
from fanfold.text import GAP, fenced, one_line, shortened

EXCERPTS_HEADING = "## Excerpts"
_NEWEST = 3  # messages that come with the reply that they answer
_QUESTION, _OLDER_QUESTION, _OLDER_QUESTIONS = 500, 90, 250  # tokens
_BARE_ANSWER = re.compile(r"\W*\w\W|.{0,24}\Z")  # "2. And test it", "yes, go on"
_OPENING, _RANKED = 10, 2_000  # the messages at each end that compete when not all fit
_READ_FOR_RULES = 500_000  # characters for one fold; the next carries on
_RULES_SHARE = 0.6
_LONGEST_NOTICE = 1_500
_WORD = re.compile(r"[\u3040-\u9fff]|\w+")
_LABELS = {
    "instructions": "Project instructions that the client supplied:",
    "record": "An earlier summary, not the user's own words:",
    "notice": "A notice from the client, not from the user:",
}


class Saying(msgspec.Struct, eq=False, gc=False):
    position: int
    voice: Literal["user", "instructions", "record", "relayed", "notice"]
    text: str
    tool: str = ""
    tokens: int = 0  # this and the next are worked out when first needed
    rules: tuple[str, ...] | None = None


def heard(position: int, spans_of: Sequence[TextSpan]) -> Iterator[Saying]:
    for voice, text, *_ in spans_of:
        if voice == "record":
            # An earlier fold's excerpts compete with all the others.
            yield Saying(position, "record", text.partition(f"\n{EXCERPTS_HEADING}")[0])
        elif voice in ("user", "instructions"):
            yield Saying(position, voice, text)
        elif is_timeout(text) and len(text) <= _LONGEST_NOTICE:  # worth not running again
            yield Saying(position, "notice", text)


class Selection:
    """The sayings of one fold, and the form in which each is kept."""

    def __init__(self, sayings: Sequence[Saying], items: Sequence[Item], page: Page) -> None:
        self._items, self._page = items, page
        covered = [saying for saying in sayings if page.covers(saying.position)]
        # Clients repeat their instructions and notices.
        newest = {saying.text: saying for saying in covered if saying.voice in _LABELS}
        self._sayings = [s for s in covered if s.voice not in _LABELS or newest[s.text] is s]
        self._typed = [saying for saying in self._sayings if saying.voice == "user"]
        self._kept: dict[Saying, tuple[str, int]] = {}
        self._whole: set[Saying] = set()
        self._questions: dict[int, str] = {}  # by the position of the answer
        self.tokens = 0

    def choose(self, room: int, crowded_room: int) -> None:
        """If the user's own words don't all fit in `room`, they take only `crowded_room`."""
        if self._keep_all(self._typed, room):
            others = [saying for saying in reversed(self._sayings) if saying.voice != "user"]
            for saying in sorted(others, key=lambda saying: saying.voice != "instructions"):
                share = max(crowded_room - self.tokens, room // 10)
                if room - self.tokens > 20:
                    self._keep_somehow(
                        saying, room, room // 20 if saying.voice == "notice" else share
                    )
            self._keep_questions(min(room - self.tokens, room // 8))
        else:
            self._keep_most_important(crowded_room)

    def lines(self) -> Iterator[str]:
        questions = dict(self._questions)
        for saying in self._sayings:
            if saying in self._kept:
                if saying.position in questions:
                    yield questions.pop(saying.position)
                yield self._kept[saying][0]
        yield from questions.values()
        if left_out := self.account()["user messages left out"]:
            yield f"({left_out} of the user's messages are left out for lack of room.)"

    def account(self) -> dict[str, int]:
        whole = sum(saying.voice == "user" for saying in self._whole)
        kept = sum(saying.voice == "user" for saying in self._kept)
        return {
            "user messages": whole,
            "user messages shortened": kept - whole,
            "user messages left out": len(self._typed) - kept,
        }

    def _keep_all(self, sayings: list[Saying], room: int) -> bool:
        left = room
        for saying in sayings:
            if (left := left - self._size(saying)) < 0:
                return False
        return all(self._keep(saying, room) for saying in sayings)

    def _keep_most_important(self, room: int) -> None:
        typed = self._typed
        room -= 16  # for the line that says what is left out
        for saying in typed[-1:]:
            self._keep_somehow(saying, room, room // 2)
        for saying in typed[:1]:
            self._keep_somehow(saying, room, room // 3)
        limit = self.tokens + int((room - self.tokens) * _RULES_SHARE)
        for saying in self._with_rules():
            self._keep_rules(saying, limit)
        for saying in reversed(typed[-_NEWEST:]):
            self._keep_somehow(saying, room, room // 6)
        self._keep_questions(min(room - self.tokens, room // 6))
        for saying in reversed(self._sayings):
            if saying.voice in ("instructions", "record") and room - self.tokens > 20:
                self._keep_somehow(saying, room, room // 4)
        for saying in _most_telling(self._sayings, min(_RANKED, max(400, room // 5))):
            if len(saying.text) < 6 * (room - self.tokens):
                self._keep(saying, room)

    def _with_rules(self) -> list[Saying]:
        """From both ends inwards: rules are laid down early, and the newest override them."""
        ends = zip(reversed(self._typed), self._typed, strict=True)
        found: dict[tuple[str, ...], Saying] = {}
        unread = _READ_FOR_RULES
        for saying in dict.fromkeys(saying for pair in ends for saying in pair):
            if saying.rules is None and unread > 0:
                saying.rules = tuple(rules_in(text := bounded(saying.text)))
                unread -= len(text)
            if saying.rules:
                found.setdefault(saying.rules, saying)
        return list(found.values())

    def _keep_questions(self, room: int) -> None:
        """Adds what the newest and the barest messages answer: "yes, do 1" means nothing alone."""
        items, page = self._items, self._page
        newest = [s.position for s in self._typed[-_NEWEST:] if s in self._kept]
        if page.cut < len(items) and user_words(items[page.cut]):
            newest.append(page.cut)
        for rank, position in enumerate(reversed(newest)):
            room -= self._ask(position, min(room * 2 // 3, _QUESTION // (1 + rank)))
        room = min(room, _OLDER_QUESTIONS)
        for saying in reversed(self._typed[:-_NEWEST]):
            if room < _OLDER_QUESTION:
                break
            if saying in self._kept and _BARE_ANSWER.match(saying.text):
                room -= self._ask(saying.position, _OLDER_QUESTION)

    def _ask(self, answer: int, room: int) -> int:
        page = self._page
        position, reply = _reply_before(self._items, answer, page.floor)
        if answer in self._questions or not reply:
            return 0
        # The question stands at the end, so a small room is all given to that.
        head = 0.3 if room > 2 * _OLDER_QUESTION else 0
        if not (text := shortened(page.masked(bounded(reply)), room - 14, head)):
            return 0
        entry = self._questions[answer] = f"{page.tag(position)}Assistant:\n{fenced(text)}"
        self.tokens += (tokens := page.size(entry))
        return tokens

    def _entry(self, saying: Saying, text: str) -> str:
        page = self._page
        tag = page.tag(saying.position)
        if saying.voice == "user":
            return f"{tag}User:\n{fenced(text)}" if "\n" in text else f"{tag}User: {text}"
        label = _LABELS.get(saying.voice) or f"Relayed by the tool {one_line(saying.tool, 60)}:"
        # In an earlier fold, the only credentials are those that the user typed.
        typed = saying.voice == "record" and text.startswith(MARKER)
        return f"{tag}{label}\n{fenced(text if typed else page.masked(text))}"

    def _size(self, saying: Saying) -> int:
        if saying.tokens:
            return saying.tokens
        if len(saying.text) > 16 * self._page.most:
            return self._page.most + 1
        tokens = self._page.size(self._entry(saying, saying.text))
        saying.tokens = tokens if tokens <= self._page.most else 0
        return tokens

    def _put(self, saying: Saying, entry: str, tokens: int) -> None:
        self.tokens += tokens - self._kept.get(saying, ("", 0))[1]
        self._kept[saying] = (entry, tokens)

    def _keep(self, saying: Saying, limit: int) -> bool:
        tokens = self._size(saying)
        if self.tokens + tokens - self._kept.get(saying, ("", 0))[1] <= limit:
            self._put(saying, self._entry(saying, saying.text), tokens)
            self._whole.add(saying)
        return saying in self._whole

    def _keep_somehow(self, saying: Saying, room: int, share: int) -> None:
        """Whole if it fits its share; else its rules, and its start and end."""
        limit = min(room, self.tokens + share)
        if self._keep(saying, limit) or saying in self._kept:
            return
        left, text = limit - self.tokens - 24, bounded(saying.text)
        rules = shortened(f"\n{GAP}\n".join(rules_in(text)), left // 2, head=1)
        ends = shortened(text, left - self._page.size(rules) - 4)
        if missing := [rule for rule in rules.split(f"\n{GAP}") if rule.strip() not in ends]:
            start, _, end = ends.partition(f"\n{GAP}")
            ends = f"\n{GAP}".join([start, *(f"\n{rule.strip()}" for rule in missing), end])
        if ends:
            entry = self._entry(saying, ends.strip())
            self._put(saying, entry, self._page.size(entry))

    def _keep_rules(self, saying: Saying, limit: int) -> None:
        rules = saying.rules or ()
        if saying in self._kept or len(rules[0]) > 6 * (limit - self.tokens):
            return
        if len(saying.text) > 2 * sum(map(len, rules)) + 80 or not self._keep(saying, limit):
            entry = self._entry(saying, f"{GAP} {f' {GAP} '.join(rules[:12])} {GAP}")
            if self.tokens + (tokens := self._page.size(entry)) <= limit:
                self._put(saying, entry, tokens)


def _most_telling(sayings: list[Saying], newest: int) -> list[Saying]:
    """Needs no language: rare words and figures for their length, at the start or of late."""
    ranked = list(dict.fromkeys([*sayings[:_OPENING], *sayings[-newest:]]))
    words = [set(_WORD.findall(saying.text[:400].lower())) for saying in ranked]
    spread = Counter(word for found in words for word in found)
    rarity = {word: log(1 + len(ranked) / count) ** 2 for word, count in spread.items()}

    def worth(index: int) -> float:
        density = sum(sorted(map(rarity.__getitem__, words[index]))) / (
            len(ranked[index].text.encode()) + 120
        )
        dated = any(word[0].isdigit() for word in words[index])
        return density * (2 if dated else 1) * (1 + 2 / (1 + index) + 4 / (4 + len(ranked) - index))

    return [ranked[index] for index in sorted(range(len(ranked)), key=worth, reverse=True)]


def _reply_before(items: Sequence[Item], position: int, floor: int) -> tuple[int, str]:
    for at in range(position - 1, max(floor, position - 6) - 1, -1):
        item = items[at]
        if item.role == "assistant":
            if text := "\n".join(part.text for part in item.parts if part.kind == "text").strip():
                return at, text
        elif user_words(item):
            break
    return position, ""
