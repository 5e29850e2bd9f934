"""The server's settings, upstreams and tools, as a fleet gets them."""

from typing import Any

from msgspec.structs import replace

from fanfold.agent.connection import Connection
from fanfold.dialects import DEFAULT_DIALECT, DialectName, dialect_of_provider
from fanfold.errors import InputError
from fanfold.fleets.definition import Definition
from fanfold.models.windows import find_window
from fanfold.server.providers import provider_key
from fanfold.settings import PROVIDERS, Settings, fields, override, values
from fanfold.settings.plausible import refuse_slips


def upstreams(settings: Settings) -> dict[str, str]:
    return {name: PROVIDERS[name] for name in ("openai", "anthropic")} | settings.upstreams


def tool_servers(settings: Settings, workspace: str) -> dict[str, dict[str, Any]]:
    """The MCP servers that the operator has offered to a workspace.

    Nobody else may define one: a command runs as the server's user, who can read the database, and
    a URL is called from inside its network, with its variables filled in.
    """
    return {
        name: server
        for name, server in settings.mcp_servers
        if {workspace, "*"} & set(values.names(server.get("workspaces", ())))
    }


def tools_of(
    settings: Settings, workspace: str, definition: Definition
) -> list[tuple[str, dict[str, Any]]]:
    offered, wanted = tool_servers(settings, workspace), definition.tools or ()
    if missing := [name for name in wanted if name not in offered]:
        raise InputError(
            f"the operator offers this workspace no MCP server {missing[0][:100]!r}; "
            f"it has {', '.join(offered) or 'none'}"
        )
    return [(name, offered[name]) for name in wanted]


def check(settings: Settings, workspace: str, definition: Definition) -> None:
    """Refuses a definition that names what the server doesn't have, or has a slip in a size."""
    refuse_slips(definition.context)
    check_upstream(settings, definition.upstream)
    tools_of(settings, workspace, definition)


def connect(
    settings: Settings, model: str, upstream: str | None = None, dialect: DialectName | None = None
) -> Connection:
    check_upstream(settings, upstream)
    if upstream:  # the default upstream's key and dialect are not for this one
        base = upstreams(settings)[upstream]
        native = dialect_of_provider(upstream)
        usual = None if native is DEFAULT_DIALECT else native.name
        own = replace(settings, upstream=base, key_variable=None, dialect=usual)
    else:
        own = settings
    found = Connection.find(own, model)
    key = provider_key(settings, found.base) or found.key
    return replace(found, key=key, dialect=dialect or found.dialect)


def settings_for(server: Settings, definition: Definition) -> Settings:
    options = {name: value for name, value in definition.context.items() if name in fields()}
    caps = filter(None, (server.context_cap, options.get("context_cap")))
    fixed = {
        "context_cap": min(caps, default=None),
        "model": definition.model,
        "lead_model": "",
        "worker_model": "",
        "allowed_tools": (),  # so that the run is asked before every call
        "recall.scope": "conversation",
    }
    settings = override(server, **{"preset": "agentsfleet", **options, **fixed})
    if "tool_window" in options:
        return settings
    window = find_window(definition.model, settings).tokens
    return override(settings, tool_window=10 if window <= 200_000 else 20 if window < 1e6 else 30)


def check_upstream(settings: Settings, name: str | None) -> None:
    if name and name not in upstreams(settings):
        known = ", ".join(upstreams(settings))
        raise InputError(f"upstream must be the name of one that the server has: {known}")
