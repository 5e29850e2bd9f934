"""Builds the fields of the agent's request, other than its messages."""

import re
from collections.abc import Iterable

from fanfold.agent.tools import Tool
from fanfold.dialects import DIALECTS, Json
from fanfold.dialects.base import TurnOptions
from fanfold.models.names import canonical
from fanfold.models.reply_caps import reply_cap
from fanfold.models.traits import claude_release
from fanfold.prompts import Target
from fanfold.settings import Settings


def request_fields(
    target: Target, settings: Settings, tools: Iterable[Tool], may_call: bool
) -> Json:
    model, dialect = target.model, DIALECTS[target.dialect]
    options = TurnOptions(
        tools=[dialect.tool_declaration(t.name, t.description, t.schema) for t in tools],
        may_call=may_call,
        asks_usage=not settings.enabled,  # else the engine asks for it
        max_tokens=reply_cap(model, settings),
        marks_cache=bool(claude_release(model)),
        encrypts_reasoning=bool(re.match(r"gpt-[5-9]|o\d", canonical(model))),
    )
    return dialect.turn_fields(options)
