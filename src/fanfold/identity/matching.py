"""Whether a history goes on from a conversation that its hash chain doesn't lead to.

That happens when a client rewrites what it has sent, and when a key or the instructions change.
A rewind loses the conversation's newest reply. A history that goes on has it, and then the same
question.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from fanfold.archive.records import Identity
from fanfold.folding.analysis.speakers import spans_of, user_words
from fanfold.identity.callers import without_times
from fanfold.identity.history import links_of
from fanfold.identity.rewrites import volatile_depth
from fanfold.items import Item

NEAR = 12  # messages at either end of a history, by which it is recognised
DISTINCTIVE = 80  # characters of replies; fewer recur by chance
_RECENT = 8  # replies, among which a conversation's newest is looked for
_GIVEN = b"given"  # marks a reply that came with its conversation's first request
_OPENCODE_SUMMARY = "What did we do so far?"


class KnownConversation(NamedTuple):
    """A conversation as it was last seen, in memory or in the archive."""

    identity: Identity
    conversation: str | None
    session: str | None
    model: str
    head: bytes
    length: int
    end: Sequence[Item]  # its newest reply, a few messages before that, and all after
    opening: Sequence[Item]
    live: Any = None  # the engine's own object, if it is in memory


class HistoryMatch(NamedTuple):
    """How a history goes on from a conversation. The greater is the closer."""

    answered: bool  # it has a reply to the conversation's last request
    reply: int  # where the history has the conversation's newest reply; -1 if there is none
    alike: float  # messages; one that was reworded counts half
    shift: int  # how far that reply has moved
    may_rewrite: bool  # if not, it goes on only if it has the conversation unchanged
    is_weak: bool  # all that the two share, such as "Done." and "Go on", may recur by chance


def closest(
    candidates: Iterable[KnownConversation],
    items: Sequence[Item],
    caller: bytes,
    session: str | None,
) -> tuple[KnownConversation, HistoryMatch] | None:
    """The conversation that a history goes on from. None if two are as likely."""
    fits = [
        (known, found)
        for known in candidates
        if may_be_in(session, known.session)
        and (found := _fit(known, items, caller))
        and summary_in(items) in ("", summary_in(known.opening))
    ]
    if not fits:
        return None
    best, most = max(fits, key=lambda pair: pair[1][:3])
    tied = (known for known, found in fits if found[:3] == most[:3] and known.head != best.head)
    if any(not known.conversation or known.conversation != best.conversation for known in tied):
        return None
    return best, most


def may_be_in(session: str | None, other: str | None) -> bool:
    return session == other or not (session and other)


def keeps_only_the_answer(before: Sequence[Item], now: Sequence[Item]) -> bool:
    """Whether a history has a new answer to a conversation's last question, and goes on from it.

    Its client has dropped the steps that led there, or moved an exchange that it keeps near the
    end. Both sequences start with the last message that they share.
    """
    answer = next((at for at in range(1, len(now)) if _is_reply(now[at])), 0)
    if not answer or now[answer].has("call") or not any(map(user_words, now[answer + 1 :])):
        return False
    asked = next((at for at in reversed(range(len(before))) if user_words(before[at])), None)
    return (
        asked is not None
        and turns(before[1:asked]) <= 1
        and any(_repeats(item, [before[asked]]) for item in now[:answer])
        and fingerprint(now[answer]) not in {fingerprint(before[at]) for at in replies(before)}
    )


def end_key(owner: bytes, identity: Identity, items: Sequence[Item]) -> bytes:
    """What a conversation is indexed by: its newest reply, or its caller until it has one."""
    if (newest := next(replies(items), None)) is None:
        return identity.caller
    return fingerprint(items[newest], owner) + (_GIVEN if newest < identity.began else b"")


def earlier_keys(owner: bytes, caller: bytes, items: Sequence[Item]) -> list[bytes]:
    """The `end_key` of each conversation that this history may go on from."""
    drawn = [fingerprint(items[at], owner) for at in islice(replies(items), _RECENT)]
    # Requests that share only their examples must not each be compared with all the others.
    given = drawn if not caller or items[-1].has("result") else drawn[1:]
    first = [caller] if 0 < len(drawn) < _RECENT else []
    return list({*drawn, *(key + _GIVEN for key in given), *first})


def end_of(items: Sequence[Item]) -> Sequence[Item]:
    return items[max(0, next(replies(items), 0) - NEAR) :]


def replies(items: Sequence[Item]) -> Iterator[int]:
    """Their positions, the newest first."""
    return (at for at in reversed(range(len(items))) if _is_reply(items[at]))


def turns(items: Sequence[Item]) -> int:
    """How often the assistant takes the floor."""
    roles = ["", *(item.role for item in items)]
    return sum(roles[at + 1] == "assistant" != roles[at] for at in range(len(items)))


def weight(items: Iterable[Item]) -> int:
    """The characters of the different replies among these messages."""
    said = {part for item in items if item.role == "assistant" for part in item.parts}
    return sum(len(part.text) + len(part.id) for part in said if part.kind != "thinking")


def fingerprint(item: Item, root: bytes = b"") -> bytes:
    return links_of(root, item)[-1]


def summary_in(items: Sequence[Item]) -> str:
    """The summary that a history opens with, if its client has compacted it."""
    for item in items[:NEAR]:
        if text := next((span.text for span in spans_of(item) if span.speaker == "record"), ""):
            return text
        if sealed := next((part.id for part in item.parts if part.name == "compaction"), ""):
            return sealed
    asks = len(items) > 1 and items[0].plain().strip() == _OPENCODE_SUMMARY
    return items[1].plain() if asks else ""


def _fit(known: KnownConversation, items: Sequence[Item], caller: bytes) -> HistoryMatch | None:
    newest = next(replies(known.end), -1)
    if newest < 0:
        return _fit_at(known, newest, items, -1, caller)
    wanted, unmoved = fingerprint(known.end[newest]), known.length - len(known.end) + newest
    places = {*islice(replies(items), _RECENT), *([unmoved] if unmoved < len(items) else [])}
    found = (
        _fit_at(known, newest, items, at, caller)
        for at in places
        if fingerprint(items[at]) == wanted
    )
    return max(
        filter(None, found), key=lambda fit: (fit.alike, fit.answered, fit.reply), default=None
    )


def _fit_at(
    known: KnownConversation, newest: int, items: Sequence[Item], at: int, caller: bytes
) -> HistoryMatch | None:
    """`newest` is the reply's place in the conversation's end, and `at` its place in `items`."""
    identity, end = known.identity, known.end
    stop = next((p for p in range(at + 1, len(items)) if items[p].role == "assistant"), len(items))
    asked, question = end[newest + 1 :], items[at + 1 : stop]
    held = set(map(fingerprint, items[max(0, at - 2 * NEAR) : stop + NEAR]))
    # A client may restate its settings in another form for another model.
    kept = [item.role == "system" or fingerprint(item) in held for item in end]
    repeats = not asked or any(_repeats(item, asked) for item in question)
    # In a tool loop the question is still the newest, and may get another time or other passages.
    in_loop = stop < len(items) and items[stop].has("call")
    reworded = in_loop and not repeats and not _lines(asked).isdisjoint(_lines(question))
    alike = sum(kept[: newest + 1]) + max(sum(kept[newest + 1 :]), repeats, reworded / 2)

    first = known.length - len(end)
    # What came with the first request may be examples, or a greeting, that everybody sends.
    drawn = first + newest >= identity.began
    shared = [item for item, same in zip(end, kept, strict=True) if same]
    unchanged = all(kept[: newest + 1])
    own = caller in (identity.caller, b"")
    mostly = unchanged or alike >= NEAR * 2 // 3 or (drawn and alike > 1)
    is_weak = weight(shared) < DISTINCTIVE
    if is_weak and (not (own and mostly) or _has_another_past(known, items, at)):
        return None

    answered = stop < len(items)
    if answered:
        goes_on = repeats or (reworded and own)
    elif not _asks_again(asked, question):
        rewrites = volatile_depth(identity.rewrites, known.length)
        goes_on = bool(drawn and unchanged and question and rewrites)
    elif drawn:
        later = (item for item in end[max(0, identity.began - first) :] if item in shared)
        goes_on = unchanged or weight(later) >= DISTINCTIVE
    else:  # nobody's first message is the result of a call
        goes_on = not caller or (unchanged and end[-1].has("result"))
    # A transcript, or fanfold's own agent, never rewrites what is stored.
    may_rewrite = bool(caller) and (drawn or answered)
    shift = at - first - newest
    return HistoryMatch(answered, at, alike, shift, may_rewrite, is_weak) if goes_on else None


def _has_another_past(known: KnownConversation, items: Sequence[Item], at: int) -> bool:
    """Whether a history opens otherwise, and comes to `at` by replies that the other never had."""
    if at < 1 or not known.opening or fingerprint(known.opening[0]) == fingerprint(items[0]):
        return False
    said = {part.text for item in known.end for part in item.parts}  # ids may be rewritten
    before = (item for item in items[max(0, at - NEAR) : at] if _is_reply(item))
    return weight(item for item in before if item.parts[-1].text not in said) >= DISTINCTIVE


def _asks_again(asked: Sequence[Item], question: Sequence[Item]) -> bool:
    """Whether the question has all that was asked. The same "Yes" in an earlier turn is not it."""
    held = set(map(fingerprint, question))
    same = (item.role == "system" or fingerprint(item) in held for item in asked)
    return len(question) >= len(asked) and all(same)


def _repeats(item: Item, asked: Sequence[Item]) -> bool:
    """Whether a message is among those, though it may since have lost some of its text."""
    if words := user_words(item):
        return any(words in earlier.plain() or words in user_words(earlier) for earlier in asked)
    ids = {part.id for earlier in asked for part in earlier.parts if part.id}
    if any(part.id in ids for part in item.parts):
        return True
    return item.role != "system" and fingerprint(item) in map(fingerprint, asked)


def _lines(items: Sequence[Item]) -> set[str]:
    """The first and last line of each of the user's messages, without any date or time."""
    said = (words.splitlines() for item in items if (words := user_words(item).strip()))
    return {without_times(line) for lines in said for line in (lines[0], lines[-1])}


def _is_reply(item: Item) -> bool:
    return item.role == "assistant" and any(part.kind != "thinking" for part in item.parts)
