"""All that is known about particular clients: their wordings, wrappers and tools.

Each entry has an example, which the tests run. Wordings are long and exact, so that what a user
types, or a page holds, is not taken for one by chance.
"""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Literal, NamedTuple

Speaker = Literal[
    "user",  # typed by the user, as far as anyone can tell
    "relayed",  # the user's words, answer or refusal, passed on inside a tool result
    "instructions",  # binding text from the client: an instruction file, a skill, the mode, a plan
    "record",  # an earlier fold or a client's own summary
    "output",  # what a tool or a sub-agent printed
    "notice",  # the client talking
]
Kind = Literal[
    "read", "search", "edit", "command", "delegate", "todo", "plan", "skill", "ask", "wait", "other"
]

MARKER = "[fanfold]"
RECORD_GOES_ON = f"{MARKER} The record goes on."  # opens the part of a fold in a tool result


class Wording(NamedTuple):
    """How a text begins, and who is speaking then."""

    client: str
    speaker: Speaker
    opening: str
    example: str  # of what follows the opening
    rest: re.Pattern[str] | None = None  # must follow the opening; may capture name, path or task
    topic: str = ""  # `{}` stands for the captured name; a notice with one is routine


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


def _next(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"\A(?:{pattern})")


def _tags(client: str, speaker: Speaker, names: str, topic: str = "") -> Iterable[Wording]:
    for name in names.split(","):
        yield Wording(client, speaker, f"<{name}>", f"Some text.</{name}>", None, topic)


_PATH = r"(?P<path>[^\n]{1,500}?)"
_NAME = r"(?P<name>[^\n]{1,500}?)"
_TASK = r"(?P<task>[\w/.@-]{1,100})"
_ENDS = _next(r"\s{0,8}\Z")

# fmt: off
# Elements at either end of a text in the user role. Each ends at its closing tag.
BLOCKS = (
    *_tags("Claude Code", "notice", "local-command-caveat", "caveat"),
    *_tags("Claude Code", "notice", "system-reminder,local-command-stdout,"
           "local-command-stderr,ide_opened_file,ide_selection,ide_diagnostics,"
           "user-prompt-submit-hook"),
    *_tags("Codex", "notice", "turn_aborted,recommended_plugins,model_switch,"
           "image_resize_notice,context_window_reminder"),
    *_tags("Codex", "notice", "command_sessions", "running commands"),
    *_tags("Codex", "notice", "current_time_reminder", "time"),
    *_tags("Codex", "notice", "skills_instructions", "skills"),
    *_tags("Codex", "notice", "apps_instructions", "apps"),
    *_tags("Codex", "notice", "plugins_instructions", "plugins"),
    *_tags("Codex", "instructions", "environment_context", "environment"),
    *_tags("Codex", "instructions", "collaboration_mode", "mode"),
    *_tags("Codex", "instructions", "permissions instructions", "permissions"),
    *_tags("Codex", "instructions", "personality_spec", "personality"),
    *_tags("Codex", "instructions", "multi_agent_mode", "delegation"),
    *_tags("Codex", "instructions", "user_instructions", "file:AGENTS.md"),
    Wording("Codex", "notice", "<codex_internal_context",
            ' source="goal">Keep going.</codex_internal_context>'),
    Wording("Codex", "instructions", "<skill>", "\n<name>pdf</name>\nUse A4.\n</skill>",
            _next(rf"\n<name>{_NAME}</name>"), "skill:{}"),
    Wording("pi", "instructions", '<skill name="', 'pdf" location="/s/SKILL.md">\nA4.\n</skill>',
            _next(rf'{_NAME}" location="'), "skill:{}"),
    *_tags("goose", "notice", "info-msg,turn-context", "time"),
    *_tags("Cline, Roo", "notice", "environment_details", "editor"),
    Wording("Cline", "instructions", '<explicit_instructions type="',
            'ship.md">\nTag it.\n</explicit_instructions>', _next(rf'{_NAME}">'), "skill:{}"),
)

