"""What a conversation would have used without fanfold, which is what a saving is measured by.

The baseline is a client that compacts by itself: it sends the whole history until that reaches
the window, pays for a summary, and starts again from its instructions and that summary. Its
cache hits wherever the real one did, and also where only a fold made the real one miss.
"""

from fanfold.events import Usage

SUMMARY, SUMMARY_SHARE = 2_000, 0.1  # its summary is the smaller: tokens, or of the window


class Baseline:
    """Follows one conversation, call by call. It does no I/O."""

    def __init__(self) -> None:
        self._last: Usage | None = None
        self._saved = 0
        self._size = 0  # of that client's last prompt
        self._dropped = 0  # by its own compactions
        self._overstated = 0  # by `saved`, which adds up estimates
        self._warm = True

    def step(
        self, usage: Usage, saved: int, window: int, instructions: int = 0, expected: int = 0
    ) -> list[Usage]:
        """Its calls in place of a real one, which folds made `saved` tokens smaller.

        On a fold's first call, `expected` is the size that the fold was estimated to leave.
        """
        last, before = self._last, self._size
        folded = last is not None and saved != self._saved
        if not folded:  # a fold's own miss says nothing about the provider's cache
            self._warm = 2 * usage.cache_read >= (last or usage).prompt
        self._last, self._saved = usage, saved
        if not saved:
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
            asked = Usage(before, summary, before if self._warm else 0)
            return [asked, resized(usage, self._size, min(usage.cache_read, instructions))]
        if not self._warm:
            return [resized(usage, size, usage.cache_read)]
        fresh = size - before if folded else usage.prompt - usage.cache_read
        return [resized(usage, size, size - fresh)]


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
    )
