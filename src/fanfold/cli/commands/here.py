import os
import sys
from typing import TYPE_CHECKING, Any, Literal

import click
import msgspec

from fanfold.cli.stored import open_archive, write_json
from fanfold.cli.terminal import escape_controls, say
from fanfold.errors import InputError
from fanfold.session_ids import hash_session
from fanfold.settings import load_settings

if TYPE_CHECKING:
    from fanfold.engine import Context

_ACTIONS = ("fold", "pin", "unpin", "console")
# Clients set these for the commands that they run.
_SESSION_VARIABLES = ("CODEX_THREAD_ID", "CLAUDE_CODE_SESSION_ID", "AGENT_SESSION_ID")


class PluginOrder(msgspec.Struct):
    action: Literal["fold", "pin", "unpin", "console", "compact"]
    session: str
    text: str = ""
    agent: str | None = None  # a sub-agent's id
    model: str = ""
    url: str = ""  # the server's
    rows: list[Any] | None = None  # Claude Code's transcript, if its requests bypass the proxy


@click.command(
    "here",
    # All that follows the action is text, even if it starts with a dash.
    context_settings={"allow_interspersed_args": False},
)
@click.argument(
    "action", help="fold, pin, unpin or console. A plug-in gives - and its order as JSON."
)
@click.argument("words", nargs=-1, metavar="[TEXT]...", help="The pin, or the fold's focus.")
def command(action: str, words: tuple[str, ...]) -> None:
    """Fold, pin or open the conversation of the client that runs this, as with Codex's `!`."""
    if action == "-":
        return write_json(msgspec.json.encode(_answer_plugin(_read_order())), None)
    if action not in _ACTIONS:
        raise InputError(f"the action must be one of {', '.join(_ACTIONS)}, not {action!r}")
    sessions = set(filter(None, map(os.environ.get, _SESSION_VARIABLES)))
    if len(sessions) != 1:
        where = "inside one client that another started" if sessions else "outside a client"
        raise InputError(
            f"there is no telling which session is meant {where}. Name the conversation: "
            "`fanfold compact ID`, `fanfold pin ID TEXT`."
        )
    with _open() as context:
        return say(_act(context, action, hash_session(sessions.pop()), " ".join(words)))


def _read_order() -> PluginOrder:
    import json  # msgspec refuses half of a surrogate pair, which JavaScript leaves in cut text

    try:
        text = json.dumps(json.loads(sys.stdin.buffer.read()), ensure_ascii=False)
        return msgspec.json.decode(text.encode(errors="replace"), type=PluginOrder)
    except (ValueError, RecursionError) as error:
        raise InputError(f"standard input is not a plug-in's order: {error}") from error


def _answer_plugin(order: PluginOrder) -> dict[str, Any]:
    from fanfold.engine import Context
    from fanfold.plugins.claude_compaction import ClaudeTranscript, TranscriptRow
    from fanfold.plugins.sessions import conversation_of

    session = hash_session(order.session, order.agent)
    if order.action == "compact" and not load_settings().enabled:
        return {}
    # Only the client can put a fold in place, so none is made unasked.
    with (
        _open() if order.rows is None else Context.stored(enabled=False, **_narrative()) as context
    ):
        if order.rows is not None:
            rows = msgspec.convert(order.rows, list[TranscriptRow])
            transcript = ClaudeTranscript(context, rows, order.session, order.agent, order.model)
            transcript.store()
            if order.action == "compact":
                return {"messages": transcript.fold(conversation_of(context, session), order.text)}
        return {
            "text": escape_controls(_act(context, order.action, session, order.text, order.url))
        }


def _open() -> "Context":
    return open_archive(None, **_narrative())


def _narrative() -> dict[str, bool]:
    """A key in the environment may not be the one that the client pays with, so it is not used."""
    summary = load_settings().summary
    return {"summary_enabled": summary.enabled and bool(summary.model or summary.url)}


def _act(context: "Context", action: str, session: str, text: str, url: str = "") -> str:
    from fanfold.plugins import sessions

    conversation = sessions.conversation_of(context, session)
    if action == "console":
        from fanfold.console.opening import open_page

        link = open_page(url or _server_url(), f"/c/{conversation}")
        return f"Opening the console. If no browser appears, use {link}"
    act = {"pin": sessions.pin, "unpin": sessions.unpin}.get(action, sessions.fold)
    return act(context, conversation, text)


def _server_url() -> str:
    from fanfold.plugins.files import HOOKUP_VARIABLE, Hookup
    from fanfold.setup.record import load_record

    if given := os.environ.get(HOOKUP_VARIABLE):
        return msgspec.json.decode(given, type=Hookup).url
    if record := load_record():
        return record.url
    raise InputError("neither `fanfold run` nor `fanfold on` serves this client: use `fanfold ui`")