# Whole texts in the user role. Output can hold anything, a closing tag too, so it has no end.
MESSAGES = (
    Wording("fanfold", "record", MARKER, " A record of this conversation.",
            _next(r"[^\n]{0,400}?(?:\n|this conversation)")),
    Wording("rousseau", "record", "[rousseau-compressed]", " Two tickets were closed."),
    Wording("Claude Code", "record", "This session is being continued from a previous conversation",
            " that ran out of context.", _next(r" that ran out of context|\. ")),
    Wording("Codex", "record", "Another language model started to solve this problem", " and…"),
    Wording("pi", "record", "The conversation history before this point was compacted", " into…"),
    Wording("pi", "record", "The following is a summary of a branch that this conversation", "…"),
    Wording("Codex", "instructions", "# AGENTS.md instructions", " for /app\n\nUse tabs.",
            _next(r"(?: for (?P<name>[^\n]{1,500}))?\n"), "file:{}/AGENTS.md"),
    Wording("Claude Code", "instructions", "Base directory for this skill: ", "/s/pdf\n\nUse A4.",
            _next(r"[^\n]{0,500}[/\\](?P<name>[^\n/\\]{1,100})\n"), "skill:{}"),
    Wording("Claude Code", "output", "<task-notification>", "\n<task-id>b7</task-id>\n<status>",
            _next(rf"(?:\s{{0,8}}<task-id>{_TASK}</task-id>)?")),
    Wording("Claude Code", "output", "<teammate-message ", 'teammate_id="ann">Done.'),
    Wording("Claude Code", "output", "<bash-stdout>", "ok</bash-stdout>"),
    Wording("Claude Code", "output", "<bash-stderr>", "no</bash-stderr>"),
    Wording("Codex", "output", "<subagent_notification>", '\n{"agent_id":"a1","status":{}}',
            _next(rf'(?:\s{{0,8}}\{{"agent_(?:id|path)": ?"{_TASK}")?')),
    Wording("Codex", "output", "Message Type: ", "MESSAGE\nTask name: /root\nSender: /root/a",
            _next(r"[A-Z_]{1,40}\nTask name: /")),
    Wording("Codex", "output", "<user_action>", "\n<action>review</action>"),
    Wording("Codex", "output", "<user_shell_command>", "\n<command>ls</command>"),
    Wording("pi", "output", "Ran `", "ls`\n```\na.py\n```",
            _next(r"[^\n]{1,2000}`\n(?:```\n(?s:.*)\n```|\(no output\))"
                  r"(?:\n\n(?:Command exited|\(command cancelled|\[Output truncated).*+)*+\Z")),
    Wording("mini-swe-agent", "output", "<returncode>", "0</returncode>"),
    Wording("mini-swe-agent", "output", "<exception>", "Timed out</exception>\n<returncode>-1",
            _next(r"[^\n]{0,2000}\n<returncode>")),
    Wording("mini-swe-agent", "output", "{", '\n  "returncode": 0, "output": ""}',
            _next(r'\s{0,8}"returncode":')),
    Wording("mini-swe-agent", "output", "The last command <command>", "make</command> timed out"),
    Wording("SWE-agent", "output", "OBSERVATION:\n", "a.py"),
    Wording("OpenHands", "output", "EXECUTION RESULT of [", "execute_bash]:\na.py"),
    Wording("Cline, Roo", "output", "[", "read_file for 'a.py'] Result:\nx = 1",
            _next(r"(?P<name>[a-z]{2,20}_[a-z_]{2,30})(?: (?:for|to|in) (?s:.){1,2000}?)?"
                  r"\] Result:")),
    *_tags("agents without native tools", "output",
           "tool_response,tool_result,tool_output,function_results,observation"),
    Wording("Claude Code", "notice", "[Request interrupted by user", " for tool use]",
            _next(r"[^\]\n]{0,40}\]\Z")),
    Wording("Claude Code", "notice", "Tool loaded.", "", _ENDS, "tools"),
    Wording("Claude Code", "notice", "[Image: ", "source: /tmp/a.png]",
            _next(r"(?:source: |original \d)[^\]\n]{1,500}\]\Z")),
    Wording("Claude Code", "notice", "## Context Usage\n\n**Model:** ", "some-model"),
    Wording("Claude Code", "notice", "Caveat: The messages below were generated by the user", "…"),
    Wording("Claude Code", "notice", "Stop hook feedback:\n", "[lint]: two errors"),
    Wording("Claude Code", "notice", "Output token limit hit", ". Resume directly.",
            _next(r"\. Resume directly| again\. Your caller| while you were still reasoning")),
    Wording("Claude Code", "notice", "Your response was cut off because it exceeded the output",
            " token limit."),
    Wording("Claude Code", "notice", "Continue from where you left off. Note: this session", "…"),
    Wording("Claude Code", "notice", "Claude Code restarted in the middle of your last turn.", ""),
    Wording("Claude Code", "notice", "Your tool call was malformed and could not be parsed.", ""),
    Wording("Claude Code", "notice", "CRITICAL: Respond with TEXT ONLY. Do NOT call", " tools."),
    Wording("Codex", "notice", "You are performing a CONTEXT CHECKPOINT COMPACTION", "."),
    Wording("Codex", "notice", "Warning: apply_patch was requested via ", "exec_command."),
    Wording("Codex", "notice", "Warning: The maximum number of unified exec processes", "…"),
    Wording("opencode", "notice", "Continue if you have next steps, or stop and ask for", "…"),
    Wording("opencode", "notice", "The previous request exceeded the provider's size limit", "…"),
    Wording("opencode", "notice", "The following tool was executed by the user", "", _ENDS),
    Wording("opencode", "notice", "Called the Read tool with the following input: {", "}"),
    Wording("opencode", "notice", "<path>", "/a.py</path>\n<type>file</type>\n<content>",
            _next(r"[^\n]{1,500}</path>\n<type>(?:file|directory)</type>")),
    Wording("mini-swe-agent", "notice", "Please always provide EXACTLY ONE action in triple", "…"),
    Wording("mini-swe-agent", "notice", "Tool call error:\n\n<error>\n", "No tool calls found."),
    Wording("Cline, Roo", "notice", "[ERROR] You did not use a tool in your previous", "…"),
    Wording("Cline, Roo", "notice", "[TASK RESUMPTION] This task was interrupted", " just now."),
    Wording("Cline", "notice", "[NOTE] Some previous conversation history with the user", "…"),
    Wording("Cline", "notice", "You seem to be having trouble proceeding. The user has", "…"),
    Wording("Cline", "notice", "New instructions for task continuation:\n<user_message>", "\n"),
    Wording("Cline", "notice", "New message to respond to with plan_mode_respond tool", "…"),
    Wording("Cline", "notice", "# TODO LIST UPDATE REQUIRED - You MUST include", "…"),
    Wording("Cline", "notice", "# task_progress ", "RECOMMENDED",
            _next("RECOMMENDED|CREATION REQUIRED|List")),
    Wording("Cline", "notice", "# TODO LIST ", "RECOMMENDED",
            _next("RECOMMENDED|CREATION REQUIRED")),
    Wording("Cline, Roo", "notice", "Tool [", "read_file] was not executed because a tool has",
            _next(r"\w{1,60}\] was not executed because a tool has")),
)

