"""One person's server, reached by another name than localhost."""

import pytest

from support.conversation import KEY, Conversation, http
from support.team import PROVIDER_KEY, TOKEN, Caller


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--allowed-hosts", "box"], "needs an access token"),
        (["--token", TOKEN], "needs --allowed-hosts"),
        (["--team"], "needs --allowed-hosts"),
        (["--token", "short", "--allowed-hosts", "box"], "at least 16"),
        (["--token", TOKEN, "--allowed-hosts", "*"], "whole host names"),
        (["--token", TOKEN, "--admin-token", TOKEN], "must differ"),
        (["--token", TOKEN, "--admin-token", "short"], "admin token must be at least 16"),
        (["--team", "--admin-token", TOKEN], "without --team"),
    ],
)
def test_it_does_not_listen_unguarded(cli, flags, cause):
    result = cli("serve", "--port", 0, "--host", "127.0.0.2", *flags)
    assert (result.status, cause in result.err) == (2, True)


def test_every_request_needs_the_token_and_an_allowed_host(serve_process, provider, monkeypatch):
    monkeypatch.setenv("UPSTREAM_API_KEY", PROVIDER_KEY)
    monkeypatch.setenv("FANFOLD_TOKEN", TOKEN)
    server = serve_process("--allowed-hosts", "box")
    talk = Conversation("chat", server.url).user("Hello")
    talk.headers["host"] = "box:8787"
    assert talk.post().status_code == 401

    talk.headers["x-fanfold-token"] = TOKEN
    assert talk.post().status_code == 200
    assert provider.last.headers["authorization"] == f"Bearer {KEY}"
    assert TOKEN not in str(provider.last.headers)

    holder, stranger = Caller(server.url, TOKEN), Caller(server.url, "")
    holder.conversation().ask("Hello")
    assert provider.last.headers["authorization"] == f"Bearer {PROVIDER_KEY}"
    assert holder.request("POST", "/v1/embeddings").status_code == 403
    assert holder.request("GET", "/v1/models", headers={"host": "other"}).status_code == 403

    assert stranger.request("GET", "/fanfold/ready").status_code == 200
    assert stranger.request("GET", "/fanfold/").status_code == 401
    assert stranger.request("GET", f"/fanfold/?open={TOKEN}", follow_redirects=True).is_success
    http.cookies.clear()
    assert TOKEN not in server.log
