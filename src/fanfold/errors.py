"""The errors that fanfold raises. Each message is one line, fit to show to a person."""


class FanfoldError(Exception):
    """The base of every error below."""


class InputError(FanfoldError, ValueError):
    """The caller's fault: a wrong setting, an unknown id, a file that isn't a conversation."""


class ArchiveError(FanfoldError):
    """The archive can't be opened, read or written."""


class NewerArchiveError(ArchiveError):
    """The archive was written by a later release."""


class SummaryError(FanfoldError):
    """The provider's fault: a summary that a turn had to wait for failed or was rejected."""


class TurnCancelled(FanfoldError):
    """The caller left while the turn was waiting. Nothing was changed."""
