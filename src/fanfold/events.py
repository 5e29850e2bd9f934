"""What happened to a conversation. Every door reads the same events."""

import msgspec


class Usage(msgspec.Struct, frozen=True):
    """One call's tokens, in the same terms for every dialect."""

    input: int = 0  # the whole prompt, cached tokens included
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0  # every write, the long-lived ones included
    cache_write_long: int = 0
    context: int = 0  # the prompt's size, where server tools made `input` a sum of several passes
    services: tuple[str, ...] = ()  # that change the price, such as "fast" or "flex"

    @property
    def prompt(self) -> int:
        return self.context or self.input


class _Event(msgspec.Struct, frozen=True, kw_only=True, tag=str.lower, tag_field="kind"):
    conversation: str | None = None
    at: float = 0.0


class Folding(_Event, frozen=True):
    """A fold is about to be written. Only the turn's own listener hears this."""

    tokens: int

    def __str__(self) -> str:
        return ""


class Compacted(_Event, frozen=True):
    before: int
    after: int
    fold: str = ""  # its handle
    by_hand: bool = False

    def __str__(self) -> str:
        reduction = round(100 * (self.before - self.after) / max(1, self.before))
        sizes = f"{self.before:,} → {self.after:,} tokens"
        how = "Manually compacted" if self.by_hand else "Auto-compacted"
        return f"{how} context: {sizes} ({reduction}% reduction)"


class Notice(_Event, frozen=True):
    text: str
    logged: str = ""  # what a log gets instead of a text that quotes the conversation

    def __str__(self) -> str:
        return self.text


class _Status(_Event, frozen=True):
    process: str = ""  # a status ends with the process that showed it


class Summarizing(_Status, frozen=True):
    """A turn has begun to wait for a summary."""

    def __str__(self) -> str:
        return "Context summarizing…"


class Summarized(_Status, frozen=True):
    """The summary is saved, and the reply has not continued yet."""

    def __str__(self) -> str:
        return "Context summarized, resuming…"


class Interrupted(_Status, frozen=True):
    def __str__(self) -> str:
        return "Context summarization interrupted"


class Resumed(_Status, frozen=True):
    """The reply has continued, so no status is shown any more."""

    def __str__(self) -> str:
        return ""


Status = Summarizing | Summarized | Interrupted | Resumed
Event = Folding | Compacted | Notice | Status