# The text of a `<system-reminder>`. Claude Code's newer models get it as a system message.
MID_TURN = (
    Wording("Claude Code", "user", "The user sent a new message while you were working:", "\nHi"),
    Wording("Claude Code, opencode", "user", "The user sent the following message:", "\nHi"),
)
MID_TURN_ENDINGS = (
    "\n\nThis is how Claude Code surfaces messages the user sends",
    "\n\nIMPORTANT: After completing your current task, you MUST address the user's message",
    "\n\nPlease address this message and continue with your tasks.",
)
REMINDERS = (
    *MID_TURN,
    Wording("Claude Code, opencode", "instructions", "Plan mode is active", ". No.", None, "mode"),
    Wording("Claude Code", "instructions", "Plan mode still active", ".", None, "mode reminder"),
    Wording("Claude Code", "instructions", "## Re-entering Plan Mode", "", None, "mode reminder"),
    Wording("Claude Code", "instructions", "## Exited Plan Mode", "\n\nEdit away.", None, "mode"),
    Wording("Claude Code", "instructions", "## Auto Mode Active", "\n\nGo on.", None, "auto mode"),
    Wording("Claude Code", "instructions", "## Exited Auto Mode", "\n\nAsk.", None, "auto mode"),
    Wording("opencode", "instructions", "# Plan Mode - System Reminder", "\n\nRead.", None, "mode"),
    Wording("opencode", "instructions", "Your operational mode has changed", ".", None, "mode"),
    Wording("Claude Code", "instructions", "# Environment\n", " - Shell: sh", None, "environment"),
    Wording("Claude Code", "instructions", "Today's date is ", "2027-01-02.", None, "date"),
    Wording("Claude Code", "instructions", "The date has changed. Today's date", "…", None, "date"),
    Wording("Claude Code", "instructions", "Attribution for git commits and pull requests", "…",
            None, "attribution"),
    Wording("Claude Code", "instructions", "Codebase and user instructions are shown below.", "",
            None, "project"),
    Wording("Claude Code", "instructions", "As you answer the user's questions, you can use the",
            " following context:\n# claudeMd\nUse tabs.", _next(r"[^\n]{0,40}\n# claudeMd"),
            "project"),
    Wording("Claude Code", "instructions", "# claudeMd\n", "Use tabs.", None, "project"),
    Wording("Claude Code", "instructions", "Contents of ", "/app/CLAUDE.md:\n\nUse tabs.",
            _next(r"(?P<name>[^\n]{1,500}?\.md)(?: \(|:)"), "file:{}"),
    Wording("opencode", "instructions", "Instructions from: ", "/app/AGENTS.md\nUse tabs.",
            _next(rf"{_NAME}\n"), "file:{}"),
    Wording("Claude Code", "instructions", "The following skills were invoked", " earlier.",
            None, "earlier skills"),
    Wording("Claude Code", "instructions", "A plan file exists from plan mode at: ", "/p.md",
            None, "plan"),
    Wording("Claude Code", "instructions", "SessionStart hook additional context: ", "Use tabs.",
            None, "context from a hook at the start"),
    Wording("Claude Code", "instructions", "UserPromptSubmit hook additional context: ", "Go.",
            None, "context from a hook"),
    Wording("Claude Code", "notice", "Note: ", "/app/a.py changed on disk since you last read it.",
            _next(rf"{_PATH} (?:was modified|changed on disk since)")),
    Wording("Claude Code", "notice", "The user hasn't heard from you in a while.", "", None,
            "nudge"),
    Wording("Claude Code", "notice", "The task tools haven't been used", ".", None, "task nudge"),
    Wording("Claude Code", "notice", "The TodoWrite tool hasn't been", ".", None, "task nudge"),
    Wording("Claude Code", "notice", "You are powered by the model named ", "M.", None, "model"),
    Wording("Claude Code", "notice", "[Truncated: PARTIAL view", "]", None, "truncated read"),
    Wording("Claude Code", "notice", "<total_tokens>", "9 left</total_tokens>", None, "tokens"),
    Wording("Claude Code", "output", "[SYSTEM NOTIFICATION - NOT USER INPUT]",
            "\nAn event.\n\n<task-notification>\n<task-id>b7</task-id>",
            _next(rf"(?s:.){{0,1500}}?<task-notification>\s{{0,8}}<task-id>{_TASK}</task-id>")),
    Wording("Claude Code", "output", "<task-notification>", "\n<task-id>b7</task-id>",
            _next(rf"\s{{0,8}}<task-id>{_TASK}</task-id>")),
)

