"""Turns a tool call and its result into steps: what was done, and how that ended."""

import re
from collections.abc import Iterator
from itertools import dropwhile
from typing import Any

from msgspec.structs import replace

from fanfold.folding.analysis import shell_effects, speakers, tool_effects
from fanfold.folding.analysis.actions import Action, describe, shell_action
from fanfold.folding.analysis.client_patterns import Kind, tools, wordings, wrappers
from fanfold.folding.analysis.client_patterns.tools import fields_of
from fanfold.folding.analysis.edits import Change
from fanfold.folding.analysis.file_text import as_shown, file_read_of, split_output
from fanfold.folding.analysis.outcomes import Outcome, envelope, outcome_of
from fanfold.folding.analysis.passages import bounded, is_document
from fanfold.folding.analysis.scripts import Script, parse_script
from fanfold.folding.analysis.text_calls import call_answered, fenced_command
from fanfold.items import Part

__all__ = ["Action", "Change", "Kind", "Outcome"]

Step = tuple[Action, Outcome]

_PRINTERS = frozenset(("cat", "sed", "nl", "head", "tail"))
_MAX_PIPELINES = 40
_REFUSED = Outcome("refused by the user", failed=True)
# These results are the user's words or instructions, which are kept whole as such.
_KEPT_ELSEWHERE = {"ask": "answered", "skill": "loaded", "plan": "approved"}


def steps_of(call: Part, result: Part, *, with_code: bool = True) -> list[Step]:
    """Usually one step. A script may hold several, and so may a command that reads files.

    Unless `with_code`, the text of a file that was read may be left out if it is no document.
    """
    output, _ = speakers.peel_result(result.text)
    arguments = _arguments(call)
    if speakers.is_refusal(call, result):
        return [(_undone(action_of(call)), _REFUSED)]
    if script := _script(call.name, arguments):
        steps = _script_steps(call.name, arguments["input"], script, output)
    else:
        steps = _steps(call.name, arguments, output, result.failed, with_code)
    return [(action, outcome._replace(text=bounded(outcome.text))) for action, outcome in steps]


def steps_in_text(reply: str, output: str) -> list[Step]:
    """The steps of an agent without native tools, which writes its calls into its reply."""
    if not (call := call_answered(bounded(reply), output)):
        action = Action("a command", kind="command")
        return [(action, outcome_of("command", bounded(output)))]
    if wordings.recognise(wordings.REFUSALS, outcome_of("other", output[:2_000]).text):
        return [(_undone(describe(*call)), _REFUSED)]
    steps = _steps(*call, output, False)
    return [(action, outcome._replace(text=bounded(outcome.text))) for action, outcome in steps]


def action_of(call: Part) -> Action:
    """What a call does. Of a script, all its changes or else its only call."""
    arguments = _arguments(call)
    if not (script := _script(call.name, arguments)):
        return describe(call.name, arguments)
    actions = [_inner_action(script, *inner) for inner in script.calls]
    if len(actions) == 1:
        return actions[0]
    changes = tuple(change for action in actions for change in action.changes)
    return Action(call.name, arguments["input"], changes=changes, kind="command")


def action_in(reply: str) -> Action | None:
    """The command of an agent that has no tools, and writes one fenced block a turn."""
    return shell_action("shell", command) if (command := fenced_command(reply)) else None


def _arguments(call: Part) -> dict[str, Any]:
    arguments = call.arguments()
    return arguments if isinstance(arguments, dict) else {"input": call.text}


def _undone(action: Action) -> Action:
    return replace(action, writes=(), scripts=(), effect=False, task="", pipelines=[])


def _steps(
    tool: str, arguments: dict[str, Any], output: str, failed: bool, with_code: bool = True
) -> Iterator[Step]:
    if isinstance(progress := arguments.get(wordings.PROGRESS), str):
        yield describe("update_todo_list", {"todos": progress}), Outcome("")
    action = describe(tool, arguments)
    if action.kind == "wait" and (header := wrappers.SCRIPT_HEADER.match(output)):
        yield action, _script_outcome(header, output[header.end() :])
        return
    kind = "command" if action.command else action.kind
    outcome = outcome_of(kind, output, failed=failed, task=action.task)
    if _starts_work(action, fields_of(arguments)) and not (outcome.running or outcome.failed):
        found = wrappers.STARTED.search(outcome.text[:300])
        outcome = outcome._replace(running=found[1] or found[2]) if found else outcome
    if action.kind in _KEPT_ELSEWHERE and not outcome.failed:
        if action.kind != "plan" or wordings.recognise(wordings.PLAN_RESULTS, output):
            outcome = Outcome(_KEPT_ELSEWHERE[action.kind])
        yield action, outcome
    elif action.reads and not action.command:
        yield from _tool_reads(action, fields_of(arguments), outcome, with_code)
    else:
        yield from _settled(action, outcome)


