"""Lays out what is in force at a fold: instructions, the to-do list and running work."""

from collections.abc import Iterator, Sequence

from fanfold.folding.analysis.passage_store import PassageStore
from fanfold.folding.analysis.passages import bounded
from fanfold.folding.analysis.speakers import MARKER
from fanfold.folding.analysis.work_state import Instruction, WorkState
from fanfold.folding.ledger.context import SectionContext
from fanfold.folding.ledger.excerpts import FILES_HEADING
from fanfold.folding.ledger.record_section import ROOT
from fanfold.text import fair_cap, fenced, one_line, shortened

_DONE = ("completed", "done", "cancelled", "deleted")
_SMALLEST_QUOTE = 60  # tokens
_RUNNING_SHOWN, _CHANGED_SHOWN = 10, 60


class InstructionSection:
    """Instruction files, skills, the mode, the plan, relayed words and earlier summaries."""

    def __init__(self, state: WorkState, context: SectionContext) -> None:
        self._context = context
        self._all = [
            instruction
            for instruction in state.instructions.values()
            if context.covers(instruction.position, instruction.from_tool)
            and (context.spec.quotes_tools or not instruction.from_tool)
        ]
        self._entries = [self._entry(each, self._text(each)) for each in self._all]
        self._sizes = list(map(context.size, self._entries))
        self.tokens = sum(self._sizes)
        self.left_out = 0

    def fit(self, room: int) -> None:
        """If they don't all fit, the oldest go and the longest are shortened."""
        if self.tokens <= room:
            return
        self.left_out = max(0, len(self._all) - max(0, room) // (2 * _SMALLEST_QUOTE))
        self._all, sizes = self._all[self.left_out :], self._sizes[self.left_out :]
        cap = fair_cap(sizes, room)
        self._entries = [
            entry if size <= cap else self._shortened(each, cap)
            for each, entry, size in zip(
                self._all, self._entries[self.left_out :], sizes, strict=True
            )
        ]
        self.tokens = sum(map(self._context.size, self._entries))

    def lines(self, from_tool: bool) -> list[str]:
        pairs = zip(self._all, self._entries, strict=True)
        return [entry for each, entry in pairs if each.from_tool == from_tool]

    def account(self) -> dict[str, int]:
        return {
            "instructions from the client": len(self._all),
            "instructions left out": self.left_out,
        }

    def _shortened(self, instruction: Instruction, tokens: int) -> str:
        frame = self._context.size(self._entry(instruction, "")) + 4
        return self._entry(instruction, shortened(bounded(self._text(instruction)), tokens - frame))

    def _text(self, instruction: Instruction) -> str:
        if instruction.text.startswith(MARKER):
            # An earlier fold is masked but for what the user typed, and its files are old.
            return instruction.text.partition(f"\n{FILES_HEADING}")[0].rstrip()
        return self._context.masked(instruction.text[: 16 * self._context.most + 1_000])

    def _entry(self, instruction: Instruction, text: str) -> str:
        return f"{self._context.tag(instruction.position)}{instruction.label}:\n{fenced(text)}"


def state_of_the_work(
    state: WorkState, store: PassageStore, context: SectionContext, root: str, room: int
) -> list[str]:
    """Running work, the to-do list and the changed files. Each list ends at a whole line."""
    lists = [
        ("Still running, as far as is known:", list(_running(state, context))),
        (_todo_title(state, context), list(_todos(state, context))),
        ("Files changed, latest first:", list(_changed(store, context, root))),
    ]
    blocks = []
    for title, lines in lists:
        if kept := _fitting(lines, room - context.size(title) - 8, context):
            blocks.append(f"{title}\n{fenced(kept)}")
            room -= context.size(blocks[-1])
    return blocks


def _running(state: WorkState, context: SectionContext) -> Iterator[str]:
    for task, (position, action) in list(state.running.items())[-_RUNNING_SHOWN:]:
        if context.spec.floor <= position < context.spec.cut:  # even if its call is the carrier
            what = one_line(action.command or action.purpose or action.text or action.tool, 160)
            yield f"{context.tag(position)}id {one_line(task, 80)}: {what}"


def _todo_title(state: WorkState, context: SectionContext) -> str:
    latest = max((todo.position for todo in state.todos.values()), default=0)
    return f"To-do list{context.as_of(latest)}:"


def _todos(state: WorkState, context: SectionContext) -> Iterator[str]:
    """Open items whole, and before the finished ones."""
    todos = [todo for todo in state.todos.values() if todo.position >= context.spec.floor]
    for todo in sorted(todos, key=lambda todo: todo.status in _DONE):
        done = todo.status in _DONE
        text = one_line(todo.text.partition("\n")[0], 120) if done else one_line(todo.text, 4_000)
        yield f"[{todo.status}] {text}"


def _changed(store: PassageStore, context: SectionContext, root: str) -> Iterator[str]:
    paths = [path for path, position in store.changed.items() if context.covers(position)]
    relative = dict.fromkeys(path.replace(root, ROOT, bool(root)) for path in reversed(paths))
    return (one_line(path, 300) for path in list(relative)[:_CHANGED_SHOWN])


def _fitting(lines: Sequence[str], room: int, context: SectionContext) -> str:
    kept: list[str] = []
    for line in map(context.masked, lines):
        if (room := room - context.size(line)) < 0:
            return "\n".join([*kept, f"[and {len(lines) - len(kept)} more]"]) if kept else ""
        kept.append(line)
    return "\n".join(kept)
