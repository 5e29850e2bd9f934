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
from fanfold.events import Usage
from fanfold.folding.analysis.speakers import spans_of, user_words
from fanfold.models.prices import find_prices
from fanfold.secrets import mask
from fanfold.settings import Settings
from fanfold.text import one_line

if TYPE_CHECKING:
    from fanfold.engine.request.turn import Turn

_TITLE = 80
_CHARACTERS = 4  # in a token, roughly
_OPENING = 12  # messages; the first words and any client's summary come this early
_SERVER_SECRETS = ("authorization_token", "authorization", "headers")


def filing(turn: "Turn") -> Callable[[], Filing]:
    history = turn.history

    def title() -> str:
        words = next(filter(None, map(user_words, history.items[:_OPENING])), "")
        return one_line(mask(words[:2_000]), _TITLE - 1)

    def follows_compaction() -> bool:
        said = (speech for item in history.items[:_OPENING] for speech in spans_of(item))
        return any(speech.speaker == "record" for speech in said)

    def end() -> int:
        """A live client replaces a prefill or a reminder, which would otherwise make a fork."""
        return turn.lasting if turn.upstream.base or turn.upstream.post else len(history)

    return lambda: Filing(
        owner=turn.owner,
        items=history.items[: end()],
        links=history.links[: end()],
        earlier_links=history.earlier_links,
        envelope=_envelope(turn),
        title=title,
        dialect=turn.request.dialect.name,
        model=turn.request.model,
        upstream=turn.route.upstream,
        gauge=turn.gauge,
        at=turn.at,
        session=find_session(turn.upstream.headers),
        follows_compaction=follows_compaction,
    )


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
        del counts["context"]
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
