"""Prompts whose structure can be controlled (`Prompt`, `Composer`) and seen (`anatomy`)."""

from fanfold.dialects import ToolCall, ToolResult
from fanfold.prompts.canary import Canary
from fanfold.prompts.composer import Blocked, Composer
from fanfold.prompts.hooks import Hooks
from fanfold.prompts.prompt import Prompt, Section
from fanfold.prompts.target import Target

__all__ = [
    "Blocked",
    "Canary",
    "Composer",
    "Hooks",
    "Prompt",
    "Section",
    "Target",
    "ToolCall",
    "ToolResult",
]
