"""The providers' keys, which a team's server takes from its environment."""

import os
import re

from fanfold.settings import PROVIDERS, Settings


def provider_key(settings: Settings, base: str) -> str | None:
    """NAME_API_KEY for the upstream of that name, and UPSTREAM_API_KEY for the default one."""
    known = {**PROVIDERS, **settings.upstreams}
    names = [name for name, url in known.items() if _server(url) == _server(base)]
    if settings.upstream and _server(settings.upstream) == _server(base):
        names.insert(0, "upstream")
    variables = (re.sub(r"\W", "_", name).upper() + "_API_KEY" for name in names)
    return next(filter(None, (os.environ.get(name, "").strip() for name in variables)), None)


def _server(url: str) -> str:
    return url.rstrip("/").removesuffix("/v1")
