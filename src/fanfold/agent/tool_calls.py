"""Runs the tool calls of one reply."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from fanfold.agent.events import AgentEvent, ToolAsked, ToolEnded
from fanfold.agent.history import NOT_RUN, AgentHistory, call_of
from fanfold.agent.tools import Tool, ToolError
from fanfold.concurrency import off_loop
from fanfold.items import Part
from fanfold.prompts import Composer, ToolCall, ToolResult


@dataclass
class ToolRunner:
    """Checks and runs calls in order, and saves each result before the next call begins."""

    tools: Mapping[str, Tool]
    allowed: Sequence[str]  # patterns of the names that need no approval
    history: AgentHistory
    composer: Composer
    approve: Callable[[ToolCall], Awaitable[bool]]
    save: Callable[[], Awaitable[None]]
    emit: Callable[[AgentEvent], None]

    async def run(self, calls: list[Part], plan: bool) -> list[ToolResult]:
        start, results = len(self.history.entries), list[ToolResult]()

        async def save_results(*ended: ToolResult) -> None:
            results.extend(ended)
            del self.history.entries[start:]
            if len(results) == len(calls):
                self.history.add(self.composer.results(results))
            else:  # attachments may need a message of their own, which no result can follow
                self.history.add_results([one._replace(attachments=()) for one in results])
            await self.save()

        for at, part in enumerate(calls):
            self.emit(ToolAsked(call := call_of(part)))
            tool = None
            try:
                tool = await self._approved_tool(part, plan)
                result = await tool.call(call.id, call.arguments)
            except ToolError as error:
                result = ToolResult(call.id, str(error), failed=True)
            except BaseException:
                if not tool:  # else the call stays open, and its outcome is unknown
                    await save_results(*(ToolResult(left.id, NOT_RUN, True) for left in calls[at:]))
                raise
            await save_results(result)
            self.emit(ToolEnded(call, result))
        return results

    async def _approved_tool(self, part: Part, plan: bool) -> Tool:
        """Returns the tool that a call may run, or raises a `ToolError` for the model."""
        if plan:
            raise ToolError("No tool runs while a plan is being made.")
        if not isinstance(part.arguments(), dict):
            raise ToolError("The arguments are not a JSON object.")
        if not (tool := self.tools.get((call := call_of(part)).name)):
            raise ToolError(f"There is no tool {call.name}. There are: {', '.join(self.tools)}.")
        if refusal := await off_loop(self.composer.refusal, call):
            raise ToolError(refusal)
        allowed = any(fnmatchcase(call.name, pattern) for pattern in self.allowed)
        if not (tool.harmless or allowed or await self.approve(call)):
            raise ToolError("The user rejected this call, or was not there to allow it.")
        return tool
