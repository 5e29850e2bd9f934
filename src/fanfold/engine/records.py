"""Makes the records that the archive keeps of a request: its history and its call."""

import time
from collections.abc import Callable
from typing import Any

import msgspec

from fanfold.archive.records import Call, HistoryRecord, Purpose
from fanfold.costs.baseline import FoldedCall
from fanfold.costs.bills import Bill
from fanfold.dialects.headers import find_session
from fanfold.dialects.request import CALL_OPTION, to_json
from fanfold.engine.conversations import LiveConversation
from fanfold.engine.snapshot import Snapshot
from fanfold.events import Usage
from fanfold.folding.analysis.speakers import user_words
from fanfold.identity.callers import instructions_text
from fanfold.identity.history import History
from fanfold.identity.matching import earlier_keys, end_key, summary_in, turns
from fanfold.identity.rewrites import stable_length
from fanfold.identity.side_calls import asks_aside, is_side_call
from fanfold.models.prices import find_prices
from fanfold.secrets import mask
from fanfold.settings import Settings
from fanfold.text import one_line

_TITLE = 80
_CHARACTERS = 4  # in a token, roughly
_OPENING = 12  # messages; the first words come this early
_SERVER_SECRETS = ("authorization_token", "authorization", "headers")


def history_record(snapshot: Snapshot) -> HistoryRecord:
    history, identity = snapshot.history, snapshot.identity
    items, owner = history.items[: _stored_length(snapshot)], History.empty(snapshot.owner).root
    session = find_session(snapshot.upstream.headers)

    def title() -> str:
        words = next(filter(None, map(user_words, history.items[:_OPENING])), "")
        return one_line(mask(words[:2_000]), _TITLE - 1)

    return HistoryRecord(
        owner=snapshot.owner,
        items=items,
        links=history.links[: len(items)],
        earlier_links=history.earlier_links,
        envelope=_envelope(snapshot),
        title=title,
        dialect=snapshot.request.dialect.name,
        model=snapshot.request.model,
        upstream=snapshot.model.upstream,
        gauge=snapshot.gauge,
        at=snapshot.at,
        session=session,
        summarised=summary_in,
        identity=identity,
        end_key=end_key(owner, identity, items),
        earlier_keys=lambda: earlier_keys(owner, identity.caller, items),
        side_call=_is_side_call(snapshot, bool(session.own)),
    )


def file_record(snapshot: Snapshot) -> HistoryRecord:
    """The record of a history from a file. Its archive may have no table of identities yet."""
    return msgspec.structs.replace(history_record(snapshot), identity=None)


def announced_id(snapshot: Snapshot, live: LiveConversation) -> str | None:
    """The conversation's id, stored yet or not. None for what may be a side call."""
    in_session = bool(find_session(snapshot.upstream.headers).own)
    return live.expected_id if live.id or _is_side_call(snapshot, in_session) is False else None


def _stored_length(snapshot: Snapshot) -> int:
    """How much of the history is stored: not a prefill or reminder that its client will replace."""
    items, upstream = snapshot.history.items, snapshot.upstream
    if upstream.base or upstream.post or (not upstream.single_user and asks_aside(items[-1])):
        return max(stable_length(items), snapshot.fold.length if snapshot.fold else 0)
    return len(items)


def _is_side_call(snapshot: Snapshot, in_session: bool) -> bool | None:
    """Whether it asks for a title or the like. None if so only in a session with a conversation."""
    items, lead = snapshot.history.items, snapshot.instructions.items
    if snapshot.upstream.single_user or snapshot.identity.began < len(items):
        return False
    if asks_aside(items[-1]):
        return True
    if snapshot.request.fields.get("tools") or any(item.has("opaque") for item in lead):
        return False
    if is_side_call(instructions_text(snapshot.request, lead), items, in_session):
        return True
    return None if in_session and not turns(items) else False


def call(
    snapshot: Snapshot, usage: Usage, model: str, purpose: Purpose, local: bool | None = None
) -> Callable[[], Bill]:
    """A call, to be priced when it is written. It holds numbers only, since many may wait.

    Where finding `due` would take counting, no reply waits for that: the writer fills it in.
    """
    fold, window, scale = snapshot.fold, snapshot.window, snapshot.model.scale
    folded, recalled = None, snapshot.to_provider(snapshot.estimate.recalled)
    if fold and purpose == "reply":
        folded = FoldedCall(
            usage,
            limit=min(window, snapshot.client_limit or window),
            instructions=round(snapshot.instructions.tokens * scale),
            text=round(len(fold.text) / _CHARACTERS * scale),
            expected=fold.after + recalled if fold.length == snapshot.stable else 0,
        )
    elsewhere = purpose == "summary" and snapshot.settings.summary.model
    return priced(
        snapshot.settings,
        usage,
        folded,
        owner=snapshot.owner,
        model=model,
        purpose=purpose,
        local=snapshot.server is not None if local is None else local,
        subscription=snapshot.upstream.subscription and not elsewhere,
        unfolded=usage.prompt + (fold.saved - recalled if fold else 0),
        window=window,
        due=snapshot.limits.due if snapshot.estimate.is_counted else 0,
        fold=fold.number if fold else 0,
    )


def priced(
    settings: Settings, usage: Usage, folded: FoldedCall | None = None, **fields: Any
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


def _envelope(snapshot: Snapshot) -> bytes:
    """The request without its history, and without any keys for a gateway or for MCP servers."""
    request = snapshot.request
    secrets = (*_SERVER_SECRETS, *request.dialect.secret_tool_keys)
    cleaned = {
        name: [{k: v for k, v in entry.items() if k not in secrets} for entry in entries]
        for name in ("mcp_servers", "tools")
        if name in request.fields
        and any(f'"{key}'.encode() in bytes(request.fields.raw[name]) for key in secrets)
        and isinstance(entries := request.fields[name], list)
        and all(isinstance(entry, dict) for entry in entries)
    }
    fields = {name: raw for name, raw in request.fields.raw.items() if not CALL_OPTION.search(name)}
    lead = [msgspec.Raw(item.raw) for item in snapshot.instructions.items]
    return to_json({**fields, **cleaned, request.dialect.history_field: lead})
