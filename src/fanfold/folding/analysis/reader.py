"""Reads each message of a history once, and keeps what a fold may need of it."""

from collections.abc import Iterable, Sequence

import msgspec

from fanfold.folding.analysis.client_patterns.wordings import TYPED_COMMAND
from fanfold.folding.analysis.json_results import as_record, figures_of
from fanfold.folding.analysis.outside_changes import changed_by_user, changed_in_notice
from fanfold.folding.analysis.passage_store import CAPACITY, MAX_SOURCES, PassageStore
from fanfold.folding.analysis.passages import LONGEST_SOURCE, by_file
from fanfold.folding.analysis.plans import APPROVED, PROPOSED, approves_plan, plan_in
from fanfold.folding.analysis.record import ConversationRecord, Entry
from fanfold.folding.analysis.speakers import (
    TextSpan,
    spans_in_result,
    spans_in_system,
    spans_of,
)
from fanfold.folding.analysis.tool_calls import Action, Outcome, steps_in_text, steps_of
from fanfold.folding.analysis.work_state import WorkState
from fanfold.items import Item, Part
from fanfold.secrets import mask
from fanfold.text import one_line

_MAX_OPEN_CALLS = 256
_LONG_PASTE, _LONG_NOTICE = 2_000, 300  # characters


class UserMessage(msgspec.Struct, eq=False, gc=False):
    """Something that the user typed."""

    position: int
    speaker: str
    text: str
    tokens: int = 0  # counted when first needed
    read: bool = False  # the rest is worked out only once not all messages fit
    rules: tuple[str, ...] = ()
    orders: tuple[str, ...] = ()
    withdrawals: tuple[str, ...] = ()
    words: frozenset[str] = frozenset()


