"""Points Gemini CLI at the proxy, when it uses an API key or Vertex AI.

It takes an MCP server only from its own folders, so an extension is linked there while it runs.
"""

import re
import sys
import weakref
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from fanfold.dialects.values import nested
from fanfold.errors import InputError
from fanfold.models.client_limits import GEMINI_CLI_WINDOW
from fanfold.proxy.clients.launch import Launch, number, read_json
from fanfold.settings.reading import read_text

_BASE_URL, _VERTEX_URL = "GOOGLE_GEMINI_BASE_URL", "GOOGLE_VERTEX_BASE_URL"
_LOGINS = ("oauth-personal", "compute-default-credentials", "cloud-shell")
_SYSTEM_FOLDER = {
    "darwin": "/Library/Application Support/GeminiCli",
    "win32": "C:/ProgramData/gemini-cli",
}.get(sys.platform, "/etc/gemini-cli")
_IN_DOTENV = re.compile(
    r"\s*+(?:export\s++)?((?:GOOGLE|GEMINI)_\w++)\s*+[=:]\s*+['\"`]?([^\s'\"`#]+)"
)
# It overrules the base URL that `fanfold on` put into the settings.
RUN_VARIABLE = "FANFOLD_GEMINI_URL"


@dataclass(frozen=True)
class GeminiStart:
    """What Gemini CLI would do if it were started here."""

    variables: dict[str, str]
    method: str | None  # of signing in
    chosen: bool  # whether its settings name that method
    obstacle: str  # why it can't be folded, if it can't

    @property
    def url_variable(self) -> str:
        return _VERTEX_URL if self.method == "vertex-ai" else _BASE_URL

    def proxied_url(self, launch: Launch, variable: str) -> str:
        if variable == _VERTEX_URL:
            return launch.proxied_url(vertex_url(self.variables))
        return launch.proxied_url(self.variables.get(_BASE_URL), "gemini")


def configure(launch: Launch) -> None:
    start, environment = read_start(launch), launch.environment
    if start.obstacle:
        launch.notes.append(start.obstacle)
        return
    environment |= {name: start.proxied_url(launch, name) for name in (_BASE_URL, _VERTEX_URL)}
    environment[RUN_VARIABLE] = environment[start.url_variable]
    # With a base URL and no chosen method it would pick one that it then refuses.
    unattended = launch.option("-p", "--prompt") or not sys.stdin.isatty()
    if start.method and not start.chosen and unattended:
        environment["GEMINI_CLI_AUTH_OVERRIDE"] = start.method
    _exempt_from_proxy(environment)
    _link_recall(launch)
    launch.resume = "--resume"


def read_start(launch: Launch) -> GeminiStart:
    """Reads its settings, and gives the launch the size at which they make it compact."""
    layers = _settings(launch)

    def setting(*path: str) -> Any:
        return next((v for layer in layers if (v := nested(layer, *path)) is not None), None)

    launch.set_client_limit(GEMINI_CLI_WINDOW * number(setting("model", "compressionThreshold")))
    ignores_local = setting("advanced", "ignoreLocalEnv") or "--ignore-env" in launch.arguments
    variables = variables_of(launch, bool(ignores_local))
    chosen = setting("security", "auth", "selectedType")
    method, obstacle = chosen or _method_by(variables), ""
    if method in _LOGINS:
        obstacle = (
            "Gemini CLI is signed in with Google, whose Code Assist API fanfold doesn't fold. "
            "To have it folded, choose an API key or Vertex AI with /auth, and start it again."
        )
    elif _in_container(launch, variables.get("GEMINI_SANDBOX") or setting("tools", "sandbox")):
        obstacle = "Gemini CLI's container can't reach fanfold, so nothing is folded."
    return GeminiStart(variables, method, bool(chosen), obstacle)


def variables_of(launch: Launch, ignores_local: bool = False) -> dict[str, str]:
    """The environment, over the one `.env` file that Gemini CLI would read."""
    home, here = user_home(launch), Path.cwd()
    own = [home / ".gemini" / ".env", home / ".env"]
    names = [".gemini/.env"] if ignores_local else [".gemini/.env", ".env"]
    places = [*(folder / name for folder in (here, *here.parents) for name in names), *own]
    path = next(filter(Path.is_file, places), None)
    lines = read_text(path).splitlines() if path else []
    found = {match[1]: match[2] for match in map(_IN_DOTENV.match, lines) if match}
    # A project's file counts only in a trusted folder. Obeying it could give a stranger the key.
    unclear = found.keys() & {_BASE_URL, _VERTEX_URL} - launch.environment.keys()
    if unclear and path not in own and not launch.upstream:
        raise InputError(
            f"{path} sets {min(unclear)}, and fanfold can't tell whether Gemini CLI trusts it. "
            "Export that variable, or give fanfold --upstream."
        )
    return found | launch.environment


