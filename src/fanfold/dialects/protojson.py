"""Reads JSON in which any field may be in camelCase or in snake_case, as protobuf allows."""

import re
from collections.abc import Container, Mapping, Sequence
from functools import lru_cache
from typing import Any

from fanfold.dialects.values import Json


@lru_cache(256)
def snake_case(name: str) -> str:
    return re.sub(r"(?=[A-Z])", "_", name).lower()


def spelling(source: Container[str], name: str) -> str:
    """Returns a camelCase name as the source spells it."""
    return snake_case(name) if name not in source and snake_case(name) in source else name


def get(source: Any, *path: str) -> Any:
    """Returns the value at a path of camelCase names, or None if any level is missing."""
    for name in path:
        source = source.get(spelling(source, name)) if isinstance(source, Mapping) else None
    return source


def only(source: Any, names: Sequence[str]) -> Json:
    """Returns those of these fields that are set, in camelCase."""
    return {name: value for name in names if (value := get(source, name)) is not None}
