"""The web console: pages on the archive, served beside the proxy."""

from fanfold.console.access import Authenticate, LinkAccess, Viewer
from fanfold.console.local import local_console
from fanfold.console.pages import add_pages
from fanfold.console.site import ROOT, Console, Link, PageRequest

__all__ = [
    "ROOT",
    "Authenticate",
    "Console",
    "Link",
    "LinkAccess",
    "PageRequest",
    "Viewer",
    "add_pages",
    "local_console",
]
