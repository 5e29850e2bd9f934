"""One spelling for a model that providers, clouds and gateways each name their own way."""

import re
from fnmatch import fnmatchcase

from fanfold.settings import Settings
from fanfold.settings.schema import ModelSettings

_BEDROCK_VENDOR = re.compile(r"^(?:(?:us|us-gov|eu|apac|au|jp|ca|global)\.)?[a-z]{3,12}\.(?=[a-z])")
_BEDROCK_VERSION = re.compile(r"(?:-v\d|-\d)?:\d(?::\w{1,5})?$")
_ROUTE = re.compile(r"(?::(?:nitro|floor|online|thinking|exacto|beta)|@default|\[1m\])$")
_SNAPSHOT = re.compile(r"-(?:20\d\d-?\d\d-?\d\d|latest|00\d)$")


def canonical(model: str) -> str:
    """`us.anthropic.claude-opus-4-6-v1` and `anthropic/claude-opus-4.6` are `claude-opus-4-6`."""
    name = _ROUTE.sub("", model.strip().lower().rpartition("/")[2][:200])
    name, on_bedrock = _BEDROCK_VENDOR.subn("", name)
    if on_bedrock:
        name = _BEDROCK_VERSION.sub("", name).removesuffix("-v1")
    if name.startswith("ft:"):  # a fine-tune: ft:BASE:organisation:suffix:id
        name = ":".join(name.split(":")[:2])
    return re.sub(r"[.@_ ]", "-", name)


def spellings(model: str) -> tuple[str, str]:
    """The names to look a model up by: its own, then that of its line without the date."""
    name = canonical(model)
    return name, _SNAPSHOT.sub("", name)


def same_model(setting: str, model: str) -> bool:
    """Whether a model is the one that a setting names. An undated name covers its snapshots."""
    return canonical(setting) in spellings(model)


def is_ollama_cloud(model: str) -> bool:
    """Ollama relays these to its own paid service."""
    return model.lower().endswith(("-cloud", ":cloud"))


def own_settings(model: str, settings: Settings) -> list[tuple[str, ModelSettings]]:
    """The `[models."NAME"]` tables that apply: the exact name, other spellings, then patterns."""
    ranked = []
    for name, table in settings.models.items():
        if "*" not in name:
            rank = 0 if name == model else 1 if same_model(name, model) else None
        else:
            names = (model.lower(), model.lower().rpartition("/")[2], canonical(model))
            rank = 2 if any(fnmatchcase(each, name.lower()) for each in names) else None
        if rank is not None:
            ranked.append((rank, -len(name), name, table))
    return [(name, table) for _, _, name, table in sorted(ranked)]