def _starts_work(action: Action, fields: dict[str, object]) -> bool:
    """Whether a call asks for work in the background."""
    if any(fields.get(name) is True for name in tools.BACKGROUND):
        return True
    named = "".join(tools.words_of(action.tool)) in tools.STARTERS
    return named or action.command.endswith(("& echo $!", "&\necho $!"))


def _settled(action: Action, outcome: Outcome) -> Iterator[Step]:
    """An action as its outcome shows it to have been."""
    if action.kind == "search" and outcome.exit_code == 1 and not outcome.text.strip():
        outcome = outcome._replace(failed=False)  # nothing matched
    if action.kind in ("command", "delegate") and tool_effects.reports_edits(outcome.text):
        action = replace(action, writes=action.writes or (shell_effects.ANY_FILE,))
    if action.command and (named := wrappers.MODIFIED_BY_COMMAND.search(outcome.text[-1_000:])):
        paths = ("*" if " and " in path else path for path in named[1].split(", "))
        action = replace(action, writes=(*action.writes, *paths))
    if action.changes and not outcome.failed:
        action = _as_saved(action, outcome.text)
    elif (action.changes and wrappers.CHANGED_SINCE_READ.search(outcome.text[:500])) or (
        action.changes and action.kind == "command"
    ):
        action = _unsure(action)
    programs = {pipeline[0].program for pipeline in action.pipelines}
    if programs & _PRINTERS and len(action.pipelines) <= _MAX_PIPELINES:
        yield from _shell_reads(action, outcome)
    else:
        yield action, outcome


def _as_saved(action: Action, output: str) -> Action:
    """The user or their editor may have changed an edit before it was saved."""
    path = action.changes[0].path
    if not action.command and (saved := wrappers.SAVED_FILE.search(output)):
        text, closed, _ = output[saved.end() :].rpartition("\n</final_file_content>")
        return replace(action, changes=(Change(path, None, text),)) if closed else action
    return replace(action, writes=(path,)) if wrappers.EDITED_BY_USER in output[:800] else action


def _unsure(action: Action) -> Action:
    paths = dict.fromkeys(change.path for change in action.changes)
    text = action.text or " ".join(paths)
    return replace(action, text=text, changes=(), writes=(*action.writes, *paths))


def _tool_reads(
    action: Action, fields: dict[str, object], outcome: Outcome, with_code: bool
) -> Iterator[Step]:
    if outcome.failed:
        yield action, outcome
    elif outcome.text.startswith("<files>\n"):
        pieces = wrappers.READ_FILE.split(outcome.text)
        for path, piece in zip(pieces[1::2], pieces[2::2], strict=True):
            text, _, after = piece.rpartition("</content>")
            shown = as_shown(text.replace('</content>\n<content lines="', "\n"), ends=False)
            whole = "<notice>" not in after and "linerange" not in fields
            yield replace(action, reads=path), Outcome(as_shown(text) if whole else shown)
        if len(pieces) == 1:
            yield action, outcome._replace(failed=True)
    elif wrappers.NOT_A_FILE.match(outcome.text):
        yield Action(action.tool, f"path: {action.reads}", kind="search"), outcome
    elif not (with_code or is_document(action.reads)):
        yield action, Outcome("")
    else:
        given = {name for name, value in fields.items() if value not in (None, 0, "")}
        starts = given.isdisjoint(tools.FIRST_LINE) or fields.get("offset") == 1
        limit = fields.get("limit")
        short = isinstance(limit, int) and outcome.text.count("\n") < limit - 3
        ends = short or given.isdisjoint(tools.LINE_COUNT)
        yield action, Outcome(as_shown(outcome.text, starts=starts, ends=ends))


def _shell_reads(action: Action, outcome: Outcome) -> Iterator[Step]:
    """A step for each file that a command printed, after one for whatever else it did."""
    if outcome.failed or outcome.running or _writes_after_reading(action):
        yield (action if outcome.failed else _no_read(action)), outcome
        return
    files, rest = split_output(action.pipelines, outcome.text)
    others = {pipeline[0].program for pipeline in action.pipelines} - _PRINTERS - {"echo", "printf"}
    if not files:
        yield _no_read(action), outcome
    elif others or rest.strip() or action.writes or action.changes:
        yield action, outcome._replace(text=rest)
    for reading, text in files:
        read = Action(action.tool, action.text, action.command, reading.path, kind="read")
        yield replace(read, purpose=action.purpose), outcome._replace(text=text)


def _writes_after_reading(action: Action) -> bool:
    if not (action.writes or action.changes):
        return False
    later = dropwhile(lambda pipeline: not file_read_of(pipeline), action.pipelines)
    commands = [command for pipeline in later for command in pipeline]
    return any(
        any(shell_effects.written_by(c)) or any(shell_effects.changes_by(c)) for c in commands
    )


