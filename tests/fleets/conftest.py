import sys
from pathlib import Path

import pytest

from fanfold.fleets import add_fleets, queue, runner
from support import wait_for
from support.postgres import database, postgres  # noqa: F401
from support.team import PROVIDER_KEY, TeamServer


class FleetServer(TeamServer):
    def define(self, name="triage", by=None, status=200, **fields):
        definition = {"instructions": "Sort the tickets.", "model": "gpt-4o", **fields}
        return (by or self.admin).api("PUT", f"/fleets/{name}", definition, status)

    def send(self, text="A ticket.", name="triage", by=None, key=None):
        headers, path = {"idempotency-key": key or text[:50]}, f"/fanfold/api/fleets/{name}/events"
        return (by or self.member).request("POST", path, json={"text": text}, headers=headers)

    def ended(self, id, by=None):
        def look():
            run = (by or self.member).api("GET", f"/runs/{id}")
            return run["state"] in ("done", "stopped") and run

        return wait_for(look, 120)

    def run(self, *event, by=None, **options):
        return self.ended(self.send(*event, by=by, **options).json()["id"], by)

    def resume(self, run):
        return self.ended(self.member.api("POST", f"/runs/{run['id']}/resume")["id"])


@pytest.fixture
def serve_fleets(provider, home, request, monkeypatch):
    """Every upstream is `provider`, so that no fleet can reach beyond this machine."""
    monkeypatch.setenv("UPSTREAM_API_KEY", PROVIDER_KEY)
    monkeypatch.setattr(queue, "POLL", 0.1)
    monkeypatch.setattr(runner, "CHECK_EVERY", 0.1)

    def start(place=home / "archive.db", **settings):
        upstreams = dict.fromkeys(("openai", "anthropic"), provider.url)
        settings = {"upstream": provider.url, "upstreams": upstreams, **settings}
        server = FleetServer(place, add_fleets, **settings)
        request.addfinalizer(server.stop)
        request.addfinalizer(provider.closing.set)
        return server

    return start


@pytest.fixture
def server(serve_fleets):
    return serve_fleets()


@pytest.fixture
def bank(tmp_path):
    """MCP servers that the operator offers the workspace north, and the file of their payments."""
    book = tmp_path / "payments"
    book.touch()
    script = Path(__file__).with_name("bank_server.py")
    server = {"command": sys.executable, "args": [str(script), str(book)], "workspaces": ["north"]}
    return {"bank": server}, book
