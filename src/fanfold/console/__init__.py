"""The web console: pages on the archive, served beside the proxy.

To add a page, give `Console` (site.py) its route, link and template folder, as the team server
does. A template extends base.html, which says how to make it live. Its forms get one effect from
once.py, and tests/fleets/test_double_clicks.py fails until it has a case for each.

Messages are shown as text, and replies as Markdown without HTML, links or images. The content
security policy allows no inline script and nothing from another host.
"""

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
