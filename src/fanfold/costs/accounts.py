"""Who pays for a call."""

from typing import TYPE_CHECKING, NamedTuple

from fanfold.errors import FanfoldError

if TYPE_CHECKING:
    from fanfold.archive.spending import Limit


RETRY_EVERY = 0.5  # seconds, for a call of fanfold's own that waits for others' holds


class Account(NamedTuple):
    id: str
    name: str  # as a refusal calls it: "the spending limit of {name}"
    limit: "Limit | None" = None  # None means the one that the archive has for it, if any


class SpendingRefused(FanfoldError):
    """A call was not made, because it could have taken an account past its limit."""

    def __init__(
        self,
        text: str,
        left: float = 0.0,
        unspent: float = 0.0,
        temporary: bool = False,
        status: int = 402,
    ) -> None:
        super().__init__(text)
        self.left = left  # dollars
        self.unspent = unspent  # what would be left if nothing were held
        self.temporary = temporary  # only the holds of other calls are in the way
        self.status = status  # the SDKs don't retry a 402
        self.kind = {402: "billing_error", 503: "api_error"}.get(status, "invalid_request_error")
