"""The events that an agent emits, besides the engine's own."""

from typing import Literal

import msgspec

from fanfold.agent.unfinished import Ending
from fanfold.dialects import ToolCall, ToolResult
from fanfold.events import Event

Role = Literal["main", "lead", "worker", "planner"]


class _AgentEvent(msgspec.Struct, frozen=True, tag=str.lower, tag_field="kind"):
    """The base of an agent's events. Each is tagged with its class name."""


class Calling(_AgentEvent, frozen=True):
    """A model call is about to be made."""

    model: str
    role: Role


class Text(_AgentEvent, frozen=True):
    """The next piece of a reply."""

    text: str


class Silent(_AgentEvent, frozen=True):
    """The provider has sent nothing for a minute, or with `ended`, sends again."""

    ended: bool = False

    def __str__(self) -> str:
        return "" if self.ended else "The provider has sent nothing for over a minute."


class Replied(_AgentEvent, frozen=True):
    """A reply has ended and is saved, whole or as far as it got."""

    text: str
    unfinished: Ending | None = None


class ToolAsked(_AgentEvent, frozen=True):
    """The model has asked for a tool call."""

    call: ToolCall


class ToolEnded(_AgentEvent, frozen=True):
    """A tool call ran, failed or was refused, and its result is saved."""

    call: ToolCall
    result: ToolResult


class Measured(_AgentEvent, frozen=True):
    """The size of the view and the cost so far, for a gauge."""

    tokens: int
    window: int
    due: int  # where the next fold is; 0 if none is made before the window is full
    cost: str  # of the conversation so far, ready to show; empty with cost tracking off


AgentEvent = Event | Calling | Text | Silent | Replied | ToolAsked | ToolEnded | Measured


class TurnOutcome(msgspec.Struct, frozen=True):
    """How a turn ended. Unless it is done, `Agent.carry_on` continues it."""

    reason: Literal["done", "max_turns"] | Ending
    text: str  # the last reply
