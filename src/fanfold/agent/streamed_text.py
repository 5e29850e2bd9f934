"""A reply's text on its way to the listener."""

from collections.abc import Callable

from fanfold.agent.events import Text


class StreamedText:
    """The text as it is streamed, with a prefill shown once whether or not it is sent back."""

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
        if whole.startswith(self.text) and (rest := whole[len(self.text) :]):
            self._emit(Text(rest))
