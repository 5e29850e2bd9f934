"""Finds the calls of agents without native tools, which write them into their replies."""

import re
from typing import Any

from fanfold.folding.analysis.client_patterns import wordings
from fanfold.folding.analysis.client_patterns.tools import fields_of
from fanfold.items import Part

_FENCED_COMMAND = re.compile(r"^```(?:\w*sh|\w*bash\w*|shell)\n", re.MULTILINE)
_FUNCTION = re.compile(r"^<function=(\w{1,80})>", re.MULTILINE)  # OpenHands, SWE-agent
_PARAMETER = re.compile(r"<parameter=(\w{1,80})>")
_ELEMENT = re.compile(r"^<([a-z]{2,20}_[a-z_]{2,30})>", re.MULTILINE)  # Cline, Roo
_CHILD = re.compile(r"<([a-z_]{2,30})>")
_GROUPS = ("args", "file")  # Roo's, around the arguments
_MAX_ARGUMENTS = 32


def call_answered(previous: str, output: str) -> tuple[str, dict[str, Any]] | None:
    """The tool and the arguments that gave some output, after a reply or a user's own command."""
    found = wordings.recognise(wordings.MESSAGES, output)
    if not found or found[0].client not in wordings.WITH_NATIVE_TOOLS:
        return _call_in(previous)
    # Such a client never runs what a reply shows, but its user may run something.
    typed = wordings.TYPED_COMMAND.match(previous) or wordings.TYPED_COMMAND.match(output)
    return ("shell", {"command": typed[typed.lastindex or 0]}) if typed else None


def answers_a_reply(text: str) -> bool:
    """Whether a user-role text is output, from a client that runs the commands in a reply."""
    found = wordings.recognise(wordings.MESSAGES, text.lstrip())
    if not found or found[0].client in wordings.WITH_NATIVE_TOOLS:
        return False
    return found[0].speaker == "output"


def _call_in(reply: str) -> tuple[str, dict[str, Any]] | None:
    if found := _FUNCTION.search(reply):
        pieces = _PARAMETER.split(reply[found.end() :])
        values = (_inside(piece.rpartition("</parameter>")[0]) for piece in pieces[2::2])
        return found[1], dict(zip(pieces[1::2], values, strict=True))
    if found := _ELEMENT.search(reply):
        body, closed, _ = reply[found.end() :].partition(f"</{found[1]}>")
        if closed and found[1] == "tool_call":
            call = fields_of(Part("call", body).arguments())
            arguments = call.get("arguments")
            return str(call.get("name", "a tool")), arguments if isinstance(arguments, dict) else {}
        if closed and found[1] == "execute_bash":
            return found[1], {"command": body.strip()}
        if closed:
            return found[1], _children(body)
    command = fenced_command(reply) or _closing_fence(reply)
    return ("shell", {"command": command}) if command else None


def fenced_command(reply: str) -> str:
    """The command of an agent that writes one fenced block a turn, as mini-swe-agent does."""
    opening = _FENCED_COMMAND.search(reply)
    return reply[opening.end() :].rpartition("\n```")[0].strip() if opening else ""


def _closing_fence(reply: str) -> str:
    """SWE-agent ends its reply with a block that names no language."""
    before, fence, after = reply.rpartition("\n```")
    _, opened, command = f"\n{before}".rpartition("\n```\n")
    return command.strip() if fence and opened and not after.strip() else ""


def _children(body: str) -> dict[str, Any]:
    arguments: dict[str, Any] = {}
    at = 0
    for _ in range(_MAX_ARGUMENTS):
        if not (child := _CHILD.search(body, at)):
            break
        at = child.end()
        # A file's content may hold its own closing tag.
        end = (body.rfind if child[1] == "content" else body.find)(f"</{child[1]}>", at)
        if end >= 0 and child[1] not in _GROUPS:
            name = child[1] if child[1] not in arguments else f"{child[1]} {len(arguments)}"
            arguments[name], at = _inside(body[at:end]), end
    return arguments


def _inside(value: str) -> str:
    return value.removeprefix("\n").removesuffix("\n")
