"""A copy of a caller's message that equals it until it is changed, and is quick to compare.

Strings are shared and not copied, so comparing them costs nothing while they are the same object.
Put the snapshot on the left of the comparison.
"""

import copy
from collections.abc import Mapping
from typing import Any

_UNCHANGING = frozenset({str, int, float, bool, type(None)})


def snapshot(value: Any) -> Any:
    if isinstance(value, dict):
        copied = dict(value)
        for key, child in value.items():
            if type(child) not in _UNCHANGING:
                copied[key] = snapshot(child)
        return copied
    if type(value) in _UNCHANGING:
        return value
    if isinstance(value, list):
        return [snapshot(child) for child in value]
    if isinstance(value, tuple):
        return tuple(map(snapshot, value))
    if hasattr(value, "__pydantic_extra__"):
        return _Model(value)
    return snapshot(dict(value)) if isinstance(value, Mapping) else copy.deepcopy(value)


class _Model:
    """An SDK's object. Pydantic's own copying and comparing take several times as long."""

    __slots__ = ("_extra", "_fields", "_kind")

    def __init__(self, model: Any) -> None:
        self._kind = type(model)
        self._fields = snapshot(model.__dict__)
        self._extra = snapshot(model.__pydantic_extra__)

    def __eq__(self, other: Any) -> bool:
        return bool(
            type(other) is self._kind
            and self._fields == other.__dict__
            and self._extra == other.__pydantic_extra__
        )
