import pytest

from support import Conversation, Provider


@pytest.fixture
def grow(provider, settle):
    """`grow(conversation, until)` carries a tool loop on, giving each narrative time to finish."""

    def run(conversation, until=lambda: provider.folds, patient=True):
        for _ in range(150):
            if until():
                return conversation
            conversation.loop(provider, 1, tokens=200)
            if patient:
                settle()
        raise AssertionError("it never happened")

    return run


@pytest.fixture
def proxied(serve):
    """`proxied(dialect, fields, **settings)` gives a proxy with a window of 8,000, and a client."""

    def start(dialect="chat", fields=None, **settings):
        proxy = serve(**{"context_limit": 8000, **settings})
        # One model for all, so that the sizes in the tests mean the same in each dialect.
        conversation = Conversation(dialect, proxy.url, model="gpt-5.6", **(fields or {}))
        return proxy, conversation.user("Tidy the garden notes. Ask before you commit.").work(15)

    return start


@pytest.fixture
def elsewhere():
    """A second provider, for a summariser at another endpoint."""
    with Provider() as running:
        yield running
    assert not running.invalid
