"""Plans a fold, has its text written and measures the result. Nothing here is stored."""

import secrets
from collections.abc import Iterable
from typing import Any, NamedTuple

from msgspec.structs import replace

from fanfold.dialects.request import read_item
from fanfold.engine.orders import Orders
from fanfold.engine.policy import FoldTarget, SameCut
from fanfold.engine.render import count_kept
from fanfold.engine.reuse import with_basis
from fanfold.engine.snapshot import Snapshot
from fanfold.folding.analysis.speakers import MARKER, user_words
from fanfold.folding.carrier import choose_carrier
from fanfold.folding.clips import SMALLEST_CLIP, clip_results
from fanfold.folding.exempt import Exempt, find_exempt, has_attachment
from fanfold.folding.kept_instructions import kept_instructions
from fanfold.folding.losses import count_attachments, with_losses
from fanfold.folding.plain import PlainWriter
from fanfold.folding.plan import CARRIED_RESULT, Plan, Room, plan_fold
from fanfold.folding.types import Fold, FoldSpec, FoldWriter, Narrative
from fanfold.models.tokens import FRAMING, count_item, count_text
from fanfold.recall.offers import offered_as
from fanfold.settings import Strategy

PIN_FRAMING = 150  # tokens around pins, in a fold that holds nothing else
_NO_FOLD = Fold(handle="", anchor=b"", length=0, number=0)


class PlannedCut(NamedTuple):
    """Where a new fold cuts, and what it was planned for."""

    plan: Plan
    strategy: Strategy
    room: Room
    target: FoldTarget


