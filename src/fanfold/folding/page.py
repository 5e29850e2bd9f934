"""What every section of one fold needs to know."""

from fanfold.folding.brief import Brief
from fanfold.folding.quoting import size
from fanfold.items import ref


class Page:
    def __init__(self, brief: Brief) -> None:
        self.floor, self.cut = brief.floor, brief.cut
        self._refs = brief.handle is not None
        self._most = brief.room + brief.spare

    def covers(self, position: int) -> bool:
        return self.floor <= position < self.cut

    def size(self, text: str) -> int:
        return size(text, self._most)

    def tag(self, position: int) -> str:
        return f"[{ref(position)}] " if self._refs else ""

    def as_of(self, position: int) -> str:
        return f", as of {ref(position)}" if self._refs else ""
