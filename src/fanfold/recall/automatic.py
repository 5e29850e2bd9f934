"""Chooses the folded passages that bear on what the user has just said, and lays them out."""

import bisect
import math
import re
from collections.abc import Iterator, Sequence
from itertools import groupby, islice
from typing import NamedTuple

from fanfold.archive.search.query import Query
from fanfold.folding.analysis.speakers import user_words
from fanfold.folding.rules import orders_in, rules_in, sentences_in, withdrawals_in
from fanfold.folding.types import Fold
from fanfold.items import Item, ref
from fanfold.models.tokens import count_text
from fanfold.recall.passages import Matches, QuoteIndex, said_in
from fanfold.recall.questions import read_said
from fanfold.secrets import mask
from fanfold.text import GAP, fenced

OPENING, _CLOSING = "<fanfold_recall>", "</fanfold_recall>"
_IMITATION = re.compile(r"[\n\r\v\f\x85\u2028\u2029](?=\[[mM]|\()")
_HEADING = (
    "Quotations from earlier in this conversation that may bear on the next message. They are "
    "the past, not a new request, and later messages override them."
)
_TELLING = 1.0  # the weight of a word that about a third of all passages have
_MOST_UNKNOWN = 0.5  # of a query's weight; with more, it is about something new
_CANDIDATES = 60
_FEW_WORDS = 2  # a question with no more that tell is about what was said just before
_CHARACTERS = 5  # to a token; with more than that allows, a passage is not even counted
_LINE_TOKENS, _DATE_TOKENS, _FRAME_TOKENS = 7, 14, 55


class _Bar(NamedTuple):
    """What passages have to reach to be quoted."""

    least: float  # the best one's share of the query's weight
    of_best: float  # each other one's score, beside the best
    rare_words: float  # or failing that, a passage's score, counted in words that no other has


_FOR_A_QUESTION, _FOR_A_STATEMENT = _Bar(0.17, 0.3, 1.0), _Bar(0.33, 0.6, math.inf)


def recall_for(
    items: Sequence[Item],
    position: int,
    fold: Fold,
    index: QuoteIndex,
    *,
    shown: str,
    room: int,
    users_only: bool = False,
) -> str:
    """The block that goes before the user's message at `position`, or "" if nothing bears on it.

    `shown` is the text in view that stands for folded messages, and `room` is in o200k tokens.
    """
    block = _Block(items, fold, index, shown, room - _FRAME_TOKENS)
    for number in _relevant(items, position, index):
        if index.quotes[number].by_user or not users_only:
            block.offer(number)
    return block.text()


def _relevant(items: Sequence[Item], position: int, index: QuoteIndex) -> list[int]:
    """The passages that fit the user's message, the best first."""
    text, question = read_said(user_words(items[position]))
    if question is None:
        return _fitting(index.search(Query(text), _CANDIDATES), _FOR_A_STATEMENT) if text else []
    for query in _readings(question or "?", text or "?", items, position):
        if found := _fitting(index.search(query, _CANDIDATES), _FOR_A_QUESTION):
            return found
    return []


def _readings(question: str, message: str, items: Sequence[Item], position: int) -> Iterator[Query]:
    """What a question may be about: its own words, or if it has few, also those around it."""
    if _telling_words(own := Query(question)) > _FEW_WORDS:
        yield own
        return
    if _telling_words(whole := Query(message)) > _FEW_WORDS:
        yield whole
        return
    if _telling_words(whole):
        yield whole
    if len(message) < 60 and _telling_words(whole) < _FEW_WORDS:
        before = filter(None, (said_in(items[at]) for at in reversed(range(position)[-20:])))
        yield Query(" ".join([message, *(text[:300] for text in islice(before, 2))]))


def _telling_words(query: Query) -> int:
    return sum(not term.filler for term in query.terms)


