"""Tells the user's own words from everything else that arrives in the user role."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from fanfold.items import Item, Part

MARKER = "[fanfold]"

Speaker = Literal[
    "user",  # typed by the user, as far as anyone can tell
    "relayed",  # the user's words, answer or refusal, passed on inside a tool result
    "instructions",  # binding text from the client: an instruction file, a skill, the mode, a plan
    "record",  # an earlier fold or a client's own summary
    "output",  # what a command or a sub-agent printed
    "notice",  # the client talking
]


class TextSpan(NamedTuple):
    speaker: Speaker
    text: str
    topic: str = ""  # a later span of a topic replaces an earlier one, and an empty text ends it
    label: str = ""  # names instructions for a reader
    path: str = ""  # the file that a notice says was changed outside the agent
    task: str = ""  # the background work that output reports as ended


_RECORDS = (
    MARKER,
    "[rousseau-compressed]",
    "This session is being continued from a previous",
    "Another language model started to solve",
    "The conversation history before this point was compacted",
)
_INSTRUCTIONS = ("# AGENTS.md instructions", "<user_instructions>")
_PROJECT_FILE = re.compile(r"# claudeMd|Contents of \S{0,300}(?:CLAUDE|AGENTS)[\w.]{0,8}\.md")
# Output can hold anything, a closing tag too, so all that follows its opening is output.
_OUTPUT = re.compile(
    r"<(?:returncode|tool_response|tool_result|tool_output|function_results|observation"
    r"|bash-stdout|bash-stderr|local-command-stdout|local-command-stderr|task-notification"
    r"|subagent_notification|user_shell_command)>"
    r"|<exception>[^\n]{0,2000}\n<returncode>|\{\s{0,8}\"returncode\":|OBSERVATION:\n"
    r"|EXECUTION RESULT of \[|The last command <command>|\[\w{1,40} for '[^\n]{0,500}\] Result:"
)
_NOTICE = re.compile(
    r"\[Request interrupted by user[^\]\n]{0,40}\]$|Please always provide EXACTLY ONE action"
    r"|Tool call error:|CRITICAL: Respond with TEXT ONLY|Continue if you have next steps"
    r"|The previous request exceeded the provider|You are performing a CONTEXT CHECKPOINT"
)
_NOTICE_TAG = re.compile(
    r"<(system-reminder|environment_context|environment_details|turn_aborted|local-command-caveat"
    r"|command-message|ide_opened_file|ide_selection|ide_diagnostics|user-prompt-submit-hook"
    r"|permissions instructions|collaboration_mode|personality_spec|model_switch|info-msg"
    r"|turn-context"
    r"|(?:skills|apps|plugins)_instructions)>"
)
_CLOSING_TAG = re.compile(r"</([\w -]{1,40})>$")
_SLASH_COMMAND = re.compile(r"<command-name>([^<]{1,200})</command-name>")
_RELAYED = re.compile(
    r"The user doesn't want to (?:proceed|take this action)|User has answered your question"
    r"|(?:Error: )?The user (?:rejected|denied|has declined)|User (?:has approved|rejected)"
)
_ASKING_TOOL = re.compile(r"ask_?(?:user|human|followup)|user_?input|^question$", re.IGNORECASE)
_MOST_NOTICES = 64


def user_words(item: Item) -> str:
    """What the user typed in a message: "" if it is all harness text or tool output."""
    return "\n\n".join(span.text for span in spans_of(item) if span.speaker == "user")


def spans_of(item: Item) -> Iterator[TextSpan]:
    """The text of a user-role message, by who is speaking. When unsure, it is the user."""
    for part in item.parts:
        if part.kind == "summary" and part.text.strip():
            yield TextSpan("record", part.text.strip())
        elif part.kind == "text" and item.role == "user":
            yield from _split(part.text.strip())


def spans_in_result(call: Part, result: Part) -> list[TextSpan]:
    """The text of a tool result, by who is speaking."""
    text, blocks = _peel_end(result.text)
    own = TextSpan("relayed" if is_relayed(call.name, text) else "output", text)
    return [own, *map(_notice, blocks)]


def topic_of(text: str) -> str:
    """What a system or developer message is about, if a later one on that subject replaces it."""
    tag = _NOTICE_TAG.match(text.lstrip())
    return tag[1] if tag and tag[1] != "system-reminder" else ""


def is_relayed(tool: str, result: str) -> bool:
    """Whether a tool result passes on the user's answer or refusal."""
    return bool(_RELAYED.match(result) or _ASKING_TOOL.search(tool))


def is_timeout(output: str) -> bool:
    """Whether the client says that it had to stop a command."""
    return output.startswith("The last command <command>")


def without_reminders(result: str) -> str:
    """A tool result without the notices that a client appended to it."""
    return _peel_end(result)[0] if result.rstrip().endswith("</system-reminder>") else result


def _split(text: str) -> Iterator[TextSpan]:
    # Only whole blocks at either end are the client's: a user may well quote one in a sentence.
    for _ in range(_MOST_NOTICES):
        tag = _NOTICE_TAG.match(text)
        block, closed, rest = text.partition(f"</{tag[1]}>") if tag else ("", "", "")
        if not closed:
            break
        yield _notice(block + closed)
        text = rest.lstrip()
    if text.startswith(_RECORDS):
        yield TextSpan("record", text)
    elif _OUTPUT.match(text):
        yield TextSpan("output", text)
    elif _NOTICE.match(text):
        yield TextSpan("notice", text)
    elif command := _SLASH_COMMAND.match(text):
        arguments = text.partition("<command-args>")[2].rpartition("</command-args>")[0].strip()
        yield (
            TextSpan("user", f"{command[1]} {arguments}") if arguments else TextSpan("notice", text)
        )
    else:
        text, blocks = _peel_end(text)
        if text:
            yield TextSpan("instructions" if text.startswith(_INSTRUCTIONS) else "user", text)
        yield from map(_notice, blocks)


def _peel_end(text: str) -> tuple[str, list[str]]:
    text = text.rstrip()
    blocks: list[str] = []
    while len(blocks) < _MOST_NOTICES and (tag := _CLOSING_TAG.search(text[-44:])):
        start = text.rfind(f"\n<{tag[1]}>") + 1
        if not start or not _NOTICE_TAG.match(text, start):
            break
        blocks.insert(0, text[start:])
        text = text[:start].rstrip()
    return text, blocks


def _notice(block: str) -> TextSpan:
    return TextSpan("instructions" if _PROJECT_FILE.search(block, 0, 600) else "notice", block)
