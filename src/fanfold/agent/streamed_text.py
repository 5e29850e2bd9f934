"""Passes a reply's text to the listener as it is streamed."""

from collections.abc import Callable

from fanfold.agent.events import Text


class StreamedText:
    """Collects and emits a reply's text. A prefill appears once, even if the server echoes it."""

    def __init__(self, opening: str, emit: Callable[[Text], None]) -> None:
        self.text = ""
        self._opening, self._held, self._emit = opening, "", emit

    def add(self, piece: str) -> None:
        if self._opening:
            self._held += piece
            if self._opening.startswith(self._held):
                return
            piece, self._opening = self._opening + self._held.removeprefix(self._opening), ""
        self.text += piece
        self._emit(Text(piece))

    def finish(self, whole: str) -> None:
        """Emits any end of the whole text that was not streamed."""
        if whole.startswith(self.text) and (rest := whole[len(self.text) :]):
            self._emit(Text(rest))
