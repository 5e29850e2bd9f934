"""How clients word their own texts, and who is speaking in each.

Wordings are long and exact, so that what a user types, or a page holds, is not taken for one by
chance.
"""

import re
from collections.abc import Iterable
from typing import NamedTuple

from fanfold.folding.analysis.client_patterns import MARKER, TASK_ID, Speaker, at_start


class Wording(NamedTuple):
    """How a text begins, and who is speaking then."""

    client: str
    speaker: Speaker
    opening: str
    example: str  # of what follows the opening
    rest: re.Pattern[str] | None = None  # must follow the opening; may capture name, path or task
    topic: str = ""  # `{}` stands for the captured name; a notice with one is routine


def _tags(client: str, speaker: Speaker, names: str, topic: str = "") -> Iterable[Wording]:
    for name in names.split(","):
        yield Wording(client, speaker, f"<{name}>", f"Some text.</{name}>", None, topic)


def _outputs(client: str, names: str) -> Iterable[Wording]:
    """A tag that words follow, and that is never closed, is the start of a sentence."""
    for name in names.split(","):
        rest = at_start(rf"(?! )|(?s:.*)</{name}>")
        yield Wording(client, "output", f"<{name}>", f"Some text.</{name}>", rest)


_PATH = r"(?P<path>[^\n]{1,500}?)"
_NAME = r"(?P<name>[^\n]{1,500}?)"
_MODE = r"(?:[A-Z]{1,12}: |#{1,3} )?(?P<name>[A-Za-z-]{1,20}) "
_ON_OR_OFF = (
    r"(?i:mode (?:is |has been |was )?(?:now |still |no longer )?"
    r"(?:(?:in|de)?activ|(?:en|dis)abled|on\b|off\b|ended))"
)
_ENDS = at_start(r"\s{0,8}\Z")

# fmt: off
# Elements at either end of a text in the user role. Each ends at its closing tag.
BLOCKS = (
    *_tags("fanfold", "notice", "fanfold_recall", "recalled"),
    *_tags("Claude Code", "notice", "local-command-caveat", "caveat"),
    *_tags("Claude Code", "notice", "system-reminder,local-command-stdout,"
           "local-command-stderr,ide_opened_file,ide_selection,ide_diagnostics,"
           "user-prompt-submit-hook,session-start-hook,new-diagnostics,available-deferred-tools"),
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
            at_start(rf"\n<name>{_NAME}</name>"), "skill:{}"),
    Wording("pi", "instructions", '<skill name="', 'pdf" location="/s/SKILL.md">\nA4.\n</skill>',
            at_start(rf'{_NAME}" location="'), "skill:{}"),
    Wording("opencode", "instructions", '<skill_content name="', 'pdf">\nA4.\n</skill_content>',
            at_start(rf'{_NAME}">'), "skill:{}"),
    *_tags("goose", "notice", "info-msg,turn-context", "time"),
    *_tags("Gemini CLI", "instructions", "session_context", "project"),
    *_tags("Gemini CLI", "notice", "hook_context"),
    *_tags("Cline, Roo", "notice", "environment_details", "editor"),
    Wording("Cline", "instructions", '<explicit_instructions type="',
            'ship.md">\nTag it.\n</explicit_instructions>', at_start(rf'{_NAME}">'), "skill:{}"),
)

ATTACHED_FILE = "<path>"  # opens a file that opencode's user named
# The first and the last of the parts in which Gemini CLI sends the files that its user named.
ATTACHED_FILES = ("--- Content from referenced files ---", "--- End of content ---")

