"""Finds the Claude Code settings that an organisation manages from its admin console.

Claude Code fetches and obeys them only while it has no custom base URL.
"""

import json
import sys
from pathlib import Path

from fanfold.dialects import Json
from fanfold.dialects.values import nested
from fanfold.proxy.clients.launch import Launch, read_json

_SYSTEM_FOLDER = {
    "darwin": "/Library/Application Support/ClaudeCode",
    "win32": "C:/Program Files/ClaudeCode",
}.get(sys.platform, "/etc/claude-code")
_MANAGED_PLANS = ("claude_team", "claude_enterprise")
PLUGIN_SKIPPED = "under managed settings, Claude Code lets no plug-in of a user's supply a fold"


def find_policy(launch: Launch, state: Json) -> Json | None:
    """The copy that Claude Code last fetched. Empty if there may be some, None if there are none.

    `state` is its .claude.json.
    """
    cache = launch.folder("CLAUDE_CONFIG_DIR", "~/.claude") / "remote-settings.json"
    if cache.is_file():
        return read_json(cache) or None
    # A run without a terminal may apply them and leave no copy.
    required = any(found.get("forceRemoteSettingsRefresh") for found in machine_settings().values())
    return {} if in_organisation(state) or required else None


def in_organisation(state: Json) -> bool:
    """Whether its login is on a plan whose administrators can manage its settings."""
    return nested(state, "oauthAccount", "organizationType") in _MANAGED_PLANS


def read_state(path: Path) -> Json:
    """Its .claude.json, which outgrows any settings file, and may hold half a surrogate pair."""
    try:
        state = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError):
        return {}
    return state if isinstance(state, dict) else {}


def is_managed(policy: Json | None) -> bool:
    """Whether there may be managed settings of either kind. `policy` is `find_policy`'s."""
    return policy is not None or any(machine_settings().values())


def machine_settings() -> dict[Path, Json]:
    """The settings files that an administrator installed, which override all others."""
    folder = Path(_SYSTEM_FOLDER)
    files = (folder / "managed-settings.json", *folder.glob("managed-settings.d/*.json"))
    return {path: read_json(path) for path in files}
