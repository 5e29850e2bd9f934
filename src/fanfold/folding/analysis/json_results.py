"""Tool results in JSON, such as orders and bookings, written so that more of them fit in a fold.

Every key and value stays. Only quotes and commas go, and each large object gets a line.
"""

import re
from array import array
from collections.abc import Iterator
from typing import Any

import msgspec

from fanfold import secrets
from fanfold.folding.analysis.figures import Figures, figures_in
from fanfold.folding.analysis.passages import Passage, names_in, words_in

_LONGEST = 20_000  # characters; anything longer is a dump
_LONGEST_LINE, _OWN_LINE = 700, 100
_DEEPEST = 4  # levels that are taken apart
_DECODER = msgspec.json.Decoder(float_hook=str)  # 10.50 is not to become 10.5
_BARE = re.compile(r"[\w#@$+./:-]++")
_PLAIN_KEY = re.compile(r"\b[a-z_]++\d?=")


def as_record(output: str) -> str | None:
    """None unless it is JSON that holds fields, and not a wrapping around text."""
    if len(output) > _LONGEST or not output.lstrip().startswith(("{", "[")):
        return None
    try:
        lines = list(_lines(_DECODER.decode(output), ""))
    except (ValueError, RecursionError):
        return None
    fields = max(map(len, lines)) <= 2 * _LONGEST_LINE and not any("\\n" in line for line in lines)
    return "\n".join(lines) if fields and not secrets.credentials(output) else None


def figures_of(output: str) -> list[Figures]:
    """The amounts in an output that `as_record` has accepted."""
    return figures_in(_DECODER.decode(output))


def cut_record(text: str, position: int) -> list[Passage]:
    """Each line is a passage, and its fields count as that passage's lines."""
    return [
        Passage(
            f"{line}\n",
            array("q", map(hash, dict.fromkeys(line.split()))),
            " ".join(names_in(_PLAIN_KEY.sub("", line))),
            words_in(line),
            position,
        )
        for line in text.split("\n")
    ]


def _lines(value: Any, place: str, depth: int = 0) -> Iterator[str]:
    text = _written(value)
    if len(text) <= _LONGEST_LINE or depth == _DEEPEST or not isinstance(value, dict | list):
        yield f"{place}={text}" if place else text
    elif isinstance(value, list):
        for index, child in enumerate(value):
            yield from _lines(child, f"{place}[{index}]", depth + 1)
    else:
        large = {key: child for key, child in value.items() if len(_written(child)) > _OWN_LINE}
        if small := {key: child for key, child in value.items() if key not in large}:
            yield f"{place}={_written(small)}" if place else _written(small)
        for key, child in large.items():
            yield from _lines(child, f"{place}.{_written(key)}".removeprefix("."), depth + 1)


def _written(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + " ".join(f"{_written(k)}={_written(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return f"[{' '.join(map(_written, value))}]"
    if isinstance(value, str) and _BARE.fullmatch(value):
        return value
    return msgspec.json.encode(value).decode()