def _no_read(action: Action) -> Action:
    return replace(action, reads="", kind="command") if action.reads else action


def _script(tool: str, arguments: dict[str, Any]) -> Script | None:
    source = arguments.get("input")
    if tools.words_of(tool) != ("exec",) or not isinstance(source, str):
        return None
    return parse_script(source)


def _inner_action(script: Script, tool: str, argument: Any) -> Action:
    arguments = argument if isinstance(argument, dict) else {"input": argument}
    action = describe(tool, arguments)
    if tools.kind_of(tool) == "command" and not action.command:
        # It is put together as the script runs, presumably from the script's strings.
        return _no_read(replace(shell_action(tool, "\n".join(script.strings)), pipelines=[]))
    if tool == "apply_patch" and not action.changes:
        return Action(
            tool, "\n".join(script.strings), kind="edit", writes=(shell_effects.ANY_FILE,)
        )
    return action


def _script_steps(tool: str, source: str, script: Script, output: str) -> Iterator[Step]:
    """Pairs a script's calls with what it printed, where that can be done for certain."""
    header = wrappers.SCRIPT_HEADER.match(output)
    body = output[header.end() :] if header else output
    whole = _script_outcome(header, body)
    actions = [_inner_action(script, *call) for call in script.calls]
    printed, broke, error = f"\n{body}".partition(f"\n{wrappers.SCRIPT_ERROR}")
    lines = printed.strip("\n").split("\n") if printed.strip() else []
    outcomes = _paired(actions, lines, Outcome(error, failed=True) if broke else None)
    if len(actions) == 1 and (outcomes is None or whole.running):
        sure = script.verbatim and script.straight
        outcomes = [outcome_of("command", whole.text) if sure and not whole.failed else whole]
        outcomes = [outcomes[0]._replace(running=whole.running, exit_code=whole.exit_code)]
        if not sure:
            actions = [_no_read(replace(actions[0], pipelines=[]))]
    elif outcomes is None or whole.running:
        yield from _unpaired(Action(tool, source, kind="command"), actions, whole, script)
        return
    for action, outcome in zip(actions, outcomes, strict=False):
        if action.changes and not (script.straight or outcome.failed or outcome.text == "{}"):
            action = _unsure(action)
        yield from _settled(action, outcome._replace(text="") if outcome.text == "{}" else outcome)


def _paired(actions: list[Action], lines: list[str], error: Outcome | None) -> list[Outcome] | None:
    """Each result is a line of JSON. Those of commands are told by their shape."""
    shells = [bool(action.command) or action.kind == "wait" for action in actions]
    envelopes = [envelope(line) for line in lines[: len(actions) + 1]]
    if not actions or not all(line[:1] in ("{", "[") for line in lines):
        return None
    if error:
        in_step = len(lines) < len(actions) and shells[: len(lines)] == list(map(bool, envelopes))
        if not in_step or not (lines or len(actions) == 1):
            return None
    elif shells != list(map(bool, envelopes)):
        if len(lines) != sum(shells) or not all(envelopes):
            return None
        remaining = iter(lines)
        lines = [next(remaining) if shell else "" for shell in shells]
    outcomes = [
        outcome_of("command" if shell else "other", line, failed='"rejected"' in line[:22])
        for shell, line in zip(shells, lines, strict=False)
    ]
    return [*outcomes, error] if error else outcomes


def _unpaired(
    whole: Action, actions: list[Action], outcome: Outcome, script: Script
) -> Iterator[Step]:
    """Edits and plans keep their own steps. All else is one step, with all that was printed."""
    ran = script.straight and not (outcome.failed or outcome.running)
    others = []
    for action in actions:
        if ran and action.kind in ("edit", "todo"):
            yield action, Outcome("")
        else:
            others.append(_unsure(action))
    if others or not actions:
        commands = [action.command for action in others]
        command = "\n".join(commands) if all(commands) else ""
        writes = tuple(path for action in others for path in action.writes)
        effect = any(action.effect for action in others)
        merged = replace(whole, text=command or whole.text, command=command)
        yield replace(merged, writes=writes, effect=effect), outcome


def _script_outcome(header: re.Match[str] | None, body: str) -> Outcome:
    """All that a script printed, with its commands' results decoded."""
    outcomes = [envelope(line) or Outcome(line) for line in body.split("\n")]
    codes = [outcome.exit_code for outcome in outcomes if outcome.exit_code is not None]
    code = next(filter(None, codes), 0) if codes else None
    running = next((outcome.running for outcome in outcomes if outcome.running), "")
    text = "\n".join(outcome.text.removesuffix("\n") for outcome in outcomes)
    failed = bool(code or (header and header["failed"]))
    return Outcome(
        outcome_of("plan", text).text, failed, code, (header and header["task"]) or running
    )
