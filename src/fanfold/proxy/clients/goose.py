"""Points goose at the proxy. The environment overrides its config files."""

import os
import shlex
import sys
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from fanfold.dialects.values import nested
from fanfold.models.client_limits import GOOSE_LIMIT, GOOSE_SHARE
from fanfold.proxy.clients.launch import RECALL_COMMAND, Launch, number
from fanfold.settings.foreign import goose_config_path, read_document

_SYSTEM_FOLDER = "C:/ProgramData" if sys.platform == "win32" else "/etc"


def configure(launch: Launch) -> None:
    environment = launch.environment
    settings = read_files(launch) | {name: value for name, value in environment.items() if value}
    hosts = {name: settings.get(f"{name.upper()}_HOST") for name in ("anthropic", "openrouter")}
    for vendor, own in {"openai": _openai_host(launch, settings), **hosts}.items():
        environment[f"{vendor.upper()}_HOST"] = launch.proxied_url(own, vendor)
    set_client_limit(launch, settings)
    # It would rewrite old tool results, and each time the conversation would look new.
    environment.setdefault("GOOSE_TOOL_PAIR_SUMMARIZATION", "false")
    environment |= launch.recall_variables
    launch.arguments = launch.arguments or ["session"]
    has_recall = nested(settings, "extensions", "fanfold", "enabled")
    if launch.arguments[0] in ("run", "session", "s") and not has_recall:
        launch.arguments[1:1] = ["--with-extension", shlex.join(RECALL_COMMAND)]
    launch.resume = "session --resume"


def read_files(launch: Launch) -> dict[str, Any]:
    more = launch.environment.get("GOOSE_ADDITIONAL_CONFIG_FILES", "").split(os.pathsep)
    paths = (Path(_SYSTEM_FOLDER, "goose", "config.yaml"), *map(Path, more), goose_config_path())
    files = (launch.restored(read_document(path)) for path in paths if path.is_file())
    return {key: value for file in files for key, value in file.items() if value is not None}


def _openai_host(launch: Launch, settings: dict[str, Any]) -> Any:
    """The host that goose would call, in its own order of precedence.

    OPENAI_HOST in the environment, else OPENAI_BASE_URL, else OPENAI_HOST in a file.
    """
    base_url = str(settings.get("OPENAI_BASE_URL") or "").strip()
    if launch.upstream or launch.environment.get("OPENAI_HOST") or not base_url:
        return settings.get("OPENAI_HOST")
    # Given a host, as it will be, goose no longer takes the path from the URL.
    address = urlsplit(launch.checked_url(base_url))
    path = address.path.rstrip("/")
    version = "v1/" if not path or path.endswith("/v1") else ""
    launch.environment.setdefault("OPENAI_BASE_PATH", f"{version}chat/completions")
    return address._replace(path=path.removesuffix("/v1")).geturl()


def set_client_limit(launch: Launch, settings: dict[str, Any]) -> None:
    window = number(settings.get("GOOSE_CONTEXT_LIMIT"))
    share = number(settings.get("GOOSE_AUTO_COMPACT_THRESHOLD")) or GOOSE_SHARE
    most = number(settings.get("GOOSE_AUTO_COMPACT_TOKEN_LIMIT"))
    launch.set_client_limit(min(window * share, most or GOOSE_LIMIT) if window else most)
