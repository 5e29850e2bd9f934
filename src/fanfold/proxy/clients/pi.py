"""Points pi at the proxy with an extension, whose base URLs override those in models.json."""

import json
from pathlib import Path
from typing import Any

from fanfold.dialects.values import blocks_of, nested
from fanfold.models.client_limits import PI_RESERVE
from fanfold.proxy.clients.launch import Launch, number, read_json, table

_BUILT_IN = {"anthropic": "", "openai": "/v1"}  # and how their base URLs end
_OPENAI = "https://api.openai.com/v1"
_OWN_MODELS_WINDOW = 128_000  # unless models.json gives one


def configure(launch: Launch) -> None:
    folder = launch.folder("PI_CODING_AGENT_DIR", "~/.pi/agent")
    providers = table(read_json(folder / "models.json"), "providers")
    calls = [("registerMcpServer", "fanfold", {**launch.recall_server, "exposure": "direct"})]
    for name in _BUILT_IN | providers:
        own = nested(providers, name, "baseUrl")
        if not (own or name in _BUILT_IN):
            continue
        if reason := not launch.upstream and _redirect_problem(
            launch, folder, name, providers.get(name)
        ):
            launch.notes.append(f"pi's provider {name} is not folded: {reason}.")
            continue
        url = launch.proxied_url(own, name, _BUILT_IN.get(name, "/v1"), recognisable=True)
        calls.append(("registerProvider", name, {"baseUrl": url}))
        _set_client_limits(launch, folder, providers.get(name))
    body = "".join(f"pi.{call}(...{json.dumps(arguments)});\n" for call, *arguments in calls)
    extension = f"export default (pi) => {{\n{body}}};\n"
    launch.arguments[:0] = ["--extension", launch.write("fanfold.js", extension.encode())]
    launch.resume = "--continue"


def _redirect_problem(launch: Launch, folder: Path, name: str, provider: Any) -> str:
    """What would break if this provider were redirected."""
    own = nested(provider, "baseUrl")
    if any(nested(m, "baseUrl") not in (None, own) for m in blocks_of(nested(provider, "models"))):
        return "one of its models has a base URL of its own"
    if name == "openai" and own in (None, _OPENAI) and _signed_in(launch, folder):
        return "Sign in with ChatGPT works only at OpenAI's own address"
    return ""


def _signed_in(launch: Launch, folder: Path) -> bool:
    stored = read_json(folder / "auth.json").get("openai")
    if nested(stored, "type") == "oauth":
        return True
    keys = (*launch.option("--api-key"), nested(stored, "key"))
    key = next(filter(None, keys), None) or launch.environment.get("OPENAI_API_KEY")
    return str(key).startswith("eyJ")  # a token, given in place of a key


def _set_client_limits(launch: Launch, folder: Path, provider: Any) -> None:
    reserve = nested(read_json(folder / "settings.json"), "compaction", "reserveTokens")
    windows = {
        str(nested(model, "id")): nested(model, "contextWindow") or _OWN_MODELS_WINDOW
        for model in blocks_of(nested(provider, "models"))
    }
    if isinstance(overrides := nested(provider, "modelOverrides"), dict):
        windows |= {model: nested(own, "contextWindow") for model, own in overrides.items()}
    for model, window in windows.items():
        launch.set_client_limit(number(window) - (number(reserve) or PI_RESERVE), model)
