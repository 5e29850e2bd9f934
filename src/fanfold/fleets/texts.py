"""One check for all the text that people and models hand in."""

from fanfold.errors import InputError


def checked(what: str, text: object, longest: int) -> str:
    """Unchanged, or refused."""
    if not isinstance(text, str) or not text.strip():
        raise InputError(f"{what} must be text, and not empty")
    if len(text) > longest:
        raise InputError(f"{what} must not be longer than {longest:,} characters")
    try:
        text.encode()
    except UnicodeEncodeError:
        raise InputError(f"{what} must be UTF-8 text") from None
    return text
