"""The commands that start with a slash. Each docstring is its line in /help."""

from collections.abc import Awaitable, Callable
from typing import Protocol

from fanfold.agent.loop import Agent
from fanfold.cli import editor
from fanfold.cli.chat.keyboard import Keyboard
from fanfold.cli.chat.screen import Screen
from fanfold.cli.layout import table
from fanfold.cli.reports.usage import print_totals
from fanfold.cli.reports.view import print_view
from fanfold.errors import InputError
from fanfold.settings import Settings
from fanfold.settings.reading import suggestion


class OpenChat(Protocol):
    """What a command may use of the chat that it was typed in."""

    settings: Settings
    keyboard: Keyboard
    screen: Screen
    agent: Agent

    @property
    def new_agent(self) -> Callable[[], Agent]: ...

    async def ask(self, question: str, answers: tuple[str, ...] = ...) -> str: ...


Command = Callable[[OpenChat, str], Awaitable[None]]


def offered(begun: bool) -> dict[str, str]:
    commands = _AFTER_A_MESSAGE | _ALWAYS if begun else _ALWAYS
    return {name: command.__doc__ or "" for name, command in commands.items()} | {"/exit": "End."}


async def run(chat: OpenChat, name: str, rest: str) -> None:
    if name in _AFTER_A_MESSAGE and not chat.agent.conversation:
        raise InputError(f"there is no message yet for {name} to work on.")
    if not (command := (_AFTER_A_MESSAGE | _ALWAYS).get(name)):
        raise InputError(f"there is no command {name}{suggestion(name, offered(True))}. See /help.")
    await command(chat, rest)


def _id(chat: OpenChat) -> str:
    return chat.agent.conversation or ""


async def _compact(chat: OpenChat, focus: str) -> None:
    """Fold now. Any text after it is what the summary should dwell on."""
    if await chat.ask("Fold the earlier messages now? The originals are kept. [y/N] ") != "yes":
        return
    if not (outcome := await chat.agent.compact(focus)):
        raise InputError("a fold would free nothing yet.")
    chat.screen.flush()
    before, after = outcome.sizes.before, outcome.sizes.after
    chat.screen.note(f"Compacted: {before:,} → {after:,} tokens, from the next message on.", "cyan")
    if outcome.problem:
        chat.screen.note(outcome.problem, "yellow")
    question, answers = "Summary: [v]iew, [e]dit or [K]eep? ", ("keep", "view", "edit")
    while (answer := await chat.ask(question, answers)) == "view":
        await _summary(chat, "")
    if answer == "edit":
        await _summary(chat, "edit")


async def _summary(chat: OpenChat, rest: str) -> None:
    """Show the summary. `/summary edit` opens it in your editor."""
    context = chat.agent.context
    narrative = await context.asummary(_id(chat))
    old = narrative.text.strip() if narrative else ""
    if rest != "edit":
        chat.screen.markdown(old or "There is no summary yet. `/compact` asks for one.")
        return
    with chat.keyboard.cooked_mode():
        changed = editor.edit(old, lambda text: context.edit_summary(_id(chat), text))
    chat.screen.note("Saved. Later summaries keep what you wrote." if changed else "Not changed.")


async def _undo(chat: OpenChat, _: str) -> None:
    """Go back one fold."""
    view = await chat.agent.context.aundo(_id(chat))
    chat.screen.note(f"The fold is undone, and the model gets {view.tokens:,} tokens.")


async def _pin(chat: OpenChat, text: str) -> None:
    """Keep the text after it in every later fold."""
    await chat.agent.context.apin(_id(chat), text)
    chat.screen.note("Pinned.")


async def _unpin(chat: OpenChat, text: str) -> None:
    """Remove the pin that starts with the text after it."""
    chat.screen.note(f"Unpinned: {await chat.agent.context.aunpin(_id(chat), text)}")


async def _recall(chat: OpenChat, query: str) -> None:
    """Search this conversation, folded or not, for the words after it."""
    if not query:
        raise InputError("say what to look for, as in /recall port number")
    if hits := await chat.agent.context.asearch(query, _id(chat)):
        table([(hit.ref, hit.role, hit.excerpt) for hit in hits], "<<~", header=False)
    else:
        chat.screen.note("Nothing matches.")


async def _context(chat: OpenChat, _: str) -> None:
    """Show what fills the window."""
    print_view(await chat.agent.context.apreview(_id(chat)))


async def _cost(chat: OpenChat, _: str) -> None:
    """Show tokens and cost by model."""
    report = await chat.agent.context.ausage(_id(chat))
    rows = [*report.by_model.items(), ("Total", report.total)]
    rows += [("  of which summaries", report.summaries)] * bool(report.summaries.calls)
    print_totals("Model", rows, chat.settings.cost_tracking)
    if chat.settings.cost_tracking:
        chat.screen.note("These are estimates. `fanfold usage` adds what folding saved.")


async def _continue(chat: OpenChat, _: str) -> None:
    """Finish a turn that was stopped."""
    await chat.agent.carry_on()


async def _clear(chat: OpenChat, _: str) -> None:
    """Start a new conversation. This one stays in the archive."""
    old, chat.agent = chat.agent, chat.new_agent()
    await old.aclose()
    chat.agent.connection, chat.screen.measured = old.connection, None
    chat.screen.note(f"A new conversation. fanfold chat --resume {old.conversation} has the last.")


async def _model(chat: OpenChat, name: str) -> None:
    """Show the model, or switch to the one named after it."""
    if name:
        await chat.agent.use_model(name)
    connection = await chat.agent.connect()
    chat.screen.note(f"{connection.model}, in the {connection.dialect} dialect")


async def _plan(chat: OpenChat, text: str) -> None:
    """Have the planner model plan the task after it, without running tools."""
    if not text:
        raise InputError("say what to plan, as in /plan move the tests to pytest")
    await chat.agent.send(text, plan=True)


async def _help(chat: OpenChat, _: str) -> None:
    """List the commands."""
    table(list(offered(begun=bool(chat.agent.conversation)).items()), "<~", header=False)
    chat.screen.note("Alt-Enter or a final \\ starts a new line. Ctrl-C stops a turn.")


_AFTER_A_MESSAGE: dict[str, Command] = {
    "/compact": _compact,
    "/summary": _summary,
    "/undo": _undo,
    "/pin": _pin,
    "/unpin": _unpin,
    "/recall": _recall,
    "/context": _context,
    "/cost": _cost,
    "/continue": _continue,
    "/clear": _clear,
}
_ALWAYS: dict[str, Command] = {"/model": _model, "/plan": _plan, "/help": _help}
