"""What a conversation would have used without fanfold, which is what a saving is measured by.

The baseline is a client that compacts by itself: it sends the whole history until that reaches
its own limit, pays for a summary, and starts again from its instructions and that summary. Its
cache hits wherever the real one did, and also where only a fold made the real one miss.
"""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from fanfold.archive.records import Call
from fanfold.events import Usage

SUMMARY, SUMMARY_SHARE = 2_000, 0.1  # its summary is the smaller: tokens, or of the window
REPLAYED = 8  # stored calls, from which the baseline's state is read
_SHORTEST_LIFE = 300  # seconds, of any provider's cache
_SURELY_CACHED = 4_096  # tokens
_MARGIN = 1.1  # on the size of the instructions, which is an estimate


class FoldedCall(NamedTuple):
    """What a call under a fold is compared by."""

    usage: Usage
    limit: int  # where the client compacts
    instructions: int
    text: int  # about the size of the fold's own
    expected: int  # on the fold's first call, the size that it was estimated to leave


def instead_of(call: Call, folded: FoldedCall, earlier: Sequence[Call]) -> list[Usage]:
    """The baseline's calls in place of this one.

    Its state comes from the stored calls, so a restart or another server changes nothing.
    """
    usage, limit, instructions, text, expected = folded
    baseline = Baseline()
    for stored in earlier:
        baseline.replay(stored, limit, instructions + text // 2 * bool(stored.fold))
    # A fold leaves the instructions alone, so if they missed too, so would all of the history.
    missed = instructions >= _SURELY_CACHED and not usage.cache_read
    cold = bool(earlier) and (
        earlier[-1].model != call.model or (missed and call.at - earlier[-1].at > _SHORTEST_LIFE)
    )
    saved = call.unfolded - call.tokens
    return baseline.step(usage, saved, limit, instructions, expected, call.fold, text, cold)


class Baseline:
    """Follows one conversation, call by call. It does no I/O."""

    def __init__(self) -> None:
        self._last: Usage | None = None
        self._fold = 0, 0  # its number, and what it saved
        self._size = 0  # of that client's last prompt
        self._dropped = 0  # by its own compactions
        self._overstated = 0  # by `saved`, which adds up estimates
        # Of the latest calls that no fold made miss: how much of the prompt before was not read
        # from the cache, as when a client rewrites its newest message. None for a miss.
        self._unread: deque[int | None] = deque(maxlen=3)

    def replay(self, call: Call, window: int, front: int) -> None:
        """Take in a call that was compared earlier. `front` ends in the middle of its fold."""
        usage = Usage(call.input, cache_read=call.cache_read, context=call.tokens)
        self._follow(usage, (call.fold, call.unfolded - call.tokens), front)
        size = call.baseline - (call.input - call.tokens)
        if call.fold and size > window:  # it includes the call for a summary
            size = min(window, max(0, size - self._size))
        self._size, self._dropped = size, call.unfolded - size

    def step(
        self,
        usage: Usage,
        saved: int,
        window: int,
        instructions: int = 0,
        expected: int = 0,
        fold: int = 0,
        text: int = 0,
        cold: bool = False,
    ) -> list[Usage]:
        """Its calls in place of a real one, which folds made `saved` tokens smaller.

        On a fold's first call, `expected` is the size that the fold was estimated to leave, and
        `cold` says that the cache would have missed anyway. `fold` is its number, and `text`
        its size.
        """
        last, before = self._last, self._size
        folded, warm = self._follow(usage, (fold, saved), instructions + text // 2)
        warm = warm and not (folded and cold)
        if not (saved or folded):
            self._size, self._dropped, self._overstated = usage.prompt, 0, 0
            return [usage]
        if expected and (folded or not last):
            self._overstated += usage.prompt - expected

        summary = min(SUMMARY, int(window * SUMMARY_SHARE))
        restart = min(instructions + summary, window - 1)
        unfolded = usage.prompt + max(0, saved - self._overstated)
        if not last and unfolded > window:  # met halfway, as after a restart
            self._dropped = unfolded - restart - (unfolded - window) % (window - restart)
        size = self._size = max(unfolded - self._dropped, min(usage.prompt, restart))
        if size > window:
            self._size = min(window, restart + max(0, size - before))
            self._dropped = unfolded - self._size
            asked = Usage(before, summary, before if warm else 0, services=usage.services)
            return [asked, resized(usage, self._size, min(usage.cache_read, instructions))]
        if not warm:
            return [resized(usage, size, usage.cache_read)]
        unread = min((tokens for tokens in self._unread if tokens is not None), default=0)
        fresh = size - before + unread if folded else usage.prompt - usage.cache_read
        return [resized(usage, size, size - fresh)]

    def _follow(self, usage: Usage, fold: tuple[int, int], front: int) -> tuple[bool, bool]:
        """Whether this call's fold is new, and whether the whole history would hit the cache."""
        last, changed = self._last, fold != self._fold
        self._last, self._fold = usage, fold
        if last and changed:  # a fold's own miss says nothing about the provider's cache
            return True, set(self._unread) != {None}
        # A hit that reaches into the fold would have covered all that the fold stands for.
        hit = 2 * usage.cache_read >= (last or usage).prompt or usage.cache_read > front * _MARGIN
        if last:
            self._unread.append(max(0, last.prompt - usage.cache_read) if hit else None)
        return False, hit


def resized(usage: Usage, size: int, cached: int) -> Usage:
    """The call with another prompt. What the cache lacks is written as the real call's was."""
    cached = max(0, min(size, cached))
    share = (size - cached) / max(1, usage.input - usage.cache_read)
    passes = usage.input - usage.prompt  # server tools read the prompt several times
    return Usage(
        input=size + passes,
        output=usage.output,
        cache_read=min(size + passes, cached + min(passes, usage.cache_read)),
        cache_write=int(usage.cache_write * share),
        cache_write_long=int(usage.cache_write_long * share),
        context=size if passes else 0,
        services=usage.services,
    )
