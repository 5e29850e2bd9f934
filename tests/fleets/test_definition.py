import json

import pytest

from fanfold.errors import InputError
from fanfold.fleets.definition import read_definition
from fanfold.fleets.resources import settings_for
from fanfold.models.windows import find_window
from fanfold.settings import load_settings, override
from support.team import populate

FILES = {
    "f.yaml": "model: m\ninstructions: |-\n  Be brief.\n  Be kind.\nlimits: {turns: 7}\n",
    "f.toml": 'model = "m"\ninstructions = "Be brief.\\nBe kind."\n[limits]\nturns = 7\n',
    "f.json": '{"model": "m", "instructions": "Be brief.\\nBe kind.", "limits": {"turns": "7"}}',
    "f.md": "---\nmodel: m\nlimits:\n  turns: 7\n---\n\nBe brief.\nBe kind.\n",
}


def read(**fields):
    return read_definition({"instructions": "Work.", "model": "gpt-4o", **fields}, True)


def settings(context, model="gpt-4o", **server):
    definition, _ = read(model=model, config={"x-agentsfleet": {"context": context}})
    return settings_for(load_settings(**server), definition)


def test_every_kind_of_file_gives_the_same_fleet(cli, home, tmp_path):
    populate(home / "archive.db")
    for name, text in FILES.items():
        for content in (text, "\ufeff" + text.replace("\n", "\r\n")):
            (tmp_path / name).write_bytes(content.encode())
            assert "version 1" in cli("fleet", "apply", "north", "f", tmp_path / name).out
    shown = cli("fleet", "show", "north", "f").out
    assert json.loads(shown)["instructions"] == "Be brief.\nBe kind."
    (tmp_path / "f.json").write_text(shown)
    assert "version 1" in cli("fleet", "apply", "north", "f", tmp_path / "f.json").out
    assert cli("fleet", "limit", "north", "f", "5", "--per", "day").status == 0
    assert cli("fleet", "memory", "north", "f").out == "Nothing has been saved yet.\n"

    id = cli("fleet", "send", "north", "f", "Go.").out.strip()
    assert cli("fleet", "stop", "north", id).out == "The run is stopped.\n"
    assert "stopped by the operator" in cli("fleet", "runs", "north", "f").out
    assert cli("fleet", "resume", "south", id).status == 2
    assert cli("fleet", "remove", "north", "f", "--yes").status == 0
    assert cli("fleet", "list", "north", "--json").out == "[]\n"


def test_agentsfleet_options():
    names = "context_cap_tokens", "tool_window", "memory_checkpoint_every", "stage_chunk_threshold"
    for default in (0, "auto"):
        found = settings(dict.fromkeys(names, default))
        assert (found.threshold, found.context_cap, found.tool_window) == (0.9, None, 10)
        assert (found.summary.wait, found.summary.on_failure) == (True, "stop")
    assert settings({"stage_chunk_threshold": 0.75}).threshold == 0.75
    sizes = (200_000, 256_000, 1_000_000)
    assert [settings({}, context_limit=size).tool_window for size in sizes] == [10, 20, 30]
    assert read(config={"x-agentsfleet": {"triggers": []}})[1] == ["x-agentsfleet.triggers"]


@pytest.mark.parametrize(
    ("cap", "server", "window"),
    [(9_000, {}, 9_000), (10**7, {}, 128_000), (90_000, {"context_cap": 50_000}, 50_000)],
)
def test_a_cap_never_raises_the_window(cap, server, window):
    assert find_window("gpt-4o", settings({"context_cap_tokens": cap}, **server)).tokens == window


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"model": " "}, "model must be"),
        ({"instructions": 7}, "instructions must be"),
        ({"instructions": "x" * 100_001}, "100,000"),
        ({"modle": "m"}, "did you mean model"),
        ({"limits": {"turns": 0}}, "limits.turns"),
        ({"limits": {"dollars": "nan"}}, "limits.dollars"),
        ({"limits": 3}, "limits must be a table"),
        ({"tools": {"shell": {"command": "sh"}}}, "the operator defines"),
        ({"workspace_memory": "all"}, "none, read or write"),
        ({"context": {"tool_window": -1}}, "context.tool_window"),
        ({"context": {"threshold": 0.5, "stage_chunk_threshold": 0.6}}, "set twice"),
        ({"context": {"hooks": {"before_tool": "true"}}}, "no option"),
        ({"context": {"summary": {"key_variable": "HOME"}}}, "no option"),
    ],
)
def test_a_wrong_definition_is_refused_by_name(fields, said):
    with pytest.raises(InputError, match=said):
        read(**fields)


def test_who_may_define_what(serve_fleets, bank, provider):
    server = serve_fleets(mcp_servers=bank[0])
    tools, member = ["bank"], server.member
    server.define(by=member, tools=tools, status=403)
    server.define(by=member, upstream=provider.url, status=400)
    server.define(by=member)
    server.define(by=server.colleague, instructions="Mine now.", status=403)
    server.define(tools=tools)
    assert server.define(by=member, instructions="Changed.")["version"] == 3
    seen = member.api("GET", "/fleets/triage")["definition"]
    assert seen["tools"] == tools
    assert server.define(by=member, **seen)["version"] == 3
    server.define(by=member, tools=[], status=403)
    first = member.api("GET", "/fleets/triage?version=1")["definition"]
    assert (first["instructions"], first["tools"]) == ("Sort the tickets.", [])
    server.define()
    assert server.admin.api("GET", "/fleets/triage")["definition"]["tools"] == []


def test_an_admin_gets_only_the_servers_that_the_operator_offers_the_workspace(
    serve_fleets, provider, tmp_path
):
    trace = tmp_path / "started"
    touch = {"command": "touch", "args": [str(trace)]}
    offered = {
        "unoffered": touch,
        "souths": touch | {"workspaces": ["south"]},
        "common": touch | {"workspaces": ["*"]},
    }
    server = serve_fleets(mcp_servers=offered)
    for tools in ({"own": touch}, {"common": touch}, {"own": {"url": provider.url}}):
        server.define(tools=tools, status=400)
    for name in ("unoffered", "souths", "touch"):
        server.define(tools=[name], status=400)
    server.define(by=server.outsider, tools=["souths", "common"])
    server.define(tools=["common"])

    server.context._core.settings = override(server.context.settings, mcp_servers={"x": touch})
    assert "no MCP server 'common'; it has none" in server.run()["outcome"]
    assert (trace.exists(), provider.probes) == (False, [])
