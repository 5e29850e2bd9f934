"""The commands that start with a slash. Each docstring is its line in /help."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from fanfold.cli import editor
from fanfold.cli.commands.usage import print_totals
from fanfold.cli.layout import table
from fanfold.cli.reports.view import print_view
from fanfold.errors import InputError
from fanfold.settings.reading import suggestion

if TYPE_CHECKING:
    from fanfold.cli.chat.desk import Desk

Command = Callable[["Desk", str], Awaitable[None]]


def offered(begun: bool) -> dict[str, str]:
    commands = _AFTER_A_MESSAGE | _ALWAYS if begun else _ALWAYS
    return {name: command.__doc__ or "" for name, command in commands.items()} | {"/exit": "End."}


async def run(desk: "Desk", name: str, rest: str) -> None:
    if name in _AFTER_A_MESSAGE and not desk.agent.conversation:
        raise InputError(f"there is no message yet for {name} to work on.")
    if not (command := (_AFTER_A_MESSAGE | _ALWAYS).get(name)):
        raise InputError(f"there is no command {name}{suggestion(name, offered(True))}. See /help.")
    await command(desk, rest)


def _id(desk: "Desk") -> str:
    return desk.agent.conversation or ""


async def _compact(desk: "Desk", focus: str) -> None:
    """Fold now. Any text after it is what the summary should dwell on."""
    if await desk.ask("Fold the earlier messages now? The originals are kept. [y/N] ") != "yes":
        return
    if not (outcome := await desk.agent.compact(focus)):
        raise InputError("a fold would free nothing yet.")
    desk.screen.rest()
    before, after = outcome.sizes.before, outcome.sizes.after
    desk.screen.note(f"Compacted: {before:,} → {after:,} tokens, from the next message on.", "cyan")
    if outcome.problem:
        desk.screen.note(outcome.problem, "yellow")
    question, answers = "Summary: [v]iew, [e]dit or [K]eep? ", ("keep", "view", "edit")
    while (answer := await desk.ask(question, answers)) == "view":
        await _summary(desk, "")
    if answer == "edit":
        await _summary(desk, "edit")


async def _summary(desk: "Desk", rest: str) -> None:
    """Show the summary. `/summary edit` opens it in your editor."""
    context = desk.agent.context
    narrative = await context.asummary(_id(desk))
    old = narrative.text.strip() if narrative else ""
    if rest != "edit":
        desk.screen.prose(old or "There is no summary yet. `/compact` asks for one.")
        return
    with desk.keyboard.lent():
        changed = editor.edit(old, lambda text: context.edit_summary(_id(desk), text))
    desk.screen.note("Saved. Later summaries keep what you wrote." if changed else "Not changed.")


async def _undo(desk: "Desk", _: str) -> None:
    """Go back one fold."""
    view = await desk.agent.context.aundo(_id(desk))
    desk.screen.note(f"The fold is undone, and the model gets {view.tokens:,} tokens.")


async def _pin(desk: "Desk", text: str) -> None:
    """Keep the text after it in every later fold."""
    await desk.agent.context.apin(_id(desk), text)
    desk.screen.note("Pinned.")


async def _unpin(desk: "Desk", text: str) -> None:
    """Remove the pin that starts with the text after it."""
    desk.screen.note(f"Unpinned: {await desk.agent.context.aunpin(_id(desk), text)}")


async def _recall(desk: "Desk", query: str) -> None:
    """Search this conversation, folded or not, for the words after it."""
    if not query:
        raise InputError("say what to look for, as in /recall port number")
    if hits := await desk.agent.context.asearch(query, _id(desk)):
        table([(hit.ref, hit.role, hit.excerpt) for hit in hits], "<<~", header=False)
    else:
        desk.screen.note("Nothing matches.")


async def _context(desk: "Desk", _: str) -> None:
    """Show what fills the window."""
    print_view((await desk.agent.context.apreview(_id(desk))).turn)


async def _cost(desk: "Desk", _: str) -> None:
    """Show tokens and cost by model."""
    report = await desk.agent.context.ausage(_id(desk))
    rows = [*report.by_model.items(), ("Total", report.total)]
    rows += [("  of which summaries", report.summaries)] * bool(report.summaries.calls)
    print_totals("Model", rows, desk.settings.cost_tracking)
    if desk.settings.cost_tracking:
        desk.screen.note("These are estimates. `fanfold usage` adds what folding saved.")


async def _continue(desk: "Desk", _: str) -> None:
    """Finish a turn that was stopped."""
    await desk.agent.carry_on()


async def _clear(desk: "Desk", _: str) -> None:
    """Start a new conversation. This one stays in the archive."""
    old, desk.agent = desk.agent, desk.new_agent()
    await old.aclose()
    desk.agent.connection, desk.screen.measured = old.connection, None
    desk.screen.note(f"A new conversation. fanfold chat --resume {old.conversation} has the last.")


async def _model(desk: "Desk", name: str) -> None:
    """Show the model, or switch to the one named after it."""
    if name:
        await desk.agent.use_model(name)
    connection = await desk.agent.connect()
    desk.screen.note(f"{connection.model}, in the {connection.dialect} dialect")


async def _plan(desk: "Desk", text: str) -> None:
    """Have the planner model plan the task after it, without running tools."""
    if not text:
        raise InputError("say what to plan, as in /plan move the tests to pytest")
    await desk.agent.send(text, plan=True)


async def _help(desk: "Desk", _: str) -> None:
    """List the commands."""
    table(list(desk.offered().items()), "<~", header=False)
    desk.screen.note("Alt-Enter or a final \\ starts a new line. Ctrl-C stops a turn.")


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