class HistoryReader:
    """Follows one history as it grows. Only recent messages go into the passage store."""

    def __init__(self) -> None:
        self.user_messages: list[UserMessage] = []
        self.record, self.state, self.store = ConversationRecord(), WorkState(), PassageStore()
        self.count = 0  # messages read
        self._last: Item | None = None
        self._calls: dict[str, list[tuple[int, Part]]] = {}
        self._reply = ""  # the assistant's last words, which may hold a call in text
        self._replied = 0  # their position
        self._recent = 0

    def follows(self, items: Sequence[Item]) -> bool:
        """Whether a history carries on from what was read. Its last message may have grown."""
        if (last := self._last) is None:
            return True
        if len(items) < self.count:
            return False
        now = items[self.count - 1]
        return now.role == last.role and now.parts[: len(last.parts)] == last.parts

    def read(self, items: Sequence[Item]) -> None:
        if self._last and (gained := items[self.count - 1].parts[len(self._last.parts) :]):
            self._read(
                self.count - 1, msgspec.structs.replace(self._last, parts=gained), self._last
            )
        self._recent = _start_of_recent(items, self.count)
        for position in range(self.count, len(items)):
            self._read(position, items[position], items[position - 1] if position else None)
        self.count, self._last, self._recent = len(items), items[-1] if items else None, 0

    def _read(self, position: int, item: Item, previous: Item | None) -> None:
        for part in item.parts:
            if part.kind == "call":
                self.record.goes_on()
                self._open(position, part)
            elif part.kind == "result":
                self._result(position, self._close(position, part), part)
            elif part.kind == "media":
                self.record.add(Entry(position, "notice", "Attachment:", part.text, weight=8))
            elif part.kind == "opaque" and item.role == "assistant":  # a tool of the provider's
                self._step(position, Action(part.name), Outcome(part.text))
            elif part.kind == "opaque" and item.role != "system" and part.name != "agent_message":
                self.record.add(Entry(position, "report", one_line(part.name, 60), text=part.text))
            elif part.kind == "text" and item.role == "assistant":
                self._assistant(position, _speaker(item, "Assistant"), part.text)
            elif part.kind == "text" and item.role == "system":
                self._system(position, part.text)
        for span in spans_of(item, previous):
            if span.speaker == "user":
                self._user(position, _speaker(item, "User"), span.text)
            elif span.speaker == "output" and not span.task:
                self.record.goes_on()
                self._steps(position, steps_in_text(self._reply, span.text))
                self._reply = ""
            else:
                self._aside(position, span)

    def _assistant(self, position: int, speaker: str, text: str) -> None:
        self._reply, self._replied = text, position
        if plan := plan_in(text):
            span = TextSpan("instructions", plan, "plan")
            self.state.instruct(position, span, PROPOSED, True)
            text = text.replace(plan, "(kept whole elsewhere)")
        self.record.said(position, speaker, text)
        if position >= self._recent:
            self.store.add("reply", position, "the assistant", text)
            self.store.add_mention("talk", position, text)

    def _system(self, position: int, text: str) -> None:
        """System messages outlive a fold themselves, but some of them report an event."""
        for span in spans_in_system(text):
            if span.speaker == "user":
                self._user(position, "User", span.text)
            elif span.task or span.path:
                self._aside(position, span)
            elif span.speaker == "instructions":  # it replaces what came in another role
                self.state.instruct(position, span._replace(text=""), "", False)
            elif not span.topic:
                self._mark(position, changed_in_notice(span.text))

    def _user(self, position: int, speaker: str, text: str) -> None:
        if approves_plan(text, self._reply):
            span = TextSpan("instructions", self._reply, "plan")
            self.state.instruct(self._replied, span, APPROVED, True)
        self._mark(position, changed_by_user(text))
        self._reply = text if TYPED_COMMAND.match(text) else ""
        self.user_messages.append(UserMessage(position, speaker, text))
        self.record.asked(position, speaker, text)
        if position >= self._recent:
            self.store.add_mention("request", position, text)
            if len(text) > _LONG_PASTE:
                self.store.add("context", position, "a long message", text)

    def _result(self, position: int, call: Part, result: Part) -> None:
        self._steps(position, steps_of(call, result, with_code=position >= self._recent))
        for span in spans_in_result(call, result):
            if span.speaker != "output" or span.task:
                self._aside(position, span, one_line(call.name, 60))

    def _aside(self, position: int, span: TextSpan, tool: str = "") -> None:
        """Takes in text that is not the user's, the assistant's, or the outcome of a step."""
        source = f", from the result of {tool}" if tool else ""
        if span.speaker == "relayed":
            own = span._replace(topic=f"relayed {position} {span.text}")
            self.state.instruct(position, own, f"Relayed as the user's words{source}", True)
        elif span.speaker == "instructions":
            label = span.label or "Instructions that the client supplied"
            self.state.instruct(position, span, label + source, bool(tool))
        elif span.speaker == "record":
            label = f"An earlier summary, not the user's own words{source}"
            self.state.instruct(position, span, label, bool(tool))
        elif span.task:
            started = self.state.running.pop(span.task, None)
            action = started.action if started else Action("", span.task, kind="delegate")
            self._step(position, action, Outcome(span.text))
        elif span.path:
            self._mark(position, [span.path])
            self.record.add(Entry(position, "notice", "Changed outside:", span.path))
        elif not span.topic:
            self._mark(position, changed_in_notice(span.text))
            if len(span.text) <= _LONG_NOTICE and not tool:
                self.record.add(Entry(position, "notice", "Client:", span.text))

    def _mark(self, position: int, paths: Iterable[str]) -> None:
        for path in paths:
            self.store.changed_outside(position, path)

    def _steps(self, position: int, steps: Iterable[tuple[Action, Outcome]]) -> None:
        for action, outcome in steps:
            if action.kind == "todo" and self.state.update_todos(position, action, outcome):
                self.store.add_mention("talk", position, outcome.text)  # for any ids in it
            else:
                self._step(position, action, outcome)

    def _step(self, position: int, action: Action, outcome: Outcome) -> None:
        awaited = self.state.track(position, action, outcome)
        self.state.follow_instruction_files(position, action, outcome)
        if action.kind != "wait" or outcome.text.strip() or not outcome.running:
            self.record.did(position, awaited, outcome)
        if position >= self._recent:
            self._store(position, action, outcome)

    def _store(self, position: int, action: Action, outcome: Outcome) -> None:
        store = self.store
        store.apply(position, action, outcome)
        if action.kind == "edit":
            return
        store.add_mention("call", position, action.text or action.reads, action.reads)
        store.add("call", position, one_line(action.tool, 60), action.text)
        if action.reads and not outcome.failed:
            return
        call = action.command or f"{action.tool} {action.text}"
        title = one_line(mask(call[:1000]), 80)
        if not action.command and (record := as_record(outcome.text)):
            store.add(
                "record", position, title, record, command=call, figures=figures_of(outcome.text)
            )
        else:
            _, before_any_diff = next(by_file(outcome.text))
            store.add("output", position, title, before_any_diff, command=action.command)

    def _open(self, position: int, call: Part) -> None:
        # Where a dialect has no ids, results answer the calls in order.
        for id in call.ids:
            waiting = self._calls.pop(id, [])
            self._calls[id] = [*(w for w in waiting[-63:] if w[0] == position), (position, call)]
            if len(self._calls) > _MAX_OPEN_CALLS:
                del self._calls[next(iter(self._calls))]

    def _close(self, position: int, result: Part) -> Part:
        id = result.id_in(self._calls)
        waiting = self._calls.pop(id, None) or [(position, Part("call", name="a tool"))]
        (_, call), *others = waiting
        if others:
            self._calls[id] = others
        return call


def _speaker(item: Item, role: str) -> str:
    return f"{role} ({one_line(item.name, 64)})" if item.name else role


def _start_of_recent(items: Sequence[Item], first: int) -> int:
    """Where the messages begin that the passage store has room for."""
    characters = 0
    for position in range(len(items) - 1, first, -1):
        characters += sum(
            min(len(part.text), LONGEST_SOURCE)
            for part in items[position].parts
            if part.kind != "thinking"
        )
        if characters > CAPACITY or len(items) - position > MAX_SOURCES:
            return position
    return first
