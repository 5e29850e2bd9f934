"""Gives pi an extension that hands its requests to the proxy. Its base URLs stay as they are."""

from fanfold.dialects.values import blocks_of, nested
from fanfold.models.client_limits import PI_RESERVE
from fanfold.plugins.files import pi_extension
from fanfold.proxy.clients.launch import Launch, number, read_json, table

_OWN_MODELS_WINDOW = 128_000  # unless models.json gives one


def configure(launch: Launch) -> None:
    set_client_limits(launch)
    extension = pi_extension(launch.hookup)
    launch.arguments[:0] = ["--extension", launch.write("fanfold.js", extension.encode())]
    launch.resume = "--continue"


def set_client_limits(launch: Launch) -> None:
    folder = launch.folder("PI_CODING_AGENT_DIR", "~/.pi/agent")
    reserve = nested(read_json(folder / "settings.json"), "compaction", "reserveTokens")
    for provider in table(read_json(folder / "models.json"), "providers").values():
        windows = {
            str(nested(model, "id")): nested(model, "contextWindow") or _OWN_MODELS_WINDOW
            for model in blocks_of(nested(provider, "models"))
        }
        if isinstance(overrides := nested(provider, "modelOverrides"), dict):
            windows |= {model: nested(own, "contextWindow") for model, own in overrides.items()}
        for model, window in windows.items():
            launch.set_client_limit(number(window) - (number(reserve) or PI_RESERVE), model)
