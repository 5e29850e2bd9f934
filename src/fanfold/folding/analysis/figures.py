"""Finds the amounts in a tool's JSON, such as prices and balances, and what each belongs to."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

_FIGURE = re.compile(r"-?\d{1,7}(?:\.\d{1,6})?")
_ID = re.compile(r"(?!\d{4}-\d\d-\d\d)(?=.*\d)[\w#-]{5,40}", re.ASCII)
_LABEL = re.compile(r"[\w#][\w #.&'-]{0,39}")
_NAMING_FIELD = re.compile(r"(?:.*_)?id|.*[a-z]I[dD]|name|title|label|symbol|sku|code")
_MOST_FIELDS = 6


class Figures(NamedTuple):
    """The amounts of one object."""

    id: str
    fields: tuple[str, ...]
    values: tuple[str, ...]


def figures_in(value: Any) -> list[Figures]:
    """Counts and flags are left out: a field needs a fraction or three digits in some object."""
    objects = list(_objects(value, ""))
    telling = {
        field.partition(".")[0]
        for _, found in objects
        for field, figure in found.items()
        if len(figure) > 2
    }
    rows = (
        (id, [pair for pair in found.items() if pair[0].partition(".")[0] in telling])
        for id, found in objects
    )
    return [Figures(id, *zip(*pairs[:_MOST_FIELDS], strict=True)) for id, pairs in rows if pairs]


def _objects(value: Any, key: str) -> Iterator[tuple[str, dict[str, str]]]:
    """Each object that has an id, with its figures and those of its parts that have none."""
    if isinstance(value, list):
        for child in value:
            yield from _objects(child, "")
    elif isinstance(value, dict):
        if id := _id_of(value, key):
            parts = {
                f"{name}.{field}": figure
                for name, child in value.items()
                if isinstance(child, dict) and not _id_of(child, name)
                for field, figure in _own_figures(child).items()
            }
            yield id, _own_figures(value) | parts
        for name, child in value.items():
            yield from _objects(child, name)


def _own_figures(value: dict[str, Any]) -> dict[str, str]:
    fields = ((n, text) for n, text in _scalars(value).items() if not _NAMING_FIELD.fullmatch(n))
    return {name: text for name, text in fields if _FIGURE.fullmatch(text)}


def _id_of(value: dict[str, Any], key: str) -> str:
    """Its key in its parent, its `id`, or else the id or name nearest before its figures."""
    if _is_id(key):
        return key
    fields, found = _scalars(value), ""
    if _LABEL.fullmatch(own := fields.get("id", "")):
        return own
    for name, text in fields.items():
        if _is_id(text) or (_NAMING_FIELD.fullmatch(name) and _LABEL.fullmatch(text)):
            found = text
        elif found and _FIGURE.fullmatch(text):
            break
    return found


def _scalars(value: dict[str, Any]) -> dict[str, str]:
    return {name: str(each) for name, each in value.items() if isinstance(each, int | str)}


def _is_id(text: str) -> bool:
    return bool(_ID.fullmatch(text)) and not _FIGURE.fullmatch(text)