# Tool results that pass on what the user decided. Any tool may be refused.
REFUSALS = (
    Wording("Claude Code", "relayed", "The user doesn't want to proceed with this tool use.", ""),
    Wording("Claude Code", "relayed", "The user doesn't want to take this action right now.", ""),
    Wording("opencode", "relayed", "The user rejected permission to use this specific tool", "…"),
    Wording("opencode", "relayed", "Error: The user rejected permission to use this", "…"),
    Wording("goose", "relayed", "The user has declined to run this tool.", ""),
    Wording("Cline, Roo", "relayed", "The user denied this operation", " and provided feedback"),
    Wording("Roo", "relayed", '{"status":"denied",', '"feedback":"Not yet."}',
            _next('"feedback":|"message":"The user denied')),
    Wording("Codex", "relayed", "exec command rejected by user", ""),
    Wording("Codex", "relayed", "patch rejected by user", ""),
)
# What the user said with a refusal or in an answer: the text between an opening and an ending.
USER_SAID = (
    ("user said:", "\n\nNote: The user's next message may"),  # Claude Code
    ("with the following feedback: ", "\0"),  # opencode
    ("User has answered your questions: ", " You can now continue with"),
    ("Your questions have been answered: ", " You can now continue with"),
)
# These count only as the result of a tool of the kind "plan" or "skill".
PLAN_RESULTS = (
    Wording("Claude Code", "instructions", "User has approved ", "your plan.", None, "plan"),
    Wording("opencode", "instructions", "User approved switching to build", "…", None, "plan"),
    Wording("Claude Code", "instructions", "Entered plan mode.", " Only read.", None, "mode"),
)
SKILL_LAUNCHES = (  # the skill's text follows in the user role
    Wording("Claude Code", "notice", "Launching skill: ", "pdf", _next(r"(?P<name>\S{1,200})")),
)
# fmt: on

LABELS = {
    "skill": "The skill {}",
    "file": "The instruction file {}",
    "project": "The project's instructions",
    "plan": "The approved plan",
    "earlier skills": "Skills that were loaded",
    "attribution": "How to sign commits",
}  # any other topic is its own name

