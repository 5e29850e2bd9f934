"""Claude Code. Its settings files beat the environment, and only the last --settings counts."""

from pathlib import Path

import msgspec

from fanfold.dialects import Json
from fanfold.dialects.values import nested
from fanfold.errors import InputError
from fanfold.proxy.clients.launch import Launch, parse_json, read_json, table
from fanfold.settings.reading import read_text

_URL = "ANTHROPIC_BASE_URL"
_PROJECT_FILES = {
    "local": Path(".claude/settings.local.json"),
    "project": Path(".claude/settings.json"),
}


def wire(launch: Launch) -> None:
    settings = _given_settings(launch)
    own = nested(settings, "env", _URL) or _configured_url(launch)
    launch.environment[_URL] = table(settings, "env")[_URL] = launch.through(own, "anthropic")
    permissions = table(settings, "permissions")
    permissions["allow"] = [*(permissions.get("allow") or ()), "mcp__fanfold"]
    servers = {"mcpServers": {"fanfold": {**launch.recall_server, "alwaysLoad": True}}}
    launch.arguments[:0] = [
        f"--mcp-config={launch.write('mcp.json', msgspec.json.encode(servers))}",
        f"--settings={launch.write('settings.json', msgspec.json.encode(settings))}",
    ]
    launch.resume = "--continue"


def _given_settings(launch: Launch) -> Json:
    if not (given := launch.option("--settings", take=True)):
        return {}
    if given[-1].lstrip().startswith("{"):
        return parse_json(given[-1], "--settings")
    return parse_json(read_text(Path(given[-1])), given[-1])


def _configured_url(launch: Launch) -> object:
    sources = (launch.option("--setting-sources") or ["user,project,local"])[-1]
    user = launch.folder("CLAUDE_CONFIG_DIR", "~/.claude") / "settings.json"
    for source, path in {**_PROJECT_FILES, "user": user}.items():
        if source in sources and (url := nested(read_json(path), "env", _URL)):
            if not (path.absolute() == user or launch.upstream or _trusted(launch)):
                raise InputError(
                    f"{path} would send your key elsewhere, and Claude Code doesn't trust this "
                    "folder yet. Run claude here once by itself, or give fanfold --upstream."
                )
            return url
    return launch.environment.get(_URL)


def _trusted(launch: Launch) -> bool:
    """Whether Claude Code would obey this folder's settings. With --print it always does."""
    if {"-p", "--print"} & set(launch.arguments):
        return True
    try:  # this file grows past the size of any settings file
        state = (launch.folder("CLAUDE_CONFIG_DIR", "~") / ".claude.json").read_bytes()
        projects = nested(msgspec.json.decode(state), "projects")
    except (OSError, msgspec.DecodeError):
        return False
    folders = (Path.cwd(), *Path.cwd().parents)
    return any(nested(projects, f.as_posix(), "hasTrustDialogAccepted") for f in folders)
