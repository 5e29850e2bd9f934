"""Whom to talk to, in which dialect and with which key."""

import os
import re
from typing import Self

import msgspec

from fanfold.errors import InputError
from fanfold.settings import PROVIDERS, Layer, Settings, override
from fanfold.settings.schema import DialectName

HOW_TO_START = """\
there is no model to talk to. Do one of these:
  export ANTHROPIC_API_KEY=...     (or OPENAI_API_KEY, or OPENROUTER_API_KEY)
  fanfold chat --upstream ollama   (a local model, free: install Ollama, then `ollama pull qwen3`)
  fanfold chat --upstream URL      (llama.cpp, vLLM, LM Studio or any compatible server)"""

_USUAL_MODELS = {
    "anthropic": "claude-sonnet-5-6",
    "openai": "gpt-6.2-sol",
    "openrouter": "anthropic/claude-sonnet-5.6",
}
_MAKERS = {"anthropic": r"claude", "openai": r"gpt-(?!oss)|o\d", "openrouter": r"[\w.-]+/"}
_PATHS: dict[str, DialectName] = {
    "/chat/completions": "chat",
    "/responses": "responses",
    "/messages": "messages",
}


class Connection(msgspec.Struct, frozen=True):
    base: str
    dialect: DialectName = "chat"
    key: str | None = None
    model: str = ""  # empty: the first that the server lists

    def __repr__(self) -> str:
        return f"Connection({self.dialect}, {self.model})"

    @classmethod
    def find(cls, settings: Settings, model: str = "", earlier: Self | None = None) -> Self:
        """From the settings, else as `earlier`, else from the model's name and the keys at hand.

        A provider's usual key goes only to that provider, or where its base-URL variable points.
        """
        model = model or settings.model or settings.worker_model or settings.lead_model or ""
        base = settings.upstream or (settings.provider and _address(settings.provider))
        if not base and earlier and not _moves(earlier.base, model):
            base = earlier.base
            if settings.origin("key_variable").layer < Layer.GIVEN and not earlier.key:
                settings = override(settings, key_variable="")  # it was meant for someone else
        base = base or _by_keys(settings, model)
        named = next((path for path in _PATHS if base.endswith(path)), "")
        base = base.removesuffix(named)
        provider = _provider_at(base)
        if earlier and _same(base, earlier.base):
            usual, model = earlier.dialect, model or earlier.model
        elif provider == "anthropic":
            usual = "messages"
        else:
            usual = "responses" if _same(base, PROVIDERS["openai"]) else "chat"
        if provider and _same(base, PROVIDERS[provider]):
            model = model or _USUAL_MODELS[provider]
        dialect = settings.dialect or _PATHS.get(named, usual)
        return cls(base, dialect, _key(settings, base, provider), model)


def _variable(provider: str, suffix: str) -> str:
    return os.environ.get(f"{provider.upper()}_{suffix}", "").strip()


def _address(provider: str) -> str:
    return _variable(provider, "BASE_URL").rstrip("/") or PROVIDERS[provider]


def _same(one: str, other: str) -> bool:
    return one.rstrip("/").removesuffix("/v1") == other.rstrip("/").removesuffix("/v1")


def _provider_at(base: str) -> str | None:
    return next((n for n in _MAKERS if _same(base, PROVIDERS[n]) or _same(base, _address(n))), None)


def _maker(model: str) -> str | None:
    return next((name for name, pattern in _MAKERS.items() if re.match(pattern, model)), None)


def _moves(base: str, model: str) -> bool:
    """Whether this is another provider's model than the one whose own address `base` is."""
    at = next((name for name in _MAKERS if _same(base, PROVIDERS[name])), None)
    return bool(at and _maker(model) not in (None, at))


def _by_keys(settings: Settings, model: str) -> str:
    ready = [name for name in _MAKERS if _variable(name, "API_KEY") or _variable(name, "BASE_URL")]
    if not ready:
        raise InputError(HOW_TO_START)
    maker = _maker(model)
    gateways = [name for name in ready if _variable(name, "BASE_URL")]
    provider = maker if maker and (maker in ready or not gateways) else (gateways or ready)[0]
    if settings.offline and provider not in gateways:
        raise InputError(f"offline is set ({settings.source('offline')}), so name an upstream")
    return _address(provider)


def _key(settings: Settings, base: str, provider: str | None) -> str | None:
    variable = settings.key_variable or (provider and f"{provider.upper()}_API_KEY")
    key = os.environ.get(variable or "", "").strip()
    needed = settings.key_variable or (provider and _same(base, PROVIDERS[provider]))
    if needed and not key:
        raise InputError(f"{variable} is not set, and {base} needs a key")
    if not (key.isascii() and key.isprintable()):
        raise InputError(f"{variable} holds a character that no key has")
    return key or None
