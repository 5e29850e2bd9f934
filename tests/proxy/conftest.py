import logging

import pytest

from support import Conversation
from support.crashes import no_crash  # noqa: F401

WINDOW = 8000


@pytest.fixture
def connect(serve, provider, caplog):
    """`connect(dialect, **settings)` is a conversation through a new proxy, in a small window."""
    caplog.set_level(logging.INFO, "fanfold")
    provider.window = WINDOW

    def start(dialect, **settings):
        proxy = serve(**{"context_limit": WINDOW, **settings})
        return Conversation(dialect, proxy.url)

    return start


@pytest.fixture
def client(connect, dialect):
    return connect(dialect)


@pytest.fixture
def logged(caplog):
    """`logged("text")` is the lines of fanfold's log that contain the text."""
    caplog.set_level(logging.INFO, "fanfold")

    def find(text="", level=logging.INFO):
        ours = (r for r in caplog.records if r.name.startswith("fanfold") and r.levelno >= level)
        return [r.getMessage() for r in ours if text.lower() in r.getMessage().lower()]

    return find
