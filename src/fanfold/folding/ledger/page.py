"""What every section of one fold needs to know."""

from collections.abc import Sequence

from fanfold.folding.types import FoldSpec
from fanfold.items import ref
from fanfold.secrets import MASK, mask
from fanfold.text import size


class Page:
    def __init__(self, brief: FoldSpec, credentials: Sequence[str]) -> None:
        self.floor, self.cut = brief.floor, brief.cut
        self.most = brief.room + brief.spare
        self._refs = brief.handle is not None
        self._credentials = credentials

    def covers(self, position: int) -> bool:
        return self.floor <= position < self.cut

    def size(self, text: str) -> int:
        return size(text, self.most)

    def tag(self, position: int) -> str:
        return f"[{ref(position)}] " if self._refs else ""

    def as_of(self, position: int) -> str:
        return f" as of {ref(position)}" if self._refs else ""

    def masked(self, text: str) -> str:
        """Also masks a credential that was recognised elsewhere and stands here unlabelled."""
        text = mask(text)
        for credential in self._credentials:
            text = text.replace(credential, MASK)
        return text
