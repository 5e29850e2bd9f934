"""Writing to a terminal. A conversation's text is shown, never obeyed."""

import re
import sys
from typing import TYPE_CHECKING, Any

import msgspec

if TYPE_CHECKING:
    from rich.console import Console

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def escape_controls(text: str) -> str:
    """Spell out control characters, such as ESC, so that a terminal shows them."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def console(stderr: bool = False) -> "Console":
    """Make a console that reads no markup. Pass users' text through `escape_controls`."""
    from rich.console import Console

    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)


def say(text: str = "") -> None:
    print(escape_controls(text))


def complain(text: str) -> None:
    print(f"fanfold: {escape_controls(text)}", file=sys.stderr)


def print_json(value: Any) -> None:
    print(msgspec.json.format(msgspec.json.encode(value)).decode())
