"""What a request says besides its messages."""

import re
from collections.abc import Iterable

from fanfold.agent.tools import Tool
from fanfold.dialects import Json
from fanfold.dialects.tools import declaration
from fanfold.models.names import canonical
from fanfold.models.traits import claude_release
from fanfold.models.windows import find_window
from fanfold.prompts import Target
from fanfold.settings import Settings

_LONGEST_REPLY = 16_000  # tokens, where the dialect insists on a cap


def request_fields(
    target: Target, settings: Settings, tools: Iterable[Tool], may_call: bool
) -> Json:
    model, dialect = target.model, target.dialect
    fields: Json = {"stream": True}
    if declared := [declaration(dialect, t.name, t.description, t.schema) for t in tools]:
        fields["tools"] = declared
        if not may_call:
            fields["tool_choice"] = {"type": "none"} if dialect == "messages" else "none"
    if dialect == "chat" and not settings.enabled:  # else the engine asks for it
        fields["stream_options"] = {"include_usage": True}
    elif dialect == "responses":
        fields["store"] = False
        if re.match(r"gpt-[5-9]|o\d", canonical(model)):
            fields["include"] = ["reasoning.encrypted_content"]
    elif dialect == "messages":
        claude = claude_release(model)
        most = 4_096 if claude and claude.version < (3, 7) else _LONGEST_REPLY
        fields["max_tokens"] = max(1, min(most, find_window(model, settings).tokens // 8))
        if claude:
            fields["cache_control"] = {"type": "ephemeral"}
    return fields
