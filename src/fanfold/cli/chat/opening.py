"""Sets up the archive, the tools and the agent. Importing this loads the whole engine."""

import logging
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

from fanfold.agent.events import AgentEvent
from fanfold.agent.history import is_chat
from fanfold.agent.loop import Agent
from fanfold.agent.questions import Questions
from fanfold.agent.servers import mcp_tools
from fanfold.concurrency import off_loop
from fanfold.dialects.request import Request
from fanfold.engine import Context
from fanfold.events import Event, Notice
from fanfold.prompts import Prompt
from fanfold.secrets import mask
from fanfold.settings import Settings

Listener = Callable[[AgentEvent], object]

_IDENTITY = (
    "You are a helpful assistant in the user's terminal, where Markdown is shown. Each of the "
    "user's turns opens with a <turn-context> block that the program adds."
)
_RECENT = 20


@asynccontextmanager
async def agents(
    settings: Settings, questions: Questions, listener: Listener, notice: Callable[[Notice], object]
) -> AsyncIterator[Callable[[], Agent]]:
    """Yields a factory for agents that share one archive and one set of servers.

    `notice` is called on any thread, and may get one that `listener` also does.
    """
    folder = Path.cwd()
    prompt = Prompt(layout=settings.layout).add("Identity", _IDENTITY).add_project(folder)
    with _logging_to(notice):
        context = await off_loop(Context, archive=settings.archive_place, settings=settings)
        context.subscribe(lambda event: isinstance(event, Notice) and notice(event))
        async with context, mcp_tools(settings.mcp_servers, notice) as tools:
            yield lambda: Agent(
                context,
                instructions=prompt,
                tools=tools,
                questions=questions,
                listener=listener,
                folder=folder,
            )


def recent_chats(context: Context) -> Iterator[tuple[str, Request]]:
    """Yields the ids and histories of recent chats, newest first, without the proxy's clients."""
    newest = sorted(context.conversations(), key=lambda found: -found.updated)[:_RECENT]
    histories = ((found.id, context.history(found.id)) for found in newest)
    return (pair for pair in histories if is_chat(pair[1]))


async def resume(agent: Agent, which: str) -> None:
    def last() -> str:
        return next((id for id, _ in recent_chats(agent.context)), "last")

    await agent.resume(which or await off_loop(last))


@contextmanager
def _logging_to(notice: Callable[[Notice], object]) -> Iterator[None]:
    class Handler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            if not any(isinstance(argument, Event) for argument in record.args or ()):
                notice(Notice(mask(self.format(record)), at=record.created))

    log, quiet = logging.getLogger("fanfold"), logging.NullHandler()
    earlier = log.handlers, log.level
    log.handlers = [Handler()]
    log.setLevel(logging.INFO)
    logging.getLogger().addHandler(quiet)  # or libraries would write over the screen
    try:
        yield
    finally:
        log.handlers = earlier[0]
        log.setLevel(earlier[1])
        logging.getLogger().removeHandler(quiet)
