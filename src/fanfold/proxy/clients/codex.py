"""Points Codex at the proxy.

It ignores OPENAI_BASE_URL, and each of its providers has a base URL of its own.
"""

import json
import tomllib
from pathlib import Path
from typing import Any

from fanfold.dialects import Json
from fanfold.dialects.values import nested
from fanfold.models.client_limits import CODEX_SHARE
from fanfold.proxy.clients.launch import RECALL_COMMAND, Launch, number
from fanfold.settings.reading import read_toml

RECALL_SERVER = ("mcp_servers", "fanfold")
WITHOUT_PROMPT = {"default_tools_approval_mode": "approve"}


def configure(launch: Launch) -> None:
    # Its -c options merge in order, so the user's are taken out and put before ours.
    given = launch.option("-c", "--config", take=True)
    launch.environment |= launch.recall_variables
    ours: dict[tuple[str, ...], Any] = {
        (*RECALL_SERVER, "command"): RECALL_COMMAND[0],
        (*RECALL_SERVER, "args"): RECALL_COMMAND[1:],
        (*RECALL_SERVER, "env_vars"): list(launch.recall_variables),
        **{(*RECALL_SERVER, key): value for key, value in WITHOUT_PROMPT.items()},
        **redirect(launch, [*read_files(launch), *map(_override, given)]),
    }
    given += [f"{'.'.join(k)}={json.dumps(value, ensure_ascii=False)}" for k, value in ours.items()]
    launch.arguments[:0] = [word for option in given for word in ("-c", option)]
    launch.resume = "resume --last"


def redirect(launch: Launch, layers: list[Json]) -> dict[tuple[str, ...], str]:
    """The setting that points its selected provider at the proxy, if that provider has a URL."""
    limit = number(setting(layers, "model_auto_compact_token_limit"))
    by_window = number(setting(layers, "model_context_window")) * CODEX_SHARE
    launch.set_client_limit(min(limit or by_window, by_window or limit))
    provider = str(setting(layers, "model_provider") or "openai")
    if provider == "openai":
        return {("openai_base_url",): _openai_url(launch, setting(layers, "openai_base_url"))}
    keys = ("model_providers", provider, "base_url")
    return {keys: launch.proxied_url(own, suffix="/v1")} if (own := setting(layers, *keys)) else {}


def setting(layers: list[Json], *path: str) -> Any:
    return next(filter(None, (nested(layer, *path) for layer in reversed(layers))), None)


def user_file(launch: Launch) -> Path:
    return launch.folder("CODEX_HOME", "~/.codex") / "config.toml"


def _openai_url(launch: Launch, own: Any) -> str:
    """The proxy's URL for the built-in provider.

    It must not end in /backend-api/codex: on a login, Codex would swap its host.
    """
    if own or launch.upstream:
        return launch.proxied_url(own, suffix="/v1")
    router = launch.router
    path = router.add(router.vendor("openai"), "/v1", for_logins=router.vendor("chatgpt"))
    return launch.proxy + path


def read_files(launch: Launch) -> list[Json]:
    """Reads its config files, lowest precedence first."""
    folder = user_file(launch).parent
    profiles = [folder / f"{name}.config.toml" for name in launch.option("-p", "--profile")]
    user = [] if "--ignore-user-config" in launch.arguments else [user_file(launch)]
    paths = (Path("/etc/codex/config.toml"), *user, *profiles)
    return [launch.restored(read_toml(path)) for path in paths if path.is_file()]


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
