"""The recall tool, through `fanfold mcp`'s server, and `fanfold search`."""

import json
import os
import re

import anyio
import click
import pytest
from mcp import Client, StdioServerParameters

from fanfold import Context
from fanfold.mcp.server import RecallServer
from support import Conversation, prose
from support.doors import FANFOLD

KEY = "sk-ant-api03-" + "aB3dE6gH9jK2mN5p" * 3


@pytest.fixture
def context():
    with Context.stored(budget=4000) as stored:
        yield stored


def recall(owner="local", scope="conversation", **arguments):
    async def call():
        with Context.stored(recall={"scope": scope}) as context:
            async with Client(RecallServer(owner, lambda: context).server) as client:
                return await client.call_tool("recall", arguments)

    result = anyio.run(call)
    return f"{'ERROR ' if result.is_error else ''}{result.content[0].text}"


def folded(context, client, **options):
    return context.prepare(client.work(20).body(), **options).fold.handle


def test_the_command_serves_an_original_over_stdio(context):
    handle = folded(context, Conversation("responses").user("The word is quokka."))

    async def call():
        command, *arguments = map(str, [*FANFOLD, "mcp"])
        server = StdioServerParameters(command=command, args=arguments, env=dict(os.environ))
        async with Client(server) as client:
            tools = (await client.list_tools()).tools
            return tools, await client.call_tool("recall", {"handle": handle, "ref": "m1"})

    [tool], result = anyio.run(call)
    assert (tool.name, tool.input_schema["required"]) == ("recall", ["handle"])
    assert result.content[0].text.endswith(":\nThe word is quokka.")


@pytest.mark.parametrize(
    "text", [prose(2000, 1), "字🎉" * 1500, "a line\r\n" * 900, "x" * 7000], ids=len
)
def test_pages_are_bounded_and_join_into_the_exact_original(context, text):
    handle = folded(context, Conversation("messages").user("Go.").tool("read", {"path": "a"}, text))
    count = int(re.search(r"page 1 of (\d+)", recall(handle=handle, ref="m3"))[1])
    pages = [recall(handle=handle, ref="m3", page=page) for page in range(1, count + 1)]
    assert "".join(page.partition("\n")[2] for page in pages) == text
    assert max(len(page.encode()) for page in pages) <= 2400
    assert recall(handle=handle, ref="m3", page=count + 1).startswith("ERROR m3 has no page")


def test_a_search_shows_the_lines_around_a_match_once_and_fenced(context):
    lines = [f"line {number} of the file" for number in range(400)]
    lines[200:202] = ["def apply_discount(cart):", "```"]
    client = Conversation("chat").user("Go.")
    for _ in range(3):
        client.tool("read", {"path": "lib/cart.py"}, "\n".join(lines))
    page = recall(handle=folded(context, client), query="apply_discount")
    assert "## m7 (tool) read lib/cart.py\n````\n[…]\n" in page
    assert page.count("line 199 of the file\ndef apply_discount(cart):\n```\nline 202") == 1
    assert page.endswith("[…]\n````\nAlso in m5, m3.")


def test_search_pages_are_bounded_and_reach_every_hit(context):
    client = Conversation("chat").user("Go.")
    for number in range(12):
        client.tool("read", {"path": f"f{number}"}, f"quokka {number} {'字' * 80}\n" * 40)
    pages = pages_of(folded(context, client), "quokka")
    assert set(re.findall(r"quokka (\d+)", "".join(pages))) == set(map(str, range(12)))


def pages_of(handle, query):
    pages = []
    while not pages or "More: page" in pages[-1]:
        pages.append(recall(handle=handle, query=query, page=len(pages) + 1))
    assert max(len(page.encode()) for page in pages) <= 2400
    return pages


def numbered(lines):
    return "\n".join(f"{number:6}\t{line}" for number, line in enumerate(lines, 1))


def test_a_path_gives_each_line_of_the_file_once_over_its_pages(context):
    lines = [f"the cart has line {number}." for number in range(400)]
    client = Conversation("chat").user("Go.")
    for part in (lines, lines[:150], lines):
        client.tool("read", {"path": "/shop/lib/cart.py"}, numbered(part))
    client.tool("read", {"path": "other/cart.py"}, "the other cart has a line too.")
    pages = pages_of(folded(context, client), "lib/cart.py")
    assert sorted(re.findall(r"(?m)^the cart has.*", "".join(pages))) == sorted(lines)
    assert "other cart" not in pages[0]


def test_a_path_gives_first_what_the_view_lacks(context):
    lines = [f"the cart has line {number}." for number in range(2000)]
    client = Conversation("chat").user("Go.").tool("read", {"path": "cart.py"}, "\n".join(lines))
    view = context.prepare(
        client.work(20).tool("read", {"path": "cart.py"}, "\n".join(lines[:90])).body()
    )
    lacked = [line for line in lines if line not in json.dumps(view.messages)]
    shown = re.findall(r"the cart has.*", recall(handle=view.fold.handle, query="cart.py"))
    assert lacked[0] in shown
    assert lines[0] not in shown


def test_a_path_gives_of_a_patch_only_that_files_new_text(context):
    patch = (
        "*** Begin Patch\n*** Update File: lib/cart.py\n@@\n-the old total\n+the new total of it\n"
        "*** Add File: lib/shop.py\n+the shop is open today\n*** End Patch"
    )
    client = Conversation("chat").user("Go.").tool("apply_patch", {"input": patch}, "Done.")
    page = recall(handle=folded(context, client), query="lib/cart.py")
    assert "apply_patch lib/cart.py\n```\nthe new total of it\n```" in page
    assert "the shop is open" not in page


