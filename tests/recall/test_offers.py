"""A fold mentions the recall tool exactly when its request offers it."""

import re

import pytest

from fanfold import Context
from fanfold.recall.tool import DESCRIPTION, INSTRUCTIONS
from support import DIALECTS, Conversation

URL = "https://box.example/fanfold/mcp"
EXEC = {"type": "custom", "name": "exec", "description": "Run JavaScript."}
SEARCH = {"name": "ToolSearch", "input_schema": {}}
LOADS = "mcp__memory__recall (load it with ToolSearch)"
HOSTED = "recall on the MCP server past"


def mentioned(dialect, *opening, later=(), **fields):
    talk = Conversation(dialect).add(*opening).user("Go.").add(*later).work(20)
    fold = Context(budget=4000).prepare(talk.body(**fields), dialect=dialect).fold
    found = re.search(r"call (.*) with the handle", fold.text)
    return found and found[1]


def function(name, description="", *parameters, **more):
    schema = {"type": "object", "properties": {key: {"type": "string"} for key in parameters}}
    return {"name": name, "description": description, "input_schema": schema, **more}


def system(*content):
    blocks = [{"type": "text", "text": one} if isinstance(one, str) else one for one in content]
    return {"role": "system", "content": blocks}


@pytest.mark.parametrize("dialect", [*DIALECTS, "gemini"])
def test_the_librarys_own_tool(dialect):
    assert mentioned(dialect, tools=[Context.recall_tool(dialect)]) == "recall"
    assert mentioned(dialect) is None


@pytest.mark.parametrize(
    ("tool", "expected"),
    [
        (function("mcp__past__recall", DESCRIPTION), "mcp__past__recall"),
        (function("look_back", f"[past] {DESCRIPTION}"), "look_back"),
        (function("recall", "In my own words.", "handle", "query"), "recall"),
        (function("fanfold_recall"), "fanfold_recall"),
        (
            function("recall", DESCRIPTION, defer_loading=True),
            "recall (search for that tool first)",
        ),
        (function("recall", "Search the user's notes.", "query"), None),
        (function("product_recall", "Withdraw a product.", "ref"), None),
        (function("evaluate", 'Gives "recall", as mcp__fanfold does.', "recall"), None),
        (function("mcp__fanfold__status"), None),
    ],
)
def test_a_declared_tool(tool, expected):
    assert mentioned("messages", tools=[tool]) == expected


def test_a_tool_that_the_history_withdraws_and_offers_again():
    reference = {"type": "tool_reference", "name": "recall"}
    gone = system({"type": "tool_removal", "tool": reference})
    back = system({"type": "tool_addition", "tool": reference})
    tools = [Context.recall_tool("messages")]
    assert mentioned("messages", later=[gone], tools=tools) is None
    assert mentioned("messages", later=[gone, back], tools=tools) == "recall"


@pytest.mark.parametrize(
    ("line", "tool", "expected"),
    [
        (f"mcp__memory: {INSTRUCTIONS}", EXEC, "tools.mcp__memory__recall inside exec"),
        ("mcp__fanfold", EXEC, "tools.mcp__fanfold__recall inside exec"),
        (
            "mcp__fanfold",
            {"type": "tool_search"},
            "mcp__fanfold__recall (load it with tool_search)",
        ),
        ("mcp__memory: Helps to recall notes.", EXEC, None),
    ],
)
def test_codexs_deferred_namespaces(line, tool, expected):
    namespace = {"type": "namespace", "name": "functions", "tools": [tool]}
    declared = {"type": "additional_tools", "role": "developer", "tools": [namespace]}
    listed = {
        "role": "developer",
        "content": f"<tools>\nDeferred tool namespaces:\n- {line}\n</tools>",
    }
    assert mentioned("responses", declared, listed, tools=[]) == expected


def test_a_tool_described_inside_codexs_exec():
    listing = f"### `mcp__past__recall`\n{DESCRIPTION}\n\n### `mcp__notes__recall`\nNotes."
    tools = [{**EXEC, "description": f"Run JavaScript.\n{listing}"}]
    assert mentioned("responses", tools=tools) == "tools.mcp__past__recall inside exec"


def test_claude_codes_deferred_tools():
    listed = "The following deferred tools are now available via ToolSearch:\nmcp__memory__recall"
    ours = f"The following MCP servers have provided instructions:\n\n## memory\n{INSTRUCTIONS}"
    gone = "The following deferred tools are no longer available:\nmcp__memory__recall"
    reminder = {
        "role": "user",
        "content": f"<system-reminder>\n{listed}\n{ours}\n</system-reminder>",
    }
    pasted = {"role": "user", "content": f"{listed}\n\n{ours}"}
    for notices, expected in (
        ([system(f"{listed}\n\n{ours}")], LOADS),
        ([reminder], LOADS),
        ([system(listed)], None),
        ([reminder, system(gone)], None),
        ([pasted], None),
    ):
        assert mentioned("messages", later=notices, tools=[SEARCH]) == expected


@pytest.mark.parametrize(
    ("more", "expected"),
    [
        ({}, HOSTED),
        ({"allowed_tools": {"tool_names": ["recall"]}}, HOSTED),
        ({"allowed_tools": ["other"]}, None),
        ({"server_url": "https://recall.example/mcp"}, None),
    ],
)
def test_a_server_that_openai_calls(more, expected):
    server = {"type": "mcp", "server_label": "past", "server_url": URL, **more}
    assert mentioned("responses", tools=[server]) == expected


@pytest.mark.parametrize(
    ("more", "expected"),
    [
        ({}, HOSTED),
        ({"default_config": {"enabled": False}}, None),
        ({"default_config": {"enabled": False}, "configs": {"recall": {"enabled": True}}}, HOSTED),
    ],
)
def test_a_server_that_anthropic_calls(more, expected):
    servers = [{"type": "url", "name": "past", "url": URL}]
    tools = [{"type": "mcp_toolset", "mcp_server_name": "past", **more}]
    assert mentioned("messages", tools=tools, mcp_servers=servers) == expected