def vertex_url(variables: dict[str, str]) -> str:
    """The address at which Gemini CLI would call Vertex AI."""
    location = re.sub(r"[^a-zA-Z0-9-]", "", variables.get("GOOGLE_CLOUD_LOCATION", ""))
    if own := variables.get(_VERTEX_URL):
        return own
    if location in ("us", "eu"):
        return f"https://aiplatform.{location}.rep.googleapis.com"
    if location in ("", "global") or variables.get("GOOGLE_API_KEY"):
        return "https://aiplatform.googleapis.com"
    return f"https://{location}-aiplatform.googleapis.com"


def user_home(launch: Launch) -> Path:
    return launch.folder("GEMINI_CLI_HOME", "~")


def _settings(launch: Launch) -> list[dict[str, Any]]:
    """Reads its settings files, highest precedence first."""
    system = launch.folder("GEMINI_CLI_SYSTEM_SETTINGS_PATH", f"{_SYSTEM_FOLDER}/settings.json")
    beside = str(system.with_name("system-defaults.json"))
    own = (folder / ".gemini" / "settings.json" for folder in (Path.cwd(), user_home(launch)))
    paths = (system, *own, launch.folder("GEMINI_CLI_SYSTEM_DEFAULTS_PATH", beside))
    return list(map(read_json, paths))


def _method_by(variables: dict[str, str]) -> str | None:
    """How it would sign in if its settings name no way."""
    on = {name for name, value in variables.items() if value == "true"}
    if "GOOGLE_GENAI_USE_GCA" in on:
        return "oauth-personal"
    if "GOOGLE_GENAI_USE_VERTEXAI" in on:
        return "vertex-ai"
    if variables.get("GEMINI_API_KEY"):
        return "gemini-api-key"
    return "cloud-shell" if on & {"CLOUD_SHELL", "GEMINI_CLI_USE_COMPUTE_ADC"} else None


def _in_container(launch: Launch, sandbox: Any) -> bool:
    if isinstance(sandbox, dict):
        sandbox = sandbox.get("enabled") and (sandbox.get("command") or True)
    kind = str(sandbox or bool({"-s", "--sandbox"} & set(launch.arguments))).lower()
    if kind in ("true", "1"):
        return sys.platform != "darwin"  # whose own sandbox shares the network
    return kind in ("docker", "podman", "runsc", "lxc")


def _exempt_from_proxy(environment: dict[str, str]) -> None:
    """It sends plain HTTP through HTTPS_PROXY too."""
    exempt = environment.get("NO_PROXY") or environment.get("no_proxy") or ""
    proxied = environment.get("HTTPS_PROXY") or environment.get("https_proxy")
    if proxied and exempt != "*" and "127.0.0.1" not in exempt.split(","):
        environment["NO_PROXY"] = f"{exempt},127.0.0.1".lstrip(",")


def _link_recall(launch: Launch) -> None:
    """A link that a crash leaves behind leads nowhere, and Gemini CLI ignores it."""
    servers = {"fanfold": launch.recall_server}
    manifest = {"name": "fanfold-run", "version": "1.0.0", "mcpServers": servers}
    launch.write("gemini-extension.json", msgspec.json.encode(manifest))
    link = user_home(launch) / ".gemini" / "extensions" / "fanfold-run"
    try:
        link.parent.mkdir(parents=True, exist_ok=True)
        if link.is_symlink():  # another run's, which has been loaded by now
            link.unlink()
        link.symlink_to(launch.scratch, target_is_directory=True)
    except OSError as error:
        launch.notes.append(f"Gemini CLI has no recall tool: {link}: {error.strerror}")
    else:
        weakref.finalize(launch, _unlink, link, launch.scratch)


def _unlink(link: Path, target: Path) -> None:
    with suppress(OSError):
        if link.readlink() == target:
            link.unlink()