class FoldBuilder:
    """Builds the folds that could follow `orders.base` in one snapshot."""

    def __init__(self, snapshot: Snapshot, orders: Orders, ledger: FoldWriter) -> None:
        self._snapshot, self._orders, self._ledger = snapshot, orders, ledger
        items, length = snapshot.history.items, snapshot.anchor_length
        self._items = items[:length]
        self._transient = sum(map(count_item, items[length:]))
        self._base = orders.base or _NO_FOLD

    def plan(self, strategy: Strategy, target: FoldTarget) -> PlannedCut | None:
        """Finds a new cut. None if none could make the request fit."""
        for room in target.rooms:
            if plan := self._plan(strategy, room, target.sparing):
                return PlannedCut(plan, strategy, room, target)
        return None

    def build(self, cut: PlannedCut, narrative: Narrative | None, refs: bool) -> Fold:
        """The fold for a new cut. It goes without the narrative if it would free too little."""
        fold = self._advance(cut.plan, cut.strategy, cut.room, narrative, refs)
        if narrative and not self.frees_enough(cut.target, fold):
            fold = self._advance(cut.plan, cut.strategy, cut.room, None, refs)
        return replace(fold, forced_by=cut.target.forced_by)

    def frees_enough(self, target: FoldTarget, fold: Fold) -> bool:
        held = fold.tokens + count_item(self._items[-1]) + self._transient
        return self._snapshot.held - held >= target.least

    def restate(self, decision: SameCut, refs: bool) -> Fold:
        """The fold with the same cut, under a new watermark."""
        base, orders = self._base, self._orders
        edited = orders.narrative if orders.narrative and orders.narrative.edited else None
        narrative = edited or base.narrative
        fold = self._succeed(
            _new_handle(),
            refs,
            narrative=narrative,
            undone=orders.undone or base.undone,
            resumed=orders.resumed or (base.resumed and not orders.undone),
            by_hand=base.by_hand or not self._snapshot.settings.enabled,
        )
        if decision.strip_thinking is not None:
            fold = replace(fold, watermark=fold.length if decision.strip_thinking else 0)
        said = fold.pins, fold.narrative, fold.continues, refs
        unchanged = said == (base.pins, base.narrative, base.continues, base.archived)
        hidden = self._snapshot.hides_pins(base.cut)
        if unchanged and not (decision.anew or hidden):
            return self._measured(fold)
        fold = _without_carrier(fold)
        if hidden:  # with the summary first in the tail, the fold goes after it
            fold = replace(
                fold, cut=self._snapshot.history.summaries[-1], carried=(), ahead=(), state=()
            )
        # What a person adds doesn't push anything out of the ledger.
        added = [pin for pin in fold.pins if pin not in base.pins]
        added += [narrative.text] if narrative and narrative != base.narrative else []
        room = max(base.room[0], PIN_FRAMING) + sum(count_text(text) + FRAMING for text in added)
        return self._written(replace(fold, room=(room, base.room[1])), decision.may_carry)

    @property
    def _first_read(self) -> int:
        """The provider reads nothing before its own summary, not even a fold."""
        summaries = self._snapshot.history.summaries
        return summaries[-1] + 1 if summaries else 0

    def _plan(self, strategy: Strategy, room: Room, sparing: bool) -> Plan | None:
        snapshot, base = self._snapshot, self._base
        dialect = snapshot.request.dialect
        standing = kept_instructions(dialect.state(self._items), room, self._items)
        pins = sum(map(count_text, self._orders.pins)) if strategy != "summarize" else 0
        taken = sum(map(count_item, standing)) + pins
        request = self._current_request() if strategy != "summarize" or base.floor else None
        stays = request is not None and (strategy != "summarize" or request < base.floor)
        loads = dialect.tool_loads(self._items, snapshot.request.fields)
        usual, most = max(room.usual - taken, room.usual // 2), room.most - taken - self._transient
        earliest = max(min(base.cut, len(self._items) - 1), self._first_read)
        return plan_fold(
            self._items,
            Room(usual, most, room.outside),
            earliest=earliest,
            strategy=strategy,
            keep_recent=snapshot.settings.keep_recent,
            tool_window=snapshot.settings.tool_window,
            request=request if stays else None,
            staying=[position for position in loads if position >= self._first_read],
            exempt=self._exempt(earliest) if sparing else None,
        )

    def _exempt(self, start: int) -> Exempt:
        base, items = self._base, self._items
        earlier = {*base.ahead, *(at for at in base.carried if has_attachment(items, at))}
        if words := not self._snapshot.settings.ledger:
            earlier.update(at for at in base.carried if user_words(items[at]))
        in_view = sorted(at for at in earlier if self._first_read <= at < start)
        return find_exempt(items, start, in_view, words)

    def _advance(
        self, plan: Plan, strategy: Strategy, room: Room, narrative: Narrative | None, refs: bool
    ) -> Fold:
        items, dialect = self._items, self._snapshot.request.dialect
        handle = _new_handle()
        shown, carried = handle if refs else None, set(plan.carried)
        folded = [item for at, item in enumerate(items[: plan.cut]) if at not in carried]
        clips = self._clips(plan.carried, CARRIED_RESULT, shown)
        if plan.clip_to:
            clips |= self._clips(range(plan.cut, len(items)), plan.clip_to, shown)
        floor = self._base.floor if strategy == "summarize" else plan.cut
        fold = self._succeed(
            handle,
            refs,
            cut=plan.cut,
            carried=plan.carried,
            ahead=plan.ahead,
            carrier=None,
            clips=clips,
            state=tuple(
                item.raw for item in kept_instructions(dialect.state(folded), room, folded)
            ),
            drops_citations=any(p.name == "document" for item in folded for p in item.parts),
            floor=floor,
            narrative=narrative if floor < plan.cut else None,
            room=(plan.ledger, plan.spare),
            outside=plan.outside,
            previous=self._base.handle or None,
            undone=False,
            resumed=False,
            by_hand=bool(self._orders.compact),
        )
        return self._written(fold)

    def _succeed(self, handle: str, refs: bool, **changes: Any) -> Fold:
        snapshot, length = self._snapshot, len(self._items)
        current = snapshot.fold or _NO_FOLD
        return replace(
            self._base,
            handle=handle,
            anchor=snapshot.history.links[length - 1],
            length=length,
            number=snapshot.last_number + 1,
            # Where thinking isn't bound to its prefix, dropping it could switch it off.
            watermark=length if snapshot.binds_thinking else current.watermark,
            pins=self._orders.pins,
            continues=self._orders.continues,
            last_note=self._orders.last_note,
            archived=refs,
            **changes,
        )

    def _written(self, fold: Fold, may_carry: bool = True) -> Fold:
        snapshot, items = self._snapshot, self._items
        first = items[(*fold.carried, min(fold.cut, len(items) - 1))[0]]
        points_back = fold.continues and fold.archived and not fold.cut
        holds_nothing = fold.floor >= fold.cut and not (fold.pins or fold.narrative or points_back)
        if holds_nothing and (first.role == "user" or not fold.cut):
            empty = replace(fold, text="", split=0, exposed=False, kept={}, exempt=0)
            return self._measured(with_losses(empty, items, has_ledger=False))
        # Without a ledger the narrative is all that remains, so a missing one brings it back.
        told = fold.narrative and fold.narrative.covers >= fold.cut
        has_ledger = snapshot.settings.ledger or (snapshot.settings.summary.enabled and not told)
        tells = has_ledger or fold.narrative is not None
        needs_carrier = tells and fold.floor < fold.cut and self._has_results()
        if needs_carrier and may_carry:
            fold = self._with_carrier(fold)
        uncarried = needs_carrier and not fold.carrier
        guarded = snapshot.request.dialect.has_safeguards(snapshot.request.fields)
        spec = FoldSpec(
            cut=fold.cut,
            room=fold.room[0] - (fold.carrier.tokens if fold.carrier else 0),
            spare=fold.room[1],
            outside=fold.outside,
            floor=fold.floor,
            pins=fold.pins,
            narrative=fold.narrative,
            handle=fold.handle if fold.archived else None,
            recall_tool=(tool := offered_as(snapshot.request, snapshot.instructions.items, items)),
            clipped=frozenset(fold.clips),
            carried=frozenset(fold.carried).difference(fold.clips),
            ahead=frozenset(fold.ahead),
            attachments=count_attachments(fold, items),
            has_carrier=bool(fold.carrier),
            quotes_tools=not (uncarried and guarded),
        )
        writer = self._ledger if has_ledger else PlainWriter(snapshot.settings.marker)
        written = writer.write(items, spec)
        exposed = uncarried and spec.quotes_tools
        fold = replace(
            fold, text=written.text, split=written.split, exposed=exposed, kept=written.kept
        )
        whole = sum(count_item(items[position]) for position in fold.ahead)
        fold = with_losses(replace(fold, exempt=written.binding + whole), items, has_ledger)
        if points_back:
            return self._measured(replace(fold, text=_with_handle(fold, written.text, tool)))
        return self._measured(fold, written.tokens)

    def _has_results(self) -> bool:
        return any(item.has("result") for item in self._items)

    def _with_carrier(self, fold: Fold) -> Fold:
        snapshot, dialect = self._snapshot, self._snapshot.request.dialect
        carrier = choose_carrier(
            self._items,
            earliest=max(fold.floor, self._first_read),
            cut=fold.cut,
            carried=fold.carried,
            room=fold.room[0],
            can_carry=dialect.can_carry,
            reply_before_user=dialect.reply_before_user,
            spare_tail=bool(snapshot.settings.keep_recent),
        )
        if not carrier:
            return fold
        shown = fold.handle if fold.archived else None
        clips = self._clips(carrier.added if carrier.clipped else (), SMALLEST_CLIP, shown)
        carried = tuple(sorted((*fold.carried, *carrier.added)))
        return replace(fold, carrier=carrier, carried=carried, clips=fold.clips | clips)

    def _clips(
        self, positions: Iterable[int], most: int, handle: str | None
    ) -> dict[int, dict[str, str]]:
        clips = {at: clip_results(self._items[at], at, most, handle) for at in positions}
        return {position: results for position, results in clips.items() if results}

    def _measured(self, fold: Fold, text_tokens: int | None = None) -> Fold:
        snapshot = self._snapshot
        dialect = snapshot.request.dialect
        text = count_text(fold.text) if text_tokens is None else text_tokens
        state = sum(count_item(read_item(dialect, raw)) for raw in fold.state)
        tokens = (
            text + FRAMING * bool(fold.text) + state + count_kept(dialect, snapshot.history, fold)
        )
        before = snapshot.tokens
        after = snapshot.to_provider(snapshot.instructions.tokens + tokens + self._transient)
        freed = before - snapshot.to_provider(snapshot.estimate.recalled) - after
        measured = replace(
            fold,
            tokens=tokens - count_item(self._items[-1]),
            before=before,
            after=after,
            saved=max(0, (snapshot.fold.saved if snapshot.fold else 0) + freed),
        )
        return with_basis(measured, snapshot.history, dialect)

    def _current_request(self) -> int | None:
        positions = reversed(range(len(self._items)))
        return next((position for position in positions if user_words(self._items[position])), None)


def _without_carrier(fold: Fold) -> Fold:
    added = fold.carrier.added if fold.carrier else ()
    carried = tuple(position for position in fold.carried if position not in added)
    clips = {position: texts for position, texts in fold.clips.items() if position not in added}
    return replace(fold, carrier=None, carried=carried, clips=clips)


def _with_handle(fold: Fold, notes: str, tool: str | None) -> str:
    """The text of a fold that stands for no message, but by which earlier ones can be recalled."""
    way = f"To get one back, call {tool} with words to search for and the" if tool else "Archive"
    text = f"The messages from before the summary below are archived. {way} handle {fold.handle}"
    return f"{notes}\n\n{text}" if fold.pins or fold.narrative else f"{MARKER} {text}"


def _new_handle() -> str:
    # Digits always take the same number of tokens, so the same history gives the same fold.
    return f"fold-{secrets.randbelow(10**30):030}"
