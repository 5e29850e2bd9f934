"""What is in force at the end of a history: instructions, the to-do list and running work."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from fanfold.folding.analysis.client_patterns.wordings import INSTRUCTION_FILES
from fanfold.folding.analysis.passages import file_name, same_file
from fanfold.folding.analysis.speakers import AFTER_A_RESULT, TextSpan
from fanfold.folding.analysis.tool_calls import Action, Outcome
from fanfold.text import GAP, one_line

_STEP_TEXT = ("content", "step", "subject", "title", "text", "task", "description")
_TASK_NUMBER = re.compile(r"#(\d{1,6})")
_MAX_RUNNING = 50


class Instruction(NamedTuple):
    """Text that binds the assistant though the user didn't type it there, such as a skill."""

    position: int
    label: str
    text: str
    from_tool: bool  # it came in a call or its result, and so may never move to the user role


class Todo(NamedTuple):
    position: int
    status: str
    text: str


_NO_TODO = Todo(0, "", "")


class RunningTask(NamedTuple):
    position: int
    action: Action


class WorkState:
    """A later version of anything here replaces the earlier one."""

    def __init__(self) -> None:
        self.instructions: dict[str, Instruction] = {}  # by topic, the newest last
        self.todos: dict[str, Todo] = {}
        self.running: dict[str, RunningTask] = {}  # by the client's id
        self._read: dict[str, set[str]] = {}  # the topics of each instruction file

    def instruct(self, position: int, span: TextSpan, label: str, from_tool: bool) -> None:
        """Puts a text in force, or ends its topic if it is empty."""
        self.instructions.pop(topic := span.topic or span.text, None)
        self.instructions.pop(topic + AFTER_A_RESULT, None)
        if span.text:
            self.instructions[topic] = Instruction(position, label, span.text, from_tool)

    def follow_instruction_files(self, position: int, action: Action, outcome: Outcome) -> None:
        """A skill or an instruction file that was read binds, until the assistant changes it."""
        if outcome.failed:
            return
        for path in (*action.writes, *(change.path for change in action.changes)):
            for read in [read for read in self._read if same_file(read, path)]:
                for topic in self._read.pop(read):
                    self.instructions.pop(topic, None)
        if file_name(action.reads) not in INSTRUCTION_FILES:
            return
        text = outcome.text.strip().removesuffix(GAP).rstrip()
        if text and not any(text in known.text for known in self.instructions.values()):
            topic = f"read {action.reads} {text[:40]}"  # a file may be read in parts
            label = f"The instruction file {one_line(action.reads, 200)}, as it was read"
            self.instruct(position, TextSpan("instructions", outcome.text, topic), label, True)
            self._read.setdefault(action.reads, set()).add(topic)

    def update_todos(self, position: int, action: Action, outcome: Outcome) -> bool:
        """Applies a call that keeps the to-do list. False if it was not understood as one."""
        if outcome.failed:
            return False
        arguments = action.arguments
        for value in arguments.values():
            if isinstance(value, list) and ((steps := list(_steps(value))) or not value):
                known_before = self.todos if arguments.get("merge") is True else {}
                self.todos = known_before | {
                    key: Todo(position, status, text or known_before.get(key, _NO_TODO).text)
                    for key, status, text in steps
                }
                return True
        if known := self.todos.get(number := str(arguments.get("taskId", ""))):
            status = one_line(str(arguments.get("status", known.status)), 20)
            text = f"#{number} {arguments['subject']}" if "subject" in arguments else known.text
            self.todos[number] = Todo(position, status, text)
        elif "subject" in arguments and (created := _TASK_NUMBER.search(outcome.text, 0, 100)):
            said = (str(arguments.get(key) or "") for key in ("subject", "description"))
            text = f"#{created[1]} " + "\n".join(filter(None, said))
            self.todos[created[1]] = Todo(position, "pending", text)
        else:
            return False
        return True

    def track(self, position: int, action: Action, outcome: Outcome) -> Action:
        """Follows background work. For a wait, returns the action that it waited for."""
        for command in (pipeline[0] for pipeline in action.pipelines):
            for process in command.operands if command.program == "kill" else ():
                self.running.pop(process, None)
        started = self.running.get(action.task)
        if started and not outcome.running:
            del self.running[action.task]
        elif outcome.running and not started:
            self.running.setdefault(outcome.running, RunningTask(position, action))
            if len(self.running) > _MAX_RUNNING:
                del self.running[next(iter(self.running))]
        return started.action if started and action.kind == "wait" else action


def _steps(values: list[Any]) -> Iterator[tuple[str, str, str]]:
    """Each item's key, status and text."""
    for place, value in enumerate(values):
        if isinstance(value, dict) and "status" in value:
            text = next((str(value[key]) for key in _STEP_TEXT if key in value), "")
            yield f"step {value.get('id') or [place]}", one_line(str(value["status"]), 20), text
