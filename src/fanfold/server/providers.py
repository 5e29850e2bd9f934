"""The providers' keys, which a shared server takes from its environment."""

from fanfold.settings import PROVIDERS, Settings
from fanfold.settings.providers import key_in, same_server, variable_of


def provider_key(settings: Settings, base: str) -> str | None:
    return key_in(key_variable(settings, base)) or None


def key_variable(settings: Settings, base: str) -> str | None:
    """NAME_API_KEY for the upstream of that name. The default one is called `upstream`."""
    known = {**PROVIDERS, **settings.upstreams}
    variables = [variable_of(name) for name, url in known.items() if same_server(url, base)]
    if settings.upstream and same_server(settings.upstream, base):
        variables.insert(0, settings.key_variable or variable_of("upstream"))
    return next(filter(key_in, variables), None)
