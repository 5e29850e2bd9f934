"""Points Claude Code at the proxy.

Its settings files override the environment, and only the last --settings counts.
"""

from pathlib import Path
from typing import Any

import msgspec

from fanfold.dialects import Json
from fanfold.dialects.values import blocks_of, nested
from fanfold.errors import InputError
from fanfold.models.client_limits import CLAUDE_CODE_RESERVE, CLAUDE_CODE_WINDOW
from fanfold.plugins.files import claude_plugin, status_line
from fanfold.proxy.clients.claude_policy import PLUGIN_SKIPPED, find_policy, is_managed, read_state
from fanfold.proxy.clients.launch import Launch, number, parse_json, read_json, table
from fanfold.settings.reading import read_text

_URL = "ANTHROPIC_BASE_URL"
_TOOL_STREAMING = "CLAUDE_CODE_ENABLE_FINE_GRAINED_TOOL_STREAMING"
# No setting raises these. Older models have the smaller window in fanfold's own table too.
_LARGEST_WINDOWS = {
    "": 1_000_000,
    **dict.fromkeys(("claude-opus-4-6", "claude-sonnet-4-6"), CLAUDE_CODE_WINDOW),
}
_PROJECT_FILES = (Path(".claude/settings.local.json"), Path(".claude/settings.json"))


def configure(launch: Launch) -> None:
    settings, files = _given_settings(launch), read_files(launch)
    state = read_state(state_file(launch))
    layers = [settings, *files.values(), {"env": state.get("env")}, {"env": launch.environment}]
    policy = None if first_value(layers, "env", _URL) else find_policy(launch, state)
    if not launch.proxied and is_managed(policy):
        raise InputError(f"--no-proxy would fold nothing here: {PLUGIN_SKIPPED}")
    if launch.proxied:
        _check_trust(launch, settings, files, state)
        variables = redirect(launch, layers, policy)
        launch.environment |= variables
        table(settings, "env")[_URL] = variables[_URL]
    elif nested(read_json(user_file(launch)), "env", _URL) in tuple(launch.originals):
        table(settings, "env")[_URL] = first_value(layers, "env", _URL) or ""
    if not first_value(layers, "statusLine"):
        settings["statusLine"] = status_line(launch.hookup)
    for name, content in claude_plugin(launch.hookup, supplies_folds=not launch.proxied).items():
        launch.write(f"plugin/{name}", content.encode())
    permissions = table(settings, "permissions")
    for kind, rules in added_rules(policy).items():
        if rules:
            permissions[kind] = [*(permissions.get(kind) or ()), *rules]
    servers = {"mcpServers": {"fanfold": {**launch.recall_server, "alwaysLoad": True}}}
    launch.arguments[:0] = [
        f"--mcp-config={launch.write('mcp.json', msgspec.json.encode(servers))}",
        f"--settings={launch.write('settings.json', msgspec.json.encode(settings))}",
        f"--plugin-dir={launch.scratch / 'plugin'}",
    ]
    launch.environment |= launch.recall_variables  # for the status line
    launch.resume = "--continue"


def redirect(launch: Launch, layers: list[Json], policy: Json | None) -> dict[str, str]:
    """The variables that point it at the proxy. `layers` has its settings, the strongest first."""
    own = first_value(layers, "env", _URL) or nested(policy, "env", _URL)
    if policy is not None:
        launch.warning = policy_warning(policy)
    _set_client_limit(launch, layers)
    variables = {_URL: launch.proxied_url(own, "anthropic")}
    # It is on by default only at Anthropic's own address.
    at_vendor = not launch.upstream and own in (None, launch.router.vendor("anthropic"))
    if at_vendor and first_value(layers, "env", _TOOL_STREAMING) in (None, "1"):
        variables[_TOOL_STREAMING] = "1"
    return variables


def added_rules(policy: Json | None) -> dict[str, list[Any]]:
    """The permission rules to add: recall's, and those of the organisation that restrict."""
    kept = {kind: blocks_of(nested(policy, "permissions", kind)) for kind in ("deny", "ask")}
    return {**kept, "allow": ["mcp__fanfold"]}


def policy_warning(policy: Json) -> str:
    return (
        f"your organisation {'manages' if policy else 'may manage'} Claude Code's settings, "
        "and Claude Code doesn't load them behind a proxy, so its rules would not be enforced."
    )


def first_value(layers: list[Json], *path: str) -> object:
    return next(filter(None, (nested(layer, *path) for layer in layers)), None)


def _given_settings(launch: Launch) -> Json:
    if not (given := launch.option("--settings", take=True)):
        return {}
    if given[-1].lstrip().startswith("{"):
        return parse_json(given[-1], "--settings")
    return parse_json(read_text(Path(given[-1])), given[-1])


def user_file(launch: Launch) -> Path:
    return launch.folder("CLAUDE_CONFIG_DIR", "~/.claude") / "settings.json"


def state_file(launch: Launch) -> Path:
    return launch.folder("CLAUDE_CONFIG_DIR", "~") / ".claude.json"


def read_files(launch: Launch) -> dict[Path, Json]:
    """Reads its settings files, highest precedence first."""
    sources = (launch.option("--setting-sources") or ["user,project,local"])[-1]
    paths = zip(("local", "project", "user"), (*_PROJECT_FILES, user_file(launch)), strict=True)
    return {path: launch.restored(read_json(path)) for source, path in paths if source in sources}


def _check_trust(launch: Launch, given: Json, files: dict[Path, Json], state: Json) -> None:
    """Refuses a base URL from a folder whose settings Claude Code would not obey yet."""
    path = next((path for path, found in files.items() if nested(found, "env", _URL)), None)
    if not path or path.absolute() == user_file(launch):
        return
    if launch.upstream or nested(given, "env", _URL) or {"-p", "--print"} & set(launch.arguments):
        return
    folders = (Path.cwd(), *Path.cwd().parents)
    if not any(nested(state, "projects", f.as_posix(), "hasTrustDialogAccepted") for f in folders):
        raise InputError(
            f"{path} would send your key elsewhere, and Claude Code doesn't trust this "
            "folder yet. Run claude here once by itself, or give fanfold --upstream."
        )


def _set_client_limit(launch: Launch, layers: list[Json]) -> None:
    window = number(
        first_value(layers, "env", "CLAUDE_CODE_AUTO_COMPACT_WINDOW")
        or first_value(layers, "autoCompactWindow")
    )
    percent = number(first_value(layers, "env", "CLAUDE_AUTOCOMPACT_PCT_OVERRIDE"))
    if first_value(layers, "env", "CLAUDE_CODE_DISABLE_1M_CONTEXT") not in (None, "0", "false"):
        window = min(window or CLAUDE_CODE_WINDOW, CLAUDE_CODE_WINDOW)
    if not (window or percent):
        return
    for model, largest in _LARGEST_WINDOWS.items():
        own = min(window or largest, largest)
        launch.set_client_limit(min(own - CLAUDE_CODE_RESERVE, own * (percent or 100) / 100), model)
