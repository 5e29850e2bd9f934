"""The cap that fanfold's own agent sets on a reply."""

import re

from fanfold.models.names import canonical
from fanfold.models.traits import claude_release
from fanfold.models.windows import find_window
from fanfold.settings import Settings

_USUAL, _SHORT = 16_000, 4_096  # tokens
_REFUSE_THE_USUAL = re.compile(r"gpt-4-(?:turbo|\d{4})|deepseek-chat|gemini-(?:1|2-0)")


def reply_cap(model: str, settings: Settings) -> int:
    claude = claude_release(model)
    short = claude.version < (3, 7) if claude else _REFUSE_THE_USUAL.match(canonical(model))
    return max(1, min(_SHORT if short else _USUAL, find_window(model, settings).tokens // 8))
