"""pi. An extension's base URL beats the one in the user's models.json."""

import json

from fanfold.dialects.values import nested
from fanfold.proxy.clients.launch import Launch, read_json, table

_BUILT_IN = {"anthropic": "", "openai": "/v1"}  # and how their base URLs end


def wire(launch: Launch) -> None:
    folder = launch.folder("PI_CODING_AGENT_DIR", "~/.pi/agent")
    providers = table(read_json(folder / "models.json"), "providers")
    calls = [("registerMcpServer", "fanfold", {**launch.recall_server, "exposure": "direct"})]
    for name in _BUILT_IN | providers:
        if (own := nested(providers, name, "baseUrl")) or name in _BUILT_IN:
            url = launch.through(own, name, _BUILT_IN.get(name, "/v1"))
            calls.append(("registerProvider", name, {"baseUrl": url}))
    body = "".join(f"pi.{call}(...{json.dumps(arguments)});\n" for call, *arguments in calls)
    extension = f"export default (pi) => {{\n{body}}};\n"
    launch.arguments[:0] = ["--extension", launch.write("fanfold.js", extension.encode())]
    launch.resume = "--continue"
