"""The agent loop: call the model, run its tools, save each message, and repeat."""

import asyncio
import os
import secrets
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import partial
from typing import Any, Self

import msgspec

from fanfold.agent.calling import ModelCaller, run_to_completion
from fanfold.agent.connection import Connection
from fanfold.agent.events import (
    AgentEvent,
    Calling,
    Measured,
    Replied,
    ToolAsked,
    ToolEnded,
    TurnOutcome,
)
from fanfold.agent.failures import ProviderError
from fanfold.agent.fields import request_fields
from fanfold.agent.history import NOT_RUN, AgentHistory, call_of, words_of
from fanfold.agent.questions import Questions, Unattended
from fanfold.agent.roles import ModelRoles
from fanfold.agent.streamed_text import StreamedText
from fanfold.agent.tools import Tool, ToolError
from fanfold.archive.records import Gauge
from fanfold.concurrency import off_loop
from fanfold.costs.accounts import Account
from fanfold.dialects import DIALECTS, Json
from fanfold.dialects.request import Request
from fanfold.engine import Compaction, Context
from fanfold.errors import ArchiveError, InputError
from fanfold.events import Event, Notice
from fanfold.items import Part
from fanfold.prompts import Canary, Composer, Hooks, Prompt, Target, ToolResult
from fanfold.recall import tool as recall_tool
from fanfold.settings import Settings, override
from fanfold.upstream import LOCAL_OWNER

_PLAN = "Make a plan for this, step by step, and ask about what is unclear. Call no tools yet."


