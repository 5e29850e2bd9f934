"""A transcript as the model calls that really happened, with the gaps in its record estimated."""

import statistics
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, pairwise

from msgspec import Raw
from msgspec.structs import replace

from fanfold.costs.baseline import SUMMARY, resized
from fanfold.dialects.request import Request, instruction_text, read_item, to_json
from fanfold.events import Usage
from fanfold.items import Item
from fanfold.models.tokens import FRAMING, SCALES, count_item, count_text, prior_scale
from fanfold.transcripts.replay.losses import Losses, user_messages
from fanfold.transcripts.replay.reuse import ReuseCheck
from fanfold.transcripts.transcript import ClientCompaction, ParsedRequest, RecordedCall, Transcript

SMALLEST_CACHED = 1_024  # tokens
_LIFETIME, _LONG_LIFETIME = 300, 3_600  # seconds for which a provider keeps its cache
_MAX_OVERHEAD = 1_000_000
_MIN_GROWTH, _MIN_SAMPLES = (
    500,
    5,
)  # tokens of growth that show a tokenizer's scale; calls


@dataclass(frozen=True)
class Step:
    index: int  # where the reply begins
    id: str
    model: str
    usage: Usage
    whole: bool  # the client sent all of the history
    missed: int | None  # tokens of the last prompt that the cache lacked; None if it had expired
    unseen: int  # growth that the transcript doesn't show: reasoning, the client's reminders
    summaries: list[Usage]  # the calls by which the client compacted, just before this one
    compactions: list[ClientCompaction]  # those, and its truncations
    user_messages: int  # since the previous call