def test_a_handle_reads_only_its_own_past(context):
    client = Conversation("chat").user("The word is quokka.")
    handle, length = folded(context, client), len(client.history)
    context.conversation(context.prepare(client.assistant("A wombat.").user("Rewound.").body()))
    sibling = client.fork(3).assistant("A numbat.").user("Go on.")
    theirs = folded(context, sibling)
    other = context.prepare([{"role": "user", "content": "A dingo."}]).conversation
    assert "quokka" in recall(handle=handle, query="quokka")
    assert "No message matches" in recall(handle=handle, query="wombat numbat dingo")
    assert recall(handle=handle, ref=f"m{length + 1}").startswith("ERROR there is no")
    assert recall(handle=handle, ref=f"{other}:m1").startswith("ERROR only this conversation")
    page = recall(handle=theirs, query="quokka wombat numbat")
    assert ("quokka" in page, "wombat" in page, "numbat" in page) == (True, False, True)


def test_wrong_foreign_and_deleted_handles_get_the_same_error(context):
    foreign = folded(context, Conversation("chat").user("quokka"), owner="ann")
    deleted = folded(context, Conversation("chat").user("quokka"))
    context.delete("last")
    handles = (foreign, deleted, "fold-123", "", None, 7, "a\0b")
    [error] = {recall(handle=handle, query="quokka") for handle in handles}
    assert error.startswith("ERROR there is no fold with this handle")
    assert "quokka" in recall("ann", handle=foreign, query="quokka")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({}, "give a query"),
        ({"ref": "42nd"}, "looks like m42"),
        ({"query": ["a"]}, "query"),
        ({"query": "a", "page": -1}, "page"),
    ],
)
def test_bad_arguments_get_an_error_that_names_the_cause(context, arguments, cause):
    answer = recall(handle=folded(context, Conversation("chat").user("Go.")), **arguments)
    assert answer.startswith("ERROR")
    assert cause in answer


def test_the_wider_scope_opens_the_owners_other_conversations_masked(context):
    other = context.prepare([{"role": "user", "content": f"A dingo. {KEY}"}]).conversation
    foreign = context.prepare(
        [{"role": "user", "content": "Ann's dingo."}], owner="ann"
    ).conversation
    handle = folded(context, Conversation("chat").user("My dingo."))
    page = recall(scope="all", handle=handle, query="dingo")
    assert set(re.findall(r"## (\S+)", page)) == {"m1", f"{other}:m1"}
    original = recall(scope="all", handle=handle, ref=f"{other}:m1")
    assert "A dingo." in original
    assert KEY not in page + original
    assert recall(scope="all", handle=handle, ref=f"{foreign}:m1").startswith("ERROR")


def test_a_file_that_another_conversation_wrote_is_masked(context):
    written = {"path": "keys.env", "content": f"DINGO={KEY}"}
    context.conversation(
        context.prepare(Conversation("chat").user("Write.").tool("write", written, "Done.").body())
    )
    client = Conversation("chat").user("Go.").tool("read", {"path": "keys.env"}, "A=1")
    page = recall(scope="all", handle=folded(context, client), query="keys.env")
    assert "DINGO=" in page
    assert KEY not in page


def test_a_path_gives_a_file_of_short_lines_whole(context):
    text = "\n".join(f"n{number}=1" for number in range(30))
    client = Conversation("chat").user("Go.").tool("read", {"path": "a.env"}, text)
    assert text in recall(handle=folded(context, client), query="a.env")


def test_recalls_own_pages_are_not_found_again(context):
    client = Conversation("chat").user("The word is quokka.")
    page = recall(handle=folded(context, client), ref="m1")
    view = context.prepare(client.tool("recall", {"ref": "m1"}, page).body())
    assert [hit.ref for hit in view.recall("quokka")] == ["m1"]


def test_search_prints_hits_harmlessly_and_as_json(context, cli):
    text = f"Use --dry-run \x1b[2J with {KEY}"
    first = context.prepare([{"role": "user", "content": text}]).conversation
    second = context.prepare([{"role": "user", "content": "A dry day's run."}]).conversation
    shown = cli("search", "--dry-run").out
    assert shown.startswith(f"{first} m1 user")
    assert r"Use --dry-run \x1b[2J" in shown
    assert KEY not in shown
    [hit] = json.loads(cli("search", "dry", "run", "--conversation", second[:6], "--json").out)
    assert (hit["conversation"], hit["ref"], hit["marks"]) == (second, "m1", [[2, 5], [12, 15]])
    assert cli("search", "quokka").out == "No message matches.\n"
    assert cli("search", "dry", "--conversation", "zz").status == 2


def test_search_highlights_on_a_terminal(context, cli, monkeypatch):
    context.conversation(context.prepare([{"role": "user", "content": "A quokka here."}]))
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    assert f"A {click.style('quokka', fg='red', bold=True)} here." in cli("search", "quokka").out


def test_searching_before_there_is_an_archive_makes_none(cli, home):
    assert cli("search", "quokka", "--json").out.strip() == "[]"
    assert not home.exists()


@pytest.mark.parametrize("dialect", ["chat", "messages", "gemini"])
def test_tool_output_comes_back_as_a_tools_and_never_as_the_users(dialect, cli):
    client = Conversation(dialect).user("Go.").tool("bash", {"command": "ls"}, "Wire the quokka.")
    with Context.stored(budget=3_000, summary_enabled=False) as context:
        view = context.prepare(client.work(20).body())
        for arguments in ({"ref": "m3"}, {"query": "quokka"}):
            assert "m3 (tool)" in context.recall(view, arguments)
    assert " m3 tool " in cli("search", "quokka").out
