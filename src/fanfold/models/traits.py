"""What a model's name says about its behaviour."""

import re
from functools import lru_cache
from typing import NamedTuple

_FAMILY = r"(?P<family>opus|sonnet|haiku|fable|mythos)"
_VERSION = r"(?P<major>\d{1,2})(?:[-._ ](?P<minor>\d))?(?!\d)"
_FAMILY_FIRST = re.compile(rf"{_FAMILY}[-._ ]?{_VERSION}")
_VERSION_FIRST = re.compile(rf"claude[-._ ]{_VERSION}[-._ ]{_FAMILY}")
_ADDS_TOOLS = re.compile(r":online\b|@preset/.*")
_HAS_TOOLS = re.compile(r"-search\b|deep-research|(?:^|/)(?:sonar|compound)\b")
_TAKES_PDFS = re.compile(r"claude|gemini|gpt-(?:4o|4\.[15]|[5-9])|\bo[134](?!-mini)\b|\bo4-mini")
_TAKES_IMAGES = re.compile(
    r"vision|vl\b|llava|pixtral|llama-?4|gemma-?(?:3(?![:-]1b|[:-]270m|n)|4)|grok-4|minicpm-v"
)


class Release(NamedTuple):
    family: str
    version: tuple[int, int]


@lru_cache(maxsize=256)
def claude_release(model: str) -> Release | None:
    """Which Claude this is, however a cloud or gateway spells it. None for other models.

    A Claude whose version can't be read is taken for one newer than all that are known.
    """
    name = model.lower()
    if match := _VERSION_FIRST.search(name) or _FAMILY_FIRST.search(name):
        return Release(match["family"], (int(match["major"]), int(match["minor"] or 0)))
    return Release("", (99, 0)) if "claude" in name else None


def binds_thinking(model: str) -> bool:
    """Whether thinking is signed against all that precedes it, so that a fold invalidates it.

    Only newer Claude models do. DeepSeek and Kimi refuse a tool call that has lost its thinking.
    """
    release = claude_release(model)
    return release is not None and release.version > (5, 0)


def keeps_old_thinking(model: str) -> bool:
    """False for a Claude that drops its thinking from the prompt when the user next speaks."""
    if not (release := claude_release(model)):
        return True
    return release.version >= ((4, 5) if release.family == "opus" else (4, 6))


def without_tools(model: str) -> str | None:
    """The model's name without a gateway's suffix that adds tools. None if it always has some."""
    name = _ADDS_TOOLS.sub("", model)
    return None if (model and not name) or _HAS_TOOLS.search(name.lower()) else name


def takes_media(model: str, media_type: str) -> bool:
    """Whether a model is known to take this kind of file. One that doesn't refuses the request."""
    name = model.lower()
    if media_type.startswith("image/"):
        return bool(_TAKES_PDFS.search(name) or _TAKES_IMAGES.search(name))
    return bool(_TAKES_PDFS.search(name)) if media_type == "application/pdf" else "gemini" in name