# Claude Code: a slash command. One that has a message is followed by its prompt.
SLASH_COMMAND = _next(
    r"(?P<prompt><command-message>[^<]{0,300}</command-message>\s{0,40})?"
    r"<command-name>(?P<name>[^<]{1,200})</command-name>"
)
WITH_NATIVE_TOOLS = ("Claude Code", "Codex", "pi")
# A command that the user ran in one of them.
TYPED_COMMAND = _next(
    r"<bash-input>((?s:.){1,4000}?)</bash-input>|Ran `([^\n]{1,2000})`\n(?:```|\(no output)"
    r"|<user_shell_command>\s?<command>\s?((?s:.){1,4000}?)\s?</command>"
)
APPROVED_PLAN = re.compile(r"^## Approved Plan[^\n]{0,40}:\n", re.MULTILINE)  # Claude Code
PROPOSED_PLAN = ("<proposed_plan>", "</proposed_plan>")  # Codex, in a reply
# Codex: an `agent_message` item, as JSON.
AGENT_MESSAGE = _next(
    rf"Message Type: (?P<type>\w{{1,40}})\nTask name: .{{0,200}}\nSender: {_TASK}"
)
# Cline and Roo: the user's words inside a result or a notice, and parts of the environment.
FEEDBACK = re.compile(r"<(feedback|answer|user_message)>")
APPROVAL_FEEDBACK = re.compile(
    r"The user (?:approved this operation and )?provided the following (?:feedback|context):\n"
    r"(?=<feedback>)"
)
CURRENT_MODE = re.compile(r"\n# Current Mode\n((?:PLAN|ACT) MODE|<slug>[a-z-]{1,20}</slug>)")
PROGRESS = "task_progress"  # Cline's to-do list, which is an argument of any tool
MODIFIED_FILES = "\n# Recently Modified Files\n"


class Wrapper(NamedTuple):
    """What a client puts before or after a tool's output. It may capture code, task or failed."""

    client: str
    kinds: tuple[Kind, ...]
    pattern: re.Pattern[str]
    example: str  # with `…` where the output goes


def _last(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"(?:{pattern})\n?\Z")


_SHELL: tuple[Kind, ...] = ("command", "wait")
_ANY: tuple[Kind, ...] = (*_SHELL, "read", "search", "edit", "delegate", "other")
_CODE = r"(?P<code>-?\d{1,3})"

