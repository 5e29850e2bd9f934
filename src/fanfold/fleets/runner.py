"""Executes one run on the agent loop, within its limits. The archive is its only checkpoint."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

import sqlalchemy as sa

from fanfold.agent.events import AgentEvent, Calling, TurnOutcome
from fanfold.agent.loop import Agent
from fanfold.agent.questions import Unattended
from fanfold.agent.servers import mcp_tools
from fanfold.agent.tools import Tool
from fanfold.agent.turn_state import is_finished
from fanfold.agent.unfinished import REASONS, WHOLE_ANSWER
from fanfold.archive.spending import Limit
from fanfold.concurrency import off_loop
from fanfold.costs.accounts import Account, SpendingRefused
from fanfold.errors import ArchiveError, FanfoldError
from fanfold.events import Notice
from fanfold.fleets import catalog, resources, runs
from fanfold.fleets.memory_tools import MemoryTools
from fanfold.models.windows import find_window
from fanfold.phrases import count
from fanfold.prompts import Prompt, ToolCall
from fanfold.secrets import mask
from fanfold.settings import override
from fanfold.team.team import Team

T = TypeVar("T")

log = logging.getLogger("fanfold")

CHECK_EVERY = 1.0  # seconds
CONTINUE_PROMPT = f"The run was interrupted here. {WHOLE_ANSWER}"
_LONGEST_BRIEFING = 12_000  # characters


class _StopRequested(Exception):
    """A person has stopped the run, or another worker has taken it over."""


async def execute_run(team: Team, id: str, attempt: int) -> None:
    """Claims a run and executes it. If cancelled, it leaves the run for another worker."""
    if not (claim := await _retrying(lambda: team.write(lambda db: runs.claim(db, id, attempt)))):
        return
    state: runs.State = "stopped"
    try:
        runner = await _retrying(lambda: team.read(lambda db: _Runner(team, claim, db)))
        outcome: str | None = await runner.run()
        state = "done"
    except _StopRequested:
        outcome = None
    except FanfoldError as error:
        outcome = mask(str(error))
    except Exception:
        log.exception("The run %s failed.", id)
        outcome = "something went wrong in fanfold; its log has the details"
    await _retrying(lambda: team.write(lambda db: runs.finish(db, claim, state, outcome)))


class _Runner(Unattended):
    """Drives the agent for one run.

    A run keeps the instructions that it began with. All the rest is as the fleet now has it.
    """

    def __init__(self, team: Team, claim: runs.Claim, db: sa.Connection) -> None:
        self._team, self._claim, run = team, claim, claim.run
        self._definition = definition = catalog.definition_of(db, claim.fleet)
        self._settings = settings = resources.settings_for(team.context.settings, definition)
        self._memory = MemoryTools(team, claim.fleet, definition)
        room = min(_LONGEST_BRIEFING, find_window(definition.model, settings).tokens // 4)
        self._briefing = claim.briefing or self._memory.briefing(db, room)
        instructions = catalog.definition_of(db, claim.fleet, run.version).instructions
        self._prompt = Prompt(layout=settings.layout).add("Instructions", instructions, rules=True)
        self._prompt = self._prompt.add("Memory", self._briefing)
        self._conversation, self._turns = run.conversation, run.turns
        self._began = time.monotonic() - run.seconds
        self._agent: Agent | None = None

    async def run(self) -> str:
        """Returns the last reply, or raises what stopped the run."""
        first = {"briefing": self._briefing}
        await _retrying(
            lambda: self._team.write(lambda db: runs.save_progress(db, self._claim, **first))
        )
        work, watch = asyncio.create_task(self._work()), asyncio.create_task(self._watch())
        limit = self._definition.limits.seconds
        try:
            left = self._began + self._claim.seconds_before + limit - time.monotonic()
            await asyncio.wait([work, watch], timeout=left, return_when=asyncio.FIRST_COMPLETED)
        finally:
            work.cancel()
            watch.cancel()
            await asyncio.gather(work, watch, return_exceptions=True)
        await _retrying(lambda: off_loop(self._checkpoint))
        if not work.cancelled():
            return work.result()
        if not watch.cancelled():
            watch.result()
        raise FanfoldError(f"it reached its limit of {count(limit, 'second')}")

    async def approve(self, call: ToolCall) -> bool:
        """Stores a call before its tool runs, or a crash could make it run twice."""
        if not await _retrying(lambda: off_loop(self._checkpoint)):
            raise _StopRequested
        return True

    async def _work(self) -> str:
        failures: list[Notice] = []
        limit = self._definition.limits.turns
        servers = resources.tools_of(self._settings, self._claim.fleet.workspace, self._definition)
        async with mcp_tools(servers, failures.append) as served:
            if failures:  # what a server printed may hold what only the operator is to see
                log.warning("The run %s: %s", self._claim.run.id, failures[0])
                raise FanfoldError("a tool's server did not start; fanfold's log has the details")
            tools = self._memory.with_tools(served)
            outcome = await _retrying(lambda: self._converse(tools))
        if outcome.reason == "max_turns":
            raise FanfoldError(f"it reached its limit of {count(limit, 'turn')}")
        if outcome.reason != "done":
            raise FanfoldError(REASONS[outcome.reason])
        return outcome.text

    async def _converse(self, tools: list[Tool]) -> TurnOutcome:
        if not await off_loop(self._checkpoint):
            raise _StopRequested
        context, wanted = self._team.context, self._definition
        if (turns := self._claim.turns_before + wanted.limits.turns - self._turns) <= 0:
            return TurnOutcome("max_turns", "")
        agent = Agent(
            context,
            instructions=self._prompt,
            owner=self._claim.fleet.owner,
            settings=override(self._settings, max_turns=turns),
            connection=resources.connect(
                context.settings, wanted.model, wanted.upstream, wanted.dialect
            ),
            accounts=self._accounts(),
            tools=tools,
            questions=self,
            listener=self._on_event,
        )
        async with agent:
            self._agent = agent
            if not self._conversation:
                return await agent.send(self._claim.run.event)
            await agent.resume(self._conversation)
            if is_finished(agent.history.item(-1)):  # or cut, in an archive from before the marks
                return await agent.send(CONTINUE_PROMPT)
            return await agent.carry_on(whole=True)

    def _accounts(self) -> tuple[Account, ...]:
        dollars, payer = self._definition.limits.dollars, self._claim.payer
        run = Account(
            self._claim.run.account, "this run", None if dollars is None else Limit(dollars)
        )
        return (run, Account(payer, "the person who set this run going")) if payer else (run,)

    def _on_event(self, event: AgentEvent) -> None:
        self._turns += isinstance(event, Calling)

    async def _watch(self) -> None:
        while await _retrying(lambda: off_loop(self._checkpoint)):
            await asyncio.sleep(CHECK_EVERY)
        raise _StopRequested

    def _checkpoint(self) -> bool:
        """Saves progress, and returns whether to go on.

        Unlike the agent's own saving, this fails if the archive does.
        """
        if self._agent and (view := self._agent.history.view):
            self._team.context.flush(view)
            self._conversation = view.conversation or self._conversation
        with self._team.store.writing() as db:
            seconds = time.monotonic() - self._began
            return runs.save_progress(
                db, self._claim, conversation=self._conversation, turns=self._turns, seconds=seconds
            )


async def _retrying(work: Callable[[], Awaitable[T]]) -> T:
    """Retries `work` for as long as the database is unavailable."""
    while True:
        try:
            return await work()
        except (ArchiveError, SpendingRefused) as error:
            if isinstance(error, SpendingRefused) and error.status != 503:
                raise
        await asyncio.sleep(CHECK_EVERY)
