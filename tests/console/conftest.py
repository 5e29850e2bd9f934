import pytest

from support import Conversation
from support.browser import ConsoleServer, browser, page  # noqa: F401


@pytest.fixture
def console(provider, request):
    """`console(**settings)` starts a proxy and its console in front of `provider`."""

    def start(**settings):
        server = ConsoleServer(**{"upstream": provider.url, **settings})
        request.addfinalizer(server.close)
        request.addfinalizer(provider.closing.set)  # first, so that no gate holds the server up
        return server

    return start


@pytest.fixture
def signed_in(console, page):  # noqa: F811
    """The same, with `page` on its overview."""

    def start(**settings):
        server = console(**settings)
        page.goto(server.link)
        return server

    return start


@pytest.fixture
def folded(signed_in, provider, page):  # noqa: F811
    """A server and a client whose conversation it has folded, with `page` on that conversation."""
    server = signed_in(budget=3_000, summary_enabled=False)
    client = Conversation("chat", server.url).user("Fix the importer. Never touch ledger.csv.")
    client.loop(provider, 14).send()
    page.goto(server.address())
    return server, client


@pytest.fixture
def chat(signed_in, page):  # noqa: F811
    """A server, with `page` on a new chat."""

    def start(**settings):
        server = signed_in(**{"model": "gpt-5.5", **settings})
        page.get_by_role("link", name="Chat", exact=True).click()
        return server

    return start
