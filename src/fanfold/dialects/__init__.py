"""The providers' APIs, one `Dialect` each, and their registry."""

from collections.abc import Mapping
from typing import Any

from fanfold.dialects.base import Dialect, Endpoint, ToolCall, ToolResult
from fanfold.dialects.chat import OPENAI, OPENROUTER, Chat
from fanfold.dialects.gemini import Gemini
from fanfold.dialects.messages import ANTHROPIC, Messages
from fanfold.dialects.ollama import Ollama
from fanfold.dialects.responses import Responses
from fanfold.dialects.values import Json

__all__ = [
    "CHAT",
    "DIALECTS",
    "GEMINI",
    "MESSAGES",
    "OLLAMA",
    "RESPONSES",
    "Dialect",
    "Endpoint",
    "Json",
    "ToolCall",
    "ToolResult",
]

CHAT, GEMINI, MESSAGES, OLLAMA, RESPONSES = Chat(), Gemini(), Messages(), Ollama(), Responses()
# In the order in which they get to recognise a message: Ollama's would pass for Chat's.
DIALECTS: dict[str, Dialect] = {d.name: d for d in (OLLAMA, CHAT, MESSAGES, RESPONSES, GEMINI)}

DEFAULT_DIALECT: Dialect = CHAT
# Those that a setting may name, for fanfold's own calls.
DialectName = str
DIALECT_NAMES = tuple(name for name, d in DIALECTS.items() if not d.substitute)
HISTORY_FIELDS = tuple(dict.fromkeys(d.history_field for d in DIALECTS.values()))
PROMPT_FIELDS = tuple(dict.fromkeys(f for d in DIALECTS.values() for f in d.prompt_fields))
# In the order in which their keys are looked for.
HOSTED_PROVIDERS = {
    provider.name: provider
    for provider in (ANTHROPIC, OPENAI, OPENROUTER, *(d.provider for d in DIALECTS.values()))
    if provider
}


def find_endpoint(method: str, path: str) -> Endpoint | None:
    """Returns the endpoint at a URL's path, if requests to it carry a history."""
    found = (dialect.endpoint(path) for dialect in DIALECTS.values() if method == "POST")
    return next(filter(None, found), None)


def dialect_of_request(fields: Mapping[str, Any]) -> Dialect | None:
    """Returns the dialect that a request's field names show, if they show one."""
    return next((d for d in DIALECTS.values() if d.recognises_request(fields)), None)


def dialect_of_url(url: str) -> Dialect | None:
    """Returns the dialect in whose path a configured address ends, if any."""
    return next((DIALECTS[n] for n in DIALECT_NAMES if url.endswith(DIALECTS[n].path)), None)


def dialect_of_provider(provider: str | None, newest: bool = False) -> Dialect:
    """Returns a provider's first API, which its gateways speak too, or else its `newest`."""
    own = [d for d in DIALECTS.values() if d.provider and d.provider.name == provider]
    return own[-1 if newest else 0] if own else DEFAULT_DIALECT
