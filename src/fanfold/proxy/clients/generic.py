"""Points any other command at the proxy, by the variables that the SDKs and LiteLLM read."""

import re
from pathlib import Path

import platformdirs

from fanfold.errors import InputError
from fanfold.proxy.clients.launch import Launch
from fanfold.settings.reading import read_text

_VENDORS = {"openai": "/v1", "anthropic": ""}  # and how their base URLs end
_IN_DOTENV = re.compile(
    r"\s*+(?:export\s++)?((?:OPENAI|ANTHROPIC)_(?:BASE_URL|API_BASE))\s*+=\s*+['\"]?([^\s'\"]+)"
)


def configure(launch: Launch) -> None:
    # Our variable would beat the file's, and send its key to the vendor. Nor can the file be
    # obeyed, since the command may not be one that reads it.
    in_file = {} if launch.upstream else _dotenv(Path(".env"))
    for vendor, suffix in _VENDORS.items():
        names = [f"{vendor.upper()}_BASE_URL", f"{vendor.upper()}_API_BASE"]
        first = next(filter(None, map(launch.environment.get, names)), None)
        if not first and (unclear := in_file.keys() & names):
            raise InputError(
                f".env sets {min(unclear)}, and fanfold can't tell whether {launch.name} reads it. "
                "Export that variable, or give fanfold --upstream."
            )
        for name in names:
            own = launch.environment.get(name) or first
            launch.environment[name] = launch.proxied_url(own, vendor, suffix, recognisable=True)


def configure_mini(launch: Launch) -> None:
    """Configures mini-swe-agent, which also reads variables from a file of its own."""
    default = platformdirs.user_config_dir("mini-swe-agent")
    own = _dotenv(launch.folder("MSWEA_GLOBAL_CONFIG_DIR", default) / ".env")
    launch.environment = own | launch.environment
    configure(launch)


def _dotenv(path: Path) -> dict[str, str]:
    lines = read_text(path).splitlines() if path.is_file() else []
    return {match[1]: match[2] for match in map(_IN_DOTENV.match, lines) if match}
