"""Writes one conversation's messages. What it adds stays in the history, so the cache holds."""

import html
import logging
import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any

import msgspec

from fanfold.dialects import Json
from fanfold.errors import FanfoldError
from fanfold.events import Compacted, Event, Folding, Notice
from fanfold.prompts.canary import Canary
from fanfold.prompts.hooks import HookAnswer, HookFailure, Hooks, Point
from fanfold.prompts.messages import ToolCall, ToolResult, assistant_messages, result_messages
from fanfold.prompts.outline import is_emphatic, rules
from fanfold.prompts.prompt import Prompt, Section, request_body
from fanfold.prompts.target import Target

log = logging.getLogger("fanfold")

RESTATED = 1_200  # characters of rules in a reminder; all of them still open the prompt


class Blocked(FanfoldError):
    """A hook refused the user's prompt."""


class Composer:
    """The caller keeps the history, and appends to it what `user`, `assistant` and `results` give.

    `report` hears of missed canaries, failed hooks and a prefill that the model can't take.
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
        self._told: set[str] = set()
        self._blocks: dict[str, list[tuple[str, str]]] = {}
        self.prompt = self._hooked(prompt)
        self._canaries = self.prompt.canaries

    def request(self, history: Iterable[Any], **fields: Any) -> Json:
        """The request body for a history, ready for `Context.prepare`."""
        if self.target.roles not in self._blocks:
            self._blocks[self.target.roles] = self.prompt.blocks(self.target)
        return request_body(self._blocks[self.target.roles], history, self.target, fields)

    def seed(self, body: Json) -> Json:
        """The body with the prefill at its end. This comes after folding: it is not history."""
        if not self.opening:
            return body
        messages = [*body["messages"], {"role": "assistant", "content": self.opening}]
        return {**body, **self.target.prefill_fields, "messages": messages}

    def user(
        self,
        text: str,
        *,
        now: datetime | None = None,
        folder: str | os.PathLike[str] | None = None,
        facts: Mapping[str, str] = {},
        note: str = "",
    ) -> Json:
        """A user's turn with its context. Raises `Blocked` if a hook refuses it.

        `facts` are more lines for the context, and `note` is an instruction that isn't the user's.
        """
        typed, notes = {"text": text}, [note]
        for answer in self._ask("user_prompt", typed):
            if answer.block:
                raise Blocked(f"A hook blocked the prompt{_because(answer)}")
            typed["text"] = typed["text"] if answer.text is None else answer.text
            notes.append(answer.add)
        notes += [self._restated(), self._choose_opening(typed["text"])]
        parts = (self._turn_context(now, folder, facts), typed["text"], _reminder(notes))
        return {"role": "user", "content": "\n\n".join(filter(None, parts))}

    def reply(self, text: str) -> str:
        """A reply's whole text, prefill included, checked against the canaries."""
        opening, self.opening = self.opening, ""
        if not text.startswith(opening):  # some servers send the prefill back
            text = opening + text
        for canary in self.missed(text):
            self._tell(f"The reply missed a rule, which will be restated: {canary.rule.strip()}")
            self._restate = True
        return text

    def assistant(self, text: str, calls: Sequence[ToolCall] = ()) -> list[Json]:
        """The messages for a reply. To keep the provider's own, with its thinking, use `reply`."""
        return assistant_messages(self.target.dialect, self.reply(text), calls)

    def missed(self, text: str) -> list[Canary]:
        """A reply without words, such as a pure tool call, misses none."""
        return [canary for canary in self._canaries if text.strip() and not canary.check(text)]

    def refusal(self, call: ToolCall) -> str | None:
        """Why a tool may not run, or None if it may. A hook that fails blocks it."""
        for answer in self.hooks.run(
            "before_tool", {"tool": call.name, "arguments": call.arguments}
        ):
            if isinstance(answer, HookFailure):
                self._tell(answer.text)
                return "The tool was blocked, because a hook that checks it failed."
            if answer.block:
                return f"A hook blocked the tool{_because(answer)}"
        return None

    def results(self, results: Sequence[ToolResult]) -> list[Json]:
        """The messages for all of one reply's results, then the rules if they are due again."""
        messages = result_messages(self.target.dialect, results)
        if reminder := _reminder([self._restated()]):
            messages.append({"role": "user", "content": reminder})
        return messages

    def hear(self, event: Event) -> None:
        """Pass this conversation's events here, so that fold hooks run and rules are restated."""
        if isinstance(event, Folding):
            list(
                self._ask(
                    "before_fold", {"tokens": event.tokens, "conversation": event.conversation}
                )
            )
        elif isinstance(event, Compacted):
            self.folds += 1
            self._restate = True
            sizes = {"before": event.before, "after": event.after}
            list(self._ask("after_fold", {**sizes, "conversation": event.conversation}))

    def _ask(self, point: Point, facts: dict[str, Any]) -> Iterator[HookAnswer]:
        for answer in self.hooks.run(point, facts):
            if isinstance(answer, HookFailure):
                self._tell(answer.text)
            else:
                yield answer

    def _tell(self, text: str) -> None:
        self._report(Notice(text, at=time.time()))

    def _hooked(self, prompt: Prompt) -> Prompt:
        """Asked once: instructions that changed from turn to turn would break the cache."""
        sections = list(prompt.sections)
        facts = {"model": self.target.model, "sections": msgspec.to_builtins(sections)}
        for answer in self._ask("system_prompt", facts):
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
        """Set the prefill, or return the instruction that stands in for it."""
        prefill, self.opening = self.prefill, ""
        for answer in self._ask("prefill", {"text": text, "model": self.target.model}):
            prefill = answer.text or answer.add or prefill
        if not (prefill := prefill.rstrip()):  # Anthropic refuses one that ends in a space
            return ""
        if self.target.prefill:
            self.opening = prefill
            return ""
        if self.target.model not in self._told:
            self._told.add(self.target.model)
            self._tell(f"{self.target.model} takes no prefill, so it is asked to begin that way.")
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
    """The canaries, and as many whole sentences of the other rules as fit, stressed ones first."""
    chosen, room = list(canaries), RESTATED - sum(map(len, canaries))
    found = [rule for text in texts for _, rule in rules(text)]
    for rule in sorted(found, key=lambda rule: not is_emphatic(rule)):
        if len(rule) <= room and not any(rule in earlier for earlier in chosen):
            chosen.append(rule)
            room -= len(rule)
    return [*chosen, "So do all the other rules at the start of your instructions."]


def _reminder(notes: Iterable[str]) -> str:
    """Under this tag, a fold doesn't take it for the user's own words."""
    text = "\n\n".join(filter(None, notes)).replace("system-reminder>", "system-reminder&gt;")
    return f"<system-reminder>\n{text}\n</system-reminder>" if text else ""


def _because(answer: HookAnswer) -> str:
    return f": {answer.block}" if isinstance(answer.block, str) else "."
