"""The agent loop: call the model, run its tools, save each message, and repeat."""

import asyncio
import os
import secrets
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Self

import msgspec

from fanfold.agent.calling import CallHooks, ModelCaller, run_to_completion
from fanfold.agent.connection import Connection
from fanfold.agent.drafts import DraftCheckpoint, book_crashed_call
from fanfold.agent.events import (
    AgentEvent,
    Calling,
    Measured,
    Replied,
    Silent,
    Text,
    TurnOutcome,
)
from fanfold.agent.failures import ProviderError
from fanfold.agent.fields import request_fields
from fanfold.agent.history import AgentHistory, call_of, words_of
from fanfold.agent.questions import Questions, Unattended
from fanfold.agent.roles import ModelRoles
from fanfold.agent.streamed_text import StreamedText
from fanfold.agent.tool_calls import ToolRunner
from fanfold.agent.tools import Tool
from fanfold.agent.turn_state import count_replies, is_finished, since_user_spoke
from fanfold.agent.unfinished import Ending, answer_so_far, ending_of, instruction_after, marked
from fanfold.archive.drafts import read_draft
from fanfold.archive.records import Gauge
from fanfold.concurrency import off_loop
from fanfold.costs.accounts import Account
from fanfold.dialects import DIALECTS, Json
from fanfold.dialects.request import Request
from fanfold.dialects.streaming import Assembler
from fanfold.engine import Compaction, Context
from fanfold.errors import ArchiveError, InputError
from fanfold.events import Event, Notice
from fanfold.items import Part
from fanfold.models.traits import takes_media
from fanfold.prompts import Canary, Composer, Hooks, Prompt, Target, ToolCall
from fanfold.recall import tool as recall_tool
from fanfold.recall.pages import RecallPage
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
        self._roles = ModelRoles(self.settings, count_replies(self.history.items()))
        if draft := await off_loop(context.read, lambda db: read_draft(db, found.id)):
            self.history.recover(draft)
            if draft.call:
                await off_loop(book_crashed_call, context.archive, found.id, draft.call)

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

    async def carry_on(self, *, whole: bool = False) -> TurnOutcome:
        """Finishes the last turn, if it is unfinished.

        A cut reply goes on where it ended. With `whole`, the outcome has all of the answer.
        """
        if not self.history.entries:
            raise InputError("there is no turn to carry on with")
        composer, _ = await self._begin(plan=False)
        if is_finished(last := self.history.item(-1)):
            return TurnOutcome("done", words_of([last]))
        if ending := ending_of(last):
            self.history.add([composer.reminder(instruction_after(ending, whole))])
        await self._save()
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

    async def compact(
        self, focus: str = "", cancelled: threading.Event | None = None
    ) -> Compaction | None:
        """Folds now, with a narrative from the agent's own model. None if that frees nothing."""
        await self._begin(plan=False)
        assert self.connection
        upstream, cancelled = self._caller.upstream(self.connection), cancelled or threading.Event()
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
        self.history.add_results(self.history.unanswered())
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
        allowed, left = self.settings.allowed_tools, self.settings.max_turns
        runner = ToolRunner(
            self.tools, allowed, self.history, composer, self._approve, self._save, self._emit
        )
        while True:
            role, model = self._roles.take(self.connection.model, plan)
            await self._set_target(composer, model)
            self._emit(Calling(model, role))
            earlier = answer_so_far(self.history.newest_first())
            try:
                reply, calls = await self._reply(composer, plan)
            except ProviderError:
                self._roles.record(role, failed=True)
                raise
            results = await runner.run(calls, plan)
            self._roles.record(role, failed=any(result.failed for result in results))
            if self.listener and self.history.view:
                self._emit(await off_loop(self._measure_gauge, self.history.view.gauge))
            if not calls:
                return TurnOutcome(reply.unfinished or "done", earlier + reply.text)
            if not (left := left - 1):
                made = count_replies(since_user_spoke(self.history.newest_first()))
                if not await self.questions.go_on(made):
                    return TurnOutcome("max_turns", reply.text)
                left = self.settings.max_turns

    async def _reply(self, composer: Composer, plan: bool) -> tuple[Replied, list[Part]]:
        """Gets a reply and its calls. However it ends, its text is saved, and marked if cut."""
        draft = self._checkpoint()

        def on_text(piece: Text) -> None:
            draft.update(text=streamed.text)
            self._emit(piece)

        def on_silence(event: Silent) -> None:
            draft.update(silent=not event.ended)
            self._emit(event)

        def on_event(event: Event) -> None:
            composer.hear(event)
            self._emit(event)

        streamed = StreamedText(composer.opening, on_text)
        hooks = CallHooks(draft.track_cost, streamed.add, on_silence, on_event, self.questions)
        async with draft.streaming():
            try:
                stream = await self._call(composer, plan, hooks)
            except BaseException as error:
                composer.opening = ""
                if streamed.text.strip():
                    stopped = isinstance(error, asyncio.CancelledError)
                    await self._save_reply(streamed.text, "stopped" if stopped else "failed")
                raise
            start, seeded = len(self.history.entries), bool(composer.opening)
            self.history.add(stream.messages())
            items = [self.history.item(at) for at in range(start, len(self.history.entries))]
            calls = [part for item in items for part in item.parts if part.kind == "call"]
            streamed.finish(text := composer.reply(words_of(items) or streamed.text))
            ending = _ending(stream, bool(text.strip() or calls))
            if ending or seeded:  # the provider's own messages won't do
                del self.history.entries[start:]
            if ending:  # any of its calls may be incomplete, so none runs
                return await self._save_reply(text, ending), []
            if seeded:
                self.history.add_reply(text, list(map(call_of, calls)))
            return await self._save_reply(text), calls

    async def _save_reply(self, text: str, ending: Ending | None = None) -> Replied:
        """Saves and announces a reply. An unfinished one is added here, with its mark."""
        if ending:
            self.history.add_reply(marked(text, ending))
        await self._save()
        self._emit(reply := Replied(text, ending))
        return reply

    async def _call(self, composer: Composer, plan: bool, hooks: CallHooks) -> Assembler:
        assert self.connection
        body = composer.seed(self._body(composer, plan))
        try:
            return await self._caller.call(self.connection, body, hooks)
        except ProviderError as error:
            if not error.refuses_tools or self._model in self._without_tools:
                raise
        self._without_tools.add(self._model)
        self._emit(Notice(f"{self._model} takes no tools, so it goes on without them."))
        return await self._call(composer, plan, hooks)

    def _body(self, composer: Composer, plan: bool = False) -> Json:
        tools = () if composer.target.model in self._without_tools else self.tools.values()
        fields = request_fields(composer.target, self.settings, tools, may_call=not plan)
        return composer.request(self.history.entries, **fields)

    async def _approve(self, call: ToolCall) -> bool:
        return await self._checkpoint().asking(partial(self.questions.approve, call))

    # Saving, recall and events

    async def _save(self) -> None:
        assert self._composer
        assert self.connection
        request = Request.of(self._body(self._composer), DIALECTS[self.history.dialect])
        upstream = self._caller.upstream(self.connection)
        saved = await run_to_completion(lambda: None, self.history.save, request, upstream)
        self.conversation = saved or self.conversation

    def _checkpoint(self) -> DraftCheckpoint:
        return DraftCheckpoint(self.context.archive, self.conversation, len(self.history.entries))

    async def _recall(self, arguments: dict[str, Any]) -> RecallPage:
        assert self.history.view
        assert self.connection
        page = await self.context.arecall_page(self.history.view, arguments)
        # An attachment stays in the history, so every model that may get it has to take it.
        models = self._roles.models(self.connection.model)
        return page.only(lambda one: all(takes_media(model, one.media_type) for model in models))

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


def _ending(stream: Assembler, has_output: bool) -> Ending | None:
    """Returns why a reply that its provider has ended is no whole answer, if it isn't."""
    if stream.refused:
        return "refused"
    return "length" if stream.cut_off else None if has_output else "empty"


def _prompt_of(instructions: Prompt | str, settings: Settings) -> Prompt:
    if isinstance(instructions, str):
        instructions = Prompt(layout=settings.layout).add("Instructions", instructions, rules=True)
    prompt = instructions.with_sections(instructions.sections)
    return prompt.add_canary(Canary.first_line(settings.canary)) if settings.canary else prompt
