"""Input errors that have an HTTP status of their own."""

from fanfold.errors import InputError


class Forbidden(InputError):
    """The person may know of it, but may not do this."""

    status = 403


class NotFound(InputError):
    """There is no such thing, or it is someone else's: the two must look alike."""

    status = 404


class Conflict(InputError):
    """The request conflicts with the current state."""

    status = 409
