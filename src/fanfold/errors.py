"""The errors that fanfold raises. Each message is one line, fit to show to a person."""

from importlib.util import find_spec


class FanfoldError(Exception):
    """The base of every error below."""


class InputError(FanfoldError, ValueError):
    """The caller's fault: a wrong setting, an unknown id, a file that isn't a conversation."""

    status = 400  # as a server answers it


class ArchiveError(FanfoldError):
    """The archive can't be opened, read or written."""


class DiskFullError(ArchiveError):
    """The archive's disk has no room for a write."""


class NewerArchiveError(ArchiveError):
    """The archive was written by a later release."""


class SummaryError(FanfoldError):
    """The provider's fault: a summary that a turn had to wait for failed or was rejected."""


class TurnCancelled(FanfoldError):
    """The caller left while the turn was waiting. Nothing was changed."""


def why_unreadable(error: Exception) -> str:
    """A parser's error in one line."""
    too_deep = isinstance(error, RecursionError)
    return "it is nested too deeply" if too_deep else str(error).partition("\n")[0]


def require_extra(extra: str, module: str, what: str) -> None:
    """Refuses `what` unless `module`, which comes with the extra, is installed."""
    if not find_spec(module):
        raise InputError(
            f"{what} needs the extra '{extra}': install fanfold again with it, "
            f"as in `pip install '.[{extra}]'` in a clone"
        )
