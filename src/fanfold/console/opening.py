"""Opens a page of a running console in the browser, from another process."""

import html
import subprocess
import sys

from fanfold.console.access import signed_link
from fanfold.settings import make_home, replace_file


def open_page(url: str, page: str) -> str:
    """Returns the link, which signs its user in."""
    link = signed_link(url, page)
    # By way of a private file, since every user can read a browser's command line.
    redirect = make_home() / "open-console.html"
    replace_file(redirect, f'<meta http-equiv="refresh" content="0;{html.escape(link)}">'.encode())
    quiet = subprocess.DEVNULL
    subprocess.Popen(  # some browsers hold their caller until they close
        [sys.executable, "-P", "-m", "webbrowser", "-t", redirect.as_uri()],
        stdin=quiet,
        stdout=quiet,
        stderr=quiet,
        start_new_session=True,
    )
    return link
