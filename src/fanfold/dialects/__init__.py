"""The wire formats: raw JSON to items and back, usage, streams and overflow errors."""

from fanfold.dialects.base import Dialect, Json
from fanfold.dialects.chat import Chat
from fanfold.dialects.messages import Messages
from fanfold.dialects.responses import Responses

CHAT, MESSAGES, RESPONSES = Chat(), Messages(), Responses()
DIALECTS: dict[str, Dialect] = {dialect.name: dialect for dialect in (CHAT, MESSAGES, RESPONSES)}

__all__ = ["CHAT", "DIALECTS", "MESSAGES", "RESPONSES", "Dialect", "Json"]
