"""One turn without a terminal. Standard output gets the reply and nothing else."""

import asyncio
import select
import sys
from contextlib import suppress

from fanfold.agent.events import AgentEvent, Silent
from fanfold.agent.questions import Unattended
from fanfold.agent.unfinished import REASONS
from fanfold.cli.chat.opening import agents, resume
from fanfold.cli.terminal import complain, say
from fanfold.errors import FanfoldError, InputError
from fanfold.events import Event
from fanfold.prompts import ToolCall
from fanfold.settings import Settings

UNFINISHED, AT_MAX_TURNS = 1, 3  # exit statuses
_MOST_INPUT = 32_000_000
_INPUT_TIMEOUT = 3.0  # seconds for piped input to begin, when -p has the question


class _Refusing(Unattended):
    """Refuses each tool that needs approval, and says how to allow it."""

    async def approve(self, call: ToolCall) -> bool:
        complain(f"refused the tool {call.name}; --allowed-tools {call.name} would allow it")
        return False


def run(settings: Settings, which: str | None, prompt: str | None) -> int:
    text = "\n\n".join(part for part in (prompt, _piped(wait=prompt is None)) if part)
    if not text.strip() and which is None:
        raise InputError("there is nothing to send: give -p TEXT, or pipe it in")
    return asyncio.run(_turn(settings, which, text))


async def _turn(settings: Settings, which: str | None, text: str) -> int:
    told: set[object] = set()

    def tell(event: AgentEvent) -> None:
        if isinstance(event, Event | Silent) and str(event) and event not in told:
            told.add(event)
            complain(str(event))

    async with agents(settings, _Refusing(), tell, tell) as make, make() as agent:
        if which is not None:
            await resume(agent, which)
        try:
            outcome = await (agent.send(text) if text.strip() else agent.carry_on(whole=True))
        except (FanfoldError, asyncio.CancelledError):
            if agent.conversation:
                complain(f"saved so far; fanfold chat --resume {agent.conversation} continues")
            raise
    again = f"fanfold chat --resume {agent.conversation} continues"
    if outcome.reason == "max_turns":
        complain(f"stopped at max_turns ({settings.max_turns:,}); {again}")
        return AT_MAX_TURNS
    say(outcome.text)
    if outcome.reason != "done":
        complain(f"{REASONS[outcome.reason]}; {again}")
        return UNFINISHED
    return 0


def _piped(wait: bool) -> str:
    if sys.stdin.isatty():
        return ""
    # A parent may leave a pipe open that it never writes to.
    with suppress(OSError, ValueError):
        if not wait and not select.select([sys.stdin], [], [], _INPUT_TIMEOUT)[0]:
            complain(f"no input came within {_INPUT_TIMEOUT:g} s, so there is only the -p text")
            return ""
    if len(content := sys.stdin.buffer.read(_MOST_INPUT + 1)) > _MOST_INPUT:
        raise InputError("the input is over 32 MB, which is more than any model's window")
    try:
        return content.decode("utf-8-sig").replace("\r\n", "\n").rstrip()
    except UnicodeDecodeError as error:
        raise InputError("the input is not UTF-8 text") from error
