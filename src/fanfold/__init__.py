"""Keeps long LLM conversations inside the context window."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fanfold.engine import Context, View
    from fanfold.errors import FanfoldError, InputError
    from fanfold.prompts import Composer, Prompt
    from fanfold.sdk.clients import async_http_client, http_client
    from fanfold.sdk.middleware import middleware
    from fanfold.sdk.tool import recall_function

__all__ = [
    "Composer",
    "Context",
    "FanfoldError",
    "InputError",
    "Prompt",
    "View",
    "async_http_client",
    "http_client",
    "middleware",
    "recall_function",
]

# Each name is imported when first used, so that `import fanfold` costs next to nothing.
_HOMES = {
    "Context": "engine",
    "View": "engine",
    "FanfoldError": "errors",
    "InputError": "errors",
    "Prompt": "prompts",
    "Composer": "prompts",
    "http_client": "sdk.clients",
    "async_http_client": "sdk.clients",
    "middleware": "sdk.middleware",
    "recall_function": "sdk.tool",
}

if not TYPE_CHECKING:  # or a type checker would accept every misspelt name

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'fanfold' has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"fanfold.{_HOMES[name]}"), name)
        return value


def __dir__() -> list[str]:
    return __all__
