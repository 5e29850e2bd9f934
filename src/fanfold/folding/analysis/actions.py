"""What a tool call does, told from its name and the shape of its arguments."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec

from fanfold.folding.analysis import shell_effects, tool_effects
from fanfold.folding.analysis.client_patterns import Kind, tools, word_set
from fanfold.folding.analysis.client_patterns.tools import fields_of, first_text
from fanfold.folding.analysis.edits import PATCH, Change, changes_in, moved_by, patch_changes
from fanfold.folding.analysis.file_text import file_read_of
from fanfold.folding.analysis.shell_syntax import Command, pipelines_of
from fanfold.items import Part

_CHECKBOX = re.compile(r"^[ \t*\d.)-]{0,12}\[([ xX-])\] (.+)", re.MULTILINE)
_STATUS = {" ": "pending", "-": "in_progress", "x": "completed", "X": "completed"}
_READING = frozenset(("read", "view", "open", "cat", "get", "show"))
_EDITING = word_set(
    "write overwrite create save edit editor replace insert apply patch append update modify"
)
_RUNNING = word_set(
    "run exec execute command shell terminal bash sh script code python ipython repl js"
)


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
    writes: tuple[str, ...] = ()  # files, folders and globs that it may have changed otherwise
    scripts: tuple[str, ...] = ()  # files that it runs
    pipelines: list[list[Command]] = []


def describe(tool: str, arguments: dict[str, Any]) -> Action:
    fields, kind = fields_of(arguments), tools.kind_of(tool)
    purpose = first_text(fields, tools.PURPOSE) or ""
    if action := _on_file(tool, fields):
        return action
    command, directory = _command(fields), first_text(fields, tools.DIRECTORY) or ""
    runs = kind == "other" and not _RUNNING.isdisjoint(tools.words_of(tool))
    if command and (kind == "command" or runs):
        if "code" in fields and kind != "command":
            writes = tuple(shell_effects.written_by_code(command))
            action = Action(tool, command, command, kind="command", purpose=purpose, writes=writes)
            return msgspec.structs.replace(action, effect=shell_effects.code_has_effect(command))
        return shell_action(tool, command, purpose, directory)
    if kind in ("search", "wait"):
        kept = {key: value for key, value in arguments.items() if _is_told(key)}
        text = (
            " ".join(map(str, kept.values())) if kind == "search" else "\n".join(spelled_out(kept))
        )
    else:
        text = "\n".join(spelled_out(arguments))
    if kind == "plan":
        plan = first_text(fields, ("plan",)) or ""
        return Action(tool, plan, kind=kind, arguments=arguments)
    if kind == "todo" and _is_todo(fields):
        if checklist := _CHECKBOX.findall(first_text(fields, ("todos", "content")) or ""):
            todos = [{"content": step, "status": _STATUS[mark]} for mark, step in checklist]
            arguments = {"todos": todos}
        elif (encoded := first_text(fields, ("todos",)) or "").startswith("["):
            arguments = {"todos": Part("call", encoded).arguments()}
        return Action(tool, text, kind=kind, arguments=arguments)
    if kind == "wait":
        return Action(tool, text, kind=kind, task=_task(fields))
    if kind == "delegate":
        writes = (shell_effects.ANY_FILE,) * tool_effects.delegates_edits(fields)
        return Action(tool, text, kind=kind, purpose=purpose, writes=writes)
    if kind in ("search", "skill", "ask"):
        return Action(tool, text, kind=kind)
    writes = tool_effects.written_by(tool, fields)
    return Action(tool, text, effect=tool_effects.has_effect(tool, fields), writes=writes)


def shell_action(tool: str, command: str, purpose: str = "", directory: str = "") -> Action:
    pipelines = pipelines_of(command, directory)
    commands = [simple for pipeline in pipelines for simple in pipeline]
    changes = tuple(change for simple in commands for change in shell_effects.changes_by(simple))
    writes = tuple(dict.fromkeys(path for c in commands for path in shell_effects.written_by(c)))
    reading = file_read_of(pipelines[0]) if len(pipelines) == 1 else None
    programs = {pipeline[0].program for pipeline in pipelines} - {"echo"}
    effect = any(map(shell_effects.has_effect, [*commands, *shell_effects.substituted(command)]))
    kind: Kind = "command"
    if reading:
        kind = "read"
    elif changes and len(commands) == 1:
        kind = "edit"
    elif programs and programs <= shell_effects.SEARCHERS and not (writes or effect):
        kind = "search"
    return Action(
        tool,
        f"# {purpose}\n{command}" if purpose else command,
        command,
        reading.path if reading else "",
        changes,
        kind,
        purpose,
        effect,
        writes=writes,
        scripts=tuple(filter(None, map(shell_effects.script_of, commands))),
        pipelines=pipelines,
    )


def _on_file(tool: str, fields: dict[str, object]) -> Action | None:
    """A read or an edit of a local file. `add_review_comment(path, content)` is neither."""
    words = set(tools.words_of(tool))
    if not words <= tools.FILE_WORDS or tools.is_remote(tool, fields):
        return None
    patch = next((v for v in fields.values() if isinstance(v, str) and v.startswith(PATCH)), None)
    if not (path := first_text(fields, tools.PATH)):
        changes = tuple(patch_changes(patch or ""))
        writes = moved_by(patch or "")
        return Action(tool, changes=changes, kind="edit", writes=writes) if changes else None
    verb = first_text(fields, ("command", "mode")) or ""
    if verb in ("view", "read") or (words & _READING and not words & {*_EDITING, "diff", "search"}):
        return Action(tool, reads=path, kind="read")
    if not words & _EDITING:
        return None
    appends = "append" in words or verb in ("a", "append") or fields.get("append") is True
    patterned = fields.get("useregex") in (True, "true") or "notebook" in words
    changes = () if patterned else tuple(changes_in(path, fields, appends=appends))
    if fields.get("dryrun") is True:
        return Action(tool, f"path: {path} (a dry run)")
    if not changes:
        return Action(tool, "\n".join(spelled_out(fields)), kind="edit", writes=(path,))
    return Action(tool, changes=changes, kind="edit")


def _command(fields: dict[str, object]) -> str:
    for name in ("command", "commands"):
        if isinstance(words := fields.get(name), list) and words:
            if len(words) == 3 and words[1] in ("-c", "-lc"):
                return str(words[2])
            if words[0] == "apply_patch":
                return f"apply_patch <<'EOF'\n{words[-1]}\nEOF"
            return ("\n" if name == "commands" else " ").join(map(str, words))
    return first_text(fields, tools.COMMAND) or ""


def _is_told(argument: str) -> bool:
    return argument.replace("_", "").lower() not in tools.SETTINGS


def _is_todo(fields: dict[str, object]) -> bool:
    """A phone company's `update_plan` has the same name as Codex's."""
    return ("plan" not in fields and "planid" not in fields) or isinstance(fields.get("plan"), list)


def _task(fields: dict[str, object]) -> str:
    for name in (*tools.TASK, "ids", "targets"):
        value = fields.get(name)
        value = value[0] if isinstance(value, list) and len(value) == 1 else value
        if isinstance(value, str | int):
            return str(value)[:100]
    return ""


def spelled_out(value: Any, key: str = "", depth: int = 0) -> Iterator[str]:
    if isinstance(value, dict | list) and depth < 8:
        pairs = value.items() if isinstance(value, dict) else ((key, child) for child in value)
        for name, child in pairs:
            yield from spelled_out(child, name, depth + 1)
    elif value not in (None, ""):
        yield f"{key}: {value}"
