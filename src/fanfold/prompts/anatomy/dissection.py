"""Analyses one request: its roles, sections, rules, duplicates and tools."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator

from fanfold.dialects.request import Request
from fanfold.models.prices import find_prices
from fanfold.models.tokens import count_text, prior_scale
from fanfold.prompts import outline
from fanfold.prompts.anatomy.pieces import (
    INSTRUCTIONS,
    PROJECT,
    SCHEMA,
    RequestPiece,
    TokenCounts,
    excerpt,
    pieces_of,
)
from fanfold.prompts.anatomy.report import (
    BURIED,
    Anatomy,
    Assembled,
    Duplicate,
    RoleUse,
    RuleUse,
    SectionUse,
    ToolUse,
)
from fanfold.prompts.canary import canaries_in
from fanfold.prompts.prompt import Prompt
from fanfold.prompts.repeats import LINES, WORDS, Span, find_repeats
from fanfold.prompts.target import Target
from fanfold.secrets import mask
from fanfold.settings import Settings

_SHORTEST_IN_INSTRUCTIONS = 100  # characters
_SHORTEST_IN_HISTORY = 1_000
_MOST_IN_HISTORY = 20


def dissect(request: Request, settings: Settings) -> Anatomy:
    pieces, sizes = pieces_of(request), TokenCounts()
    read = [piece for piece in pieces if piece.kind != SCHEMA]
    names = list(request.dialect.roles)
    roles = _roles(read, sizes, names)
    layout = _Layout(read, sizes)
    anatomy = Anatomy(
        model=request.model,
        dialect=request.dialect.name,
        tokens=sum(map(sizes.of, pieces)),
        requests=1,
        roles=roles,
        unused_roles=[name for name in names if all(use.role != name for use in roles)],
        prefill=bool(read) and read[-1].kind == "replies",
        sections=layout.sections,
        rules=layout.rules,
        duplicates=_duplicates(read, layout),
        tools=_tools(pieces, sizes),
        cache_breaks=[],
    )
    _price(anatomy, settings)
    anatomy.assembled = _assembled(read, anatomy)
    return anatomy


def _roles(pieces: list[RequestPiece], sizes: TokenCounts, order: list[str]) -> list[RoleUse]:
    uses = []
    for role in dict.fromkeys((*order, *(piece.role for piece in pieces))):
        own, carries = [piece for piece in pieces if piece.role == role], Counter[str]()
        for piece in own:
            carries[piece.kind] += sizes.of(piece)
        if own:
            messages = len({piece.place for piece in own})
            uses.append(RoleUse(role, messages, carries.total(), dict(carries.most_common())))
    return uses


class _Layout:
    """The sections and rules of every piece that instructs, wherever in the request it is."""

    def __init__(self, pieces: list[RequestPiece], sizes: TokenCounts) -> None:
        self.sections: list[SectionUse] = []
        self.rules: list[RuleUse] = []
        self._names: dict[int, list[outline.OutlineSection]] = {}
        offset, seen = 0, set()
        for index, piece in enumerate(pieces):
            # A notice that a client repeats every turn is listed once, and then as a duplicate.
            if (
                piece.kind in (INSTRUCTIONS, PROJECT)
                and piece.text.strip()
                and piece.text not in seen
            ):
                seen.add(piece.text)
                self._names[index] = outline.outline(piece.text)
                self._add(piece, self._names[index], offset)
            offset += sizes.of(piece)

    def place(self, piece: RequestPiece, span: Span) -> str:
        if not (sections := self._names.get(span.text)):
            return piece.place
        at = bisect_right(sections, span.start, key=lambda section: section.start) - 1
        if at and sections[at].start == span.start:
            at -= sections[at - 1].project  # a copy's own heading is the same in both places
        return f"{mask(sections[at].name)} ({piece.place})"

    def _add(
        self, piece: RequestPiece, sections: list[outline.OutlineSection], offset: int
    ) -> None:
        for section in sections:
            text, name = piece.text[section.start : section.end], mask(section.name)
            project, size = section.project or piece.kind == PROJECT, count_text(text)
            self.sections.append(SectionUse(name, piece.role, piece.place, offset, size, project))
            at, counted = offset, 0
            for start, sentence, stressed in _rules(text):
                at, counted = at + count_text(text[counted:start]), start
                buried = at > BURIED and (project or stressed)
                shown = excerpt(sentence, length=300)
                self.rules.append(RuleUse(shown, name, piece.role, at, project, stressed, buried))
            offset += size


def _rules(text: str) -> list[tuple[int, str, bool]]:
    found = {start: (rule, outline.is_emphatic(rule)) for start, rule in outline.rules(text)}
    at = 0
    for canary in canaries_in(text):
        at = text.find(canary.rule, at)
        for start in range(at, at + len(canary.rule)):
            found.pop(start, None)
        found[at] = canary.rule, True
        at += len(canary.rule)
    return [(start, *found[start]) for start in sorted(found)]


def _duplicates(pieces: list[RequestPiece], layout: _Layout) -> list[Duplicate]:
    """Finds repeated text. Instructions are compared by word, so a copy may be rewrapped."""
    instructs = [piece.kind in (INSTRUCTIONS, PROJECT) for piece in pieces]
    lead = [piece.text * flag for piece, flag in zip(pieces, instructs, strict=True)]

    def gather(texts: list[str], in_instructions: bool) -> Iterator[Duplicate]:
        unit = WORDS if in_instructions else LINES
        shortest = _SHORTEST_IN_INSTRUCTIONS if in_instructions else _SHORTEST_IN_HISTORY
        groups: dict[Span, Duplicate] = {}
        for first, again in find_repeats(texts, unit, shortest):
            if not in_instructions and instructs[first.text] and instructs[again.text]:
                continue
            if first not in groups:
                opening = excerpt(texts[first.text], first.start, min(160, first.end - first.start))
                place = layout.place(pieces[first.text], first)
                groups[first] = Duplicate(opening, [place], 0, in_instructions)
            groups[first].places.append(layout.place(pieces[again.text], again))
            groups[first].tokens += count_text(texts[again.text][again.start : again.end])
        yield from sorted(groups.values(), key=lambda duplicate: -duplicate.tokens)

    in_history = list(gather([piece.text for piece in pieces], False))
    return [*gather(lead, True), *in_history[:_MOST_IN_HISTORY]]


def _tools(pieces: list[RequestPiece], sizes: TokenCounts) -> list[ToolUse]:
    calls = Counter(piece.name for piece in pieces if piece.kind != SCHEMA)
    schemas = (piece for piece in pieces if piece.kind == SCHEMA)
    uses = (ToolUse(piece.name, sizes.of(piece), calls[piece.name]) for piece in schemas)
    return sorted(uses, key=lambda use: -use.tokens)


def _price(anatomy: Anatomy, settings: Settings) -> None:
    if settings.cost_tracking and (prices := find_prices(anatomy.model, settings)):
        for duplicate in anatomy.duplicates:
            millions = duplicate.tokens * prior_scale(anatomy.model) * 1_000 / 1e6
            duplicate.cost_cached = round(millions * prices.rates().cache_read, 4)
            duplicate.cost_uncached = round(millions * prices.rates().input, 4)


def _assembled(pieces: list[RequestPiece], anatomy: Anatomy) -> Assembled | None:
    lead = next((at for at, piece in enumerate(pieces) if piece.kind != INSTRUCTIONS), len(pieces))
    flat = "\n\n".join(piece.text for piece in pieces[:lead])
    if not (blocks := Prompt.from_text(flat).blocks(Target())):
        return None
    text = blocks[0][1]
    chief = next((rule.text for rule in anatomy.chief_rules() if rule.buried), None)
    at = text.find(chief.rstrip("…")) if chief else -1
    tokens = count_text(text)
    return Assembled(tokens, count_text(flat) - tokens, count_text(text[:at]) if at >= 0 else None)
