"""Running sums of calls, so that a report's time does not grow with their number."""

from collections.abc import Sequence

import sqlalchemy as sa

from fanfold.archive import tables
from fanfold.archive.records import Call
from fanfold.archive.statements import upsert

PERIOD = 1_800  # seconds; nearly every time zone starts its day on a half hour
TOKENS = ("input", "cache_read", "cache_write", "output")
SUMMED = (*TOKENS, "baseline", "baseline_cost", *(f"{kind}_cost" for kind in TOKENS))
_LABELS = ("owner", "model", "purpose", "local", "subscription")


def add_to_tallies(db: sa.Connection, conversation: str | None, calls: Sequence[Call]) -> None:
    rows = [
        {
            "conversation_id": conversation or "",
            "at": int(call.at // PERIOD * PERIOD),
            "calls": 1,
            "priced": int(call.input_cost is not None),
            **{name: getattr(call, name) for name in _LABELS},
            **{name: getattr(call, name) or 0 for name in SUMMED},
        }
        for call in calls
    ]
    upsert(db, tables.tallies, rows, adding=("calls", "priced", *SUMMED))
