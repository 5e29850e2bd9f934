"""What `Context.prepare` returns."""

from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

from fanfold.archive.conversations import find_history
from fanfold.archive.records import Gauge
from fanfold.concurrency import awaitable
from fanfold.dialects import Dialect
from fanfold.dialects.request import instruction_text, read_item, to_json
from fanfold.engine.arguments import expect, read_text, read_tool_call
from fanfold.engine.pipeline import Pipeline
from fanfold.errors import InputError
from fanfold.events import Event
from fanfold.folding.types import Fold
from fanfold.items import Item, Part
from fanfold.recall import tool as recall_tool
from fanfold.recall.answering import Hit, Recall
from fanfold.recall.pages import RecallPage


class View:
    """What the provider should get: the instructions, at most one fold, and the tail."""

    def __init__(
        self, pipeline: Pipeline, fields: Mapping[str, Any] | None = None, retries: int = 0
    ) -> None:
        self._pipeline = pipeline
        self.fields = pipeline.snapshot.request.fields if fields is None else fields
        self.retries = retries
        self._conversation: str | None = None

    def __repr__(self) -> str:
        folded = f", {self.fold.cut} folded" if self.fold else ""
        return f"<View of {len(self.items)} messages{folded}, {self.tokens:,} tokens>"

    # What to send

    @property
    def messages(self) -> list[Any]:
        """A new list. Messages that needed no change are the caller's own objects."""
        snapshot = self._pipeline.snapshot
        entries = snapshot.entries()
        if not isinstance(snapshot.request.entries[0], msgspec.Raw):
            return entries
        return [msgspec.json.decode(e) if isinstance(e, msgspec.Raw) else e for e in entries]

    @property
    def request(self) -> dict[str, Any]:
        """The whole request, with `messages` for its history."""
        return {**self.fields, self.dialect.history_field: self.messages}

    def encode(self, bare: bool = False) -> bytes:
        """The whole request as JSON, or with `bare` its messages alone."""
        snapshot = self._pipeline.snapshot
        return to_json(snapshot.entries()) if bare else snapshot.request.encode(snapshot.entries())

    def sent(self) -> Iterator[Item]:
        """All that the model reads, as items. Each field of instructions is a named part."""
        snapshot = self._pipeline.snapshot
        for name in self.dialect.instruction_fields:
            if raw := snapshot.request.fields.raw.get(name):
                yield Item("system", (Part("opaque", instruction_text(raw), name=name),))
        yield from (read_item(self.dialect, to_json(entry)) for entry in snapshot.entries())

    # What it is made of

    @property
    def dialect(self) -> Dialect:
        return self._pipeline.snapshot.request.dialect

    @property
    def model(self) -> str:
        return self._pipeline.snapshot.request.model

    @property
    def items(self) -> list[Item]:
        """The whole history, without its leading instructions."""
        return self._pipeline.snapshot.history.items

    @property
    def originals(self) -> list[Any]:
        """The same messages as the client sent them."""
        return list(self._pipeline.snapshot.history.snapshots)

    @property
    def fold(self) -> Fold | None:
        """The fold in force, new or not."""
        return self._pipeline.snapshot.fold

    @property
    def recalled(self) -> dict[int, str]:
        """The quotations that go out before messages of the user's, by those ones' positions."""
        return {each.position: each.text for each in reversed(self._pipeline.snapshot.recalled)}

    @property
    def pins(self) -> tuple[str, ...]:
        return self._pipeline.snapshot.orders.pins

    @property
    def events(self) -> list[Event]:
        """What happened while this view was prepared."""
        return list(self._pipeline.recorder.events)

    @property
    def conversation(self) -> str | None:
        """The conversation's id, which survives folds. None only if the archive has failed."""
        core, live = self._pipeline.core, self._pipeline.live
        if not self._conversation:
            core.trim()
            live.name()
            core.writer.try_run(lambda: core.writer.flush(live))
            self._conversation = live.id
        return self._conversation

    # How large it is

    @property
    def tokens(self) -> int:
        """The size of the whole request, in the provider's tokens."""
        return self._pipeline.snapshot.tokens

    @property
    def gauge(self) -> Gauge:
        return self._pipeline.snapshot.gauge

    @property
    def instruction_tokens(self) -> int:
        snapshot = self._pipeline.snapshot
        return snapshot.to_provider(snapshot.instructions.tokens)

    @property
    def o200k_tokens(self) -> int:
        return self._pipeline.snapshot.estimate.tokens

    @property
    def scale(self) -> float:
        """The provider's tokens for each o200k token."""
        return self._pipeline.snapshot.model.scale

    @property
    def client_limit(self) -> int | None:
        """The size at which the client would compact by itself."""
        return self._pipeline.snapshot.client_limit

    # Recall

    def recall(self, query: str, limit: int = 10) -> list[Hit]:
        """The messages of this history that match best, folded or not."""
        return self._past().search(read_text("query", query), limit)

    def answer(self, call: Any) -> dict[str, Any]:
        """The result for a model's call of the recall tool: a message, or in Messages a block."""
        return self.answers([call])[0]

    def answers(self, calls: list[Any]) -> list[dict[str, Any]]:
        """The results for these calls, then any images and documents that no result can hold."""
        results, attachments, dialect = [], [], self.dialect
        for call in expect("calls", calls, list, "a list"):
            dialect, (name, arguments, result) = read_tool_call(call)
            if name != recall_tool.NAME:
                raise InputError(f"call is for the tool {name!r}, not for {recall_tool.NAME}")
            past = self._past()
            try:
                page = past.answer(arguments)
            except InputError as error:  # the model's mistake, which it can put right
                page = RecallPage(f"Error: {error}")
            results.append(result(page.text))
            attachments.append(page.attachments)
        return dialect.with_attachments(results, attachments)

    arecall = awaitable(recall)
    aanswer = awaitable(answer)
    aanswers = awaitable(answers)

    def _past(self) -> Recall:
        """It works on the caller's own list where the archive has failed, or has let it go."""
        core, live, snapshot = self._pipeline.core, self._pipeline.live, self._pipeline.snapshot
        if live.erased:
            raise InputError("this view's conversation has been deleted")
        core.trim()
        scope, history = snapshot.settings.recall.scope, snapshot.history
        core.writer.try_run(lambda: core.writer.flush(None if scope == "all" else live))
        stored = core.writer.try_read(lambda db: find_history(db, history.links[-1]))
        held = history, len(snapshot.instructions.items)
        return Recall(core.archive, snapshot.owner, stored, self.gauge, scope, held, snapshot.fold)