class Recording:
    """A transcript's calls. `model` replaces theirs, and `from_text` counts only the text."""

    def __init__(self, transcript: Transcript, model: str = "", from_text: bool = False) -> None:
        self.transcript = transcript
        self.model = model or transcript.request.model
        self._forced = model
        self._items = items = transcript.items()
        self._calls = {} if from_text else dict(transcript.calls)
        self._compactions = [] if from_text else transcript.compactions
        texts = map(instruction_text, transcript.request.instructions())
        fields = sum(FRAMING + count_text(text) for text in texts)
        self._sizes = list(accumulate(map(count_item, items), initial=fields))
        self._replies = _replies(items, self._calls)
        starts = {reply.start for reply in self._replies}
        self._calls = {index: call for index, call in self._calls.items() if index in starts}
        self.measured = any(not call.size_only for call in self._calls.values())
        self.on_record = bool(self._calls or self._compactions)  # else nobody knows what it sent
        self._reuse = ReuseCheck(items, self._replies)
        parent = transcript.parent  # a sub-agent's prompts are not the user's
        start = 0 if not parent else parent.shared if parent.relation == "branch" else len(items)
        self._user_messages = user_messages(items, start)

        self.scale = self._find_scale()
        self._overhead = self._find_overhead()
        lead = next((at for at, item in enumerate(items) if item.role != "system"), 0)
        self.instructions = self._overhead + round(self.scale * self._sizes[lead])
        # The engine must see instructions as large as those that the transcript leaves out.
        dialect = transcript.request.dialect
        filler = dialect.user_message(" a" * round(self._overhead / self.scale))
        padding = [read_item(dialect, to_json(filler | {"role": "system"}))] * bool(self._overhead)
        self._sent = [*padding, *items]
        self._entries = [Raw(item.raw) for item in self._sent]
        self.steps = list(self._steps())

    def request(self, step: Step) -> Request:
        """Build the request that a client which never compacts would have sent."""
        length = step.index + len(self._sent) - len(self._items)
        whole = self.transcript.request
        entries = self._entries[:length]
        return ParsedRequest(whole.dialect, whole.fields.raw, entries, self._sent, step.model)

    def losses(self) -> Losses:
        return Losses(self._user_messages, self._reuse)

    def client_view(self, compaction: ClientCompaction) -> str:
        """Return the text that the client kept of all before the messages that stayed whole."""
        fields = map(instruction_text, self.transcript.request.instructions())
        system = (item.plain() for item in self._items[: compaction.index] if item.role == "system")
        return "\n".join([*fields, *system, compaction.summary, compaction.also_kept])

    def _steps(self) -> Iterator[Step]:
        sizes, waiting = self._sizes, sorted(self._compactions, key=lambda c: -c.index)
        last: Step | None = None
        for reply in self._replies:
            index, call = reply.start, self._calls.get(reply.start)
            before = last.usage.prompt if last else self._overhead
            size = before + round(self.scale * (sizes[index] - (sizes[last.index] if last else 0)))
            summaries: list[Usage] = []
            made: list[ClientCompaction] = []
            while waiting and waiting[-1].index <= index:
                made.append(compaction := waiting.pop())
                summary = 0 if compaction.truncation else self._summary_size(compaction)
                if summary:
                    summaries.append(Usage(size, summary, 0 if summaries else min(before, size)))
                size = self.instructions + summary
                size += round(
                    self.scale * (sizes[index] - sizes[min(compaction.whole_from, index)])
                )
            cached = self.instructions if made else before if last else 0
            usage = self._usage(reply, call, size, cached)
            missed: int | None = max(0, min(before, usage.prompt) - usage.cache_read)
            if made or not (last and call and not call.size_only):
                missed = 0 if last and self._still_cached(last, index) else None
            elif 2 * usage.cache_read < min(before, usage.prompt):
                missed = None
            if missed is None and not (call and not call.size_only):
                usage = resized(usage, usage.prompt, 0)
            last = Step(
                index,
                self.transcript.ids.get(index, ""),
                self._forced or (call.model if call else "") or self.model,
                usage,
                whole=not made and (not last or last.whole),
                missed=missed,
                unseen=0 if made or not last else usage.prompt - size,
                summaries=summaries,
                compactions=made,
                user_messages=sum(
                    at in self._user_messages for at in range(last.index if last else 0, index)
                ),
            )
            yield last

    def _usage(self, reply: range, call: RecordedCall | None, size: int, cached: int) -> Usage:
        written = round(self.scale * (self._sizes[reply.stop] - self._sizes[reply.start]))
        if call and not call.size_only:
            # Claude Code has recorded the count from the start of a stream, and not the last.
            cut_short = 2 * call.usage.output < written
            return replace(call.usage, output=written) if cut_short else call.usage
        size = call.usage.prompt if call else size
        cached = min(cached, size) if cached >= SMALLEST_CACHED else 0
        return Usage(size, written, cached, size - cached if size >= SMALLEST_CACHED else 0)

    def _still_cached(self, last: Step, index: int) -> bool:
        """Guess from the times whether the provider still had the prompt cached."""
        then, now = (self.transcript.times.get(at) for at in (last.index, index - 1))
        lifetime = _LONG_LIFETIME if last.usage.cache_write_long else _LIFETIME
        return not (then and now) or now - then <= lifetime

    def _summary_size(self, compaction: ClientCompaction) -> int:
        return round(self.scale * count_text(compaction.summary)) or SUMMARY

    def _find_scale(self) -> float:
        """Estimate the provider's tokens for each of ours, from how it counted large additions."""
        calls, sizes = self._calls, self._sizes
        ratios = [
            (calls[b].usage.prompt - calls[a].usage.prompt) / (sizes[b] - sizes[a])
            for a, b in pairwise(sorted(calls))
            if sizes[b] - sizes[a] >= _MIN_GROWTH
        ]
        ratios = [ratio for ratio in ratios if SCALES[0] <= ratio <= SCALES[1]]
        return statistics.median(ratios) if len(ratios) >= _MIN_SAMPLES else prior_scale(self.model)

    def _find_overhead(self) -> int:
        """Estimate the tokens of the system prompt and tool schemas that the file lacks."""
        first = min(self._calls, default=0)
        if not first or any(compaction.index <= first for compaction in self._compactions):
            return 0
        unexplained = self._calls[first].usage.prompt - round(self.scale * self._sizes[first])
        return max(0, min(unexplained, _MAX_OVERHEAD))


def has_reply(transcript: Transcript) -> bool:
    """Whether there is a call to replay: an assistant's message after one of the user's."""
    request = transcript.request
    roles = (request.read(at)[0].role for at in range(len(request.entries)))
    return "user" in roles and "assistant" in roles


def _replies(items: list[Item], calls: dict[int, RecordedCall]) -> list[range]:
    """Find each reply's messages. Recorded usage tells which of them began a call."""
    opening = next((at for at, item in enumerate(items) if item.role == "user"), len(items))
    own = [at for at in range(opening + 1, len(items)) if items[at].role == "assistant"]
    starts = [at for at in own if items[at - 1].role != "assistant"]
    if 2 * len(billed := [at for at in own if at in calls]) >= len(starts):
        starts = billed
    return [
        range(
            start, next((at for at in range(start, limit) if items[at].role != "assistant"), limit)
        )
        for start, limit in pairwise([*starts, len(items)])
    ]
