"""How many tokens a model takes in, and who says so."""

import re
from collections.abc import Iterator
from functools import lru_cache

import msgspec

from fanfold.models.names import canonical, own_settings, same_model
from fanfold.models.table import find_row
from fanfold.models.traits import claude_release
from fanfold.settings import Settings

DEFAULT_WINDOW = 128_000
LARGEST_USUAL_WINDOW = 1_048_576
_ROLES = ("lead", "worker", "planner")

# For releases newer than the table. The first match wins.
_FAMILIES = (
    (r"gpt-[5-9].*-chat", 128_000),
    (r"gpt-[5-9].*-(mini|nano|codex)", 272_000),
    (r"gpt-(5-[4-9]\b|[6-9]\b)", 922_000),
    (r"gpt-5\b", 272_000),
    (r"gpt-4-1\b", 1_047_576),
    (r"o[1-9]\b", 200_000),
    (r"gemini-[2-9]\b", 1_048_576),
    (r"mistral-[5-9]-", 1_048_576),
    (r"deepseek-v[4-9]\b", 1_000_000),
)


class Window(msgspec.Struct, frozen=True):
    tokens: int
    source: str
    notice: str | None = None  # something that the user should be told, once
    guessed: bool = False


def find_window(
    model: str, settings: Settings, reported: int | None = None, assumed: bool = False
) -> Window:
    """A model's window. `reported` is a local server's, `assumed` if it can't tell yet."""
    chosen = _chosen(model, settings)
    window = chosen or _known(model)
    if reported and not (chosen and chosen.tokens <= reported):
        window = _reported(model, reported, assumed, window)
    if settings.context_cap and settings.context_cap < window.tokens:
        return Window(settings.context_cap, _credit("context_cap", settings))
    return window


def _chosen(model: str, settings: Settings) -> Window | None:
    """The limit from the strongest source; within one source, the most specific."""
    roles = settings.lead_model or settings.worker_model or settings.planner_model
    if not (settings.context_limit or settings.models or roles):
        return None
    names = [name for name in _limit_names(model, settings) if settings.value(name)]
    if not names:
        return None
    name = max(names, key=lambda name: settings.origin(name).layer)
    return Window(settings.value(name), _credit(name, settings))


def _limit_names(model: str, settings: Settings) -> Iterator[str]:
    roles = {role: named for role in _ROLES if (named := getattr(settings, f"{role}_model"))}
    for role in sorted(roles, key=lambda role: roles[role] != model):
        if same_model(roles[role], model):
            yield f"{role}_context_limit"
    for name, _ in own_settings(model, settings):
        yield f"models.{name}.context_limit"
    yield "context_limit"


def _credit(name: str, settings: Settings) -> str:
    return f"{name}, from {settings.source(name)}"


@lru_cache(maxsize=256)
def _known(model: str) -> Window:
    if (row := find_row(model)) and row.window:
        return Window(row.window, "bundled table")
    if tokens := _by_family(model):
        return Window(tokens, "bundled table, by family")
    return Window(DEFAULT_WINDOW, "default for unknown models", guessed=True)


def _by_family(model: str) -> int | None:
    if release := claude_release(model):
        return 1_000_000 if release.family and release.version >= (4, 6) else 200_000
    name = canonical(model).removeprefix("ft:")
    return next((tokens for pattern, tokens in _FAMILIES if re.match(pattern, name)), None)


def _reported(model: str, tokens: int, assumed: bool, otherwise: Window) -> Window:
    if assumed:
        notice = f"Assuming a window of {tokens:,} tokens for {model} until Ollama has loaded it."
        return Window(tokens, "assumed until the model is loaded", notice)
    if tokens == otherwise.tokens:
        return Window(tokens, "local server")
    notice = (
        f"The local server runs {model} with a window of {tokens:,} tokens; "
        f"using that instead of {otherwise.tokens:,} ({otherwise.source})."
    )
    return Window(tokens, "local server", notice)