# fmt: off
HEADERS = (
    Wrapper("SWE-agent, OpenHands", _ANY,
            _next(r"OBSERVATION:\n|EXECUTION RESULT of \[\w{1,60}\]:\n"), "OBSERVATION:\n…"),
    Wrapper("Cline, Roo", _ANY,
            _next(r"\[[a-z]{2,20}_[a-z_]{2,30}(?: (?:for|to|in) (?s:.){1,2000}?)?"
                  r"\] Result:\n{0,2}"),
            "[read_file for 'a.py'] Result:\n…"),
    Wrapper("Codex", (*_SHELL, "edit"),
            _next(r"(?:Command: [^\0]{0,8000}?\n)?Chunk ID: .*\nWall time: .*\n"
                  rf"(?:Process (?:exited with code {_CODE}|running with session ID {_TASK})\n)?"
                  r"(?:.*\n){0,3}?Output:\n?"),
            "Chunk ID: 1f\nWall time: 0.1 seconds\nProcess exited with code 0\nOutput:\n…"),
    Wrapper("Codex", (*_SHELL, "edit"),
            _next(rf"Exit code: {_CODE}\nWall time: .*\n(?:.*\n)??Output:\n?"),
            "Exit code: 0\nWall time: 0.1 seconds\nOutput:\n…"),
    Wrapper("Codex", _SHELL,
            _next(r"(?:Warning: truncated output .*\n)?Total output lines: \d+\n\n"),
            "Total output lines: 900\n\n…"),
    Wrapper("Claude Code", ("command",), _next(rf"(?:Error: )?Exit code {_CODE}(?:\n|\Z)"),
            "Exit code 2\n…"),
    Wrapper("Claude Code", ("command",), _next(r"\(Bash completed with no output\)"),
            "(Bash completed with no output)"),
    Wrapper("Claude Code", ("command",),
            _next(r"Command (?:running in background with|was manually backgrounded by user with"
                  r"|[^\n]{0,80}moved to the background) \(?ID: (?P<task>\w{1,100})"
                  r"(?:\)?\. Output is being written to: \S+)?.*+"),
            "Command running in background with ID: b7"),
    Wrapper("Claude Code", ("delegate",),
            _next(rf"Async agent launched successfully.*\nagentId: {_TASK}(?s:.*)"),
            "Async agent launched successfully.\nagentId: a7 (internal)\nIt is working."),
    Wrapper("Claude Code", ("wait",),
            _next(r"(?:<(?:retrieval_status|task_id|task_type)>.*+\s*+){0,3}+"
                  r"<status>(?:(?P<running>running)|(?P<failed>failed)|\w+)</status>\s*+"
                  rf"(?:<exit_code>{_CODE}</exit_code>\s*+)?(?:<output>\n)?"),
            "<status>completed</status>\n\n<exit_code>0</exit_code>\n\n<output>\n…</output>"),
    Wrapper("Claude Code", _ANY, _next(r"(?P<failed><tool_use_error>)"),
            "<tool_use_error>…</tool_use_error>"),
    Wrapper("Codex", ("delegate",), _next(rf'\{{"(?:task_name|agent_id)": ?"{_TASK}".*'),
            '{"task_name":"/root/look"}'),
    Wrapper("opencode", ("delegate",),
            _next(rf'<task id="(?:{_TASK}" state="running|[^\n]{{1,140}})">\n(?:<task_result>\n)?'),
            '<task id="s1" state="completed">\n<task_result>\n…\n</task_result>\n</task>'),
    Wrapper("opencode", ("read",),
            _next(r"<path>.*</path>\n<type>file</type>\n<content>\n?|<file>\n(?=\d{5}\|)"),
            "<path>/a.py</path>\n<type>file</type>\n<content>\n…\n</content>"),
    Wrapper("mini-swe-agent", ("command",),
            _next(rf"(?:<exception>.*\n)?<returncode>{_CODE}</returncode>\n?(?:<output>\n)?"),
            "<returncode>0</returncode>\n<output>\n…</output>"),
    Wrapper("OpenHands, SWE-agent", ("read",), _next(r"Here's the result of running `cat -n`.*\n"),
            "Here's the result of running `cat -n` on /a.py:\n…"),
    Wrapper("Roo", ("command",),
            _next(rf"Command executed in terminal .{{0,600}}?(?:\n.*\n)?Exit code: {_CODE}\n"
                  r"Output:\n?"),
            "Command executed in terminal within working directory '/a'. Exit code: 0\nOutput:\n…"),
    Wrapper("Cline", ("command",),
            _next(r"Command (?:executed(?: successfully)?|failed)"
                  rf"(?: \(?(?:with )?exit code {_CODE}\)?)?\.(?:\nOutput:\n|\Z)"),
            "Command executed.\nOutput:\n…"),
    Wrapper("Cline, Roo", ("command",),
            _next(r"Command is still running in (?:the user's )?(?P<task>terminal).*\n?"),
            "Command is still running in the user's terminal.\n…"),
    Wrapper("Cline, Roo", _ANY,
            _next(r'(?P<failed>The tool execution failed with the following error:\n'
                  r'|(?=\{"status":"error",))'),
            "The tool execution failed with the following error:\n…"),
    Wrapper("goose", ("read",), _next(r"### (?:[/~]|[A-Z]:\\).*+\n```\w*+\n"),
            "### /app/a.py\n```python\n…\n```"),
)
FOOTERS = (
    Wrapper("pi, goose", ("command",), _last(rf"Command exited with code {_CODE}"),
            "…\n\nCommand exited with code 3"),
    Wrapper("pi", ("command",), _last(r"Command (?P<failed>timed out after \d+ seconds|aborted)"),
            "…Command aborted"),
    Wrapper("OpenHands", ("command",),
            _last(r"\[Current working directory: [^\n]{1,300}\](?:\n\[Python [^\n]{1,300}\])?"
                  rf"(?:\n\[Command finished with exit code {_CODE}\])?"),
            "…\n[Current working directory: /app]\n[Command finished with exit code 0]"),
    Wrapper("OpenHands", ("command",),
            _last(rf"\[The command completed with exit code {_CODE}\.\]"),
            "…\n[The command completed with exit code 0.]"),
    Wrapper("Claude Code", ("command",), _last(r"Shell cwd was reset to [^\n]{1,300}"),
            "…\nShell cwd was reset to /app"),
    Wrapper("Claude Code", ("delegate",),
            _last(r"agentId: \w{1,40}+ \([^\n]{1,300}+(?:\n<usage>[^<]{1,300}</usage>)?"),
            "…\nagentId: a7 (for resuming)\n<usage>total_tokens: 9</usage>"),
    Wrapper("opencode", ("read",), _last(r"\(End of file - total \d{1,9} lines\)"),
            "…\n\n(End of file - total 6 lines)"),
)
# fmt: on
# The end of a wrapper, by a mark in its header.
CLOSERS = {
    "<output>": "</output>",
    "<tool_use_error>": "</tool_use_error>",
    "<task_result>": "\n</task_result>\n</task>",
    "<content>": "\n</content>",
    "<file>": "\n</file>",
    "```": "\n```",
}

