"""What clients put around a tool's output, or in its place."""

import re
from typing import NamedTuple

from fanfold.folding.analysis.client_patterns import TASK_ID, Kind, at_start


class Wrapper(NamedTuple):
    """What a client puts before or after a tool's output. It may capture code, task or failed."""

    client: str
    kinds: tuple[Kind, ...]
    pattern: re.Pattern[str]
    example: str  # with `…` where the output goes


def _last(pattern: str) -> re.Pattern[str]:
    """Open the pattern with a literal, or searching every output for it takes long."""
    return re.compile(rf"(?:{pattern})\n?\Z")


_SHELL: tuple[Kind, ...] = ("command", "wait")
_ANY: tuple[Kind, ...] = (*_SHELL, "read", "search", "edit", "delegate", "other")
_CODE = r"(?P<code>-?\d{1,3})"

# fmt: off
HEADERS = (
    Wrapper("SWE-agent, OpenHands", _ANY,
            at_start(r"OBSERVATION:\n|EXECUTION RESULT of \[\w{1,60}\]:\n"), "OBSERVATION:\n…"),
    Wrapper("Cline, Roo", _ANY,
            at_start(r"\[[a-z]{2,20}_[a-z_]{2,30}(?: (?:for|to|in) (?s:.){1,2000}?)?"
                  r"\] Result:\n{0,2}"),
            "[read_file for 'a.py'] Result:\n…"),
    Wrapper("Codex", (*_SHELL, "edit"),
            at_start(r"(?:Command: [^\0]{0,8000}?\n)?Chunk ID: .*\nWall time: .*\n"
                  rf"(?:Process (?:exited with code {_CODE}|running with session ID {TASK_ID})\n)?"
                  r"(?:.*\n){0,3}?Output:\n?"),
            "Chunk ID: 1f\nWall time: 0.1 seconds\nProcess exited with code 0\nOutput:\n…"),
    Wrapper("Codex", (*_SHELL, "edit"),
            at_start(rf"Exit code: {_CODE}\nWall time: .*\n(?:.*\n)??Output:\n?"),
            "Exit code: 0\nWall time: 0.1 seconds\nOutput:\n…"),
    Wrapper("Codex", _SHELL,
            at_start(r"(?:Warning: truncated output .*\n)?Total output lines: \d+\n\n"),
            "Total output lines: 900\n\n…"),
    Wrapper("Claude Code", ("command",), at_start(rf"(?:Error: )?Exit code {_CODE}(?:\n|\Z)"),
            "Exit code 2\n…"),
    Wrapper("Claude Code", ("command",), at_start(r"\(Bash completed with no output\)"),
            "(Bash completed with no output)"),
    Wrapper("Claude Code", ("command",),
            at_start(r"Command (?:running in background with|was manually backgrounded by user with"
                  r"|[^\n]{0,80}moved to the background) \(?ID: (?P<task>[\w-]{1,100})"
                  r"(?:\)?\. Output is being written to: \S+)?.*+"),
            "Command running in background with ID: b7"),
    Wrapper("Claude Code", ("delegate",),
            at_start(rf"Async agent launched successfully.*\nagentId: {TASK_ID}(?s:.*)"),
            "Async agent launched successfully.\nagentId: a7 (internal)\nIt is working."),
    Wrapper("Claude Code", ("wait",),
            at_start(r"(?:<(?:retrieval_status|task_id|task_type)>.*+\s*+){0,3}+"
                  r"<status>(?:(?P<running>running)|(?P<failed>failed)|\w+)</status>\s*+"
                  rf"(?:<exit_code>{_CODE}</exit_code>\s*+)?(?:<output>\n)?"),
            "<status>completed</status>\n\n<exit_code>0</exit_code>\n\n<output>\n…</output>"),
    Wrapper("Claude Code", _ANY, at_start(r"(?P<failed><tool_use_error>)"),
            "<tool_use_error>…</tool_use_error>"),
    Wrapper("Codex", ("delegate",), at_start(rf'\{{"(?:task_name|agent_id)": ?"{TASK_ID}".*'),
            '{"task_name":"/root/look"}'),
    Wrapper("opencode", ("delegate",),
            at_start(rf'<task id="(?:{TASK_ID}" state="running|[^\n]{{1,140}})">\n'
                     r'(?:<task_result>\n)?'),
            '<task id="s1" state="completed">\n<task_result>\n…\n</task_result>\n</task>'),
    Wrapper("opencode", ("read",),
            at_start(r"<path>.*</path>\n<type>file</type>\n<content>\n?|<file>\n(?=\d{5}\|)"),
            "<path>/a.py</path>\n<type>file</type>\n<content>\n…\n</content>"),
    Wrapper("mini-swe-agent", ("command",),
            at_start(rf"(?:<exception>.*\n)?<returncode>{_CODE}</returncode>\n?(?:<output>\n)?"),
            "<returncode>0</returncode>\n<output>\n…</output>"),
    Wrapper("OpenHands, SWE-agent", ("read",),
            at_start(r"Here's the result of running `cat -n`.*\n"),
            "Here's the result of running `cat -n` on /a.py:\n…"),
    Wrapper("Roo", ("command",),
            at_start(rf"Command executed in terminal .{{0,600}}?(?:\n.*\n)?Exit code: {_CODE}\n"
                  r"Output:\n?"),
            "Command executed in terminal within working directory '/a'. Exit code: 0\nOutput:\n…"),
    Wrapper("Cline", ("command",),
            at_start(r"Command (?:executed(?: successfully)?|failed)"
                  rf"(?: \(?(?:with )?exit code {_CODE}\)?)?\.(?:\nOutput:\n|\Z)"),
            "Command executed.\nOutput:\n…"),
    Wrapper("Cline, Roo", ("command",),
            at_start(r"Command is still running in (?:the user's )?(?P<task>terminal).*\n?"),
            "Command is still running in the user's terminal.\n…"),
    Wrapper("Cline, Roo", _ANY,
            at_start(r'(?P<failed>The tool execution failed with the following error:\n'
                  r'|(?=\{"status":"error",))'),
            "The tool execution failed with the following error:\n…"),
    Wrapper("Gemini CLI", ("command",),
            at_start(r"(?:Output too large\. Showing first .*\n)?<untrusted_context>\n"
                     r"(?:Output: (?:\(empty\)(?=\n))?"
                     r"|Command moved to background \(PID: (?P<task>\d{1,9})\).*)"),
            "<untrusted_context>\nOutput: …\n</untrusted_context>"),
    Wrapper("goose", ("read",), at_start(r"### (?:[/~]|[A-Z]:\\).*+\n```\w*+\n"),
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
    Wrapper("Gemini CLI", ("command",),
            _last(rf"\n(?:Exit Code: {_CODE}\n)?(?:Signal: \w{{1,20}}\n)?"
                  r"(?:Background PIDs: [\d, ]{1,200}\n)?Process Group PGID: \d{1,9}"
                  r"(?:\n</untrusted_context>)?"),
            "…\nExit Code: 3\nProcess Group PGID: 77\n</untrusted_context>"),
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
    "Output hidden.": "\n</untrusted_context>",
    "<untrusted_context>": "\n</untrusted_context>",
    "```": "\n```",
}

# Codex: the result of an `exec` script, in which each command's result is a line of JSON.
SCRIPT_HEADER = at_start(
    rf"Script (?:completed|(?P<failed>failed|terminated)|running with cell ID {TASK_ID})\n"
    r"Wall time.*\nOutput:\n{0,2}(?:Warning: truncated output .*\nTotal output lines: \d+\n\n)?"
)
SCRIPT_ERROR = "Script error:\n"
# Codex and mini-swe-agent: a command's result as JSON.
ENVELOPE = at_start(r'\{\s{0,8}"(?:chunk_id|returncode|wall_time_seconds|output)":')
# mini-swe-agent: the two ends of a long output.
TWO_ENDS = at_start(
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
    "Gemini CLI": (
        r"^IMPORTANT: The file content has been truncated\.$|^Status: Showing lines \d"
        r"|^Action: To read more of the file, you can use|^--- FILE CONTENT \(truncated\) ---$"
        r"|^\.\.\. \[[\d,]{1,12} characters omitted\] \.\.\.$",
        "--- FILE CONTENT (truncated) ---",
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
NOT_A_FILE = at_start(
    r"[^\n]{0,40}[Ff]ile unchanged since|\[\[NOTE\] This file read has been removed"
    r"|\[Old tool result content cleared\]|<path>.*</path>\n<type>directory|\[image omitted\]"
    r"|Here's the files and directories up to|Read image file|Image read successfully"
    r"|PDF file read: |(?:File )?[Oo]pened\b[^\n]{0,300}\Z"
    r"|<system-reminder>Warning: the file exists|<tool_output_masked>|Binary content provided \("
)
# How a read or an edit says that it did not happen, in dialects without a flag for that.
FAILURE = at_start(
    r"(?i:error\b|could not|couldn't|cannot|can't|failed|no replacement|no changes|invalid"
    r"|apply_patch verification|permission denied|aborted|found (?:\d+|multiple) (?:match|occurr)"
    r"|file (?:(?:\S+ )?has (?:not been|been modified)|not found"
    r"|does not exist|content \(\d)|patch rejected"
    r"|string to replace not|oldstring (?:not )?found|no match found|unable to|you must read"
    r"|the path \S+ does not exist|offset \d+ is beyond|access to \S+ is blocked|no such file"
    r"|this tool cannot be used)|E[A-Z]{4,8}: "
)
# Claude Code names the files that a command changed.
MODIFIED_BY_COMMAND = re.compile(
    r"\[This command modified \d{1,4} files? you've previously read: ([^\n]{1,800}?)\. Call Read"
)
# An edit fails because the file is no longer what was read.
CHANGED_SINCE_READ = re.compile(r"(?:modified|changed) (?:on disk |externally )?since")
# How any tool that starts work in the background names it.
STARTED = re.compile(
    r"(?i:\b(?:p?id|task|job|session))(?:_?id)?\"?[:= #]{1,3}\"?(?=[\w-]{0,40}\d)([\w-]{1,100})"
    r"|\A(\d{2,8})\s{0,4}\Z"
)
EDITED_BY_USER = "The user modified your proposed changes"  # Claude Code
