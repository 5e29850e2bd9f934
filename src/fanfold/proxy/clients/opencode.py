"""Points opencode at the proxy.

It merges settings from many places, so it is asked for the result.
"""

import subprocess
from pathlib import Path

import msgspec

from fanfold.dialects import Json
from fanfold.dialects.values import nested
from fanfold.errors import InputError
from fanfold.models.client_limits import OPENCODE_RESERVE
from fanfold.plugins.files import opencode_plugin
from fanfold.proxy.clients.launch import RECALL_COMMAND, Launch, number, parse_json, table

_INLINE = "OPENCODE_CONFIG_CONTENT"


def configure(launch: Launch) -> None:
    inline = parse_json(launch.environment.get(_INLINE, ""), _INLINE)
    for name, provider in table(_resolved_config(launch), "provider").items():
        own = nested(provider, "options", "baseURL")
        if own and "***" not in str(own):  # it masks secrets, and then the URL is lost
            options = table(table(table(inline, "provider"), name), "options")
            options["baseURL"] = launch.proxied_url(own, suffix="/v1")
        set_client_limits(launch, provider)
    # By variable: naming a provider in the settings would switch it on.
    for vendor in ("anthropic", "openai"):
        variable = f"{vendor.upper()}_BASE_URL"
        launch.environment[variable] = launch.proxied_url(
            launch.environment.get(variable), vendor, "/v1"
        )
    plugin = Path(launch.write("fanfold.js", opencode_plugin(launch.hookup).encode()))
    inline["plugin"] = [*(inline.get("plugin") or ()), plugin.as_uri()]
    server = {"type": "local", "command": RECALL_COMMAND, "environment": launch.recall_variables}
    table(inline, "mcp")["fanfold"] = server
    launch.environment[_INLINE] = msgspec.json.encode(inline).decode()
    launch.resume = "--continue"


def set_client_limits(launch: Launch, provider: Json) -> None:
    for name, model in table(provider, "models").items():
        window, reply = (number(nested(model, "limit", kind)) for kind in ("context", "output"))
        reserve = min(reply or OPENCODE_RESERVE, OPENCODE_RESERVE)
        launch.set_client_limit(window - reserve, str(nested(model, "id") or name))


def _resolved_config(launch: Launch) -> Json:
    # Into a file: it cuts long output short when that goes to a pipe.
    with (launch.scratch / "resolved.json").open("w+", encoding="utf-8") as output:
        done = subprocess.run(
            [launch.program, "debug", "config"],
            env=launch.environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.DEVNULL,
        )
        if done.returncode:
            raise InputError("opencode can't read its settings: see `opencode debug config`")
        output.seek(0)
        return parse_json(output.read(), "what `opencode debug config` prints")
