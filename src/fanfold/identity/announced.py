"""The id that a response gives for its conversation, which may not have been stored yet."""

from dataclasses import dataclass, field


@dataclass
class AnnouncedId:
    """Foretells the id under which the archive will file a history, so that no reply waits for it.

    A history that only repeats the start of another is filed under that one, until they part.
    """

    reserved: str | None = None  # for the conversation that the history starts, or will
    holder: str | None = None  # the other conversation, while the history repeats it
    _repeated: set[bytes] = field(default_factory=set)  # the last links of such histories

    @property
    def expected(self) -> str | None:
        """None once the stored id is the one to give."""
        return self.holder or self.reserved

    def note_holder(self, id: str | None, repeated: bytes | None) -> None:
        """`repeated` is the history's last link, if that conversation goes on beyond it."""
        self.holder = id
        if repeated:
            self._repeated.add(repeated)

    def note_stored(self, head: bytes | None) -> None:
        if head not in self._repeated:
            self.reserved = self.holder = None
            self._repeated.clear()