class Agent:
    """Runs one conversation, a turn at a time. Cancel a turn's task to stop it: nothing is lost.

    `listener` is called on the event loop. `instructions` is a `Prompt`, or text to be followed.
    `folder` is the working directory that the model is told of; empty tells none.
    `accounts` pay for its calls besides the owner's own.
    """

    def __init__(
        self,
        context: Context,
        *,
        instructions: Prompt | str = "",
        owner: str = LOCAL_OWNER,
        settings: Settings | None = None,
        connection: Connection | None = None,
        tools: Sequence[Tool] = (),
        hooks: Hooks | None = None,
        questions: Questions | None = None,
        listener: Callable[[AgentEvent], object] | None = None,
        accounts: tuple[Account, ...] = (),
        folder: str | os.PathLike[str] = "",
    ) -> None:
        self.context, self.owner, self.folder = context, owner, folder
        self.settings = settings or context.settings
        self.questions = questions or Unattended()
        self.listener = listener
        self.connection = connection  # found at the first turn, if not given
        self.conversation: str | None = None  # its id, from the first message on
        self.history = AgentHistory(context, owner, self.settings)
        about = recall_tool.NAME, recall_tool.DESCRIPTION, recall_tool.schema()
        self.tools = {tool.name: tool for tool in (*tools, Tool(*about, self._recall, True))}
        self._prompt = _prompt_of(instructions, self.settings)
        self._hooks = hooks or Hooks.from_settings(self.settings)
        self._caller = ModelCaller(context, owner, self.settings, accounts)
        self._roles = ModelRoles(self.settings)
        self._composer: Composer | None = None
        self._folds = 0  # before the composer was made
        self._model = ""  # of the latest call
        self._without_tools: set[str] = set()
        self._loop: asyncio.AbstractEventLoop | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        await self._caller.aclose()

    async def resume(self, which: str) -> None:
        """Loads a stored conversation, named by its id, a prefix of that, or `last`."""
        context = self.context
        found = await off_loop(context.conversation, which, owner=self.owner)
        request = await off_loop(context.history, found.id, owner=self.owner)
        dialect = DIALECTS[found.dialect].substitute or found.dialect
        await off_loop(self.history.load, request, dialect)
        if not self.connection:
            usable = found.upstream and "***" not in found.upstream
            earlier = Connection(found.upstream, dialect, None, found.model) if usable else None
            model = self.settings.model or ("" if self.settings.worker_model else found.model)
            self.connection = Connection.find(self.settings, model, earlier)
        self.conversation = found.id
        self._folds = len(await off_loop(context.folds, found.id, owner=self.owner))
        replies = sum(item.role == "assistant" for item in self.history.items())
        self._roles = ModelRoles(self.settings, replies)

    async def send(self, text: str, *, plan: bool = False) -> TurnOutcome:
        """Runs a user's turn to its end. With `plan`, the planner answers and runs no tool."""
        if not text.strip():
            raise InputError("there is nothing to send: the message is empty")
        composer, model = await self._begin(plan)
        # Two chats that open with the same words in the same minute are still two.
        facts = {} if self.history.entries else {"chat": secrets.token_hex(4)}
        await self._set_target(composer, model)
        message = await off_loop(
            composer.user, text, folder=self.folder, facts=facts, note=_PLAN * plan
        )
        self.history.add([message])
        await self._save()
        return await self._run(composer, plan)

    async def carry_on(self) -> TurnOutcome:
        """Finishes a turn that a crash, an error or `max_turns` interrupted, if there is one."""
        if not self.history.entries:
            raise InputError("there is no turn to carry on with")
        composer, _ = await self._begin(plan=False)
        if (last := self.history.item(-1)).role == "assistant":
            return TurnOutcome("done", words_of([last]))
        return await self._run(composer, plan=False)

    async def connect(self) -> Connection:
        """Chooses the provider and the model. A turn does this by itself."""
        connection = self.connection or Connection.find(self.settings)
        if not connection.model:
            listed = await self._caller.first_model(connection)
            connection = msgspec.structs.replace(connection, model=listed)
        self.connection = connection
        return connection

    async def use_model(self, model: str) -> None:
        """Uses this model for every later call, whatever the roles. A smaller window may fold."""
        connection = self.connection or Connection.find(self.settings, model)
        moved = Connection.find(self.settings, model, connection)
        same = moved.base == connection.base
        self.connection = msgspec.structs.replace(connection, model=model) if same else moved
        self._roles = ModelRoles(override(self.settings, lead_model="", worker_model=""))
        self._model = ""

    async def compact(self, focus: str = "") -> Compaction | None:
        """Folds now, with a narrative from the agent's own model. None if that frees nothing."""
        await self._begin(plan=False)
        assert self.connection
        upstream, cancelled = self._caller.upstream(self.connection), threading.Event()
        compact = partial(
            self.context.compact,
            self._id(),
            focus,
            owner=self.owner,
            upstream=upstream,
            listener=self._emit,
            cancelled=cancelled,
        )
        return await run_to_completion(cancelled.set, compact)

    async def measure(self) -> Measured:
        """Measures the view that the next call will get, with any pending order applied."""
        view = await off_loop(self.context.preview, self._id(), owner=self.owner)
        return await off_loop(self._measure_gauge, view.gauge)

    # The loop

    async def _begin(self, plan: bool) -> tuple[Composer, str]:
        """Connects, closes any open tool calls, and returns the composer and the first model."""
        self._loop = asyncio.get_running_loop()
        connection = await self.connect()
        self.history.add(DIALECTS[self.history.dialect].result_messages(self.history.unanswered()))
        self.history.translate(connection.dialect)
        _, model = self._roles.peek(connection.model, plan)
        if not self._composer:
            self._composer = await off_loop(
                Composer,
                self._prompt,
                Target.of(model, connection.dialect),
                prefill=self.settings.prefill,
                hooks=self._hooks,
                report=self._emit,
            )
            self._composer.folds = self._folds
        return self._composer, model

    async def _set_target(self, composer: Composer, model: str) -> None:
        assert self.connection
        if model != self._model:
            upstream = self._caller.upstream(self.connection)
            server = await off_loop(self.context.local_server, upstream, model)
            composer.target = Target.of(
                model, self.connection.dialect, server.kind if server else None
            )
            self._model = model

    async def _run(self, composer: Composer, plan: bool) -> TurnOutcome:
        assert self.connection
        left, text = self.settings.max_turns, ""
        while left or await self.questions.go_on(self.settings.max_turns):
            left = (left or self.settings.max_turns) - 1
            role, model = self._roles.take(self.connection.model, plan)
            await self._set_target(composer, model)
            self._emit(Calling(model, role))
            try:
                text, calls = await self._reply(composer, plan)
            except ProviderError:
                self._roles.record(role, failed=True)
                raise
            results = await self._run_tools(composer, calls, plan) if calls else []
            self._roles.record(role, failed=any(result.failed for result in results))
            if self.listener and self.history.view:
                self._emit(await off_loop(self._measure_gauge, self.history.view.gauge))
            if not calls:
                return TurnOutcome("done", text)
        return TurnOutcome("max_turns", text)

    async def _reply(self, composer: Composer, plan: bool) -> tuple[str, list[Part]]:
        """Gets a reply and returns its text and calls. Streamed text is saved however it ends."""
        streamed, dialect = StreamedText(composer.opening, self._emit), self.history.dialect
        try:
            messages = await self._call(composer, plan, streamed.add)
        except BaseException:
            composer.opening = ""
            if streamed.text.strip():
                self.history.add(DIALECTS[dialect].assistant_messages(streamed.text, []))
                await self._save()
                self._emit(Replied(streamed.text))
            raise
        start, seeded = len(self.history.entries), bool(composer.opening)
        self.history.add(messages)
        items = [self.history.item(at) for at in range(start, len(self.history.entries))]
        calls = [part for item in items for part in item.parts if part.kind == "call"]
        text = composer.reply(words_of(items) or streamed.text)
        if seeded:
            del self.history.entries[start:]
            self.history.add(DIALECTS[dialect].assistant_messages(text, list(map(call_of, calls))))
        streamed.finish(text)
        await self._save()
        self._emit(Replied(text))
        if not (text.strip() or calls):
            self._emit(Notice("The model's reply was empty."))
        return text, calls

    async def _call(
        self, composer: Composer, plan: bool, on_text: Callable[[str], None]
    ) -> list[Json]:
        assert self.connection

        def on_event(event: Event) -> None:
            composer.hear(event)
            self._emit(event)

        body = composer.seed(self._body(composer, plan))
        try:
            stream = await self._caller.call(
                self.connection, body, on_text, on_event, self.questions
            )
        except ProviderError as error:
            if not error.refuses_tools or self._model in self._without_tools:
                raise
            self._without_tools.add(self._model)
            self._emit(Notice(f"{self._model} takes no tools, so it goes on without them."))
            return await self._call(composer, plan, on_text)
        if stream.cut_off:
            self._emit(Notice("The reply was cut off at the model's limit."))
        return stream.messages()

    def _body(self, composer: Composer, plan: bool = False) -> Json:
        tools = () if composer.target.model in self._without_tools else self.tools.values()
        fields = request_fields(composer.target, self.settings, tools, may_call=not plan)
        return composer.request(self.history.entries, **fields)

    async def _run_tools(
        self, composer: Composer, calls: list[Part], plan: bool
    ) -> list[ToolResult]:
        """Runs a reply's tool calls in order, and saves each result before the next begins."""
        start, results = len(self.history.entries), list[ToolResult]()

        async def save_results(*ended: ToolResult) -> None:
            results.extend(ended)
            del self.history.entries[start:]
            if len(results) == len(calls):
                self.history.add(composer.results(results))
            else:
                self.history.add(DIALECTS[self.history.dialect].result_messages(results))
            await self._save()

        for at, part in enumerate(calls):
            self._emit(ToolAsked(call := call_of(part)))
            tool = None
            try:
                tool = await self._approved_tool(composer, part, plan)
                result = ToolResult(call.id, await tool.call(call.arguments))
            except ToolError as error:
                result = ToolResult(call.id, str(error), failed=True)
            except BaseException:
                if not tool:  # else the call stays open, and its outcome is unknown
                    await save_results(*(ToolResult(left.id, NOT_RUN, True) for left in calls[at:]))
                raise
            await save_results(result)
            self._emit(ToolEnded(call, result))
        return results

    async def _approved_tool(self, composer: Composer, part: Part, plan: bool) -> Tool:
        """Returns the tool that a call may run, or raises a `ToolError` for the model."""
        if plan:
            raise ToolError("No tool runs while a plan is being made.")
        if not isinstance(part.arguments(), dict):
            raise ToolError("The arguments are not a JSON object.")
        if not (tool := self.tools.get((call := call_of(part)).name)):
            raise ToolError(f"There is no tool {call.name}. There are: {', '.join(self.tools)}.")
        if refusal := await off_loop(composer.refusal, call):
            raise ToolError(refusal)
        allowed = any(fnmatchcase(call.name, pattern) for pattern in self.settings.allowed_tools)
        if not (tool.harmless or allowed or await self.questions.approve(call)):
            raise ToolError("The user rejected this call, or was not there to allow it.")
        return tool

    # Saving, recall and events

    async def _save(self) -> None:
        assert self._composer
        assert self.connection
        request = Request.of(self._body(self._composer), DIALECTS[self.history.dialect])
        upstream = self._caller.upstream(self.connection)
        saved = await run_to_completion(lambda: None, self.history.save, request, upstream)
        self.conversation = saved or self.conversation

    async def _recall(self, arguments: dict[str, Any]) -> str:
        assert self.history.view
        return await self.context.arecall(self.history.view, arguments)

    def _measure_gauge(self, gauge: Gauge) -> Measured:
        cost = ""
        with suppress(ArchiveError):
            if id := self.conversation:
                cost = self.context.totals([id])[id].cost_text
        return Measured(gauge.tokens, gauge.window, gauge.due, cost)

    def _id(self) -> str:
        if not self.conversation:
            raise InputError("there is no saved message yet")
        return self.conversation

    def _emit(self, event: AgentEvent) -> None:
        if self.listener and self._loop:
            try:
                here = asyncio.get_running_loop() is self._loop
            except RuntimeError:
                here = False
            if here:
                self.listener(event)
            elif not self._loop.is_closed():  # a background summary may outlive it
                self._loop.call_soon_threadsafe(self.listener, event)


def _prompt_of(instructions: Prompt | str, settings: Settings) -> Prompt:
    if isinstance(instructions, str):
        instructions = Prompt(layout=settings.layout).add("Instructions", instructions, rules=True)
    prompt = instructions.with_sections(instructions.sections)
    return prompt.add_canary(Canary.first_line(settings.canary)) if settings.canary else prompt
