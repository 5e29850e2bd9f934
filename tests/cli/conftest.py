import io
import json
import re
import sys

import pytest

from support import wait_for


@pytest.fixture(autouse=True)
def offline(home, monkeypatch):
    monkeypatch.setenv("FANFOLD_OFFLINE", "1")


@pytest.fixture
def answer(monkeypatch):
    """`answer("y\\n")` is what the next command reads from standard input."""
    return lambda text: monkeypatch.setattr(sys, "stdin", io.StringIO(text))


@pytest.fixture
def terminal(monkeypatch, cli):
    """Like `cli`, but on a terminal of 80 columns, and with the colours taken out."""

    def run(*arguments):
        with monkeypatch.context() as patch:
            patch.setattr(sys.stdout, "isatty", lambda: True)
            patch.setenv("COLUMNS", "80")
            result = cli(*arguments)
        return result._replace(out=re.sub(r"\x1b\[[012]m", "", result.out))

    return run


@pytest.fixture
def listed(cli):
    return lambda *flags: json.loads(cli("list", "--json", *flags).out)


@pytest.fixture
def stored(cli):
    """`stored(3)` waits until a proxy has written that many replies to the archive."""

    def replies():
        usage = json.loads(cli("usage", "--json").out)
        return usage["total"]["calls"] - usage["summaries"]["calls"]

    return lambda count: wait_for(lambda: replies() >= count)
