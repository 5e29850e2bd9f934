"""What the archive keeps of a turn. Each record is made later, when it is written."""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import msgspec

from fanfold.archive.records import Call, Filing, Purpose
from fanfold.dialects.headers import find_session
from fanfold.dialects.request import CALL_OPTION, to_json
from fanfold.engine.costs.baseline import Folded
from fanfold.engine.costs.bills import Bill
from fanfold.engine.request.side_calls import asks_aside, is_side_call
from fanfold.engine.request.transient import lasting_length
from fanfold.engine.state.callers import instructions_text
from fanfold.engine.state.history import History
from fanfold.engine.state.matching import earlier_keys, end_key, summary_in, turns
from fanfold.events import Usage
from fanfold.folding.analysis.speakers import user_words
from fanfold.models.prices import find_prices
from fanfold.secrets import mask
from fanfold.settings import Settings
from fanfold.text import one_line

if TYPE_CHECKING:
    from fanfold.engine.request.turn import Turn

_TITLE = 80
_CHARACTERS = 4  # in a token, roughly
_OPENING = 12  # messages; the first words come this early
_SERVER_SECRETS = ("authorization_token", "authorization", "headers")


def filing(turn: "Turn") -> Callable[[], Filing]:
    history = turn.history

    def title() -> str:
        words = next(filter(None, map(user_words, history.items[:_OPENING])), "")
        return one_line(mask(words[:2_000]), _TITLE - 1)

    def make() -> Filing:
        items, owner = history.items[: _filed_length(turn)], History.empty(turn.owner).root
        session = find_session(turn.upstream.headers)
        return Filing(
            owner=turn.owner,
            items=items,
            links=history.links[: len(items)],
            earlier_links=history.earlier_links,
            envelope=_envelope(turn),
            title=title,
            dialect=turn.request.dialect.name,
            model=turn.request.model,
            upstream=turn.route.upstream,
            gauge=turn.gauge,
            at=turn.at,
            session=session,
            summarised=summary_in,
            # What is filed by hand may go into an archive that has no table for this.
            identity=None if turn.preview else turn.identity,
            end_key=end_key(owner, turn.identity, items),
            earlier_keys=lambda: earlier_keys(owner, turn.identity.caller, items),
            side_call=_is_side_call(turn, bool(session.own)),
        )

    return make


def _filed_length(turn: "Turn") -> int:
    """A live client replaces a prefill or a reminder, which would otherwise make a fork."""
    items, upstream = turn.history.items, turn.upstream
    if upstream.base or upstream.post or (not upstream.single_user and asks_aside(items[-1])):
        return max(lasting_length(items), turn.fold.length if turn.fold else 0)
    return len(items)


def _is_side_call(turn: "Turn", in_session: bool) -> bool | None:
    """None if it is one only where its session has a conversation already."""
    items, lead = turn.history.items, turn.instructions.items
    if turn.upstream.single_user or turn.identity.began < len(items):
        return False
    if asks_aside(items[-1]):
        return True
    if turn.request.fields.get("tools") or any(item.has("opaque") for item in lead):
        return False
    if is_side_call(instructions_text(turn.request, lead), items, in_session):
        return True
    return None if in_session and not turns(items) else False


def call(
    turn: "Turn", usage: Usage, model: str, purpose: Purpose, local: bool
) -> Callable[[], Bill]:
    """It holds on to numbers only: many calls may wait for one write."""
    fold, limits, scale = turn.fold, turn.limits, turn.route.scale
    folded = None
    if fold and purpose == "reply":
        folded = Folded(
            usage,
            limit=min(limits.window, turn.client_limit or limits.window),
            instructions=round(turn.instructions.tokens * scale),
            text=round(len(fold.text) / _CHARACTERS * scale),
            expected=fold.after if fold.length == turn.lasting else 0,
        )
    elsewhere = purpose == "summary" and turn.settings.summary.model
    return priced(
        turn.settings,
        usage,
        folded,
        owner=turn.owner,
        model=model,
        purpose=purpose,
        local=local,
        subscription=turn.upstream.subscription and not elsewhere,
        unfolded=usage.prompt + (fold.saved if fold else 0),
        window=limits.window,
        due=limits.due,
        fold=fold.number if fold else 0,
    )


def priced(
    settings: Settings, usage: Usage, folded: Folded | None = None, **fields: Any
) -> Callable[[], Bill]:
    at = time.time()

    def make() -> Bill:
        prices = find_prices(fields["model"], settings, fields.get("local", False))
        costs = msgspec.structs.asdict(prices.breakdown(usage)) if prices else {}
        counts = msgspec.structs.asdict(usage)
        del counts["context"], counts["services"]
        costs = {f"{kind}_cost": cost for kind, cost in costs.items()}
        made = Call(at=at, tokens=usage.prompt, **counts, **costs, **fields)
        return Bill(made, usage, prices, folded)

    return make


def _envelope(turn: "Turn") -> bytes:
    """The request without its history, and without any keys for a gateway or for MCP servers."""
    request = turn.request
    cleaned = {
        name: [{k: v for k, v in entry.items() if k not in _SERVER_SECRETS} for entry in entries]
        for name in ("mcp_servers", "tools")
        if name in request.fields
        and any(f'"{key}'.encode() in bytes(request.fields.raw[name]) for key in _SERVER_SECRETS)
        and isinstance(entries := request.fields[name], list)
        and all(isinstance(entry, dict) for entry in entries)
    }
    fields = {name: raw for name, raw in request.fields.raw.items() if not CALL_OPTION.search(name)}
    lead = [msgspec.Raw(item.raw) for item in turn.instructions.items]
    return to_json({**fields, **cleaned, request.dialect.history_field: lead})
