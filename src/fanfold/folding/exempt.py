"""What the default budget neither counts nor cuts: all but tool traffic that has been answered."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from fanfold.folding.analysis.client_patterns.wordings import ATTACHED_FILE
from fanfold.folding.analysis.speakers import spans_of, user_words
from fanfold.items import Item
from fanfold.models.tokens import count_item, count_text

MIN_PAIRS = 2  # exchanges in a row without a tool; a single one amid the work is a step of it


class ExemptCount(NamedTuple):
    """The exempt tokens of a history up to `end`, from which a longer one can be counted on."""

    end: int
    working: bool  # a tool has been used since the user last spoke
    tokens: int = 0
    replies: int = 0  # of the tokens, those that become steps if a tool is used after all


class Exempt(NamedTuple):
    """The positions of messages that a fold's text could not stand for."""

    whole: frozenset[int]  # attachments, and both sides of a chat
    beside_results: list[int]  # attachments that can't be parted from a tool's call
    unanswered: int | None  # the first result that the model has yet to see


def count_exempt(items: Sequence[Item], since: ExemptCount, most: int) -> ExemptCount:
    """Counting stops at `most` tokens. Results that are still unanswered are not included."""
    _, working, tokens, replies = since
    for position in range(since.end, len(items)):
        if tokens >= most:
            break
        item, source = items[position], _source(items, position)
        if source == "tool":
            tokens, working, replies = tokens - replies + _users_share(items, position), True, 0
        elif source == "user":
            tokens, working, replies = tokens + count_item(item), False, 0
        elif not working:
            tokens += count_item(item)
            replies += count_item(item) * (item.role == "assistant")
    return ExemptCount(len(items), working, tokens, replies)


def count_unanswered(items: Sequence[Item], end: int, most: int) -> int:
    """The tokens of the results before `end` that the model has yet to see, up to about `most`."""
    tokens = 0
    for position in _unanswered(items, end):
        if (tokens := tokens + count_item(items[position]) - _users_share(items, position)) >= most:
            break
    return tokens


def find_exempt(items: Sequence[Item], start: int, earlier: Sequence[int], words: bool) -> Exempt:
    """From `start` on, and among the `earlier` positions, which a fold has kept whole so far.

    With `words`, all that the user typed has to stay as messages too.
    """
    theirs = [
        at
        for at in (*earlier, *range(start, len(items)))
        if has_attachment(items, at) or (words and user_words(items[at]))
    ]
    chat = [at for at in earlier if _source(items, at) != "tool"]
    alone = [at for at in theirs if not items[at].has("result")]
    return Exempt(
        frozenset([*alone, *chat, *_chat(items, start)]),
        [at for at in theirs if items[at].has("result")],
        min(_unanswered(items, len(items)), default=None),
    )


def has_attachment(items: Sequence[Item], position: int) -> bool:
    """Whether the user attached something. Clients put a tool's pictures in the user role too."""
    item = items[position]
    if item.role != "user":
        return False
    kinds = [part.kind for part in item.parts]
    if "result" in kinds:  # its own pictures look the same, but come without the user's words
        return "media" in kinds and bool(user_words(item))
    if "media" in kinds:
        return _source(items, position) == "user" or _has_feedback(item)
    return any(
        part.name != "agent_message"
        if part.kind == "opaque"
        else part.text.startswith(ATTACHED_FILE)
        for part in item.parts
    )


def _has_feedback(item: Item) -> bool:
    return any(span.speaker in ("user", "relayed") for span in spans_of(item))


def _unanswered(items: Sequence[Item], end: int) -> Iterator[int]:
    for position in reversed(range(end)):
        if items[position].role == "assistant":
            return
        if _source(items, position) == "tool":
            yield position


def _chat(items: Sequence[Item], start: int) -> Iterator[int]:
    """The runs of exchanges in which no tool is used. One that opens a history may be short."""
    run: list[int] = []
    turn: list[int] = []  # from the user's message on, until a tool is used
    pairs, fewest, answered = 0, MIN_PAIRS if start else 1, False
    for position in range(start, len(items)):
        source = _source(items, position)
        if source == "tool":
            yield from run if pairs >= fewest else ()
            run, turn, pairs, fewest, answered = [], [], 0, MIN_PAIRS, False
            continue
        if source == "user" and answered:
            # A mode that has since ended must not stay in view as if it held.
            run += () if any(_sets_mode(items[at]) for at in turn) else turn
            turn, pairs, answered = [], pairs + 1, False
        if turn or source == "user":
            turn.append(position)
            answered = answered or items[position].role == "assistant"
    yield from run if pairs >= fewest else ()


def _sets_mode(item: Item) -> bool:
    return any(span.topic in ("mode", "mode reminder") for span in spans_of(item))


def _source(items: Sequence[Item], position: int) -> Literal["tool", "user", "other"]:
    item = items[position]
    if item.role == "tool" or any(part.kind in ("call", "result") for part in item.parts):
        return "tool"
    if item.role != "user":
        return "other"
    speakers = {span.speaker for span in spans_of(item)}
    if "output" in speakers and position:
        return "tool"
    if "user" not in speakers and item.has("media"):
        return "tool" if position and items[position - 1].has("result") else "user"
    return "user" if speakers - {"notice", "relayed"} else "other"


def _users_share(items: Sequence[Item], position: int) -> int:
    """The tokens of what the user put into a message of tool traffic."""
    item = items[position]
    if item.role != "user" or not any(part.kind in ("text", "media") for part in item.parts):
        return 0
    attached = sum(part.tokens for part in item.parts) if has_attachment(items, position) else 0
    return count_text(user_words(item)) + attached
