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

    def beside(self, instead: Sequence[Usage]) -> Call:
        """Returns the call with what the baseline would have used in its place."""
        cost = sum(map(self.prices.cost, instead), 0.0) if self.prices else None
        return replace(self.call, baseline=sum(u.input for u in instead), baseline_cost=cost)


def save_bills(db: sa.Connection, conversation: str | None, bills: Sequence[Bill]) -> None:
    differs = any(bill.folded for bill in bills)
    replies = latest_replies(db, conversation, REPLAYED) if conversation and differs else []
    calls = []
    for bill in bills:
        call, usage, _, folded = bill
        same = [usage] * (call.purpose != "summary")  # without fanfold there would be no summary
        instead = instead_of(call, folded, replies[-REPLAYED:]) if folded else same
        calls.append(bill.beside(instead))
        replies += calls[-1:] * (call.purpose == "reply")
    save_calls(db, conversation, calls)
