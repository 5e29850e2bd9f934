"""The wire formats: raw JSON to items and back, usage, streams and overflow errors."""

from fanfold.dialects.base import Dialect
from fanfold.dialects.chat import Chat
from fanfold.dialects.messages import Messages
from fanfold.dialects.ollama import Ollama
from fanfold.dialects.responses import Responses
from fanfold.dialects.values import Json

CHAT, MESSAGES, OLLAMA, RESPONSES = Chat(), Messages(), Ollama(), Responses()
# In the order in which they get to recognise a message: Ollama's would pass for Chat's.
DIALECTS: dict[str, Dialect] = {d.name: d for d in (OLLAMA, CHAT, MESSAGES, RESPONSES)}

__all__ = ["CHAT", "DIALECTS", "MESSAGES", "OLLAMA", "RESPONSES", "Dialect", "Json"]