# Codex: the result of an `exec` script, in which each command's result is a line of JSON.
SCRIPT_HEADER = _next(
    rf"Script (?:completed|(?P<failed>failed|terminated)|running with cell ID {_TASK})\n"
    r"Wall time.*\nOutput:\n{0,2}(?:Warning: truncated output .*\nTotal output lines: \d+\n\n)?"
)
SCRIPT_ERROR = "Script error:\n"
# Codex and mini-swe-agent: a command's result as JSON.
ENVELOPE = _next(r'\{\s{0,8}"(?:chunk_id|returncode|wall_time_seconds|output)":')
# mini-swe-agent: the two ends of a long output.
TWO_ENDS = _next(
    r"<warning>\n[^<]{1,1000}</warning>\s?<output_head>\n(?P<head>(?s:.){0,20000}?)\n</output_head>"
    r"\n<elided_chars>[^<]{1,80}</elided_chars>\n<output_tail>\n"
)
# Roo: the files of one read. Cline: a file as it was saved.
READ_FILE = re.compile(
    r'^<file><path>(?P<path>[^\n<]{1,500})</path>\n<content lines="[\d-]{1,20}">\n', re.MULTILINE
)
SAVED_FILE = re.compile(r'^<final_file_content path="[^\n"]{1,500}">\n', re.MULTILINE)

# A line of a file's text that says that some of it is missing, and an example for each client.
TRUNCATIONS = {
    "Codex": (
        r"…\d{1,9} (?:tokens|chars) truncated…|^\[\.\.\. omitted \d",
        "a…9 tokens truncated…",
    ),
    "Claude Code": (
        r"^\.\.\. \[\d{1,9} (?:lines|characters) truncated\]|^</?persisted-output>"
        r"|^Output too large \(|^Preview \(first \d|\.\.\. \[truncated\]$",
        "... [40 lines truncated] ...",
    ),
    "opencode": (
        r"^\((?:Showing lines \d|Output capped at|File has more lines)|^\.\.\.output truncated"
        r"|^Full output saved to: |\(line truncated to \d",
        "(Showing lines 3-4 of 90. Use offset=5 to continue.)",
    ),
    "pi": (
        r"^\[(?:Showing lines \d|\d{1,9} more lines in file)",
        "[7 more lines in file. Use offset=5 to continue.]",
    ),
    "OpenHands, SWE-agent": (
        r"<response clipped>|^\[\.\.\. Observation truncated|\.\.\. eliding lines \d",
        "x = <response clipped><NOTE>Search first.</NOTE>",
    ),
    "Cline": (r"^\[FILE TRUNCATED|^\.\.\. \(output truncated\)", "[FILE TRUNCATED: too large]"),
}
TRUNCATED = re.compile("|".join(pattern for pattern, _ in TRUNCATIONS.values()), re.MULTILINE)
TRUNCATION_WORDS = (
    *("runcated", "TRUNCATED", "omitted", "persisted-", "Showing lines", "more lines"),
    *("capped", "clipped", "eliding"),
)  # one of these is in any such text, and is quicker to look for

# What a read gives in place of the file's text.
NOT_A_FILE = _next(
    r"[^\n]{0,40}[Ff]ile unchanged since|\[\[NOTE\] This file read has been removed"
    r"|\[Old tool result content cleared\]|<path>.*</path>\n<type>directory|\[image omitted\]"
    r"|Here's the files and directories up to|Read image file|Image read successfully"
    r"|PDF file read: |<system-reminder>Warning: the file exists"
)
# How a read or an edit says that it did not happen, in dialects without a flag for that.
FAILURE = _next(
    r"(?i:error\b|could not|couldn't|cannot|can't|failed|no replacement|no changes|invalid"
    r"|apply_patch verification|permission denied|aborted|found (?:\d+|multiple) (?:match|occurr)"
    r"|file (?:has (?:not been|been modified)|not found|does not exist|content \(\d)|patch rejected"
    r"|string to replace not|oldstring (?:not )?found|no match found|unable to|you must read"
    r"|the path \S+ does not exist|offset \d+ is beyond|access to \S+ is blocked|no such file"
    r"|this tool cannot be used)|E[A-Z]{4,8}: "
)
# Claude Code names the files that a command changed.
MODIFIED_BY_COMMAND = re.compile(
    r"\[This command modified \d{1,4} files? you've previously read: ([^\n]{1,800}?)\. Call Read"
)
EDITED_BY_USER = "The user modified your proposed changes"  # Claude Code

