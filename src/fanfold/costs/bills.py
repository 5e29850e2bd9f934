"""Stores each call beside what the baseline would have used in its place."""

from collections.abc import Sequence
from typing import NamedTuple

import sqlalchemy as sa
from msgspec.structs import replace

from fanfold.archive.activity import latest_replies, save_calls
from fanfold.archive.records import Call
from fanfold.costs.baseline import REPLAYED, FoldedCall, instead_of
from fanfold.events import Usage
from fanfold.models.prices import Prices


class Bill(NamedTuple):
    """A call that has not been compared with the baseline yet."""

    call: Call
    usage: Usage
    prices: Prices | None
    folded: FoldedCall | None


def save_bills(db: sa.Connection, conversation: str | None, bills: Sequence[Bill]) -> None:
    differs = any(bill.folded for bill in bills)
    replies = latest_replies(db, conversation, REPLAYED) if conversation and differs else []
    calls = []
    for call, usage, prices, folded in bills:
        same = [usage] * (call.purpose != "summary")  # without fanfold there would be no summary
        instead = instead_of(call, folded, replies[-REPLAYED:]) if folded else same
        cost = sum(map(prices.cost, instead), 0.0) if prices else None
        calls.append(replace(call, baseline=sum(u.input for u in instead), baseline_cost=cost))
        replies += calls[-1:] * (call.purpose == "reply")
    save_calls(db, conversation, calls)
