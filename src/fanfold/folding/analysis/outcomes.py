"""How a tool call ended, read from under the wrapping that its client put around the output."""

import re
from functools import cache
from typing import NamedTuple

import msgspec

from fanfold.folding.analysis.client_patterns import Kind, wrappers
from fanfold.folding.analysis.client_patterns.tools import fields_of, first_text
from fanfold.folding.analysis.scripts import unescape
from fanfold.text import GAP

_CONTROLS = bytes([*range(0x09), *range(0x0E, 0x20)])
_CONTROL = re.compile(rf"[{_CONTROLS.decode()}](?:(?<=\x1b)\[[0-9;?]{{0,20}}[A-Za-z])?")
_LONGEST_FOOTER, _LONGEST_FAILURE = 900, 700
_SETTLED = '{"status":"fulfilled","value":'
_OUTPUT_KEY = '"output":"'


class Outcome(NamedTuple):
    text: str  # without the client's wrappers, escapes and reminders
    failed: bool = False
    exit_code: int | None = None
    running: str = ""  # the id of work that goes on in the background


def outcome_of(kind: Kind, output: str, *, failed: bool = False, task: str = "") -> Outcome:
    """Only wrappers that clients put on this kind of tool count, so a page can't imitate one."""
    outcome = envelope(output) if kind in ("command", "wait", "edit") else None
    text, _, code, running = outcome or Outcome(output)
    captured: dict[str, str] = {}
    headers, footers = _wrappers_of(kind)
    for header in headers:
        if found := header.match(text):
            text = text[found.end() :]
            captured = _captured(found) | captured
            for mark, closer in wrappers.CLOSERS.items():
                if mark in found[0][-40:]:
                    text = text.rstrip("\n").removesuffix(closer)
    for footer in footers:
        if found := footer.search(text, len(text) - _LONGEST_FOOTER):
            text = text if found.groupdict().get("failed") else text[: found.start()].rstrip("\n")
            captured = _captured(found) | captured
    if kind == "command" and (ends := wrappers.TWO_ENDS.match(text)):
        text = _with_gap(ends["head"], text[ends.end() :].removesuffix("\n</output_tail>"))
    if code is None and not running:  # or else it is the command's own output that says so
        code = int(captured["code"]) if "code" in captured else None
        running = task if "running" in captured else captured.get("task", "")
    failed = failed or bool(code) or "failed" in captured or says_failure(kind, text)
    return Outcome(_without_controls(text), failed, code, running)


def envelope(output: str) -> Outcome | None:
    """A command's result that its client wrote as JSON."""
    if output.startswith(_SETTLED):
        output = output[len(_SETTLED) : -1]
    if not wrappers.ENVELOPE.match(output):
        return None
    try:
        fields = fields_of(msgspec.json.decode(output))
    except (ValueError, RecursionError):
        return _cut_envelope(output)
    fields |= fields_of(fields.get("metadata"))
    code, session = fields.get("exitcode", fields.get("returncode")), fields.get("sessionid")
    if not isinstance(code, int) and session is None:
        return None
    if (text := first_text(fields, ("output",))) is None:
        head, tail = (first_text(fields, (name,)) or "" for name in ("outputhead", "outputtail"))
        text = _with_gap(head, tail)
    text = "\n".join(filter(None, [text, first_text(fields, ("exceptioninfo",))]))
    if isinstance(code, int):
        return Outcome(text, bool(code), code)
    return Outcome(text, running=str(session))


@cache
def _wrappers_of(kind: Kind) -> list[list[re.Pattern[str]]]:
    """The headers and the footers that clients put on a kind of tool."""
    tables = wrappers.HEADERS, wrappers.FOOTERS
    return [[wrapper.pattern for wrapper in table if kind in wrapper.kinds] for table in tables]


def _without_controls(text: str) -> str:
    raw = text.encode(errors="replace")  # in bytes, it is quick to see that there are none
    return text if raw.translate(None, _CONTROLS) == raw else _CONTROL.sub("", text)


def _cut_envelope(output: str) -> Outcome | None:
    """The client may shorten a result in the middle of an escape."""
    head, key, text = output.partition(_OUTPUT_KEY)
    if not key or "\n" in output or len(head) > 300 or not text.endswith('"}') or text == '"}':
        return None
    outcome = envelope(f'{head}{key}"}}')
    return outcome and outcome._replace(text=unescape(text[:-2]))


def _with_gap(head: str, tail: str) -> str:
    return "\n".join([head.rpartition("\n")[0] or head, GAP, tail.partition("\n")[2] or tail])


def _captured(found: re.Match[str]) -> dict[str, str]:
    return {name: value for name, value in found.groupdict().items() if value is not None}


def says_failure(kind: Kind, text: str) -> bool:
    """Not every dialect has a flag for a failure. A file may well begin with the word "Error"."""
    if kind in ("command", "wait", "delegate", "ask"):
        return False
    brief = len(text) < _LONGEST_FAILURE and text.strip().count("\n") < 2
    return (brief or kind == "edit") and bool(wrappers.FAILURE.match(text[:300].lstrip()))