# Tools by their names, in lower case and without underscores or a server's prefix.
TOOLS: dict[Kind, str] = {
    "command": "bash shell execcommand executebash executecommand runcommand runterminalcmd "
    "runshellcommand localshell localshellcall shellcall shellcommand powershell terminal",
    "search": "grep glob ls find tree list listfiles listdir listdirectory searchfiles lsp "
    "codebasesearch codesearch listcodedefinitionnames toolsearch toolsearchcall",
    "delegate": "task agent spawnagent followuptask subagent newtask delegate",
    "todo": "todowrite todoread updatetodolist updateplan taskcreate taskupdate tasklist taskget "
    "writetodos",
    "plan": "exitplanmode enterplanmode planexit planenter",
    "skill": "skill useskill loadskill activateskill",
    "ask": "askuserquestion askuser askhuman askfollowupquestion askquestion question human "
    "requestuserinput getuserinput userinput humaninput promptuser planmoderespond "
    "attemptcompletion",
    "wait": "writestdin wait waitagent closeagent interruptagent bashoutput taskoutput "
    "agentoutput taskstop killshell killbash",
}
_KINDS = {name: kind for kind, names in TOOLS.items() for name in names.split()}
# Any other tool works on a local file only if its whole name is made of these words.
FILE_WORDS = word_set(
    "read view open cat get show file files text content contents lines fs filesystem local "
    "source developer editor str string replace based edit tool write overwrite create save to in "
    "multi notebook apply diff patch insert search and append update modify"
)
READ_ONLY_AGENTS = ("explore", "plan", "explorer")

# Arguments, in lower case and without underscores.
PATH = ("filepath", "path", "filename", "file", "targetfile", "absolutepath", "notebookpath")
OLD_TEXT = ("oldstring", "oldstr", "oldtext", "before", "search", "old")
NEW_TEXT = ("newstring", "newstr", "newtext", "after", "replace", "new", "inserttext")
CONTENT = ("content", "filetext", "contents", "text")
COMMAND = ("command", "cmd", "commands", "script", "code")
DIRECTORY = ("workdir", "cwd", "workingdirectory")
PURPOSE = ("description", "justification", "taskname")
FIRST_LINE = ("offset", "startline", "line", "viewrange", "tail")
LINE_COUNT = ("limit", "endline", "viewrange", "head")
TASK = ("sessionid", "cellid", "taskid", "bashid", "shellid", "agentid", "target", "id")
SKILL = ("skill", "name", "skillname", "command")
# How a call is to be run or shown, which says nothing of what it did.
SETTINGS = word_set(
    "outputmode headlimit -a -b -c -n -i context multiline maxresults yieldtimems maxoutputtokens "
    "maxtokens timeout timeoutms block taskprogress requiresapproval"
)
REMOTE = ("owner", "repo", "url", "bucket", "projectid", "host")  # its path is no local file

_WORD = re.compile(r"[A-Z]?[a-z]++|[A-Z]{1,20}?(?![A-Z](?![a-z]))")


def recognise(table: Iterable[Wording], text: str) -> tuple[Wording, dict[str, str]] | None:
    """The first wording that a text begins with, and what its pattern captured."""
    for wording in table:
        if text.startswith(wording.opening):
            if wording.rest is None:
                return wording, {}
            if found := wording.rest.match(text[len(wording.opening) :]):
                return wording, found.groupdict("")
    return None


@lru_cache(maxsize=512)
def words_of(tool: str) -> tuple[str, ...]:
    """The words of a tool's name, without its server or namespace."""
    own = tool[-200:].rpartition("__")[2].rpartition(".")[2]
    return tuple(word.lower() for word in _WORD.findall(own))


def kind_of(tool: str) -> Kind:
    """What a tool's name says that it does. Its arguments may say otherwise."""
    kind = _KINDS.get("".join(words_of(tool)), "other")
    # A server's tool must not pass for the client's own, whose results carry instructions.
    return "other" if tool.startswith("mcp_") and kind in ("plan", "skill", "todo") else kind


def fields_of(arguments: object) -> dict[str, object]:
    """A call's arguments under the names that this table uses."""
    pairs = arguments.items() if isinstance(arguments, dict) else ()
    return {str(key).replace("_", "").lower(): value for key, value in pairs}


def first_text(fields: dict[str, object], names: Iterable[str]) -> str | None:
    return next((value for name in names if isinstance(value := fields.get(name), str)), None)
