"""The id that a response gives for its conversation, which may not have been stored yet."""

import secrets
from dataclasses import dataclass


def new_id() -> str:
    return secrets.token_hex(6)


@dataclass
class AnnouncedId:
    """Foretells the id under which the archive will file a history, so that no reply waits for it.

    A history that only repeats the start of another is filed under that one, until they part.
    """

    reserved: str | None = None  # for the conversation that the history starts, or will
    holder: str | None = None  # the conversation that had all of it, when it last repeated one
    repeats: bool = False

    @property
    def expected(self) -> str | None:
        """None once the stored id is the one to give."""
        return self.holder if self.repeats else self.reserved

    def note_holder(self, id: str | None) -> None:
        self.holder, self.repeats = id or self.holder, bool(id)

    def note_stored(self, id: str) -> None:
        if id != self.holder:
            self.reserved, self.repeats = None, False
