"""What a tool call does, told from the shape of its arguments and not from its client."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, Literal, NamedTuple

import msgspec

from fanfold.folding.analysis.passages import bounded, file_name, same_file, unwrapped
from fanfold.folding.analysis.speakers import without_reminders
from fanfold.items import Part

_PATH = ("filepath", "path", "filename", "file", "targetfile", "absolutepath", "notebookpath")
_OLD = ("oldstring", "oldstr", "oldtext", "before", "search")
_NEW = ("newstring", "newstr", "newtext", "after", "replace", "newsource", "inserttext")
_CONTENT = ("content", "filetext", "contents")
_COMMAND = ("command", "cmd", "script", "code")
_READING_TOOL = re.compile(r"read|view|open|cat\b", re.IGNORECASE)
_PRINTS_FILE = re.compile(
    r"(?:cd \S+ && )?(?:cat(?: -n)?|nl(?: -\w+)*|sed -n \S+|(?:head|tail)(?: -n)?(?: [-+]?\d+)?)"
    r" ['\"]?([\w./~@+-]+)['\"]?(?: \| (?:sed -n \S+|(?:head|tail)(?: -n)?(?: [-+]?\d+)?))*"
)
_REDIRECTED = re.compile(r"(?: >>? ?|\btee (?:-a )?)['\"]?([\w./~-]{1,200}+)")
_EDITS_IN_PLACE = re.compile(
    r"\b(?:sed|perl)(?: -\w++){0,8}? -\w?i|\.write(?:_text|lines)?\(|writeFile"
)
_PATH_WORD = re.compile(r"[\w./~-]++")
_PATCHED_FILE = re.compile(r"^\*\*\* (Add|Update|Delete) File: (.+)\n?", re.MULTILINE)
_HUNK = re.compile(r"^(?:@@|\*\*\* ).*\n?", re.MULTILINE)
_STRING_LITERAL = re.compile(r'"(?:[^"\\\n]|\\.)*+"')
_FENCED_COMMAND = re.compile(r"^```(?:\w*sh|\w*bash\w*|shell)\n", re.MULTILINE)
_REFUSAL = re.compile(
    r"<tool_use_error>|error\b|the user (?:doesn't|rejected|denied)|could not|couldn't|failed"
    r"|no replacement|no changes|apply_patch verification|invalid|permission denied|aborted"
    r"|found \d+ (?:matches|occurrences)|file has (?:not been|been modified)|patch rejected",
    re.IGNORECASE,
)
_EXIT_CODE = re.compile(
    r"(?:exit(?:ed with)?[ _]code\"?:? ?|<returncode>|\"returncode\": ?)(-?\d{1,3})", re.IGNORECASE
)


Kind = Literal[
    "read", "search", "edit", "command", "delegate", "todo", "plan", "skill", "ask", "wait", "other"
]


class Change(NamedTuple):
    """`old` became `new` in a file. Without `old`, `new` is the whole file."""

    path: str
    old: str | None
    new: str
    everywhere: bool = False
    header: str = ""  # how a patch named the file


class Action(msgspec.Struct, frozen=True):
    tool: str
    text: str = ""  # the call as it is quoted; empty where a path or the changes say it all
    command: str = ""
    reads: str = ""  # the file whose text the result is
    changes: tuple[Change, ...] = ()
    kind: Kind = "other"
    purpose: str = ""  # the call's own description
    effect: bool = False  # it may have changed the world outside the working tree
    task: str = ""  # the background work that it waits for or stops
    arguments: dict[str, Any] = {}  # of a to-do list or a plan


class Outcome(NamedTuple):
    text: str  # without the client's wrappers, escapes and reminders
    failed: bool = False
    exit_code: int | None = None
    running: str = ""  # the id of work that goes on in the background


def steps_of(call: Part, result: Part) -> list[tuple[Action, Outcome]]:
    """What a call did and how that ended. A script may hold several steps."""
    action = action_of(call)
    return [(action, _outcome(action, result))]


def steps_in_text(reply: str, output: str) -> list[tuple[Action, Outcome]]:
    """The steps of an agent without native tools, which writes its calls into its reply."""
    action = action_in(bounded(reply)) or Action("a command", kind="command")
    return [(action, _outcome(action, Part("result", output)))]


def _outcome(action: Action, result: Part) -> Outcome:
    code = exit_code(result.text) if action.kind in ("command", "edit") else None
    failed = result.failed or bool(code) or (action.kind != "command" and was_refused(result))
    return Outcome(unwrapped(without_reminders(bounded(result.text))), failed, code)


def action_of(call: Part) -> Action:
    arguments = call.arguments()
    if not isinstance(arguments, dict):
        arguments = {"input": call.text}
    fields = _fields(arguments)
    path = _first(fields, _PATH) or ""
    if changes := tuple(_changes(fields, path)):
        return Action(call.name, changes=changes, kind="edit")
    command = fields.get("command")
    if isinstance(command, list) and command:
        shell = len(command) == 3 and command[1] in ("-c", "-lc")
        fields["command"] = str(command[2]) if shell else " ".join(map(str, command))
    command = _first(fields, _COMMAND) or ""
    if path and _READING_TOOL.search(f"{call.name} {command[:20]}"):
        return Action(call.name, reads=path, kind="read")
    if command and not path:
        return shell_action(call.name, command, _first(fields, ("description",)) or "")
    if re.search("todo|update_plan|task_?(?:create|update)", call.name, re.IGNORECASE):
        return Action(
            call.name, "\n".join(_spelled_out(arguments)), kind="todo", arguments=arguments
        )
    return Action(call.name, "\n".join(_spelled_out(arguments)))


def shell_action(tool: str, command: str, purpose: str = "") -> Action:
    printed = _PRINTS_FILE.fullmatch(command) if len(command) < 400 else None
    text = f"# {purpose}\n{command}" if purpose else command
    return Action(
        tool,
        text,
        command,
        printed[1] if printed else "",
        kind="read" if printed else "command",
        purpose=purpose,
    )


def action_in(reply: str) -> Action | None:
    """The command of an agent that has no tools, and writes one fenced block a turn."""
    opening = _FENCED_COMMAND.search(reply)
    command, closed, _ = reply[opening.end() :].rpartition("\n```") if opening else ("", "", "")
    return shell_action("shell", command.strip()) if closed else None


def written_by(command: str, known: Iterable[str]) -> list[str]:
    """The files that a command seems to write: where it redirects, and known ones that it edits."""
    first_line = command.partition("\n")[0][:2000]
    paths = [path for path in _REDIRECTED.findall(first_line) if "." in path.rpartition("/")[2]]
    if _EDITS_IN_PLACE.search(command := command[:20_000]):
        named = {file_name(word): word for word in _PATH_WORD.findall(command)}
        paths += [path for path in known if same_file(path, named.get(file_name(path), "?"))]
    return paths


def exit_code(output: str) -> int | None:
    match = _EXIT_CODE.search(output[:600]) or _EXIT_CODE.search(output[-200:])
    return int(match[1]) if match else None


def was_refused(result: Part) -> bool:
    """Whether a read or an edit did not happen. Not every dialect has a flag for that."""
    return result.failed or bool(_REFUSAL.match(result.text[:200].lstrip()))


def _fields(arguments: dict[str, Any]) -> dict[str, Any]:
    return {key.replace("_", "").lower(): value for key, value in arguments.items()}


def _first(fields: dict[str, Any], keys: tuple[str, ...]) -> str | None:
    return next((fields[key] for key in keys if isinstance(fields.get(key), str)), None)


def _changes(fields: dict[str, Any], path: str) -> Iterator[Change]:
    if not path:
        for value in fields.values():
            for text in value if isinstance(value, list) else [value]:
                if isinstance(text, str) and "*** Begin Patch" in text:
                    yield from _patch(text)
        return
    edits = fields.get("edits")
    nested = [_fields(e) for e in edits if isinstance(e, dict)] if isinstance(edits, list) else []
    for edit in nested or [fields]:
        if (new := _first(edit, _NEW)) is not None:
            yield Change(path, _first(edit, _OLD) or "", new, edit.get("replaceall") is True)
        elif (content := _first(edit, _CONTENT)) is not None:
            yield Change(path, None, content)


def _patch(text: str) -> Iterator[Change]:
    # A patch inside a script is a string literal.
    if (start := text.find('"*** Begin Patch\\n')) >= 0:
        literal = _STRING_LITERAL.match(text, start)
        text = str(Part("call", literal[0]).arguments()) if literal else ""
    pieces = _PATCHED_FILE.split(text.partition("\n*** End Patch")[0])
    for verb, path, body in zip(pieces[1::3], pieces[2::3], pieces[3::3], strict=True):
        header = f"*** {verb} File: {path}"
        for hunk in _HUNK.split(body):
            lines = hunk.removesuffix("\n").split("\n")
            old = "\n".join(line[1:] for line in lines if not line.startswith("+"))
            new = "\n".join(line[1:] for line in lines if not line.startswith("-"))
            if verb != "Update":
                yield Change(path.strip(), None, new, header=header)
            elif old != new:
                yield Change(path.strip(), old, new, header=header)


def _spelled_out(value: Any, key: str = "", depth: int = 0) -> Iterator[str]:
    if isinstance(value, dict | list) and depth < 8:
        pairs = value.items() if isinstance(value, dict) else ((key, child) for child in value)
        for name, child in pairs:
            yield from _spelled_out(child, name, depth + 1)
    elif value not in (None, ""):
        yield f"{key}: {value}"
