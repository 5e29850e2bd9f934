"""Points Codex at the proxy.

It ignores OPENAI_BASE_URL, and each of its providers has a base URL of its own.
"""

import json
import tomllib
from pathlib import Path
from typing import Any

from fanfold.dialects.values import nested
from fanfold.models.client_limits import CODEX_SHARE
from fanfold.proxy.clients.launch import RECALL_COMMAND, Launch, number
from fanfold.settings.reading import read_toml


def configure(launch: Launch) -> None:
    # Its -c options merge in order, so the user's are taken out and put before ours.
    given = launch.option("-c", "--config", take=True)
    layers = [*_files(launch), *map(_override, given)]

    def setting(*path: str) -> Any:
        return next(filter(None, (nested(layer, *path) for layer in reversed(layers))), None)

    launch.environment |= launch.recall_variables
    ours: dict[str, Any] = {
        "mcp_servers.fanfold.command": RECALL_COMMAND[0],
        "mcp_servers.fanfold.args": RECALL_COMMAND[1:],
        "mcp_servers.fanfold.env_vars": list(launch.recall_variables),
        "mcp_servers.fanfold.default_tools_approval_mode": "approve",
    }
    provider = str(setting("model_provider") or "openai")
    if provider == "openai":
        ours["openai_base_url"] = _openai_url(launch, setting("openai_base_url"))
    elif own := setting("model_providers", provider, "base_url"):
        ours[f"model_providers.{provider}.base_url"] = launch.proxied_url(own, suffix="/v1")
    limit = number(setting("model_auto_compact_token_limit"))
    by_window = number(setting("model_context_window")) * CODEX_SHARE
    launch.set_client_limit(min(limit or by_window, by_window or limit))
    given += [f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in ours.items()]
    launch.arguments[:0] = [word for option in given for word in ("-c", option)]
    launch.resume = "resume --last"


def _openai_url(launch: Launch, own: Any) -> str:
    """The proxy's URL for the built-in provider.

    It must not end in /backend-api/codex: on a login, Codex would swap its host.
    """
    if own or launch.upstream:
        return launch.proxied_url(own, suffix="/v1")
    router = launch.router
    path = router.add(router.vendor("openai"), "/v1", for_logins=router.vendor("chatgpt"))
    return launch.proxy + path


def _files(launch: Launch) -> list[dict[str, Any]]:
    """Reads its config files, lowest precedence first."""
    folder = launch.folder("CODEX_HOME", "~/.codex")
    profiles = [folder / f"{name}.config.toml" for name in launch.option("-p", "--profile")]
    user = [] if "--ignore-user-config" in launch.arguments else [folder / "config.toml"]
    paths = (Path("/etc/codex/config.toml"), *user, *profiles)
    return [read_toml(path) for path in paths if path.is_file()]


def _override(option: str) -> Any:
    """`a.b=value` as a table. A value that isn't TOML is text."""
    key, _, text = option.partition("=")
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        value = text.strip().strip("'\"")
    for name in reversed(key.strip().split(".")):
        value = {name: value}
    return value
