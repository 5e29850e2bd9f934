"""Recall over MCP's HTTP transport, with the MCP package's own client."""

import re
import subprocess
import sys

import anyio
import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from support.conversation import Conversation, http
from support.team import TOKEN, TeamServer

LIST = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}


def folded(talk, provider):
    talk.user("The word is quokka.").work(20).send()
    return re.search(r"fold-\w+", provider.last.fold)[0]


def recall(url, handle, headers=None, mode="auto"):
    async def call():
        async with httpx2.AsyncClient(headers=headers, trust_env=False) as own:
            transport = streamable_http_client(f"{url}/fanfold/mcp", http_client=own)
            async with Client(transport, mode=mode) as client:
                assert [tool.name for tool in (await client.list_tools()).tools] == ["recall"]
                return await client.call_tool("recall", {"handle": handle, "ref": "m1"})

    result = anyio.run(call)
    return f"{'ERROR ' if result.is_error else ''}{result.content[0].text}"


def post(url, **headers):
    headers["accept"] = "application/json, text/event-stream"
    return http.post(f"{url}/fanfold/mcp", json=LIST, headers=headers)


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_a_handle_gets_an_original_back(serve_plain, provider, mode):
    url = serve_plain().url
    handle = folded(Conversation("chat", url), provider)
    assert recall(url, handle, mode=mode).endswith("\nThe word is quokka.")
    assert recall(url, "fold-123", mode=mode).startswith("ERROR there is no fold")


def test_a_handle_works_only_for_its_owner(serve_plain, provider):
    url = serve_plain().url
    talk = Conversation("chat", url)
    talk.headers["x-fanfold-owner"] = "ada"
    handle = folded(talk, provider)
    assert "quokka" in recall(url, handle, {"x-fanfold-owner": "ada"})
    assert recall(url, handle, {"x-fanfold-owner": "bo"}).startswith("ERROR there is no fold")
    assert recall(url, handle).startswith("ERROR there is no fold")


@pytest.mark.parametrize("allowed_hosts", ["", "box"])
def test_it_needs_the_token_where_there_is_one(serve_plain, allowed_hosts):
    url = serve_plain(token=TOKEN, allowed_hosts=allowed_hosts).url
    assert post(url).status_code == post(url, authorization="Bearer no").status_code == 401
    assert post(url, authorization=f"Bearer {TOKEN}").json()["result"]["tools"]
    assert post(url, **{"x-fanfold-token": TOKEN}).json()["result"]["tools"]
    page = {"authorization": f"Bearer {TOKEN}", "origin": "https://page.example"}
    assert post(url, **page).status_code == 403


def test_what_is_no_message_is_refused_and_never_relayed(serve_plain, provider):
    url = f"{serve_plain().url}/fanfold/mcp"
    headers = {"accept": "application/json, text/event-stream", "content-type": "application/json"}
    assert http.get(url).status_code == http.delete(url).status_code == 405
    assert http.post(url, content=b"{", headers=headers).status_code == 400
    assert http.post(url, content=b" " * 2_000_000, headers=headers).status_code == 413
    assert not provider.requests


def test_on_a_team_server_the_key_names_the_owner(provider, home, request):
    settings = {"upstream": provider.url, "budget": 3000, "summary": {"enabled": False}}
    server = TeamServer(home / "archive.db", **settings)
    request.addfinalizer(server.stop)
    handle = folded(server.member.conversation(), provider)
    assert "quokka" in recall(server.url, handle, {"authorization": f"Bearer {server.member.key}"})
    posing = {
        "authorization": f"Bearer {server.admin.key}",
        "x-fanfold-owner": server.member.person.owner,
    }
    assert recall(server.url, handle, posing).startswith("ERROR there is no fold")
    assert post(server.url).json()["error"]["type"] == "authentication_error"


def test_an_idle_server_has_not_loaded_the_mcp_package():
    program = """
import asyncio, sys
from fanfold import Context
from fanfold.server.plain import serving_plain

async def main():
    async with serving_plain(Context()):
        print(*sys.modules)

asyncio.run(main())
"""
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "fanfold.mcp.http" in loaded
    assert not {"mcp", "mcp_types", "fanfold.team"} & set(loaded)
