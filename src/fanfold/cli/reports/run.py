"""What came through the proxy while a client ran, and what to tell the user when it ends."""

import shlex
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from fanfold.costs import usage
from fanfold.engine import Context, Exchange, Identified
from fanfold.errors import ArchiveError
from fanfold.events import Compacted, Event, Notice
from fanfold.phrases import count
from fanfold.proxy.clients import Launch

_MOST_NOTICES = 3


class RunSummary:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._requests = self._folds = 0
        self._under_a_fold = self._subscription = False
        self._notices: dict[str, None] = {}
        self._conversations: set[str] = set()
        self._unstored: set[Identified] = set()
        context.subscribe(self._on_event)

    def add(self, exchange: Exchange) -> None:
        self._requests += 1
        if conversation := exchange.conversation:
            self._unstored.add(conversation)
            self._under_a_fold |= exchange.fold is not None
            self._subscription |= exchange.upstream.subscription
        self._collect()

    def lines(self, launch: Launch) -> Iterator[str]:
        yield from list(self._notices)[:_MOST_NOTICES]
        if not self._requests:
            if launch.proxied and not self._notices:
                yield (
                    f"no request came through, so nothing was folded. If {launch.name} did call a "
                    "model, it used a provider or a setting that fanfold could not redirect."
                )
            return
        yield ", ".join(
            [count(self._requests, "request"), count(self._folds, "fold"), *self._spent()]
        )
        summary = self._context.settings.summary
        if self._subscription and summary.enabled and not summary.model:
            yield (
                "a subscription is never used for narratives. To get them, set summary.model, "
                "summary.url and summary.key_variable."
            )
        if self._under_a_fold and launch.resume:
            again = f"{shlex.quote(launch.name)} {launch.resume}"
            yield (
                f"resume with `fanfold run -- {again}`. To go on without fanfold, first type "
                f"/compact there, since the whole history may no longer fit; then `{again}`."
            )

    def _spent(self) -> list[str]:
        """Describe what this client's conversations have cost, in earlier runs too."""
        each: dict[str, usage.Totals] = {}
        with suppress(ArchiveError):
            self._context.flush()
            self._collect()
            each = self._context.totals(list(self._conversations))
        sums: dict[str, Any] = {}
        for name in ("unpriced", "subscription", "estimated", "cost", "saved", "saved_tokens"):
            values = (getattr(totals, name) for totals in each.values())
            if known := [value for value in values if value is not None]:
                sums[name] = sum(known)
        if not (total := usage.Totals(**sums)).cost_text:
            return []
        return [f"estimated cost so far {total.cost_text}", f"saving {total.saved_text}"]

    def _on_event(self, event: Event) -> None:
        self._folds += isinstance(event, Compacted)
        if isinstance(event, Notice):
            self._notices[event.text] = None

    def _collect(self) -> None:
        """Note the conversations' ids only: a live conversation holds a whole history."""
        self._conversations |= {t.id for t in self._unstored if t.id}
        self._unstored = {t for t in self._unstored if t.id not in self._conversations}
