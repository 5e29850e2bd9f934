import pytest

from support.postgres import database, postgres  # noqa: F401
from support.team import PROVIDER_KEY, TOKEN, TeamServer


@pytest.fixture
def server_environment(monkeypatch):
    monkeypatch.setenv("UPSTREAM_API_KEY", PROVIDER_KEY)
    monkeypatch.setenv("FANFOLD_TOKEN", TOKEN)


@pytest.fixture
def serve_team(provider, home, request, server_environment):
    """Every upstream is `provider`, so that no path can lead off this machine."""

    def start(*parts, archive=home / "archive.db", **settings):
        upstreams = dict.fromkeys(("openai", "anthropic"), provider.url)
        settings = {"upstream": provider.url, "upstreams": upstreams, **settings}
        server = TeamServer(archive, *parts, **settings)
        request.addfinalizer(server.stop)
        request.addfinalizer(provider.closing.set)
        return server

    return start
