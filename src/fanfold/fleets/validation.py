"""Validates the text that people and models submit."""

from fanfold.errors import InputError


def check_text(what: str, text: object, longest: int) -> str:
    """Returns the text unchanged, or raises if it is empty, too long or not UTF-8."""
    if not isinstance(text, str) or not text.strip():
        raise InputError(f"{what} must be text, and not empty")
    if len(text) > longest:
        raise InputError(f"{what} must not be longer than {longest:,} characters")
    try:
        text.encode()
    except UnicodeEncodeError:
        raise InputError(f"{what} must be UTF-8 text") from None
    return text
