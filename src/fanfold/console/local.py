"""Builds the console for a single user."""

from collections.abc import Callable

from fanfold.console.access import LinkAccess
from fanfold.console.pages import add_pages
from fanfold.console.site import Console
from fanfold.engine import Context


def local_console(context: Context) -> tuple[Console, Callable[[str], str]]:
    """The console, and a function from the server's address to the link that opens it."""
    access = LinkAccess()
    console = Console(context, access)
    add_pages(console)
    return console, access.link
