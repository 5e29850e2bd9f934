"""What the tests share: a strict scripted provider, a client for it, and ways to start fanfold."""

from support.conversation import Conversation
from support.doors import Process, Result, wait_for
from support.provider import Provider, Request
from support.replies import Call, Gate, Raw, Reply, Usage, error, overflow
from support.text import count, png, prose
from support.wire import DIALECTS, MODELS, PATHS

__all__ = [
    "DIALECTS",
    "MODELS",
    "PATHS",
    "Call",
    "Conversation",
    "Gate",
    "Process",
    "Provider",
    "Raw",
    "Reply",
    "Request",
    "Result",
    "Usage",
    "count",
    "error",
    "overflow",
    "png",
    "prose",
    "wait_for",
]