# Whole texts in the user role. Output can hold anything, a closing tag too, so it has no end.
MESSAGES = (
    Wording("fanfold", "record", MARKER, " A record of this conversation.",
            at_start(r"(?! [a-z])[^\n]{0,400}?(?:\n|this conversation)")),
    Wording("fanfold", "output", "[fanfold recall] The attachments of the tool results", " above."),
    Wording("rousseau", "record", "[rousseau-compressed]", " Two tickets were closed."),
    Wording("Claude Code", "record", "This session is being continued from a previous conversation",
            " that ran out of context.", at_start(r" that ran out of context|\. ")),
    Wording("Codex", "record", "Another language model started to solve this problem", " and…"),
    Wording("pi", "record", "The conversation history before this point was compacted", " into…"),
    Wording("pi", "record", "The following is a summary of a branch that this conversation", "…"),
    Wording("Gemini CLI", "record", "<state_snapshot>", "\n<overall_goal>", at_start(r"\s*+<")),
    Wording("Gemini CLI", "record", "<scratchpad>", "Hm.</scratchpad>\n<state_snapshot>",
            at_start(r"(?s:.*)<state_snapshot>")),
    Wording("Codex", "instructions", "# AGENTS.md instructions", " for /app\n\nUse tabs.",
            at_start(r"(?: for (?P<name>[^\n]{1,500}))?\n"), "file:{}/AGENTS.md"),
    Wording("Claude Code", "instructions", "Base directory for this skill: ", "/s/pdf\n\nUse A4.",
            at_start(r"[^\n]{0,500}[/\\](?P<name>[^\n/\\]{1,100})\n"), "skill:{}"),
    Wording("Claude Code", "output", "<task-notification>", "\n<task-id>b7</task-id>\n<status>",
            at_start(rf"(?! )(?:\s{{0,8}}<task-id>{TASK_ID}</task-id>)?")),
    Wording("Claude Code", "output", "<teammate-message ", 'teammate_id="ann">Done.'),
    *_outputs("Claude Code", "bash-stdout,bash-stderr"),
    Wording("Codex", "output", "<subagent_notification>", '\n{"agent_id":"a1","status":{}}',
            at_start(rf'(?:\s{{0,8}}\{{"agent_(?:id|path)": ?"{TASK_ID}")?')),
    Wording("Codex", "output", "Message Type: ", "MESSAGE\nTask name: /root\nSender: /root/a",
            at_start(r"[A-Z_]{1,40}\nTask name: /")),
    *_outputs("Codex", "user_action,user_shell_command"),
    Wording("pi", "output", "Ran `", "ls`\n```\na.py\n```",
            at_start(r"[^\n]{1,2000}`\n(?:```\n(?s:.*)\n```|\(no output\))"
                  r"(?:\n\n(?:Command exited|\(command cancelled|\[Output truncated).*+)*+\Z")),
    Wording("Gemini CLI", "output", "I ran the following shell command:\n```sh\n",
            "ls\n```\n\nThis produced the following result:\n```\na.py\n```",
            at_start(r"(?s:.){1,4000}?\n```\n\nThis produced the following result:\n")),
    Wording("Gemini CLI", "output", ATTACHED_FILES[0], "\nContent from @a.py:\nx = 1"),
    *_outputs("mini-swe-agent", "returncode"),
    Wording("mini-swe-agent", "output", "<exception>", "Timed out</exception>\n<returncode>-1",
            at_start(r"[^\n]{0,2000}\n<returncode>")),
    Wording("mini-swe-agent", "output", "{", '\n  "returncode": 0, "output": ""}',
            at_start(r'\s{0,8}"returncode":(?![^"\n]{0,20}\}\s{0,8}\S)')),
    Wording("mini-swe-agent", "output", "The last command <command>", "make</command> timed out",
            at_start(r"(?s:.*)</command>")),
    Wording("SWE-agent", "output", "OBSERVATION:\n", "a.py"),
    Wording("OpenHands", "output", "EXECUTION RESULT of [", "execute_bash]:\na.py",
            at_start(r"[^\]\n]{1,100}\]:")),
    Wording("Cline, Roo", "output", "[", "read_file for 'a.py'] Result:\nx = 1",
            at_start(r"(?P<name>[a-z]{2,20}_[a-z_]{2,30})(?: (?:for|to|in) (?s:.){1,2000}?)?"
                  r"\] Result:(?! \w)")),
    *_outputs("agents without native tools",
              "tool_response,tool_result,tool_output,function_results,observation"),
    Wording("Claude Code", "notice", "[Request interrupted by user", " for tool use]",
            at_start(r"[^\]\n]{0,40}\]\Z")),
    Wording("Claude Code", "notice", "Tool loaded.", "", _ENDS, "tools"),
    Wording("Claude Code", "notice", "[Image: ", "source: /tmp/a.png]",
            at_start(r"(?:source: |original \d)[^\]\n]{1,500}\]\Z")),
    Wording("Claude Code", "notice", "## Context Usage\n", "\n**Model:** some-model",
            at_start(r"\s{0,4}\*{0,2}Model:")),
    Wording("Claude Code", "notice", "Caveat: The messages below were generated by the user", "…"),
    Wording("Claude Code", "notice", "Stop hook feedback:\n", "[lint]: two errors"),
    Wording("Claude Code", "notice", "Output token limit hit", ". Resume directly.",
            at_start(r"\. Resume directly| again\. Your caller| while you were still reasoning")),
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
    Wording("opencode", "notice", ATTACHED_FILE, "/a.py</path>\n<type>file</type>\n<content>",
            at_start(r"[^\n]{1,500}</path>\n<type>(?:file|directory)</type>")),
    Wording("Gemini CLI", "notice", "Here is the user's editor context as a JSON object.", "…",
            None, "editor"),
    Wording("Gemini CLI", "notice", "Here is a summary of changes in the user's editor context",
            ", in JSON format.", None, "editor"),
    Wording("Gemini CLI", "notice", "System: Potential loop detected. Details: ", "…"),
    Wording("Gemini CLI", "notice", "[System: You ", "previously returned an empty response.]",
            at_start(r"(?:previously|successfully) [^\]\n]{1,200}\]\Z")),
    Wording("mini-swe-agent", "notice", "Please always provide EXACTLY ONE action in triple", "…"),
    Wording("mini-swe-agent", "notice", "Tool call error:\n\n<error>\n", "No tool calls found."),
    Wording("Cline, Roo", "notice", "[ERROR] You did not use a tool in your previous", "…"),
    Wording("Cline, Roo", "notice", "[TASK RESUMPTION] ", "This task was interrupted just now.",
            at_start("(?:This task|The conversation) was interrupted")),
    Wording("Cline, Roo", "notice", "Skipping tool ", "[read_file] due to user rejecting a",
            at_start(r"\[[^\n]{1,500}\] due to user rejecting a")),
    Wording("Cline", "notice", "[NOTE] Some previous conversation history with the user", "…"),
    Wording("Cline", "notice", "You seem to be having trouble proceeding. The user has", "…"),
    Wording("Cline", "notice", "New instructions for task continuation:\n<user_message>", "\n"),
    Wording("Cline", "notice", "New message to respond to with plan_mode_respond tool", "…"),
    Wording("Cline", "notice", "# TODO LIST UPDATE REQUIRED - You MUST include", "…"),
    Wording("Cline", "notice", "# task_progress ", "RECOMMENDED",
            at_start("RECOMMENDED|CREATION REQUIRED|List")),
    Wording("Cline", "notice", "# TODO LIST ", "RECOMMENDED",
            at_start("RECOMMENDED|CREATION REQUIRED")),
    Wording("Cline, Roo", "notice", "Tool [", "read_file] was not executed because a tool has",
            at_start(r"\w{1,60}\] was not executed because a tool has")),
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
            " following context:\n# claudeMd\nUse tabs.", at_start(r"[^\n]{0,40}\n# claudeMd"),
            "project"),
    Wording("Claude Code", "instructions", "# claudeMd\n", "Use tabs.", None, "project"),
    Wording("Claude Code", "instructions", "Contents of ", "/app/CLAUDE.md:\n\nUse tabs.",
            at_start(r"(?P<name>[^\n]{1,500}?\.md)(?: \(|:)"), "file:{}"),
    Wording("opencode", "instructions", "Instructions from: ", "/app/AGENTS.md\nUse tabs.",
            at_start(rf"{_NAME}\n"), "file:{}"),
    Wording("Claude Code", "instructions", "The following skills were invoked", " earlier.",
            None, "earlier skills"),
    Wording("Claude Code", "instructions", "A plan file exists from plan mode at: ", "/p.md",
            None, "plan"),
    Wording("Claude Code", "instructions", "SessionStart hook additional context: ", "Use tabs.",
            None, "context from a hook at the start"),
    Wording("Claude Code", "instructions", "UserPromptSubmit hook additional context: ", "Go.",
            None, "context from a hook"),
    Wording("Claude Code", "instructions", "SessionStart:", "startup hook success: Use tabs.",
            at_start(r"\w{1,20} hook success: (?!Success\s*+\Z)"), "output of a hook at the start"),
    Wording("Claude Code", "notice", "Background Bash ", "b7 (command: make) (status: completed)",
            at_start(rf"{TASK_ID} \(command: (?s:.){{0,2000}}?\(status: (?!running)")),
    Wording("Claude Code", "notice", "Note: ", "/app/a.py changed on disk since you last read it.",
            at_start(rf"{_PATH} (?:was modified|changed on disk since)")),
    Wording("Claude Code", "notice", "The user hasn't heard from you in a while.", "", None,
            "nudge"),
    Wording("Claude Code", "notice", "The task tools haven't been used", ".", None, "task nudge"),
    Wording("Claude Code", "notice", "The TodoWrite tool hasn't been", ".", None, "task nudge"),
    Wording("Claude Code", "notice", "You are powered by the model named ", "M.", None, "model"),
    Wording("Claude Code", "notice", "[Truncated: PARTIAL view", "]", None, "truncated read"),
    Wording("Claude Code", "notice", "<total_tokens>", "9 left</total_tokens>", None, "tokens"),
    Wording("Claude Code", "output", "[SYSTEM NOTIFICATION - NOT USER INPUT]",
            "\nAn event.\n\n<task-notification>\n<task-id>b7</task-id>",
            at_start(rf"(?s:.){{0,1500}}?<task-notification>\s{{0,8}}<task-id>{TASK_ID}</task-id>")),
    Wording("Claude Code", "output", "<task-notification>", "\n<task-id>b7</task-id>",
            at_start(rf"\s{{0,8}}<task-id>{TASK_ID}</task-id>")),
    Wording("Claude Code", "instructions", "", "Learning output style is active.",
            at_start(r"[^\n.]{1,60} output style is active"), "output style"),
    Wording("any", "instructions", "", "CRITICAL: Plan mode ACTIVE. Only read.",
            at_start(rf"(?:[A-Z]{{1,12}}: |#{{1,3}} )?(?i:plan(?:ning)?) {_ON_OR_OFF}"), "mode"),
    Wording("any", "instructions", "", "Review mode is on.", at_start(_MODE + _ON_OR_OFF),
            "{} mode"),
    Wording("any", "instructions", "## Exited ", "Review Mode", at_start(rf"{_MODE}[Mm]ode"),
            "{} mode"),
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
            at_start('"feedback":|"message":"The user denied')),
    Wording("Gemini CLI", "relayed", "[Operation Cancelled] Reason: User denied execution.", ""),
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
    Wording("any", "instructions", "", "Plan approved. Switching to edits.",
            at_start(r"(?:The )?(?:[Uu]ser approved (?:the|your) plan|[Pp]lan (?:was )?approved)"),
            "plan"),
    Wording("Claude Code", "instructions", "Entered plan mode.", " Only read.", None, "mode"),
)
SKILL_LAUNCHES = (  # the skill's text follows in the user role
    Wording("Claude Code", "notice", "Launching skill: ", "pdf", at_start(r"(?P<name>\S{1,200})")),
)
# fmt: on
SKILL_KNOWN = at_start(r"[^\n]{0,200}already (?:been )?(?:loaded|active)[^\n]{0,200}\Z")
# Codex and pi load skills, and Codex the instructions of a subfolder, by reading the file.
INSTRUCTION_FILES = ("SKILL.md", "AGENTS.md", "CLAUDE.md", "GEMINI.md")

