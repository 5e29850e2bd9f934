"""Writes one conversation's messages. What it adds stays in the history, so the cache holds."""

import html
import logging
import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any

import msgspec

from fanfold.dialects import DIALECTS, Dialect, Json, ToolCall, ToolResult
from fanfold.errors import FanfoldError
from fanfold.events import Compacted, Event, Folding, Notice
from fanfold.prompts.canary import Canary
from fanfold.prompts.hooks import HookAnswer, HookFailure, Hooks, Point
from fanfold.prompts.outline import is_emphatic, rules
from fanfold.prompts.prompt import Prompt, Section, request_body
from fanfold.prompts.target import Target

log = logging.getLogger("fanfold")

RESTATED = 1_200  # characters of rules in a reminder; all of them still open the prompt


class Blocked(FanfoldError):
    """A hook refused the user's prompt."""


class Composer:
    """Writes a conversation's messages: user turns with their context, replies and results.

    The caller keeps the history, and appends to it what `user`, `assistant` and `results` return.
    `report` is told of missed canaries, failed hooks and a prefill that the model can't take.
    """

    def __init__(
        self,
        prompt: Prompt,
        target: Target,
        *,
        prefill: str = "",
        hooks: Hooks | None = None,
        report: Callable[[Notice], object] | None = None,
    ) -> None:
        self.target = target  # may change between turns
        self.prefill = prefill
        self.hooks = hooks or Hooks()
        self.opening = ""  # the prefill of the reply that is awaited
        self.folds = 0
        self._report = report or (lambda notice: log.warning("%s", notice))
        self._restate = False
        self._warned_models: set[str] = set()
        self._blocks: dict[str, list[tuple[str, str]]] = {}
        self.prompt = self._with_hooks_applied(prompt)
        self._canaries = self.prompt.canaries

    def request(self, history: Iterable[Any], **fields: Any) -> Json:
        """Returns the request body for a history, ready for `Context.prepare`."""
        if self.target.roles not in self._blocks:
            self._blocks[self.target.roles] = self.prompt.blocks(self.target)
        return request_body(self._blocks[self.target.roles], history, self.target, fields)

    def seed(self, body: Json) -> Json:
        """Appends the prefill to a body. Do this after folding, since it is not history."""
        if not self.opening:
            return body
        field, prefill = self._dialect.history_field, self._dialect.prefill_message(self.opening)
        return {**body, **self.target.prefill_fields, field: [*body[field], prefill]}

    def user(
        self,
        text: str,
        *,
        now: datetime | None = None,
        folder: str | os.PathLike[str] | None = None,
        facts: Mapping[str, str] = {},
        note: str = "",
    ) -> Json:
        """Writes a user's turn with its context. Raises `Blocked` if a hook refuses it.

        `facts` are more lines for the context, and `note` is an instruction that isn't the user's.
        """
        typed, notes = {"text": text}, [note]
        for answer in self._run_hooks("user_prompt", typed):
            if answer.block:
                raise Blocked(f"A hook blocked the prompt{_because(answer)}")
            typed["text"] = typed["text"] if answer.text is None else answer.text
            notes.append(answer.add)
        notes += [self._restated(), self._choose_opening(typed["text"])]
        parts = (self._turn_context(now, folder, facts), typed["text"], _reminder(notes))
        return self._dialect.user_message("\n\n".join(filter(None, parts)))

    def reminder(self, text: str) -> Json:
        """Writes an instruction in the user's role that isn't the user's."""
        return self._dialect.user_message(_reminder([text]))

    def reply(self, text: str) -> str:
        """Returns a reply's whole text, prefill included, and checks it against the canaries."""
        opening, self.opening = self.opening, ""
        if not text.startswith(opening):  # some servers send the prefill back
            text = opening + text
        for canary in self.missed(text):
            self._notify(f"The reply missed a rule, which will be restated: {canary.rule.strip()}")
            self._restate = True
        return text

    def assistant(self, text: str, calls: Sequence[ToolCall] = ()) -> list[Json]:
        """Writes a reply's messages. To keep the provider's own, with thinking, use `reply`."""
        return self._dialect.assistant_messages(self.reply(text), calls)

    def missed(self, text: str) -> list[Canary]:
        """Returns the canaries that a reply misses. One without words misses none."""
        return [canary for canary in self._canaries if text.strip() and not canary.check(text)]

    def refusal(self, call: ToolCall) -> str | None:
        """Returns why a tool may not run, or None if it may. A hook that fails blocks it."""
        for answer in self.hooks.run(
            "before_tool", {"tool": call.name, "arguments": call.arguments}
        ):
            if isinstance(answer, HookFailure):
                self._notify(answer.text)
                return "The tool was blocked, because a hook that checks it failed."
            if answer.block:
                return f"A hook blocked the tool{_because(answer)}"
        return None

    def results(self, results: Sequence[ToolResult]) -> list[Json]:
        """Writes all of one reply's results, then the rules if they are due again."""
        messages = self._dialect.result_messages(results)
        if reminder := _reminder([self._restated()]):
            messages.append(self._dialect.user_message(reminder))
        return messages

    def hear(self, event: Event) -> None:
        """Takes one of this conversation's events, to run fold hooks and restate the rules."""
        if isinstance(event, Folding):
            list(
                self._run_hooks(
                    "before_fold", {"tokens": event.tokens, "conversation": event.conversation}
                )
            )
        elif isinstance(event, Compacted):
            self.folds += 1
            self._restate = True
            sizes = {"before": event.before, "after": event.after}
            list(self._run_hooks("after_fold", {**sizes, "conversation": event.conversation}))

    @property
    def _dialect(self) -> Dialect:
        return DIALECTS[self.target.dialect]

    def _run_hooks(self, point: Point, facts: dict[str, Any]) -> Iterator[HookAnswer]:
        for answer in self.hooks.run(point, facts):
            if isinstance(answer, HookFailure):
                self._notify(answer.text)
            else:
                yield answer

    def _notify(self, text: str) -> None:
        self._report(Notice(text, at=time.time()))

    def _with_hooks_applied(self, prompt: Prompt) -> Prompt:
        """Runs the prompt's hooks, once: instructions that changed would break the cache."""
        sections = list(prompt.sections)
        facts = {"model": self.target.model, "sections": msgspec.to_builtins(sections)}
        for answer in self._run_hooks("system_prompt", facts):
            sections = sections if answer.sections is None else answer.sections
            if answer.add:
                sections = [*sections, Section("More context", answer.add, source="project")]
            facts["sections"] = msgspec.to_builtins(sections)
        return prompt.with_sections(sections)

    def _turn_context(
        self, now: datetime | None, folder: str | os.PathLike[str] | None, facts: Mapping[str, str]
    ) -> str:
        folded = f"{self.folds} so far; older messages are in the record" if self.folds else "none"
        lines = {
            "current-time": f"{now or datetime.now().astimezone():%Y-%m-%d %H:%M %z}".strip(),
            "working-directory": os.getcwd() if folder is None else os.fspath(folder),
            "compaction": folded,
            **facts,
        }
        tags = (f"<{k}>{html.escape(v, quote=False)}</{k}>\n" for k, v in lines.items() if v)
        return f"<turn-context>\n{''.join(tags)}</turn-context>"

    def _choose_opening(self, text: str) -> str:
        """Sets the prefill, or returns the instruction that stands in for it."""
        prefill, self.opening = self.prefill, ""
        for answer in self._run_hooks("prefill", {"text": text, "model": self.target.model}):
            prefill = answer.text or answer.add or prefill
        if not (prefill := prefill.rstrip()):  # Anthropic refuses one that ends in a space
            return ""
        if self.target.prefill:
            self.opening = prefill
            return ""
        if self.target.model not in self._warned_models:
            self._warned_models.add(self.target.model)
            self._notify(f"{self.target.model} takes no prefill, so it is asked to begin that way.")
        return f"Begin your reply with exactly this text:\n{prefill}"

    def _restated(self) -> str:
        if not self._restate:
            return ""
        self._restate = False
        binding = [section.text for section in self.prompt.arranged() if section.rules]
        if sum(map(len, binding)) > RESTATED:
            binding = _chief_rules(binding, [canary.rule for canary in self._canaries])
        return "\n".join(["These rules still apply:", *binding]) if binding else ""


def _chief_rules(texts: list[str], canaries: list[str]) -> list[str]:
    """Picks the canaries, and as many whole sentences of rules as fit, stressed ones first."""
    chosen, room = list(canaries), RESTATED - sum(map(len, canaries))
    found = [rule for text in texts for _, rule in rules(text)]
    for rule in sorted(found, key=lambda rule: not is_emphatic(rule)):
        if len(rule) <= room and not any(rule in earlier for earlier in chosen):
            chosen.append(rule)
            room -= len(rule)
    return [*chosen, "So do all the other rules at the start of your instructions."]


def _reminder(notes: Iterable[str]) -> str:
    """Wraps notes in a tag, so that a fold doesn't take them for the user's own words."""
    text = "\n\n".join(filter(None, notes)).replace("system-reminder>", "system-reminder&gt;")
    return f"<system-reminder>\n{text}\n</system-reminder>" if text else ""


def _because(answer: HookAnswer) -> str:
    return f": {answer.block}" if isinstance(answer.block, str) else "."
