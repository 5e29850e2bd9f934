"""The providers' keys, which a shared server takes from its environment."""

import os
import re

from fanfold.settings import PROVIDERS, Settings


def provider_key(settings: Settings, base: str) -> str | None:
    variable = key_variable(settings, base)
    return variable and os.environ[variable].strip()


def key_variable(settings: Settings, base: str) -> str | None:
    """NAME_API_KEY for the upstream of that name. The default one is called `upstream`."""
    known = {**PROVIDERS, **settings.upstreams}
    names = [name for name, url in known.items() if _server(url) == _server(base)]
    variables = [re.sub(r"\W", "_", name).upper() + "_API_KEY" for name in names]
    if settings.upstream and _server(settings.upstream) == _server(base):
        variables.insert(0, settings.key_variable or "UPSTREAM_API_KEY")
    return next((name for name in variables if os.environ.get(name, "").strip()), None)


def _server(url: str) -> str:
    return url.rstrip("/").removesuffix("/v1")