LABELS = {
    "skill": "The skill {}",
    "file": "The instruction file {}",
    "project": "The project's instructions",
    "plan": "The approved plan",
    "earlier skills": "Skills that were loaded",
    "attribution": "How to sign commits",
}  # any other topic is its own name

# Claude Code: a slash command. One that has a message is followed by its prompt.
SLASH_COMMAND = at_start(
    r"(?P<prompt><command-message>[^<]{0,300}</command-message>\s{0,40})?"
    r"<command-name>(?P<name>[^<]{1,200})</command-name>"
)
WITH_NATIVE_TOOLS = ("Claude Code", "Codex", "pi", "Gemini CLI")
# A command that the user ran in one of them.
TYPED_COMMAND = at_start(
    r"<bash-input>((?s:.){1,4000}?)</bash-input>|Ran `([^\n]{1,2000})`\n(?:```|\(no output)"
    r"|<user_shell_command>\s?<command>\s?((?s:.){1,4000}?)\s?</command>"
    r"|I ran the following shell command:\n```sh\n((?s:.){1,4000}?)\n```\n\nThis produced"
)
APPROVED_PLAN = re.compile(r"^## Approved Plan[^\n]{0,40}:\n", re.MULTILINE)  # Claude Code
PROPOSED_PLAN = ("<proposed_plan>", "</proposed_plan>")  # Codex, in a reply
PLAN_REPLY = ("<plan_mode_respond>", "</plan_mode_respond>")  # Cline
# Codex: an `agent_message` item, as JSON.
AGENT_MESSAGE = at_start(
    rf"Message Type: (?P<type>\w{{1,40}})\nTask name: .{{0,200}}\nSender: {TASK_ID}"
)
# Cline and Roo: the user's words inside a result or a notice, and parts of the environment.
FEEDBACK = re.compile(r"<(feedback|answer|user_message)>")
APPROVAL_FEEDBACK = re.compile(
    r"^The user (?:approved this operation and )?provided the following (?:feedback|context):\n"
    r"(?=<feedback>)",
    re.MULTILINE,
)
APPROVED_WITH_FEEDBACK = '{"status":"approved","feedback":'  # Roo, on a line before the output
CURRENT_MODE = re.compile(r"\n# Current Mode\n((?:PLAN|ACT) MODE|<slug>[a-z-]{1,20}</slug>)")
PROGRESS = "task_progress"  # Cline's to-do list, which is an argument of any tool
MODIFIED_FILES = "\n# Recently Modified Files\n"


def recognise(table: Iterable[Wording], text: str) -> tuple[Wording, dict[str, str]] | None:
    """The first wording that a text begins with, and what its pattern captured."""
    for wording in table:
        if text.startswith(wording.opening):
            if wording.rest is None:
                return wording, {}
            if found := wording.rest.match(text[len(wording.opening) :]):
                return wording, found.groupdict("")
    return None
