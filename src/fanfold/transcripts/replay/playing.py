"""Sends a recording's calls through a `Context`, and bills each view as its provider would have."""

from collections.abc import Iterator
from functools import cache

from fanfold.costs.baseline import Baseline, resized
from fanfold.engine import Context, View
from fanfold.events import Compacted, Usage
from fanfold.folding.types import Fold
from fanfold.models.client_limits import find_client_limit
from fanfold.models.prices import Prices, find_prices
from fanfold.models.windows import find_window
from fanfold.settings import Settings, override
from fanfold.transcripts.formats import claude_code, codex, gemini_cli, goose, opencode, pi
from fanfold.transcripts.replay.losses import Losses
from fanfold.transcripts.replay.recording import SMALLEST_CACHED, Recording, Step
from fanfold.transcripts.replay.tally import Tally

_SUMMARY_PROMPT = 300  # tokens that ask for a narrative
_TOKENS_PER_WORD = 1.4
_OVERSHOOT = 1.2  # a client looks at its limit only between calls
_HEADERS = {  # by which the proxy knows each client
    claude_code.CLIENT: {"user-agent": "claude-cli/"},
    codex.CLIENT: {"user-agent": "codex"},
    pi.CLIENT: {"user-agent": "pi/"},
    opencode.CLIENT: {"user-agent": "opencode/"},
    gemini_cli.CLIENT: {"user-agent": "GeminiCLI/"},
    goose.CLIENT: {"agent-session-id": ""},
}
# `run` and `on` give these the recall tool, and so nothing is quoted for them unasked.
_WITH_RECALL_TOOL = _HEADERS.keys() - {pi.CLIENT}


class Player:
    """Replays recordings through an in-memory engine. Narratives are billed, not written."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._offline = override(settings, summary_enabled=False, log_requests=False)
        self._contexts: dict[tuple[int | None, bool], Context] = {}
        self._prices = cache(lambda model: find_prices(model, settings))

    def close(self) -> None:
        for context in self._contexts.values():
            context.close()

    def play(self, recording: Recording, owner: str) -> Iterator[tuple[Step, Tally, Tally]]:
        """Yield each call as it was, and as it would have been.

        A branch begins where it forked, with the fold that the same owner's trunk had there.
        """
        parent, baseline = recording.transcript.parent, Baseline()
        context = self._context(recording)
        fold: Fold | None = None
        unseen, previous, saved = 0, 0, 0
        ours, clients = recording.losses(), recording.losses()
        for step in recording.steps:
            if parent and step.index < parent.shared:
                _follow_client(Tally(), step, recording, clients)
                continue
            view = context.prepare(recording.request(step), owner=owner)
            shown = round(recording.scale * view.o200k_tokens)
            fresh = view.fold is not None and view.fold != fold
            made = any(isinstance(event, Compacted) for event in view.events)
            if fresh:
                # Without a ledger, no excerpts take up the room of the narrative.
                unseen = 0 if self._settings.ledger else self._narrative(recording)
            else:
                unseen = max(0, unseen + step.unseen)
            if step.whole and not view.fold:
                usage, unseen = step.usage, step.usage.prompt - shown
            else:
                size = shown + unseen
                usage = resized(step.usage, size, _cached(recording, step, size, previous, made))
            context.observe(view, usage)

            prices = self._prices(step.model)
            tally = Tally.of(usage, prices)
            if made:
                self._bill_fold(tally, recording, prices, previous or usage.prompt)
            if fresh:
                tally.lost = ours.compact(_text_of(view), step.index)
            if fold := view.fold:
                tally.short = int(ours.is_short(step.index))
            if recording.on_record:
                *summaries, recorded = *step.summaries, step.usage
            else:
                saved = step.usage.prompt - usage.prompt if fresh else saved
                limit = min(view.gauge.window, view.client_limit or view.gauge.window)
                limits = limit, recording.instructions
                *summaries, recorded = baseline.step(usage, saved, *limits)
            was = Tally.of(recorded, prices)
            was.user_messages = tally.user_messages = step.user_messages
            if recording.on_record:
                _follow_client(was, step, recording, clients)
            else:  # these compactions are only supposed
                was.compactions = was.untimed = len(summaries)
                was.lost_unknown = was.short_unknown = len(summaries)
            for summary in summaries:
                was.add_summary(summary, prices)
            previous = usage.prompt
            yield step, was, tally

    def _context(self, recording: Recording) -> Context:
        """Return the engine for clients with this one's limit and its way to recall."""
        limit = self._client_limit(recording)
        has_tool = recording.transcript.client in _WITH_RECALL_TOOL
        if (limit, has_tool) not in self._contexts:
            settings = override(self._offline, client_limit=limit) if limit else self._offline
            settings = override(settings, recall_automatic=False) if has_tool else settings
            self._contexts[limit, has_tool] = Context(archive="sqlite://", settings=settings)
        return self._contexts[limit, has_tool]

    def _client_limit(self, recording: Recording) -> int | None:
        """Find the size at which the client compacts, unless the record shows larger prompts."""
        if self._settings.client_limit is not None:
            return None
        window = find_window(recording.model, self._settings).tokens
        headers = _HEADERS.get(recording.transcript.client, {})
        limit = find_client_limit(headers, recording.model, window)
        peak = max((step.usage.prompt for step in recording.steps), default=0)
        return None if limit and recording.on_record and peak > limit * _OVERSHOOT else limit

    def _bill_fold(
        self, tally: Tally, recording: Recording, prices: Prices | None, view: int
    ) -> None:
        """Bill a fold's narrative. Only the conversation's own model has the view cached."""
        tally.compactions = 1
        if words := self._narrative(recording):
            summary = self._settings.summary
            waits = summary.wait or summary.on_failure == "stop" or not self._settings.ledger
            other, tally.untimed = summary.model, int(waits)
            usage = Usage(view + _SUMMARY_PROMPT, words, 0 if other else view)
            tally.add_summary(usage, self._prices(other) if other else prices)

    def _narrative(self, recording: Recording) -> int:
        summary = self._settings.summary
        return round(summary.words * _TOKENS_PER_WORD * recording.scale) if summary.enabled else 0


def _follow_client(was: Tally, step: Step, recording: Recording, losses: Losses) -> None:
    """Add the client's compactions before a step, and what they lost, to the step's tally."""
    for compaction in step.compactions:
        was.compactions += 1
        was.waited += compaction.seconds or 0
        was.untimed += compaction.seconds is None
        was.lost_unknown += not (compaction.summary or compaction.also_kept)
        was.short_unknown += not (compaction.summary or compaction.truncation)
        was.lost += losses.compact(recording.client_view(compaction), compaction.whole_from)
    was.short = int(losses.is_short(step.index))


def _cached(recording: Recording, step: Step, size: int, previous: int, folded: bool) -> int:
    """Estimate the cached tokens: misses stay as recorded, and a fold keeps only instructions."""
    instructions = recording.instructions if recording.instructions >= SMALLEST_CACHED else 0
    if step.missed is None:
        return min(step.usage.cache_read, instructions)
    if folded:
        return instructions
    previous = previous or size - (step.usage.prompt - step.usage.cache_read - step.missed)
    return max(instructions, min(previous, size) - step.missed)


def _text_of(view: View) -> str:
    return "\n".join(
        part.plain() for item in view.sent() for part in item.parts if part.kind != "thinking"
    )
