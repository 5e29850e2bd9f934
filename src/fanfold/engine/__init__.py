"""Turns histories into views. A door may use what is listed here, and nothing else in it."""

from fanfold.engine.arguments import expect, read_owner
from fanfold.engine.context import Context
from fanfold.engine.controls import Compaction, FoldStatus
from fanfold.engine.exchange import Exchange, Identified
from fanfold.engine.view import View

__all__ = [
    "Compaction",
    "Context",
    "Exchange",
    "FoldStatus",
    "Identified",
    "View",
    "expect",
    "read_owner",
]
