"""Chooses the passages of files that a fold quotes, and lays them out."""

import heapq
from collections.abc import Iterator
from functools import partial

from fanfold.folding.analysis.passages import HOLE, Passage, TextSource
from fanfold.folding.ledger.budget import Offer
from fanfold.folding.ledger.context import InView, SectionContext
from fanfold.folding.ranking.features import Signals
from fanfold.folding.ranking.scorer import is_ranked, rank_passages
from fanfold.text import fenced, one_line

FILES_HEADING = "## Files"
WORTH = 7_000  # of a line that is sure to be needed
_TITLES = {
    "diff": "Diff of {}",
    "failed": "A failed edit of {}",
    "context": "From {}",
}
_HEADING_TOKENS, _SOURCE_TOKENS = 8, 7
_SHORT = 40  # characters of closing brackets and the like, which come with their neighbour


class ExcerptSection:
    """The excerpts of one fold."""

    def __init__(self, signals: Signals, context: SectionContext, in_view: InView) -> None:
        self._signals, self._context = signals, context
        self._in_view = in_view
        self._chosen: dict[Passage, TextSource] = {}
        self._opened: set[TextSource | str] = set()

    def offers(self) -> Iterator[Offer]:
        """Passages by their need for a token, counting only lines that are not yet in view."""
        context = self._context
        sources = [
            source
            for source in self._signals.sources
            if is_ranked(source)
            and context.covers(source.position, source.origin != "context")
            and (context.spec.quotes_tools or source.origin == "context")
        ]
        ranked = rank_passages(self._signals, sources)
        # A passage's place is an estimate, checked when it comes up, so that few are counted.
        heap = [
            (-sum(needs) / (len(passage.text) / 4.5 + 1), -place)
            for place, (_, passage, needs) in enumerate(ranked)
        ]
        heapq.heapify(heap)
        while heap:
            estimate, place = heapq.heappop(heap)
            source, passage, needs = ranked[-place]
            pairs = zip(passage.lines, needs, strict=True)
            if not (need := sum([n for line, n in pairs if line not in self._in_view.lines])):
                continue
            tokens = passage.count() + 1 + len(passage.header) // 3
            tokens += _SOURCE_TOKENS * (source not in self._opened)
            if need / tokens < -estimate * 0.98:
                heapq.heappush(heap, (-need / tokens, place))
                continue
            if (heading := _heading(source)) not in self._opened:
                tokens += _HEADING_TOKENS + len(heading) // 3 + 20 * (source.stale is not None)
            yield Offer(-estimate * WORTH, tokens, partial(self._choose, source, passage))

    def blocks(self) -> Iterator[str]:
        """One fenced block for each file. Text that may be out of date stands apart."""
        context = self._context
        groups: dict[tuple[str, int | None], list[tuple[int, str]]] = {}
        for source in sorted(dict.fromkeys(self._chosen.values()), key=lambda s: s.position):
            groups.setdefault((_heading(source), source.stale), []).append(self._stretches(source))
        for (heading, stale), ((position, first), *others) in groups.items():
            texts = [first, *(f"[…{context.as_of(at)}]\n{text}" for at, text in others)]
            warning = "" if stale is None else " (it may have changed since: read it again)"
            yield f"{heading}{context.as_of(position)}{warning}:\n" + fenced("\n".join(texts))

    def _choose(self, source: TextSource, passage: Passage) -> None:
        if (heading := _heading(source)) not in self._opened:
            self._in_view.add(heading)
        self._opened.update((source, heading))
        self._in_view.add_passage(passage)
        self._chosen[passage] = source

    def _stretches(self, source: TextSource) -> tuple[int, str]:
        """The message as of which a source's chosen passages hold, and those with gaps marked."""
        pieces: list[str] = []
        latest, joined = 0, False
        for passage in source.passages:
            closes = joined and passage is not HOLE and not passage.lines
            if shown := passage in self._chosen or (closes and len(passage.text) < _SHORT):
                if pieces and not joined:
                    pieces += ["" if pieces[-1].endswith("\n") else "\n", HOLE.text]
                if passage.header and not joined and passage.header not in "".join(pieces):
                    pieces += [passage.header.rstrip("\n"), "\n", HOLE.text]
                pieces.append(passage.text)
                latest = max(latest, passage.position)
            joined = shown
        return latest, "".join(pieces).strip("\n")


def _heading(source: TextSource) -> str:
    return _TITLES.get(source.origin, "{}").format(one_line(source.title, 300))
