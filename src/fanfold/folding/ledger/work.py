"""The state of the work: the plan, the files touched, and how recent commands ended."""

import re
from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple

from fanfold.folding.analysis.passages import same_file
from fanfold.folding.analysis.tool_calls import Action, exit_code, written_by
from fanfold.folding.ledger.page import Page
from fanfold.items import Part
from fanfold.secrets import mask
from fanfold.text import GAP, fenced, one_line, shortened

_STEP_TEXT = ("content", "step", "subject", "title", "text", "task", "description")
_TASK_NUMBER = re.compile(r"#(\d{1,6})")
_MOST_STEPS, _MOST_FILES, _MOST_COMMANDS = 40, 60, 40
_COMMANDS_SHOWN, _READ_SHOWN = 4, 15


class Run(NamedTuple):
    position: int
    command: str
    result: Part
    ending: str  # of its output

    def outcome(self) -> str:
        code = exit_code(self.result.text)
        status = f"exit {code}" if code is not None else "failed" if self.result.failed else ""
        last_lines = [line for line in self.ending.split("\n") if line.strip()][-2:]
        ending = one_line(mask(" ⏎ ".join(last_lines)), 120)
        return ": ".join(filter(None, [status, ending])) or "no output"


class Work:
    def __init__(self) -> None:
        self._plan: tuple[int, str] | None = None
        self._steps: dict[str, tuple[int, str, str]] = {}  # by id: position, status, text
        self._changed: dict[str, tuple[int, str]] = {}  # by path: position, as the call named it
        self._read: dict[str, int] = {}
        self._runs: deque[Run] = deque(maxlen=_MOST_COMMANDS)
        self._media: deque[tuple[int, str]] = deque(maxlen=_MOST_FILES)

    def planned(self, position: int, call: Part, result: str) -> bool:
        """Takes note of a plan or a to-do list. True if the call only kept the list."""
        if not re.search("todo|plan|task", call.name, re.IGNORECASE):
            return False
        arguments = call.arguments()
        if not isinstance(arguments, dict):
            return False
        for value in arguments.values():
            if isinstance(value, list) and (steps := list(_steps(value[:_MOST_STEPS]))):
                self._steps = {f"step {n}": (position, *step) for n, step in enumerate(steps)}
                return True
        number = str(arguments.get("taskId", ""))
        if number in self._steps:
            _, status, text = self._steps[number]
            status = one_line(str(arguments.get("status", status)), 20)
            self._steps[number] = (position, status, text)
        elif "subject" in arguments and (created := _TASK_NUMBER.search(result, 0, 100)):
            text = f"#{created[1]} {one_line(str(arguments['subject']), 300)}"
            _note(self._steps, created[1], (position, "pending", text), _MOST_STEPS)
        else:
            plan = arguments.get("plan") or arguments.get("content")
            if isinstance(plan, str) and "\n" in plan:  # a single line may be a tariff or a title
                self._plan = (position, plan[:20_000])
            return False
        return True

    def did(self, position: int, action: Action, result: Part, output: str) -> None:
        for change in action.changes:
            _note(self._changed, change.path, (position, change.header or change.path), _MOST_FILES)
        if action.reads:
            _note(self._read, action.reads, position, _MOST_FILES)
        elif action.command:
            for path in written_by(action.command, self._read):
                named = f"{path} (probably, by a command; excerpts may be out of date)"
                _note(self._changed, path, (position, named), _MOST_FILES)
            self._runs.append(Run(position, action.command[:2000], result, output[-2000:]))

    def saw(self, position: int, label: str) -> None:
        self._media.append((position, one_line(label, 80)))

    def section(self, page: Page, room: int) -> list[str]:
        blocks = []
        steps = [step for step in self._steps.values() if step[0] >= page.floor]
        if steps:
            listed = "\n".join(f"[{status}] {text}" for _, status, text in steps)
            blocks.append((f"To-do list{page.as_of(max(steps)[0])}:", listed, 0.6))
        if changed := [named for at, named in self._changed.values() if page.covers(at)]:
            listed = "\n".join(one_line(named, 300) for named in reversed(changed))
            blocks.append(("Files changed, latest first:", listed, 1.0))
        runs = {one_line(mask(r.command), 240): r for r in self._runs if page.covers(r.position)}
        if latest := sorted(((r.position, c, r) for c, r in runs.items()), reverse=True):
            listed = "\n".join(
                f"{page.tag(at)}$ {command}\n  → {run.outcome()}"
                for at, command, run in latest[:_COMMANDS_SHOWN]
            )
            blocks.append(("Last commands and how their output ended, latest first:", listed, 1.0))
        if media := [f"{page.tag(at)}{label}" for at, label in self._media if page.covers(at)]:
            blocks.append(("Attachments, latest first:", "\n".join(reversed(media)), 1.0))
        if self._plan and page.covers(self._plan[0]):
            title = f"The assistant's plan{page.as_of(self._plan[0])}:"
            blocks.append((title, self._plan[1], 1.0))
        seen = list(self._changed)
        read = []
        for path, at in reversed(self._read.items()):
            if page.covers(at) and not any(same_file(path, other) for other in seen):
                seen.append(path)
                read.append(path)
        if read:
            blocks.append(("Other files read, latest first:", _listing(read[:_READ_SHOWN]), 1.0))
        lines, room = [], room - 12
        for index, (title, text, head) in enumerate(blocks):
            share = (room if index == len(blocks) - 1 else room // 2) - 20
            text = shortened(whole := page.masked(text), share, head)
            if head == 1 and text.endswith(GAP) and text.removesuffix(GAP) not in whole + "\n":
                text = text.removesuffix(f"\n{GAP}").rpartition("\n")[0]  # half a path misleads
                text = text and f"{text}\n{GAP}"
            if text:
                lines.append(f"{title}\n{fenced(text)}")
                room -= page.size(lines[-1])
        return lines


def _steps(values: list[Any]) -> Iterator[tuple[str, str]]:
    for value in values:
        if isinstance(value, dict) and "status" in value:
            text = next((str(value[key]) for key in _STEP_TEXT if key in value), "")
            yield one_line(str(value["status"]), 20), one_line(text, 300)


def _note(table: dict[str, Any], key: str, value: Any, most: int) -> None:
    table.pop(key, None)
    table[key] = value
    if len(table) > most:
        del table[next(iter(table))]


def _listing(files: list[str]) -> str:
    """Paths, with each folder written once."""
    folders: dict[str, list[str]] = {}
    for path in files:
        folder, slash, name = one_line(path, 300).rpartition("/")
        folders.setdefault(folder + slash, []).append(name)
    return "\n".join(
        folder + (names[0] if len(names) == 1 else f"{{{', '.join(names)}}}")
        for folder, names in folders.items()
    )
