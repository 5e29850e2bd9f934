"""Builds the fields of the agent's request, other than its messages."""

import re
from collections.abc import Iterable

from fanfold.agent.tools import Tool
from fanfold.dialects import DIALECTS, Json
from fanfold.dialects.base import TurnOptions
from fanfold.models.names import canonical
from fanfold.models.traits import claude_release
from fanfold.models.windows import find_window
from fanfold.prompts import Target
from fanfold.settings import Settings

_LONGEST_REPLY = 16_000  # tokens, where the dialect insists on a cap


def request_fields(
    target: Target, settings: Settings, tools: Iterable[Tool], may_call: bool
) -> Json:
    model, dialect = target.model, DIALECTS[target.dialect]
    claude = claude_release(model)
    longest = 4_096 if claude and claude.version < (3, 7) else _LONGEST_REPLY
    options = TurnOptions(
        tools=[dialect.tool_declaration(t.name, t.description, t.schema) for t in tools],
        may_call=may_call,
        asks_usage=not settings.enabled,  # else the engine asks for it
        max_tokens=max(1, min(longest, find_window(model, settings).tokens // 8)),
        marks_cache=bool(claude),
        encrypts_reasoning=bool(re.match(r"gpt-[5-9]|o\d", canonical(model))),
    )
    return dialect.turn_fields(options)