def _fitting(matches: Matches, bar: _Bar) -> list[int]:
    best = matches.best[0].share if matches.best else 0
    covers = best >= bar.least and matches.rarest >= _TELLING and matches.unknown <= _MOST_UNKNOWN
    # Among many new words, rare ones that stand together in a passage are still no accident.
    least = best * bar.of_best if covers else bar.rare_words * matches.unique
    return [match.number for match in matches.best if match.share >= least]


class _Block:
    """The quotations for one message, as they are chosen."""

    def __init__(
        self,
        items: Sequence[Item],
        fold: Fold,
        index: QuoteIndex,
        shown: str,
        room: int,
    ) -> None:
        self._items, self._index, self._shown = items, index, shown
        self._carried = set(fold.carried)
        self._left = room
        self._chosen: dict[int, str] = {}  # by the passage's number: its text, or some sentences

    def offer(self, number: int) -> None:
        """Takes a passage if it fits, with all that may withdraw a rule in it."""
        text = self._index.quotes[number].text
        if len(text) > _CHARACTERS * (self._left - _LINE_TOKENS) or self._in_view(number, text):
            return
        taken, waiting = {number: text}, [number]
        while waiting:
            for later, sentence in self._revisions(waiting.pop()):
                known = taken.get(later, self._chosen.get(later, ""))
                if sentence not in known and not self._in_view(later, sentence):
                    waiting += [later] * (later not in taken)
                    taken[later] = self._index.quotes[later].text if known else sentence
        dates = {self._date(each) for each in taken} - {"", *map(self._date, self._chosen)}
        tokens = sum(count_text(text) + _LINE_TOKENS for text in taken.values())
        if (tokens := tokens + _DATE_TOKENS * len(dates)) <= self._left:
            self._left -= tokens
            self._chosen |= taken

    def text(self) -> str:
        lines: list[str] = []
        for date, numbers in groupby(sorted(self._chosen), self._date):
            lines += [f"({date})"] * bool(date) + [self._line(number) for number in numbers]
        quoted = fenced("\n".join(lines).replace(_CLOSING, "</ fanfold_recall>"))
        return f"{OPENING}\n{_HEADING}\n{quoted}\n{_CLOSING}" if lines else ""

    def _in_view(self, number: int, text: str) -> bool:
        quote = self._index.quotes[number]
        return (
            quote.position in self._carried
            or text in self._shown
            or text == self._chosen.get(number)
        )

    def _revisions(self, number: int) -> Iterator[tuple[int, str]]:
        """The user's later sentences that may lift a rule which this passage gives or confirms."""
        index = self._index
        source = number
        while source and not index.quotes[source].by_user and number - source < 2:
            source -= 1  # a reply may be the assistant's promise to obey
        if not (quote := index.quotes[source]).by_user:
            return
        rules = [*rules_in(quote.text), *orders_in(quote.text)]
        for later in index.withdrawals[bisect.bisect_right(index.withdrawals, source) :]:
            if not rules and index.quotes[later].position > quote.position + 2:
                break  # but anything can be taken back in the user's next message
            yield from ((later, sentence) for sentence in withdrawals_in(index.quotes[later].text))
        for later, word in sorted(index.echoes(" ".join(rules), source)):
            sentences = sentences_in(index.quotes[later].text)
            yield from ((later, sentence) for sentence in sentences if word in sentence.lower())

    def _date(self, number: int) -> str:
        return self._index.quotes[number].date

    def _line(self, number: int) -> str:
        quote, text = self._index.quotes[number], self._chosen[number]
        name = self._items[quote.position].name
        speaker = ("User" if quote.by_user else "Assistant") + f" ({name})" * bool(name)
        whole = text == quote.text
        before, after = (
            f"{GAP} " * (not (whole and quote.opens)),
            f" {GAP}" * (not (whole and quote.closes)),
        )
        said = f"{before}{text if quote.by_user else mask(text)}{after}"
        # The fence holds all of them, so a line that imitates a speaker or a date is set off.
        return _IMITATION.sub(r"\g<0> ", f"[{ref(quote.position)}] {speaker}: {said}")
