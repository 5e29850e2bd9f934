"""The user's words: all of them if they fit, else those that matter most."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import filterfalse, groupby
from math import log

from fanfold.folding.analysis.passages import bounded
from fanfold.folding.analysis.pieces import is_small_talk
from fanfold.folding.analysis.reader import UserMessage
from fanfold.folding.ledger.context import SectionContext
from fanfold.folding.rules import orders_in, rules_in, sentences_in, stems, withdrawals_in
from fanfold.text import GAP, fenced, shortened

_NEWEST = 3
_OPENING, _RANKED = 10, 2_000  # the messages at each end that compete when not all fit
_READ_FOR_RULES = 200_000  # characters for one fold; the next carries on
_RULES_SHARE = 0.6
_RARE = 3  # messages; a word in no more of them ties a later one to a rule
_NOTICE_TOKENS = 30
_ABOVE = "(This message stands whole above the record.)"

Entries = dict[UserMessage, tuple[str, int]]  # each message as it is shown, with its tokens


class UserSection:
    """The user's messages in one fold, and the form in which each is kept."""

    def __init__(self, messages: Sequence[UserMessage], context: SectionContext) -> None:
        self._context = context
        self._messages = [message for message in messages if context.covers(message.position)]
        self._kept: Entries = {}
        self._whole: set[UserMessage] = set()
        # Of each stretch that stands before the fold the last, so that the order is still plain.
        stretches = groupby(messages, lambda message: message.position in context.spec.ahead)
        ends = (list(stretch)[-1] for is_ahead, stretch in stretches if is_ahead)
        self._pointers = {message.position: self._entry(message, _ABOVE) for message in ends}
        self.tokens = sum(tokens for _, tokens in self._pointers.values())

    def choose(self, room: int, crowded_room: int) -> None:
        """If the messages don't all fit in `room`, they take only `crowded_room`."""
        left = room - self.tokens
        if all((left := left - self._size(message)) >= 0 for message in self._messages):
            self._put({message: self._as_typed(message) for message in self._messages})
        elif self._messages:
            self._keep_most_important(crowded_room - _NOTICE_TOKENS)

    def entries(self) -> Iterator[tuple[int, str]]:
        kept = [(m.position, self._kept[m][0]) for m in self._messages if m in self._kept]
        pointers = [(position, line) for position, (line, _) in self._pointers.items()]
        return iter(sorted([*kept, *pointers], key=lambda entry: entry[0]))

    def notice(self) -> list[str]:
        """The lines that say what of the user's is missing, if anything is."""
        _, cut, left_out = self.account().values()
        lost = f"{left_out} of the user's messages are left out, and {cut} shortened"
        lines = [f"({lost}, for lack of room.)"] if cut or left_out else []
        if attachments := self._context.spec.attachments:
            lines.append(f"({attachments} of the user's attachments are left out.)")
        return lines

    def account(self) -> dict[str, int]:
        return {
            "user messages": len(self._whole),
            "user messages shortened": len(self._kept) - len(self._whole),
            "user messages left out": len(self._messages) - len(self._kept),
        }

    def _keep_most_important(self, room: int) -> None:
        messages = self._messages
        self._read_rules()
        self._keep_somehow(messages[-1], room, room // 2)
        self._keep_somehow(messages[0], room, room // 3)
        limit = self.tokens + int((room - self.tokens) * _RULES_SHARE)
        for message in self._with_rules():
            if message not in self._kept and self._may_fit(message.rules[0], limit):
                self._keep(message, self._sentences(message, message.rules), limit)
        for message in reversed(messages[-_NEWEST:]):
            self._keep_somehow(message, room, room // 6)
        for message in self._most_telling(min(_RANKED, max(400, room // 5))):
            if message.read and self._may_fit(message.text, room):
                self._keep(message, self._as_typed(message), room)
        # A large room holds more than was read. Without gaps, no rule lacks its withdrawal.
        for message in filterfalse(self._whole.__contains__, reversed(messages)):
            fits = self._may_fit(message.text, room)
            if not (fits and self._keep(message, self._as_typed(message), room)):
                break

    # Rules and their withdrawals

    def _from_both_ends(self) -> list[UserMessage]:
        """Rules are laid down early, and the newest override them."""
        ends = zip(reversed(self._messages), self._messages, strict=True)
        return list(dict.fromkeys(message for pair in ends for message in pair))

    def _read_rules(self) -> None:
        unread = _READ_FOR_RULES
        for message in self._from_both_ends():
            if not message.read and unread > 0:
                text = bounded(message.text)
                message.rules = tuple(rules_in(text))
                message.orders = tuple(orders_in(text))
                message.withdrawals = tuple(withdrawals_in(text))
                message.words = stems(
                    filterfalse(is_small_talk, sentences_in(text[:2_000].lower()))
                )
                message.read, unread = True, unread - len(text)

    def _with_rules(self) -> list[UserMessage]:
        found: dict[tuple[str, ...], UserMessage] = {}
        for message in self._from_both_ends():
            if message.rules:
                found.setdefault(message.rules, message)
        return list(found.values())

    @cached_property
    def _spread(self) -> Counter[str]:
        """In how many messages each word stands."""
        return Counter(word for message in self._messages for word in message.words)

    @cached_property
    def _by_rare_word(self) -> dict[str, list[UserMessage]]:
        found: dict[str, list[UserMessage]] = {}
        for message in self._messages:
            for word in message.words:
                if 1 < self._spread[word] <= _RARE and (len(word) > 3 or not word.isascii()):
                    found.setdefault(word, []).append(message)
        return found

    @cached_property
    def _withdrawing(self) -> list[UserMessage]:
        """The messages that take something back. Of those in the same words, the newest."""
        return list({m.withdrawals: m for m in self._messages if m.withdrawals}.values())

    def _revisions(self, message: UserMessage) -> Entries:
        """The later sentences that may lift or change a rule of this message."""
        if not (rules := message.rules + message.orders):
            return {}
        found = {later: set(later.withdrawals) for later in self._withdrawing}
        for word in sorted(stems(rules)):
            for later in self._by_rare_word.get(word, ()):
                said = sentences_in(later.text[:2_000])
                found.setdefault(later, set()).update(s for s in said if word in s.lower())
        return {
            later: self._sentences(later, sorted({*said, *self._shown(later)}, key=later.text.find))
            for later, said in found.items()
            if later.position > message.position
            and later not in self._whole
            and not all(sentence in self._kept.get(later, ("",))[0] for sentence in said)
        }

    def _shown(self, message: UserMessage) -> Iterator[str]:
        """The sentences of a message that the fold has so far."""
        entry = self._kept.get(message, ("",))[0]
        return (
            said for said in sentences_in(bounded(message.text) if entry else "") if said in entry
        )

    # Keeping

    def _keep(self, message: UserMessage, entry: tuple[str, int], limit: int) -> bool:
        """Keeps a message in this form if it fits, with all that may withdraw a rule in it."""
        entries = {message: entry}
        if self._added(entries) > limit - self.tokens:
            return False
        waiting = [message]
        while waiting:
            revisions = self._revisions(waiting.pop())
            waiting += revisions.keys() - entries.keys()
            entries = revisions | entries
            if self._added(entries) > limit - self.tokens:
                return False
        self._put(entries)
        return True

    def _keep_somehow(self, message: UserMessage, room: int, share: int) -> None:
        """Whole if it fits its share; else its rules, and its start and end."""
        if message in self._whole:
            return
        if self._size(message) <= share:
            self._keep(message, self._as_typed(message), room)
            return
        left, text = min(share, room - self.tokens) - 24, bounded(message.text)
        said = sorted({*message.rules, *message.withdrawals}, key=text.find)
        rules = shortened(f"\n{GAP}\n".join(said), left // 2, head=0)
        ends = shortened(text, left - self._context.size(rules) - 4)
        if missing := [rule for rule in rules.split(f"{GAP}\n") if rule.strip() not in ends]:
            start, _, end = ends.partition(f"\n{GAP}")
            ends = f"\n{GAP}".join([start, *(f"\n{rule.strip()}" for rule in missing), end])
        if ends and message not in self._kept:
            self._keep(message, self._entry(message, ends.strip()), room)

    def _put(self, entries: Entries) -> None:
        self.tokens += self._added(entries)
        self._kept |= entries
        self._whole.update(m for m, (text, _) in entries.items() if m.text in text)

    def _added(self, entries: Entries) -> int:
        return sum(tokens - self._kept.get(m, ("", 0))[1] for m, (_, tokens) in entries.items())

    def _may_fit(self, text: str, limit: int) -> bool:
        return len(text) < 6 * (limit - self.tokens)

    def _most_telling(self, newest: int) -> list[UserMessage]:
        """Needs no language: rare words and figures for their length, at the start or of late."""
        ranked = list(dict.fromkeys([*self._messages[:_OPENING], *self._messages[-newest:]]))
        rarity = {word: log(1 + len(ranked) / count) ** 2 for word, count in self._spread.items()}

        def worth(index: int) -> float:
            words, length = ranked[index].words, len(ranked[index].text.encode())
            density = sum(sorted(map(rarity.__getitem__, words))) / (length + 120)
            dated = any(word[0].isdigit() for word in words)
            place = 1 + 2 / (1 + index) + 4 / (4 + len(ranked) - index)
            return density * (2 if dated else 1) * place

        return [ranked[index] for index in sorted(range(len(ranked)), key=worth, reverse=True)]

    # Forms

    def _sentences(self, message: UserMessage, sentences: Sequence[str]) -> tuple[str, int]:
        """Some of a message's sentences, or all of it if that is hardly longer."""
        if len(message.text) <= 2 * sum(map(len, sentences)) + 80:
            return self._as_typed(message)
        return self._entry(message, f"{GAP} {f' {GAP} '.join(sentences)} {GAP}")

    def _as_typed(self, message: UserMessage) -> tuple[str, int]:
        return self._line(message, message.text), self._size(message)

    def _entry(self, message: UserMessage, text: str) -> tuple[str, int]:
        return (line := self._line(message, text)), self._context.size(line)

    def _line(self, message: UserMessage, text: str) -> str:
        head = f"{self._context.tag(message.position)}{message.speaker}:"
        return f"{head}\n{fenced(text)}" if "\n" in text else f"{head} {text}"

    def _size(self, message: UserMessage) -> int:
        if not message.tokens:
            most = self._context.most
            if len(message.text) > 16 * most:
                return most + 1
            if (tokens := self._entry(message, message.text)[1]) > most:
                return tokens
            message.tokens = tokens
        return message.tokens
